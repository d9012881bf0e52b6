//! The shape of a launch, and its limits.

use super::device::DeviceInfo;
use super::error::{Result, fail};
use super::signature::Kernel;

/// The most blocks in a cluster that every GPU with clusters allows. A queue gives each side one byte.
const MAX_CLUSTER_BLOCKS: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub is_cooperative: bool,
}

impl Shape {
    pub fn is_plain(&self) -> bool {
        self.cluster.is_none() && !self.is_cooperative
    }

    pub fn check(&self, kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        let &Self { ref grid, ref block, shared_bytes, .. } = self;
        let name = &kernel.name;
        for (noun, sizes, limits) in [("grid", grid, &device.max_grid), ("block", block, &device.max_block)] {
            if sizes.iter().zip(limits).any(|(size, &limit)| size.wrapping_sub(1) >= limit) {
                fail!(
                    InvalidArgument,
                    "the {noun} {sizes:?} for the kernel {name:?} must be from [1, 1, 1] to {limits:?}"
                );
            }
        }
        let (threads, limit) = (block.iter().map(|&size| u128::from(size)).product::<u128>(), kernel.max_block_threads);
        if threads > limit.into() {
            fail!(InvalidArgument, "the block {block:?} has {threads} threads, but the kernel {name:?} allows {limit}");
        }
        if let Some(required) = kernel.required_block.filter(|required| required != block) {
            fail!(InvalidArgument, "the block is {block:?}, but the kernel {name:?} requires {required:?}");
        }
        if shared_bytes > kernel.max_dynamic_shared_bytes {
            let limit = kernel.max_dynamic_shared_bytes;
            fail!(
                InvalidArgument,
                "{shared_bytes} bytes of shared memory are asked for, but the kernel {name:?} allows {limit}"
            );
        }
        self.cluster.or(kernel.required_cluster).map_or(Ok(()), |cluster| self.check_cluster(cluster, kernel, device))
    }

    #[inline(never)]
    fn check_cluster(&self, cluster: [u32; 3], kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        let (name, grid, [major, minor]) = (&kernel.name, self.grid, device.compute);
        if major < 9 {
            fail!(Unsupported, "clusters need compute capability 9.0, but the GPU has {major}.{minor}");
        }
        if let Some(required) = kernel.required_cluster.filter(|&required| required != cluster) {
            fail!(InvalidArgument, "the cluster is {cluster:?}, but the kernel {name:?} requires {required:?}");
        }
        if !(1..=MAX_CLUSTER_BLOCKS)
            .contains(&cluster.iter().fold(1, |all: u64, &size| all.saturating_mul(size.into())))
        {
            fail!(
                InvalidArgument,
                "the cluster {cluster:?} for the kernel {name:?} must have 1 to {MAX_CLUSTER_BLOCKS} blocks"
            );
        }
        if grid.iter().zip(cluster).any(|(blocks, size)| blocks % size != 0) {
            fail!(
                InvalidArgument,
                "the grid {grid:?} for the kernel {name:?} is not a multiple of its cluster {cluster:?}"
            );
        }
        Ok(())
    }
}
