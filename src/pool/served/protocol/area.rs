//! The memory that one client shares with the owner: a head, a ring of orders, a ring of answers, two catalogs, and
//! then the blocks.
//!
//! The client gives each run a slot and a block. The block holds the request and the inputs until the owner answers,
//! and then the outputs or the error's message. Until the answer, the client leaves both alone.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use serde::{Deserialize, Serialize};

use super::catalog;
use crate::model::allocation::reserve;
use crate::model::error::{Result, error, fail};
use crate::os::Descriptor;
use crate::os::bell::Bell;
use crate::os::memory::Mapping;
use crate::os::streaming::prefetch;

pub const MAX_RUNS: u32 = 4096;
pub const MAX_BYTES: u64 = 1 << 36;
pub const MAX_REQUEST_BYTES: u64 = 256 << 10;
/// The least size of a block, and so the most that an error's message has.
pub const MESSAGE_BYTES: u64 = 4096;
/// A slot's unread orders can be the cancelling of its last run, a new run, and the cancelling of that.
const ORDERS_A_SLOT: u64 = 3;

/// What one client may have at a time: unfinished runs, and bytes in their buffers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Share {
    pub runs: u32,
    pub bytes: u64,
}

impl Share {
    pub fn check(self) -> Result<()> {
        if !(1..=MAX_RUNS).contains(&self.runs) || !(1..=MAX_BYTES).contains(&self.bytes) {
            fail!(InvalidArgument, "a client's share may be {MAX_RUNS} runs and {MAX_BYTES} bytes at most");
        }
        Ok(())
    }

    pub fn check_run(self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            let share = self.bytes;
            fail!(OutOfMemory, "the run's buffers need more than the {share} bytes of the owner's client_bytes");
        }
        Ok(())
    }

    pub fn orders(self) -> u64 {
        ORDERS_A_SLOT * u64::from(self.runs)
    }

    /// Where the answers, the catalogs and the blocks start, and where the blocks end.
    fn bounds(self) -> [u64; 4] {
        let answers = size_of::<Head>() as u64 + 16 * self.orders();
        let catalogs = answers + 8 * u64::from(self.runs);
        let blocks = (catalogs + 2 * catalog::MAX_BYTES).next_multiple_of(MESSAGE_BYTES);
        [answers, catalogs, blocks, blocks + self.bytes + MAX_REQUEST_BYTES + MESSAGE_BYTES * u64::from(self.runs)]
    }
}

/// It has cache lines of its own.
#[repr(C, align(128))]
pub struct Line<T>(pub T);

/// Any bits are valid in each of its parts.
#[repr(C)]
pub struct Head {
    /// How many orders the client has written.
    pub ordered: Line<AtomicU64>,
    /// Not 0 if the owner sleeps. A client that finds it so clears it, and writes to the socket.
    pub owner_sleeps: Line<AtomicU32>,
    pub news: Line<News>,
    /// How many catalogs the owner has written, and the size of the one in each place.
    published: AtomicU64,
    catalog_bytes: [AtomicU64; 2],
}

/// What the owner tells the client.
#[repr(C)]
pub struct News {
    pub answered: AtomicU64,
    pub bell: Bell,
    /// Not 0 if so many clients are waiting that their polling would take the cores of those that they wait for.
    pub is_crowded: AtomicU32,
    /// Not 0 once the owner has hung up.
    pub has_ended: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct Order {
    pub slot: u32,
    /// 0 cancels the slot's run, if it still has one.
    pub request_bytes: u32,
    pub block: u64,
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub slot: u32,
    /// 0, or a `Status`.
    pub status: u16,
    pub message_bytes: u16,
}

pub struct Area {
    mapping: Mapping,
    pub share: Share,
    bounds: [u64; 4],
}

impl Area {
    /// For the owner. `share` has been checked.
    pub fn new(share: Share) -> Result<Self> {
        let bounds = share.bounds();
        Ok(Self { mapping: Mapping::shared(bounds[3] as usize)?, share, bounds })
    }

    /// For the client. `share` has been checked.
    pub fn of_file(file: Descriptor, share: Share) -> Result<Self> {
        let area = Self { mapping: Mapping::of_file(file)?, share, bounds: share.bounds() };
        if area.mapping.bytes() as u64 != area.bounds[3] {
            fail!(Unsupported, "its owner has another build of cuhold than this process");
        }
        Ok(area)
    }

    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    pub fn head(&self) -> &Head {
        // SAFETY: the mapping is aligned and larger, and the head is all atomics.
        unsafe { &*self.mapping.start().cast() }
    }

    pub fn news(&self) -> &News {
        &self.head().news.0
    }

    /// `at` is aligned, and in one of the rings.
    fn word(&self, at: u64) -> &AtomicU64 {
        assert!(at.is_multiple_of(8) && at < self.bounds[1]);
        // SAFETY: it is aligned and within the mapping, and any bits are valid.
        unsafe { &*self.mapping.start().add(at as usize).cast() }
    }

    fn order_words(&self, number: u64) -> [&AtomicU64; 2] {
        let at = size_of::<Head>() as u64 + 16 * (number % self.share.orders());
        [self.word(at), self.word(at + 8)]
    }

    pub fn order(&self, number: u64) -> Order {
        let [first, block] = self.order_words(number).map(|word| word.load(Relaxed));
        Order { slot: first as u32, request_bytes: (first >> 32) as u32, block }
    }

    pub fn put_order(&self, number: u64, Order { slot, request_bytes, block }: Order) {
        let [first, second] = self.order_words(number);
        first.store(u64::from(slot) | u64::from(request_bytes) << 32, Relaxed);
        second.store(block, Relaxed);
        self.head().ordered.0.store(number + 1, SeqCst);
    }

    fn answer_word(&self, number: u64) -> &AtomicU64 {
        self.word(self.bounds[0] + 8 * (number % u64::from(self.share.runs)))
    }

    pub fn answer(&self, number: u64) -> Answer {
        let word = self.answer_word(number).load(Relaxed);
        Answer { slot: word as u32, status: (word >> 32) as u16, message_bytes: (word >> 48) as u16 }
    }

    pub fn put_answer(&self, number: u64, Answer { slot, status, message_bytes }: Answer) {
        let word = u64::from(slot) | u64::from(status) << 32 | u64::from(message_bytes) << 48;
        self.answer_word(number).store(word, Relaxed);
        self.news().answered.store(number + 1, SeqCst);
    }

    /// Where blocks may lie.
    pub fn blocks(&self) -> Range<u64> {
        self.bounds[2]..self.bounds[3]
    }

    pub fn holds_block(&self, start: u64, bytes: u64) -> bool {
        start >= self.bounds[2] && start.checked_add(bytes).is_some_and(|end| end <= self.bounds[3])
    }

    /// Panics unless the range is past the rings, and within the mapping.
    pub fn pointer(&self, start: u64, bytes: u64) -> *mut u8 {
        assert!(start >= self.bounds[1] && start.checked_add(bytes).is_some_and(|end| end <= self.bounds[3]));
        self.mapping.start().wrapping_add(start as usize)
    }

    pub fn prefetch(&self, start: u64, bytes: u64) {
        prefetch(self.mapping.start().wrapping_add(start as usize), bytes as usize);
    }

    /// Gives a copy, which is all that may be looked at.
    pub fn read(&self, start: u64, bytes: u64) -> Result<Vec<u8>> {
        let from = self.pointer(start, bytes);
        let mut copy = Vec::new();
        reserve(&mut copy, bytes)?;
        // SAFETY: both have that many bytes. If the other process writes meanwhile, the copy has a mixture.
        unsafe {
            from.copy_to_nonoverlapping(copy.as_mut_ptr(), bytes as usize);
            copy.set_len(bytes as usize);
        }
        Ok(copy)
    }

    pub fn write(&self, start: u64, bytes: &[u8]) {
        // SAFETY: the range is within the mapping, to which no reference is ever made.
        unsafe { self.pointer(start, bytes.len() as u64).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    fn catalog_start(&self, number: u64) -> u64 {
        self.bounds[1] + number % 2 * catalog::MAX_BYTES
    }

    /// Writes over the catalog before the last, so that a client never waits. `number` counts this area's from 1.
    pub fn put_catalog(&self, number: u64, catalog: &[u8]) {
        fence(SeqCst);
        self.write(self.catalog_start(number), catalog);
        self.head().catalog_bytes[number as usize % 2].store(catalog.len() as u64, Relaxed);
        self.head().published.store(number, SeqCst);
    }

    /// It counts the catalogs from 1.
    pub fn catalog_number(&self) -> u64 {
        self.head().published.load(SeqCst)
    }

    pub fn catalog(&self) -> Result<Vec<u8>> {
        const TRIES: usize = 1000;
        let head = self.head();
        for _ in 0..TRIES {
            let number = head.published.load(SeqCst);
            let bytes = head.catalog_bytes[number as usize % 2].load(Relaxed).min(catalog::MAX_BYTES);
            let copy = self.read(self.catalog_start(number), bytes)?;
            fence(Acquire);
            if head.published.load(SeqCst) == number {
                return Ok(copy);
            }
        }
        Err(error!(Timeout, "the pool's owner publishes new jobs faster than they can be read"))
    }
}
