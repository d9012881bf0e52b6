//! The pinned memory that copies to and from ordinary memory pass through, shared among a link's streams.
//!
//! A stream may hold a third of what the others do not, and the last chunk is given out one block to a stream. So
//! streams that are stuck behind long kernels leave some for the rest, until about eighty of them are.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::work::command::{STAGING_BLOCK_BYTES as BLOCK, STAGING_BLOCKS};
use crate::os::memory::Mapping;

/// One word of the map, and the most that one extent holds.
pub const CHUNK: usize = 64 * BLOCK;
const CHUNKS: usize = STAGING_BLOCKS / 64;
pub const BYTES: usize = CHUNKS * CHUNK;

#[derive(Clone, Copy)]
pub struct Extent {
    /// Whose share it comes out of.
    pub stream: u64,
    pub offset: usize,
    pub bytes: usize,
}

impl Extent {
    pub fn first_block(self) -> usize {
        self.offset / BLOCK
    }
}

pub struct Staging {
    pub memory: Arc<Mapping>,
    /// The executor's name for the memory.
    pub address: u64,
    /// A bit for each block in use.
    used: [u64; CHUNKS],
    blocks_held: FxHashMap<u64, usize>,
    /// Where to look first for a large extent. They go round all the chunks, because the GPU writes a quarter slower to
    /// memory that is still in the cache of the core that read it.
    next_chunk: usize,
}

fn mask(first: usize, blocks: usize) -> u64 {
    u64::MAX >> (64 - blocks) << first
}

impl Staging {
    pub fn over(memory: Mapping) -> Self {
        Self {
            memory: Arc::new(memory.for_pinning()),
            address: 0,
            used: [0; CHUNKS],
            blocks_held: FxHashMap::default(),
            next_chunk: 0,
        }
    }

    fn free_blocks(&self) -> usize {
        self.used.iter().map(|word| word.count_zeros() as usize).sum()
    }

    /// How many more bytes the stream may take.
    pub fn allowance(&self, stream: u64) -> usize {
        let held = self.blocks_held.get(&stream).copied().unwrap_or(0);
        ((self.free_blocks() + held).saturating_sub(CHUNK / BLOCK) / 3).max(1).saturating_sub(held) * BLOCK
    }

    /// Room for `bytes`, which is not 0, or for a first part of them.
    ///
    /// A transfer that `is_starved` has nothing to wait for but other transfers on its stream, which the host may never
    /// step. It gets a block beyond the stream's share, while there are plenty.
    pub fn take(&mut self, stream: u64, bytes: usize, is_starved: bool) -> Option<Extent> {
        let least = if is_starved && self.free_blocks() * BLOCK > BYTES / 2 { BLOCK } else { 0 };
        let mut blocks = bytes.min(CHUNK).min(self.allowance(stream).max(least)).div_ceil(BLOCK);
        let is_large = bytes >= CHUNK;
        let start = if is_large { self.next_chunk } else { 0 };
        while blocks > 0 {
            for chunk in (start..CHUNKS).chain(0..start) {
                let word = &mut self.used[chunk];
                if let Some(first) = (0..=64 - blocks).find(|&first| *word & mask(first, blocks) == 0) {
                    *word |= mask(first, blocks);
                    if is_large {
                        self.next_chunk = (chunk + 1) % CHUNKS;
                    }
                    *self.blocks_held.entry(stream).or_default() += blocks;
                    return Some(Extent {
                        stream,
                        offset: chunk * CHUNK + first * BLOCK,
                        bytes: bytes.min(blocks * BLOCK),
                    });
                }
            }
            blocks /= 2;
        }
        None
    }

    pub fn free(&mut self, extent: Extent) {
        let blocks = extent.bytes.div_ceil(BLOCK);
        self.used[extent.offset / CHUNK] &= !mask(extent.offset % CHUNK / BLOCK, blocks);
        let held = self.blocks_held.entry(extent.stream).or_insert(blocks);
        *held -= blocks;
        if *held == 0 {
            self.blocks_held.remove(&extent.stream);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_extents_go_round_all_the_chunks_and_small_ones_stay_put() {
        let mut staging = Staging::over(Mapping::new(BYTES).unwrap());
        let mut offset_of =
            |bytes| staging.take(1, bytes, false).inspect(|&extent| staging.free(extent)).unwrap().offset;
        for turn in 0..2 * CHUNKS {
            assert_eq!((offset_of(CHUNK), offset_of(BLOCK)), (turn % CHUNKS * CHUNK, 0));
        }
    }

    #[test]
    fn greedy_streams_leave_room_and_never_overlap() {
        let mut staging = Staging::over(Mapping::new(BYTES).unwrap());
        let mut extents = Vec::new();
        for stream in 0..70 {
            let before = extents.len();
            let sizes = [CHUNK, 1, 3 * BLOCK + 5, 2 * CHUNK].into_iter().cycle();
            extents.extend(sizes.map_while(|bytes| staging.take(stream, bytes, false)));
            assert!(extents.len() > before, "stream {stream} got nothing");
        }
        extents.sort_by_key(|extent| extent.offset);
        assert!(extents.windows(2).all(|pair| pair[0].offset + pair[0].bytes <= pair[1].offset));
        assert!(extents.iter().all(|extent| extent.bytes > 0 && extent.offset + extent.bytes <= BYTES));
        extents.into_iter().for_each(|extent| staging.free(extent));
        assert_eq!((staging.used, staging.blocks_held.len()), ([0; CHUNKS], 0));
    }
}
