//! Threads that help a caller copy between ordinary memory and staging. One core cannot keep up with the bus.
//!
//! A copy lasts about 100 µs, too short for a dozen threads to queue for a lock, so there is none.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};
use std::time::Duration;

use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::streaming::copy_streaming;
use crate::os::thread::{self, Thread};

/// A smaller transfer is not worth waking anyone for.
pub const WORTH_HELP: u64 = 1 << 20;
/// What a thread takes on at a time: small, so that they all finish at about the same moment.
const PIECE: usize = if cfg!(loom) { 1 } else { 16 << 10 };
/// More than this, counting the caller, gain nothing.
const MAX_THREADS: usize = 12;
/// Callers beyond this many at once copy by themselves.
const MAX_COPIES: usize = 8;

/// An instance's helpers, started by its first large transfer.
pub struct Copier {
    pub helpers: Arc<Helpers>,
    threads: Vec<Thread>,
}

#[derive(Default)]
pub struct Helpers {
    copies: [SharedCopy; MAX_COPIES],
    bell: Bell,
    is_stopping: AtomicBool,
}

#[derive(Default)]
#[repr(align(128))]
struct SharedCopy {
    is_owned: AtomicBool,
    from: AtomicUsize,
    to: AtomicUsize,
    bytes: AtomicUsize,
    streaming: AtomicBool,
    /// Pieces that no thread has taken on; none if it is not positive. Taking one keeps the fields above as they are.
    untaken: AtomicIsize,
    uncopied: AtomicUsize,
}

/// How long to poll: longer than the bus takes over a chunk, so that no one falls asleep in the middle of a transfer.
fn spin_limit() -> Duration {
    4 * thread::spin_time()
}

impl Copier {
    /// With the caller, they use three quarters of the cores, or both of two. A thread that cannot be started is done
    /// without.
    pub fn start() -> Self {
        let helpers = Arc::new(Helpers::default());
        let start = |_| {
            let helpers = helpers.clone();
            thread::spawn(c"cuhold-copier", move || helpers.help()).ok()
        };
        let count = (thread::cores() * 3 / 4).max(thread::cores().min(2)).min(MAX_THREADS);
        Self { threads: (1..count).filter_map(start).collect(), helpers }
    }

    pub fn stop(&self) {
        self.helpers.is_stopping.store(true, Release);
        self.helpers.bell.ring();
    }

    pub fn join(self) {
        self.threads.into_iter().for_each(Thread::join);
    }
}

impl Helpers {
    fn help(&self) {
        loop {
            let epoch = self.bell.epoch();
            if self.is_stopping.load(Acquire) {
                return;
            }
            self.copies.iter().filter(|copy| copy.untaken.load(Relaxed) > 0).for_each(SharedCopy::work);
            if !thread::spin(spin_limit(), || self.bell.epoch() != epoch) {
                self.bell.sleep(epoch, Time::NEVER);
            }
        }
    }

    /// The caller does whatever no helper takes, so this works when they are slow to wake, or have stopped.
    ///
    /// # Safety
    /// As for `ptr::copy_nonoverlapping`.
    pub unsafe fn copy(&self, from: *const u8, to: *mut u8, bytes: usize, streaming: bool) {
        let alone = SharedCopy::default();
        let copy = self.copies.iter().find(|copy| !copy.is_owned.swap(true, Acquire)).unwrap_or(&alone);
        let pieces = bytes.div_ceil(PIECE);
        copy.from.store(from.expose_provenance(), Relaxed);
        copy.to.store(to.expose_provenance(), Relaxed);
        copy.bytes.store(bytes, Relaxed);
        copy.streaming.store(streaming, Relaxed);
        copy.uncopied.store(pieces, Relaxed);
        copy.untaken.store(pieces as isize, Release);
        self.bell.ring();
        copy.work();
        // No deadline applies: the memory must be left alone once we return, and each helper has one piece at most.
        while !thread::spin(spin_limit(), || copy.uncopied.load(Acquire) == 0) {
            std::thread::sleep(Duration::from_micros(50));
        }
        copy.is_owned.store(false, Release);
    }
}

impl SharedCopy {
    fn work(&self) {
        let mut copied = 0;
        while let untaken @ 1.. = self.untaken.fetch_sub(1, Acquire) {
            let all = self.bytes.load(Relaxed);
            let at = (all.div_ceil(PIECE) - untaken as usize) * PIECE;
            let from = ptr::with_exposed_provenance(self.from.load(Relaxed) + at);
            let to = ptr::with_exposed_provenance_mut(self.to.load(Relaxed) + at);
            let bytes = PIECE.min(all - at);
            // SAFETY: no one else has this piece, and `Helpers::copy` does not return until it is counted as copied.
            unsafe {
                if self.streaming.load(Relaxed) {
                    copy_streaming(from, to, bytes)
                } else {
                    ptr::copy_nonoverlapping(from, to, bytes)
                }
            }
            copied += 1;
        }
        if copied > 0 {
            self.uncopied.fetch_sub(copied, Release);
        }
    }
}
