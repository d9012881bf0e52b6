//! How each loaded function is to be launched, for the launches that the driver cannot take just as they were queued.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::driver::Driver;
use crate::driver::sys::*;
use crate::model::kernel::Kernel;
use crate::model::kernel::shape::Shape;
use crate::model::work::command::Launch;
use crate::os::lock::Lock;

/// `CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM`: the block that a `__block_size__` kernel is documented to be launched with.
const AS_DECLARED: [u32; 3] = [1; 3];

/// Those of one context's functions.
#[derive(Default)]
pub(super) struct Conventions {
    by_function: Lock<BTreeMap<u64, Arc<Convention>>>,
    /// Until some function is unusual, plain launches look nothing up. The queue orders a launch after its load.
    has_unusual: AtomicBool,
}

struct Convention {
    module: u64,
    /// Where each parameter is in a launch's bytes. Empty if there are none, or if they are unknown.
    offsets: Vec<u32>,
    /// The offsets are not from the driver, and may not be its own: ptxas aligns a parameter within a bank of memory,
    /// in which the parameters start at a place that depends on the GPU.
    is_layout_ours: bool,
    grid_counts_clusters: bool,
}

/// A launch as the driver takes it. At most one of the two ways to pass parameters is not NULL.
pub(super) struct Call {
    pub function: CUfunction,
    pub shape: Shape,
    /// `kernelParams`: a pointer to each parameter, which the driver puts in its place.
    pub each: *mut *mut c_void,
    /// `extra`: all the parameters in one block, laid out as the kernel reads them.
    pub packed: *mut *mut c_void,
}

impl Conventions {
    pub fn add(&self, driver: &Driver, module: u64, kernels: &[Kernel]) {
        let mut by_function = self.by_function.lock();
        for kernel in kernels {
            let offsets = kernel.parameters.as_deref().unwrap_or_default().iter().map(|one| one.offset).collect();
            let is_layout_ours = driver.reflection.is_none();
            let grid_counts_clusters = kernel.grid_counts_clusters;
            self.has_unusual.fetch_or(is_layout_ours || grid_counts_clusters, Relaxed);
            by_function
                .insert(kernel.function, Convention { module, offsets, is_layout_ours, grid_counts_clusters }.into());
        }
    }

    pub fn forget(&self, module: u64) {
        self.by_function.lock().retain(|_, convention| convention.module != module);
    }

    /// Gives `action` the launch as the driver takes it. The pointers are valid until it returns.
    pub fn with_call<T>(&self, launch: Launch<'_>, action: impl FnOnce(Call) -> T) -> T {
        let Launch { function, mut shape, parameters } = launch;
        let may_matter = shape.is_cooperative || self.has_unusual.load(Relaxed);
        let convention = may_matter.then(|| self.by_function.lock().get(&function).cloned()).flatten();
        if convention.as_ref().is_some_and(|convention| convention.grid_counts_clusters) {
            shape.block = AS_DECLARED;
            shape.cluster = None;
        }
        let call = Call { function: function as CUfunction, shape, each: ptr::null_mut(), packed: ptr::null_mut() };
        let start = parameters.as_ptr().cast_mut();
        let mut size = parameters.len();
        match convention {
            _ if size == 0 => action(call),
            // CUDA documents a cooperative launch only with a pointer to each parameter.
            Some(known) if !known.offsets.is_empty() && (known.is_layout_ours || shape.is_cooperative) => {
                let mut each = Vec::from_iter(known.offsets.iter().map(|&at| start.wrapping_add(at as usize).cast()));
                action(Call { each: each.as_mut_ptr(), ..call })
            }
            _ => {
                let mut packed = [
                    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize as *mut c_void,
                    start.cast(),
                    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize as *mut c_void,
                    (&raw mut size).cast(),
                    CU_LAUNCH_PARAM_END_AS_INT as usize as *mut c_void,
                ];
                action(Call { packed: packed.as_mut_ptr(), ..call })
            }
        }
    }
}
