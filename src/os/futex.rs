//! Sleeping on a word of memory, which may be shared between processes.

use std::ptr;
use std::sync::atomic::AtomicU32;

use super::clock::Time;

/// Sleeps unless the word differs from `expected`. May return early.
pub fn wait(word: &AtomicU32, expected: u32, until: Time) {
    let time = until.timespec();
    let time = if until == Time::NEVER { ptr::null() } else { &raw const time };
    // SAFETY: the word is valid, and `time` is null or a timespec. This form of wait takes an absolute time.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT_BITSET, expected, time, 0_usize, -1) };
}

pub fn wake_all(word: &AtomicU32) {
    // SAFETY: the word is valid, and waking reads nothing else.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
