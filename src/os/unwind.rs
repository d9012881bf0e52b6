//! Stopping the unwinding by which `pthread_exit` and `pthread_cancel` end a thread.
//!
//! It must not cross a Rust frame that has a destructor, and `catch_unwind` aborts on it. So one frame, just below the
//! host's code, has a personality routine of our own. That tells the unwinder to go on in the frame as if its call had
//! returned.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::{self, NonNull};

// From unwind.h.
const FORCE_UNWIND: c_int = 8;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

unsafe extern "C-unwind" {
    fn _Unwind_Resume(exception: *mut c_void) -> !;
}

thread_local! {
    /// Where the personality routine leaves what it has stopped.
    static STOPPED: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
}

/// An end of this thread that has been stopped. The C library keeps its state for as long as the thread lives.
#[derive(Clone, Copy)]
pub struct Ending(NonNull<c_void>);

/// Runs `body`, which calls the host's code. If that ends the thread, its frames are unwound, and this returns.
///
/// `body` holds nothing with a destructor across that call. Being `Copy` proves that of what it captures.
pub fn catch_ending<T, F: FnOnce() -> T + Copy>(body: F) -> Result<T, Ending> {
    fn run<T, F: FnOnce() -> T + Copy>(call: *mut ()) {
        // SAFETY: it points to the pair below. The result is written only once the body has returned.
        unsafe {
            let (body, result) = call.cast::<(F, *mut Option<T>)>().read();
            result.write(Some(body()));
        }
    }

    let mut result = None;
    let mut call = (body, &raw mut result);
    black_box(stopping_frame as fn(fn(*mut ()), *mut ()))(run::<T, F>, (&raw mut call).cast());
    result.ok_or_else(|| Ending(NonNull::new(STOPPED.get()).expect("only an ending leaves no result")))
}

#[inline(never)]
fn stopping_frame(run: fn(*mut ()), call: *mut ()) {
    run(call);
    // SAFETY: the directive adds no instruction, and replaces no routine: this function has nothing to clean up. To
    // the compiler `run` is opaque, so it cannot tell a return from an unwinding that restored the same registers.
    // Coming last, it also keeps the call from becoming a jump. 0x1b is the encoding of a 32-bit relative address.
    #[cfg(panic = "unwind")]
    unsafe {
        std::arch::asm!(".cfi_personality 0x1b, {}", sym personality, options(nostack, preserves_flags));
    }
}

#[cfg_attr(not(panic = "unwind"), allow(dead_code))]
extern "C" fn personality(
    _version: c_int,
    actions: c_int,
    _class: u64,
    exception: *mut c_void,
    _: *mut c_void,
) -> c_int {
    if actions & FORCE_UNWIND == 0 {
        return CONTINUE_UNWIND;
    }
    STOPPED.set(exception);
    INSTALL_CONTEXT
}

impl Ending {
    /// Goes on ending the thread, with the value that was given to `pthread_exit`.
    ///
    /// # Safety
    /// No Rust frame between here and the host's code holds anything with a destructor, or is in a `catch_unwind`.
    pub unsafe fn resume(self) -> ! {
        // SAFETY: the exception is this thread's, as `Ending` cannot be sent; and the caller's contract.
        unsafe { _Unwind_Resume(self.0.as_ptr()) }
    }
}
