//! A ring of serialised records, with one writer and one reader, laid out in a mapping of its own.
//!
//! A position counts bytes from the queue's birth and never wraps. The reader says how far it is `done`, which for a
//! stream means finished on the GPU, and only then is the room reused. So one number gives both progress and room.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::failures::Failures;
use super::vigil::Vigil;
use crate::model::command::append;
use crate::model::error::{Result, error, fail};
use crate::os::bell::Bell;
use crate::os::memory::Mapping;
use crate::os::streaming::prefetch_for_writing;

/// Loom's models need a ring that wraps at once.
pub const CAPACITY: u64 = if cfg!(loom) { 64 } else { 128 << 10 };
/// A record starts with its length, and this flag: someone is interested in the position just before it.
const MARKED: u32 = 1 << 31;
const PREFIX: usize = size_of::<u32>();

/// A number that only grows, and rings a bell when it passes a value that someone is waiting for.
#[repr(C, align(128))]
pub struct Counter {
    value: AtomicU64,
    wake_at: AtomicU64,
}

impl Counter {
    pub fn get(&self) -> u64 {
        self.value.load(Acquire)
    }

    pub fn publish(&self, value: u64, bell: &Bell) {
        self.value.store(value, SeqCst);
        if self.wake_at.load(SeqCst) <= value {
            // This forgets those who wait for later values, but the ring wakes them and they ask again.
            self.wake_at.store(u64::MAX, SeqCst);
            bell.ring();
        }
    }

    /// Asks for a ring at `value`, or sooner. Gives `true` if it has been reached, and then there may be no ring.
    pub fn arm(&self, value: u64) -> bool {
        self.wake_at.fetch_min(value, SeqCst);
        self.value.load(SeqCst) >= value
    }
}

/// All zeros is a valid, empty header.
#[repr(C)]
pub struct Header {
    pub tail: Counter,
    pub done: Counter,
    /// How many of the host's commands have finished.
    pub commands_done: AtomicU64,
    /// When the GPU began on the first unfinished command, as far as the feeder knows; 0 if it has none.
    pub(super) running_since: AtomicU64,
    /// Grows while the stream is held up for a call that needs a quiet GPU, which a watchdog must not take for a hang.
    pub excuses: AtomicU64,
    /// One more than the `done` at which a watchdog found it overdue. Until it moves on, the GPU gets no new work.
    pub overdue_at: AtomicU64,
    /// Grows, while it is running, whenever any of our streams on its GPU finishes something.
    pub gpu_finishes: AtomicU64,
    /// The end of the latest `Command::Call` that the feeder has come to, and of the latest that has returned.
    pub reached: Counter,
    pub(super) released: AtomicU64,
    /// Its row in the timeline, or 0.
    pub(super) track: AtomicU64,
    pub vigil: Vigil,
    pub failures: Failures,
}

pub struct Queue(Arc<Mapping>);

impl Queue {
    pub(super) const BYTES: usize = size_of::<Header>() + CAPACITY as usize;

    #[cfg(test)]
    pub fn new() -> Result<Arc<Self>> {
        Self::over(Arc::new(Mapping::new(Self::BYTES)?))
    }

    pub(super) fn over(region: Arc<Mapping>) -> Result<Arc<Self>> {
        if region.bytes() != Self::BYTES {
            fail!(Internal, "a queue arrived with {} bytes", region.bytes());
        }
        Ok(Arc::new(Self(region)))
    }

    pub fn region(&self) -> Arc<Mapping> {
        self.0.clone()
    }

    /// The one or two spans of the ring that hold `bytes` bytes, at most its capacity, from `position`.
    fn spans(&self, position: u64, bytes: usize) -> [(*mut u8, usize); 2] {
        let (ring, at) = (self.0.start().wrapping_add(size_of::<Header>()), (position % CAPACITY) as usize);
        let first = bytes.min(CAPACITY as usize - at);
        [(ring.wrapping_add(at), first), (ring, bytes - first)]
    }
}

impl std::ops::Deref for Queue {
    type Target = Header;

    fn deref(&self) -> &Header {
        // SAFETY: the mapping is page-aligned and large enough, and a header is all atomics, valid in any state.
        unsafe { &*self.0.start().cast() }
    }
}

/// Appends a record to `records`.
pub fn encode(records: &mut Vec<u8>, value: &impl Serialize, marked: bool) {
    let start = records.len();
    records.extend([0; PREFIX]);
    append(records, value);
    let prefix = (records.len() - start - PREFIX) as u32 | if marked { MARKED } else { 0 };
    records[start..start + PREFIX].copy_from_slice(&prefix.to_le_bytes());
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|why| error!(Internal, "a queue held a damaged record ({why})"))
}

/// A queue has only one.
pub struct Writer {
    pub queue: Arc<Queue>,
    tail: u64,
    /// A past value of `done`, so that most pushes do not read the reader's cache line.
    done: u64,
}

impl Writer {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, tail: 0, done: 0 }
    }

    pub fn tail(&self) -> u64 {
        self.tail
    }

    /// Adds whole records, or none of them; the error is how far `done` must come before they fit.
    pub fn push(&mut self, records: &[u8]) -> Result<(), u64> {
        assert!(records.len() as u64 <= CAPACITY, "records larger than a queue");
        let end = self.tail + records.len() as u64;
        let needed = end.saturating_sub(CAPACITY);
        if self.done < needed {
            self.done = self.queue.done.get();
            if self.done < needed {
                return Err(needed);
            }
        }
        let [(first, count), (second, rest)] = self.queue.spans(self.tail, records.len());
        // SAFETY: the spans are in the ring, and the reader is done with them and will not look until the tail moves.
        unsafe {
            ptr::copy_nonoverlapping(records.as_ptr(), first, count);
            ptr::copy_nonoverlapping(records[count..].as_ptr(), second, rest);
        }
        self.tail = end;
        self.queue.tail.value.store(end, Release);
        // The reader had these lines last. Fetching them only when they are written would double the cost of a launch.
        [128, 192].into_iter().for_each(|ahead| prefetch_for_writing(self.queue.spans(end + ahead, 0)[0].0, 1));
        Ok(())
    }
}

pub struct Reader {
    pub queue: Arc<Queue>,
    pub position: u64,
    /// A past value of the tail, so that a reader that is behind leaves that cache line with the writer.
    tail: Cell<u64>,
}

pub(super) struct Record<'a> {
    pub bytes: &'a [u8],
    pub marked: bool,
    pub end: u64,
}

impl Reader {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { position: queue.done.get(), tail: Cell::new(0), queue }
    }

    pub fn has_more(&self) -> bool {
        self.available() > 0
    }

    /// Bytes of whole records that can be read, though there may be more.
    fn available(&self) -> usize {
        if self.tail.get() <= self.position {
            self.tail.set(self.queue.tail.get());
        }
        self.tail.get().saturating_sub(self.position).min(CAPACITY) as usize
    }

    /// Copies out the next record, without passing it.
    pub(super) fn peek<'a>(&self, scratch: &'a mut Vec<u8>) -> Result<Option<Record<'a>>> {
        let available = self.available();
        if available == 0 {
            return Ok(None);
        }
        let copy = |skip: usize, to: &mut [u8]| {
            let [(first, count), (second, rest)] = self.queue.spans(self.position.wrapping_add(skip as u64), to.len());
            // SAFETY: the spans are in the ring and before the tail, so the writer has finished with them.
            unsafe {
                ptr::copy_nonoverlapping(first, to.as_mut_ptr(), count);
                ptr::copy_nonoverlapping(second, to[count..].as_mut_ptr(), rest);
            }
        };
        let mut prefix = [0; PREFIX];
        copy(0, &mut prefix[..PREFIX.min(available)]);
        let prefix = u32::from_le_bytes(prefix);
        let length = (prefix & !MARKED) as usize;
        if PREFIX + length > available {
            fail!(Internal, "a queue held a record that runs past its end");
        }
        scratch.resize(length, 0);
        copy(PREFIX, scratch);
        Ok(Some(Record { bytes: scratch, marked: prefix & MARKED != 0, end: self.position + (PREFIX + length) as u64 }))
    }

    /// Reads the next record and gives its room back at once.
    pub(super) fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut scratch = Vec::new();
        let Some(record) = self.peek(&mut scratch)? else { return Ok(None) };
        self.position = record.end;
        self.queue.done.value.store(record.end, Release);
        decode(record.bytes).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(value: &impl Serialize) -> Vec<u8> {
        let mut records = Vec::new();
        encode(&mut records, value, false);
        records
    }

    #[test]
    fn records_cross_threads_in_order_through_many_wraps() {
        let queue = Queue::new().unwrap();
        let (mut writer, mut reader) = (Writer::new(queue.clone()), Reader::new(queue));
        let value = |i: usize| vec![i as u8; i * 37 % 1000];
        let producer = std::thread::spawn(move || {
            for i in 0..5000 {
                while writer.push(&record(&value(i))).is_err() {
                    std::thread::yield_now();
                }
            }
        });
        for i in 0..5000 {
            while !reader.has_more() {
                std::thread::yield_now();
            }
            assert_eq!(reader.take::<Vec<u8>>().unwrap(), Some(value(i)));
        }
        producer.join().unwrap();
        assert!(reader.position > 10 * CAPACITY);
    }

    #[test]
    fn a_full_queue_says_how_far_the_reader_must_come() {
        let mut writer = Writer::new(Queue::new().unwrap());
        writer.push(&vec![0; CAPACITY as usize - 10]).unwrap();
        assert_eq!((writer.push(&[0; 30]), writer.tail()), (Err(20), CAPACITY - 10));
        writer.queue.done.publish(20, &Bell::default());
        assert_eq!(writer.push(&[0; 30]), Ok(()));
    }

    #[test]
    fn a_record_that_overruns_the_tail_is_an_error() {
        let queue = Queue::new().unwrap();
        Writer::new(queue.clone()).push(&record(&"some text")[..8]).unwrap();
        assert!(Reader::new(queue).take::<String>().unwrap_err().message.contains("past its end"));
    }
}
