//! The futex.

use super::atomic::AtomicU32;
use super::atomic::Ordering::Relaxed;

/// A shorter sleep is a turn of a polling loop. A longer one ends only by a wake-up.
const POLLING_NANOSECONDS: i64 = 2_000_000;

/// Takes the system call's arguments.
#[macro_export]
macro_rules! futex {
    ($word:expr, libc::FUTEX_WAKE, i32::MAX) => {
        $crate::stand_ins::futex::wake_all($word)
    };
    ($word:expr, libc::FUTEX_WAIT_BITSET, $expected:expr, $until:expr, $($rest:tt)*) => {
        $crate::stand_ins::futex::wait($word, $expected, $until.as_ref())
    };
}

pub fn wait(word: &AtomicU32, expected: u32, until: Option<&libc::timespec>) {
    let word = word.word();
    if until.is_some_and(|until| until.tv_sec == 0 && until.tv_nsec <= POLLING_NANOSECONDS) {
        loom::thread::yield_now();
    } else if word.latest(Relaxed) == u64::from(expected) {
        // Loom switches no threads between the comparison and the sleep, as the kernel promises.
        word.sleepers.borrow_mut().push(loom::thread::current());
        loom::thread::park();
    }
}

pub fn wake_all(word: &AtomicU32) {
    let word = word.word();
    // This shows loom that it races with the waits.
    word.latest(Relaxed);
    word.sleepers.take().iter().for_each(loom::thread::Thread::unpark);
}
