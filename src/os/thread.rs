//! Our own threads, and spinning.
//!
//! They are bare pthreads, because a `std` thread registers thread-local destructors as it starts, which takes the
//! loader's lock; and a host may be waiting for us while it holds that lock.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{io, ptr};

use super::clock::Time;
use super::plug_standard_streams;
use crate::model::error::{Result, fail};

/// The driver's PTX compiler runs on our threads, and expects the usual stack whatever limit the host has set.
const STACK_BYTES: usize = 8 << 20;

/// Dropping it lets the thread run on, detached.
pub struct Thread(libc::pthread_t);

type Start = (&'static CStr, Box<dyn FnOnce() + Send>);

/// Starts a thread that the host's signals are never delivered to. `name` has at most 15 bytes.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> Result<Thread> {
    extern "C" fn run(start: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave this thread the box.
        let (name, body) = *unsafe { Box::from_raw(start.cast::<Start>()) };
        // SAFETY: both affect only this thread, and the name ends with a NUL. Our short sleeps must end on time.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            libc::prctl(libc::PR_SET_TIMERSLACK, 1000_usize);
        }
        // The panic hook has printed it, and callers that depend on this thread reach their deadlines.
        let _ = catch_unwind(AssertUnwindSafe(body));
        ptr::null_mut()
    }

    count_cores();
    let start = Box::into_raw(Box::<Start>::new((name, Box::new(body))));
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    let mut attributes = MaybeUninit::uninit();
    let mut thread = 0;
    // SAFETY: each call initialises what a later one reads. The new thread inherits the mask, and the caller's is put
    // back. If no thread starts, the box is still ours to free.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for synchronous in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(blocked.as_mut_ptr(), synchronous);
        }
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
        let code = libc::pthread_create(&mut thread, attributes.as_ptr(), run, start.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if code != 0 {
            drop(Box::from_raw(start));
            let why = io::Error::from_raw_os_error(code);
            fail!(OutOfMemory, "could not start a thread: {why}; check the limits on threads and memory");
        }
    }
    Ok(Thread(thread))
}

impl Thread {
    /// A thread that joins itself is detached instead.
    pub fn join(self) {
        // SAFETY: the thread has been neither joined nor detached, and `forget` keeps `drop` from detaching it.
        if unsafe { libc::pthread_self() != self.0 && libc::pthread_join(self.0, ptr::null_mut()) == 0 } {
            std::mem::forget(self);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// No other living thread of this process has the same.
pub fn id() -> u32 {
    // SAFETY: gettid has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Runs `body` on one of the host's threads, which `pthread_cancel` must not unwind through our frames.
pub fn uncancelled<T>(body: impl FnOnce() -> T) -> T {
    const DISABLE: i32 = 1;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: i32, before: &mut i32) -> i32;
    }
    let mut before = 0;
    pthread_setcancelstate(DISABLE, &mut before);
    let result = body();
    pthread_setcancelstate(before, &mut 0);
    result
}

/// For a thread that has used the driver, once exit has begun: ending would run the driver's thread destructors.
pub fn sleep_forever() -> ! {
    loop {
        std::thread::sleep(Duration::from_secs(3600));
    }
}

static CORES: AtomicUsize = AtomicUsize::new(0);

/// Reading the quota takes a descriptor. If none is free the quota is missed, so the next thread's start counts again.
#[cold]
fn count_cores() {
    static IS_FINAL: AtomicBool = AtomicBool::new(false);
    if !IS_FINAL.load(Relaxed) {
        let is_final = plug_standard_streams();
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
        IS_FINAL.store(is_final, Relaxed);
    }
}

/// The cores that this process may use, by its affinity and its CPU quota when our first thread was started.
pub fn cores() -> usize {
    if CORES.load(Relaxed) == 0 {
        count_cores();
    }
    CORES.load(Relaxed)
}

/// How long to poll before sleeping. Waking from a sleep costs about 20 µs.
pub fn spin_time() -> Duration {
    Duration::from_micros(if cores() > 2 { 100 } else { 40 })
}

/// One turn of a polling loop that began `spent` ago. Soon, or at once with few cores, it lets the awaited thread run.
pub fn relax(spent: Duration) {
    if cores() <= 2 || spent > Duration::from_micros(20) {
        std::thread::yield_now();
    } else {
        std::hint::spin_loop();
    }
}

/// Polls for at most `limit`, and says whether `ready` came true.
pub fn spin(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let start = Time::now();
    while !ready() {
        let spent = start.elapsed();
        if spent >= limit {
            return false;
        }
        relax(spent);
    }
    true
}
