//! The shape of a launch, and its limits.

use super::Kernel;
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, fail};

/// The most blocks in a cluster that every GPU with clusters allows. A queue gives each side one byte.
const MAX_CLUSTER_BLOCKS: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub is_cooperative: bool,
}

fn volume([x, y, z]: [u32; 3]) -> u128 {
    u128::from(x) * u128::from(y) * u128::from(z)
}

#[inline(always)]
fn fits(sizes: &[u32; 3], limits: &[u32; 3]) -> bool {
    (0..3).all(|axis| sizes[axis].wrapping_sub(1) < limits[axis])
}

impl Shape {
    pub fn is_plain(&self) -> bool {
        self.cluster.is_none() && !self.is_cooperative
    }

    /// Refuses what the driver would.
    #[inline(always)]
    pub fn check(&self, kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        let is_free = kernel.required_block.is_none() && kernel.required_cluster.is_none() && !kernel.needs_cluster;
        let is_ordinary = is_free
            && self.is_plain()
            && fits(&self.grid, &device.max_grid)
            && fits(&self.block, &device.max_block)
            && volume(self.block) <= kernel.max_block_threads.into()
            && self.shared_bytes <= kernel.max_dynamic_shared_bytes;
        if is_ordinary { Ok(()) } else { self.check_in_full(kernel, device) }
    }

    #[inline(never)]
    fn check_in_full(&self, kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        self.check_sizes(kernel, device)?;
        let block = self.block;
        // CUDA has a `__block_size__` kernel launched with a block of 1, which stands for the declared one.
        let stands_in = || kernel.grid_counts_clusters && block == [1; 3];
        if let Some(required) = kernel.required_block.filter(|&required| required != block && !stands_in()) {
            fail!(InvalidArgument, "the block is {block:?}, but the kernel {:?} requires {required:?}", kernel.name);
        }
        if self.is_plain() && kernel.required_cluster.is_none() && !kernel.needs_cluster {
            return Ok(());
        }
        self.check_groups(kernel, device)
    }

    /// The part of `check` that asks only whether anything is empty or too large.
    pub fn check_sizes(&self, kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        let &Self { ref grid, ref block, shared_bytes, .. } = self;
        let name = &kernel.name;
        for (noun, sizes, limits) in [("grid", grid, &device.max_grid), ("block", block, &device.max_block)] {
            if !fits(sizes, limits) {
                fail!(
                    InvalidArgument,
                    "the {noun} {sizes:?} for the kernel {name:?} must be from [1, 1, 1] to {limits:?}"
                );
            }
        }
        let threads = volume(*block);
        let limit = kernel.max_block_threads;
        if threads > limit.into() {
            fail!(InvalidArgument, "the block {block:?} has {threads} threads, but the kernel {name:?} allows {limit}");
        }
        if shared_bytes > kernel.max_dynamic_shared_bytes {
            let limit = kernel.max_dynamic_shared_bytes;
            fail!(
                InvalidArgument,
                "{shared_bytes} bytes of shared memory are asked for, but the kernel {name:?} allows {limit}"
            );
        }
        Ok(())
    }

    /// For blocks that run together: in clusters, or as a whole grid.
    #[inline(never)]
    fn check_groups(&self, kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
        let blocks = match self.cluster.or(kernel.required_cluster) {
            Some(cluster) => {
                check_cluster(cluster, kernel, device)?;
                self.grid_in_blocks(cluster, kernel, device)?
            }
            None if kernel.needs_cluster => fail!(
                InvalidArgument,
                "the kernel {:?} has __cluster_dims__ with no sizes, so the launch must give a cluster",
                kernel.name
            ),
            None => self.grid,
        };
        if self.is_cooperative { self.check_cooperative(volume(blocks), kernel) } else { Ok(()) }
    }

    /// Checks the grid against its cluster.
    fn grid_in_blocks(&self, cluster: [u32; 3], kernel: &Kernel, device: &DeviceInfo) -> Result<[u32; 3]> {
        let name = &kernel.name;
        let grid = self.grid;
        let axes = [0, 1, 2];
        if kernel.grid_counts_clusters {
            let limits = axes.map(|axis| device.max_grid[axis] / cluster[axis]);
            if axes.iter().any(|&axis| grid[axis] > limits[axis]) {
                fail!(
                    InvalidArgument,
                    "the grid {grid:?} for the kernel {name:?} must be at most {limits:?}, \
                    since with __block_size__ it counts clusters of {cluster:?} blocks"
                );
            }
            return Ok(axes.map(|axis| grid[axis] * cluster[axis]));
        }
        if axes.iter().any(|&axis| !grid[axis].is_multiple_of(cluster[axis])) {
            fail!(
                InvalidArgument,
                "the grid {grid:?} for the kernel {name:?} is not a multiple of its cluster {cluster:?}"
            );
        }
        Ok(grid)
    }

    fn check_cooperative(&self, blocks: u128, kernel: &Kernel) -> Result<()> {
        let name = &kernel.name;
        let shared_bytes = self.shared_bytes;
        let Some(residency) = &kernel.residency else {
            fail!(Unsupported, "the GPU has no cooperative launches; split the kernel {name:?} where it synchronises");
        };
        let threads = volume(kernel.required_block.unwrap_or(self.block)) as u32;
        let limit = residency.blocks(threads, shared_bytes);
        if blocks > limit.into() {
            fail!(
                InvalidArgument,
                "the cooperative grid for the kernel {name:?} has {blocks} blocks, but the GPU runs at most {limit} \
                at once with {threads} threads and {shared_bytes} bytes of dynamic shared memory each; \
                launch fewer, and have each do more"
            );
        }
        Ok(())
    }
}

fn check_cluster(cluster: [u32; 3], kernel: &Kernel, device: &DeviceInfo) -> Result<()> {
    let name = &kernel.name;
    let [major, minor] = device.compute;
    if major < 9 {
        fail!(Unsupported, "clusters need compute capability 9.0, but the GPU has {major}.{minor}");
    }
    if let Some(required) = kernel.required_cluster.filter(|&required| required != cluster) {
        fail!(InvalidArgument, "the cluster is {cluster:?}, but the kernel {name:?} requires {required:?}");
    }
    let limit = kernel.max_cluster_blocks.map_or(MAX_CLUSTER_BLOCKS, |bound| bound.min(MAX_CLUSTER_BLOCKS));
    if !(1..=limit.into()).contains(&volume(cluster)) {
        fail!(InvalidArgument, "the cluster {cluster:?} for the kernel {name:?} must have 1 to {limit} blocks");
    }
    Ok(())
}
