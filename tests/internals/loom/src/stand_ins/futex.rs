//! `os::futex`. Time stands still at 0, so that no timeout can make up for a lost wake-up.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::clock::Time;

/// A shorter sleep is a turn of a polling loop. A longer one ends only by a wake-up.
const POLLING: Time = Time(2_000_000);

pub fn wait(word: &AtomicU32, expected: u32, until: Time) {
    let word = word.word();
    if until <= POLLING {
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
