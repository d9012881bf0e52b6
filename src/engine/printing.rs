//! A kernel's `printf`. The driver writes the text out when something is synchronized, but not when it is queried.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::call::call;
use crate::driver::Driver;
use crate::driver::sys::CUevent;
use crate::model::error::Result;
use crate::model::image::Image;

/// A process whose kernels cannot print is spared the call.
static MAY_PRINT: AtomicBool = AtomicBool::new(false);

/// Notes that kernels which may print are about to be launched.
pub fn expect() {
    MAY_PRINT.store(true, Relaxed);
}

pub fn expect_from(image: Image<'_>) {
    // A fatbin may be compressed.
    if matches!(image, Image::Fatbin(_)) || memchr::memmem::find(image.bytes(), b"vprintf").is_some() {
        expect();
    }
}

/// Has the text of all finished kernels written to standard output. It waits for no kernel.
///
/// # Safety
/// The event is alive. It has finished, or the context has faulted.
pub unsafe fn deliver(driver: &'static Driver, event: usize) -> Result<()> {
    if !MAY_PRINT.load(Relaxed) {
        return Ok(());
    }
    // SAFETY: the caller's contract.
    unsafe { call!(driver, cuEventSynchronize(event as CUevent)) }.check()
}
