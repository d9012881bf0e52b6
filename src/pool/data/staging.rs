//! The memory in which a pool keeps large inputs and outputs that are not in the host's own pinned memory.
//!
//! The copy engines use it directly, so the processor copies each byte once, and on the caller's thread. It comes in
//! slabs that are kept for reuse, since each costs page faults, a descriptor, and pinning on every member.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::region::{Place, Region};
use crate::model::argument::Role;
use crate::model::error::Result;
use crate::model::gaps::Gaps;
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::os::private::largest_file;
use crate::runtime::ops::sequence::Progress;

const GRAIN: u64 = 4096;
/// A new slab is as large as all the others of its kind, within these bounds; or else just holds its first block.
const LEAST_SLAB_BYTES: u64 = 2 << 20;
const MOST_SLAB_BYTES: u64 = 128 << 20;
/// For how long an empty slab is kept.
pub const KEPT_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Staging {
    /// Oldest first, which is how they are filled, so that the newest are the first to go.
    slabs: Arc<Lock<Vec<Slab>>>,
    /// Blocks that a lost executor may yet write to.
    held_back: Lock<Vec<(Block, Progress)>>,
}

struct Slab {
    region: Arc<Region>,
    gaps: Gaps,
    blocks: usize,
    last_used: Time,
}

/// It holds whatever an earlier block held.
pub struct Block {
    slabs: Arc<Lock<Vec<Slab>>>,
    pub place: Place,
    bytes: u64,
}

impl Staging {
    /// `bytes` is not 0. The members cannot write to inputs, so those outlast a kernel or a function that runs wild.
    pub fn take(&self, bytes: u64, role: Role) -> Result<Block> {
        let is_read_only = role == Role::Input;
        let is_alike = |slab: &Slab| slab.region.is_read_only == is_read_only;
        let length = bytes.next_multiple_of(GRAIN);
        let mut slabs = self.slabs.lock();
        // A small block would keep a huge slab from being freed.
        let suits = |slab: &Slab| is_alike(slab) && slab.region.bytes <= MOST_SLAB_BYTES.max(2 * length);
        let found = slabs.iter().enumerate().filter(|(_, slab)| suits(slab));
        let (at, offset) = match found.filter_map(|(at, slab)| Some((at, slab.gaps.find(length)?))).next() {
            Some(found) => found,
            None => {
                let total: u64 = slabs.iter().filter(|slab| is_alike(slab)).map(|slab| slab.region.bytes).sum();
                let wished = total.clamp(LEAST_SLAB_BYTES, MOST_SLAB_BYTES).min(largest_file());
                let size = (wished / length).max(1) * length;
                let mut gaps = Gaps::default();
                gaps.give(0..size);
                slabs.push(Slab {
                    region: Region::new(size, is_read_only, None)?,
                    gaps,
                    blocks: 0,
                    last_used: Time::now(),
                });
                (slabs.len() - 1, 0)
            }
        };
        let slab = &mut slabs[at];
        slab.gaps.take(offset..offset + length);
        slab.blocks += 1;
        Ok(Block { slabs: self.slabs.clone(), place: Place { region: slab.region.clone(), offset }, bytes })
    }

    /// Keeps a block from being used again until the executor has ended.
    pub fn hold_back(&self, block: Block, writer: Progress) {
        self.held_back.lock().push((block, writer));
    }

    /// Frees the slabs that have been empty for so long. Says whether any others are left.
    pub fn sweep(&self, age: Duration) -> bool {
        let ended = Vec::from_iter(self.held_back.lock().extract_if(.., |(_, writer)| writer.has_ended()));
        drop(ended);
        let mut slabs = self.slabs.lock();
        let unused = Vec::from_iter(slabs.extract_if(.., |slab| slab.blocks == 0 && slab.last_used.elapsed() >= age));
        let has_more = !slabs.is_empty();
        // Unmapping may take long.
        drop(slabs);
        drop(unused);
        has_more
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Place { region, offset } = &self.place;
        let mut slabs = self.slabs.lock();
        let slab = slabs.iter_mut().find(|slab| Arc::ptr_eq(&slab.region, region)).expect("a slab outlives its blocks");
        slab.gaps.give(*offset..offset + self.bytes.next_multiple_of(GRAIN));
        slab.blocks -= 1;
        slab.last_used = Time::now();
    }
}

/// A run's outputs that are not pinned, one after another and aligned as in its layout.
pub enum Outputs {
    Ordinary(Vec<u8>),
    /// The GPU has finished with it.
    Staged(Block),
    /// Where a served pool's owner has put them.
    Shared(Box<dyn Deref<Target = [u8]> + Send + Sync>),
}

impl Default for Outputs {
    fn default() -> Self {
        Self::Ordinary(Vec::new())
    }
}

impl Deref for Outputs {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Ordinary(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            // SAFETY: the block keeps that many bytes mapped, and nothing writes to them any more.
            Self::Staged(block) => unsafe { std::slice::from_raw_parts(block.place.pointer(), block.bytes as usize) },
        }
    }
}
