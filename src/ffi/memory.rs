//! Buffers on a device, and pinned buffers on the host.

use std::ffi::c_void;

use super::boundary::{boundary, output};
use super::handles::{cuhold_buffer, cuhold_device, cuhold_pinned};
use super::status::cuhold_status;
use crate::runtime::ops::memory::{self, Filling};
use crate::runtime::ops::pinned;

/// Allocates zeroed memory on the device. A size of 0 is allowed. May wait.
///
/// When memory is short, it first waits for closed buffers that work is still using. OUT_OF_MEMORY gives the sizes
/// asked for, in use and free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_alloc(
    device: cuhold_device,
    bytes: u64,
    out: *mut cuhold_buffer,
) -> cuhold_status {
    boundary("cuhold_buffer_alloc", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = memory::alloc(device.id, bytes, Filling::Zeroed)?;
        Ok(())
    })
}

/// cuhold_buffer_alloc without the zeroing: the buffer may hold what an earlier one held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_alloc_uninit(
    device: cuhold_device,
    bytes: u64,
    out: *mut cuhold_buffer,
) -> cuhold_status {
    boundary("cuhold_buffer_alloc_uninit", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = memory::alloc(device.id, bytes, Filling::Unspecified)?;
        Ok(())
    })
}

/// cuhold_buffer_alloc, or its uninit form if `is_zeroed` is 0, for a host that must not wait. It gives id 0, and OK,
/// unless a buffer of this size has just been closed and can be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_alloc_at_once(
    device: cuhold_device,
    bytes: u64,
    is_zeroed: u32,
    out: *mut cuhold_buffer,
) -> cuhold_status {
    boundary("cuhold_buffer_alloc_at_once", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        let filling = if is_zeroed == 0 { Filling::Unspecified } else { Filling::Zeroed };
        out.id = memory::alloc_at_once(device.id, bytes, filling)?;
        Ok(())
    })
}

/// The size that the buffer was allocated with. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_buffer_size(buffer: cuhold_buffer, out: *mut u64) -> cuhold_status {
    boundary("cuhold_buffer_size", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = memory::size(buffer.id)?;
        Ok(())
    })
}

/// Gives the driver back the GPU memory that this instance keeps for reuse, so that other instances, libraries and
/// processes can have it. May wait, though not for kernels: a closed buffer that work may still use is left for later.
///
/// This happens by itself to memory that has been unused for two seconds.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_device_trim(device: cuhold_device) -> cuhold_status {
    boundary("cuhold_device_trim", || memory::trim(device.id))
}

/// Allocates zeroed, page-aligned host memory that the device's copies and kernels reach without the CPU. May wait,
/// though not for kernels. Pinning is slow, so keep and reuse it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pinned_alloc(
    device: cuhold_device,
    bytes: u64,
    out: *mut cuhold_pinned,
) -> cuhold_status {
    boundary("cuhold_pinned_alloc", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        out.id = pinned::alloc(device.id, bytes)?;
        Ok(())
    })
}

/// The pinned buffer's address. Never waits. The memory is the caller's to read and write until the handle is closed
/// or its instance shut down, even if the device is lost. A forked child sees zeros there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pinned_data(pinned: cuhold_pinned, out: *mut *mut c_void) -> cuhold_status {
    boundary("cuhold_pinned_data", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = pinned::data(pinned.id)?.cast();
        Ok(())
    })
}

/// The same address, of memory that now also outlives the handle's close and its instance's shutdown, until
/// cuhold_pinned_release. It is for a host whose garbage collector decides when memory goes. Never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuhold_pinned_keep(pinned: cuhold_pinned, out: *mut *mut c_void) -> cuhold_status {
    boundary("cuhold_pinned_keep", || {
        // SAFETY: NULL or valid, as the header requires.
        let out = unsafe { output(out, "out") }?;
        *out = pinned::keep(pinned.id)?.cast();
        Ok(())
    })
}

/// Undoes one cuhold_pinned_keep, given the address that it gave. The memory goes once its handle, and the work that
/// uses it, have gone too. Never waits.
#[unsafe(no_mangle)]
pub extern "C" fn cuhold_pinned_release(data: *mut c_void) -> cuhold_status {
    boundary("cuhold_pinned_release", || pinned::release(data.addr()))
}
