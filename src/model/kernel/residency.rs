//! How many of a kernel's blocks a GPU runs at once, which is the limit of a cooperative grid.
//!
//! A launch must know it without asking the driver. It is the lesser of two numbers, as in NVIDIA's
//! `cuda_occupancy.h`. One depends only on the block's warps, and is measured at the load for each count of them. The
//! other depends only on the block's shared memory, and is a division.

use serde::{Deserialize, Serialize};

const WARP_THREADS: u32 = 32;
pub const MAX_BLOCK_WARPS: usize = 32;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Residency {
    pub multiprocessors: u32,
    /// The blocks that a multiprocessor holds if each has one warp, two warps and so on, and no dynamic shared memory.
    pub blocks_by_warps: [u8; MAX_BLOCK_WARPS],
    pub multiprocessor_shared_bytes: u32,
    /// What a block takes besides its dynamic shared memory: its static memory, and some that the driver reserves.
    pub fixed_shared_bytes: u32,
    /// A block's shared memory is rounded up to a multiple of this.
    pub shared_unit_bytes: u32,
}

impl Residency {
    /// The place in `blocks_by_warps` for a block of this size.
    pub fn index(threads: u32) -> usize {
        (threads.saturating_sub(1) / WARP_THREADS) as usize
    }

    /// The sizes of block to measure, one for each count of warps.
    pub fn sizes(max_threads: u32) -> impl Iterator<Item = u32> {
        let counts = 1..=max_threads.div_ceil(WARP_THREADS).min(MAX_BLOCK_WARPS as u32);
        counts.map(move |warps| max_threads.min(warps * WARP_THREADS))
    }

    /// The blocks that the whole GPU holds.
    pub fn blocks(&self, threads: u32, dynamic_shared_bytes: u32) -> u64 {
        let by_warps = self.blocks_by_warps.get(Self::index(threads)).copied().unwrap_or(0);
        let shared = u64::from(self.fixed_shared_bytes) + u64::from(dynamic_shared_bytes);
        let taken = shared.next_multiple_of(self.shared_unit_bytes.max(1).into());
        let by_shared = u64::from(self.multiprocessor_shared_bytes).checked_div(taken).unwrap_or(u64::MAX);
        by_shared.min(by_warps.into()) * u64::from(self.multiprocessors)
    }
}
