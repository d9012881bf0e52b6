//! A kernel's `printf`. The driver writes the text out when something is synchronized, but not when it is queried.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::call::call;
use super::context::Context;
use super::objects::create_stream;
use crate::driver::Driver;
use crate::driver::sys::CUevent;
use crate::model::error::Result;
use crate::model::image::Image;

/// Only a second thread would print.
const SILENT: &CStr = c".version 8.0
.target sm_52
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.visible .entry silent() {
    .reg .u32 %thread;
    .reg .pred %is_first;
    mov.u32 %thread, %tid.x;
    setp.eq.u32 %is_first, %thread, 0;
    @%is_first ret;
    {
        .param .b64 format;
        .param .b64 values;
        .param .b32 count;
        st.param.b64 [format], 0;
        st.param.b64 [values], 0;
        call.uni (count), vprintf, (format, values);
    }
}";

/// A process whose kernels cannot print is spared the call.
static MAY_PRINT: AtomicBool = AtomicBool::new(false);

/// Notes that kernels which may print are about to be launched.
pub fn expect() {
    MAY_PRINT.store(true, Relaxed);
}

/// For a module that is being loaded, when the GPU is quiet.
pub fn prepare_for(context: &Context, image: Image<'_>) -> Result<()> {
    let prints = memchr::memmem::find(image.bytes(), b"vprintf").is_some();
    // A fatbin may be compressed.
    if prints || matches!(image, Image::Fatbin(_)) {
        expect();
    }
    if prints && !context.has_printed.load(Relaxed) {
        launch_silent(context.driver())?;
        context.has_printed.store(true, Relaxed);
    }
    Ok(())
}

/// A context's first kernel that could print does not start until every other has finished. This is that kernel.
fn launch_silent(driver: &'static Driver) -> Result<()> {
    let mut module = ptr::null_mut();
    let mut function = ptr::null_mut();
    let none = ptr::null_mut();
    // SAFETY: the outputs are writable, the texts end with a NUL, and the kernel has no parameters. The stream and the
    // module are destroyed once, and the module only after the kernel has ended.
    unsafe {
        call!(driver, cuModuleLoadDataEx(&mut module, SILENT.as_ptr().cast(), 0, ptr::null_mut(), none)).check()?;
        let found = call!(driver, cuModuleGetFunction(&mut function, module, c"silent".as_ptr())).check();
        let ran = found.and_then(|()| create_stream(driver)).and_then(|stream| {
            let launched = call!(driver, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, none, none)).check();
            let ended = call!(driver, cuStreamSynchronize(stream)).check();
            launched.and(ended).and(call!(driver, cuStreamDestroy_v2(stream)).check())
        });
        ran.and(call!(driver, cuModuleUnload(module)).check())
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
