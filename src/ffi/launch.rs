//! Launches.

use super::argument::{arguments, cuhold_arg};
use super::boundary::{Growable, boundary};
use super::handles::{cuhold_kernel, cuhold_stream};
use super::status::cuhold_status;
use crate::model::error::{Result, fail};
use crate::model::kernel::shape::Shape;
use crate::runtime::ops::launch;

/// The size that 0.1's Python example declares.
const CONFIG_SIZES: &[usize] = &[std::mem::offset_of!(cuhold_launch_config, cluster)];

/// In a launch's flags: all the blocks run at once, so the grid can synchronise. cuhold_kernel_occupancy says how many
/// fit; a launch of more gives INVALID_ARGUMENT.
pub const CUHOLD_LAUNCH_COOPERATIVE: u32 = 1;

/// The shape of a launch.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cuhold_launch_config {
    pub struct_size: usize,
    /// Blocks along each axis, each at least 1. For a kernel with `__block_size__` it counts clusters, as in CUDA.
    pub grid: [u32; 3],
    /// Threads of a block along each axis, each at least 1. With `__block_size__`, all 1 means as the kernel declares.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block. More than 48 KiB needs nothing else, on a GPU that has it.
    pub shared_bytes: u32,
    /// CUHOLD_LAUNCH_COOPERATIVE, or 0.
    pub flags: u32,
    /// Blocks of a cluster along each axis: at most 8 in all, and dividing the grid. All 0: as the kernel declares.
    pub cluster: [u32; 3],
    /// Must be 0.
    pub reserved: u32,
}

/// Queues a kernel. Waits only if the stream's queue is full. `args` may be NULL when `count` is 0.
///
/// The arguments are checked against the kernel's parameters, and the shape against the kernel's and the device's
/// limits. A launch that is refused leaves the stream as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_launch(
    stream: cuhold_stream,
    kernel: cuhold_kernel,
    config: *const cuhold_launch_config,
    args: *const cuhold_arg,
    count: usize,
) -> cuhold_status {
    boundary("cuhold_launch", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (shape, arguments) = unsafe { (read_shape(config)?, arguments(args, count, "args")?) };
        launch::launch(stream.id, kernel.id, shape, arguments)
    })
}

/// Makes the checks of cuhold_launch and queues nothing, for a host that holds launches back. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_launch_check(
    stream: cuhold_stream,
    kernel: cuhold_kernel,
    config: *const cuhold_launch_config,
    args: *const cuhold_arg,
    count: usize,
) -> cuhold_status {
    boundary("cuhold_launch_check", || {
        // SAFETY: each is NULL or valid, as the header requires.
        let (shape, arguments) = unsafe { (read_shape(config)?, arguments(args, count, "args")?) };
        launch::check(stream.id, kernel.id, shape, arguments)
    })
}

/// # Safety
/// `config` is NULL or valid.
#[inline(always)]
pub(super) unsafe fn read_shape(config: *const cuhold_launch_config) -> Result<Shape> {
    // SAFETY: the caller's contract, and the struct is all integers.
    let config = unsafe { Growable::since(CONFIG_SIZES, config, "config") }?;
    let cuhold_launch_config { grid, block, shared_bytes, flags, cluster, reserved, .. } = config.read()?;
    if flags & !CUHOLD_LAUNCH_COOPERATIVE != 0 || reserved != 0 {
        let allowed = "only CUHOLD_LAUNCH_COOPERATIVE is defined";
        fail!(InvalidArgument, "the config has flags {flags:#x} and reserved {reserved}, but {allowed}");
    }
    let cluster = Some(cluster).filter(|&cluster| cluster != [0; 3]);
    Ok(Shape { grid, block, shared_bytes, cluster, is_cooperative: flags != 0 })
}
