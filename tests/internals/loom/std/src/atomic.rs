//! Atomics. Loom's word counts the writes, and so chooses which of them a load sees; the values are kept here.
//!
//! Loom takes `SeqCst` for little more than `AcqRel`, and would report races that the library's handshakes exclude. So
//! here a `SeqCst` load sees nothing older than the latest `SeqCst` write. A weaker load, or write, gets no such help.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
// Bytes are only the text of errors and the level of the log, and are not modelled.
pub use std::sync::atomic::{AtomicU8, Ordering};

pub use loom::sync::atomic::fence;

use super::{Slot, memory};

const MAX_WORDS: usize = 96;

pub struct Word {
    writes: loom::sync::atomic::AtomicUsize,
    values: RefCell<Vec<u64>>,
    /// The index of the latest `SeqCst` write.
    sequential: Cell<usize>,
    pub sleepers: RefCell<Vec<loom::thread::Thread>>,
}

thread_local! {
    static WORDS: RefCell<Vec<Rc<Word>>> = const { RefCell::new(Vec::new()) };
    static USED: Cell<usize> = const { Cell::new(0) };
}

/// They are made in advance, because loom wants each use of one to happen after its making.
pub(super) fn reset() {
    let word = |_| Word { writes: 0.into(), values: <_>::default(), sequential: 0.into(), sleepers: <_>::default() };
    WORDS.set((0..MAX_WORDS).map(word).map(Rc::new).collect());
    USED.set(0);
}

impl Word {
    /// Reads the latest value, by a compare-and-exchange that fails.
    pub fn latest(&self, order: Ordering) -> u64 {
        let index = self.writes.compare_exchange(usize::MAX, 0, Relaxed, order).unwrap_err();
        self.values.borrow()[index]
    }

    fn load(&self, order: Ordering) -> u64 {
        let (oldest, newest) = (self.sequential.get(), self.values.borrow().len() - 1);
        if order == SeqCst && oldest == newest {
            return self.latest(Acquire);
        }
        match self.writes.load(order) {
            index if order == SeqCst && index < oldest => self.latest(Acquire),
            index => self.values.borrow()[index],
        }
    }

    fn modify(&self, order: Ordering, is_sequential: bool, change: impl FnOnce(u64) -> u64) -> u64 {
        let index = self.writes.fetch_add(1, order);
        let before = self.values.borrow()[index];
        self.values.borrow_mut().push(change(before));
        is_sequential.then(|| self.sequential.set(index + 1));
        before
    }

    fn update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        // Other threads may run just before each of loom's operations.
        loop {
            let index = self.values.borrow().len() - 1;
            let before = self.values.borrow()[index];
            match change(before) {
                Some(after) if self.writes.compare_exchange(index, index + 1, success, Relaxed).is_ok() => {
                    self.values.borrow_mut().push(after);
                    (success == SeqCst).then(|| self.sequential.set(index + 1));
                    return Ok(before);
                }
                None if self.latest(failure) == before => return Err(before),
                _ => {}
            }
        }
    }
}

pub trait Bits: Copy + PartialEq {
    fn bits(self) -> u64;
    fn of(bits: u64) -> Self;

    /// What it points to, if it is a pointer. That must be published before a load of the pointer can see it.
    fn target(self) -> Option<*const u8> {
        None
    }
}

#[derive(Debug, Default)]
pub struct Atomic<T> {
    initial: T,
    slot: Slot,
}

// SAFETY: `initial` is never changed, and is only a number or an address.
unsafe impl<T: Bits> Send for Atomic<T> {}
// SAFETY: as above.
unsafe impl<T: Bits> Sync for Atomic<T> {}

impl<T: Bits> From<T> for Atomic<T> {
    fn from(initial: T) -> Self {
        Self::new(initial)
    }
}

impl<T: Bits> Atomic<T> {
    pub const fn new(initial: T) -> Self {
        Self { initial, slot: Slot::new() }
    }

    pub fn word(&self) -> Rc<Word> {
        let index = self.slot.index(|| USED.replace(USED.get() + 1));
        let word = WORDS.with_borrow(|words| words.get(index).expect("MAX_WORDS is too low").clone());
        if word.values.borrow().is_empty() {
            word.values.borrow_mut().push(self.initial.bits());
        }
        word
    }

    pub fn load(&self, order: Ordering) -> T {
        let value = T::of(self.word().load(order));
        if let Some(target) = value.target() {
            memory::touch(target, 1, false);
        }
        value
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.word().modify(if order == SeqCst { Release } else { order }, order == SeqCst, |_| value.bits());
    }

    fn modify(&self, order: Ordering, change: impl FnOnce(T) -> T) -> T {
        T::of(self.word().modify(order, order == SeqCst, |bits| change(T::of(bits)).bits()))
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.modify(order, |_| value)
    }

    pub fn fetch_update(&self, set: Ordering, get: Ordering, mut change: impl FnMut(T) -> Option<T>) -> Result<T, T> {
        self.word().update(set, get, |bits| change(T::of(bits)).map(T::bits)).map(T::of).map_err(T::of)
    }

    pub fn compare_exchange(&self, current: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        if let Some(target) = new.target() {
            memory::watch(target, 1);
        }
        self.fetch_update(success, failure, |value| (value == current).then_some(new))
    }
}

macro_rules! integers {
    ($($name:ident: $type:ty),*) => {$(
        pub type $name = Atomic<$type>;

        impl Bits for $type {
            fn bits(self) -> u64 { self as u64 }
            fn of(bits: u64) -> Self { bits as Self }
        }

        impl $name {
            pub fn fetch_add(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it.wrapping_add(n)) }
            pub fn fetch_sub(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it.wrapping_sub(n)) }
            pub fn fetch_min(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it.min(n)) }
            pub fn fetch_max(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it.max(n)) }
            pub fn fetch_and(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it & n) }
            pub fn fetch_or(&self, n: $type, order: Ordering) -> $type { self.modify(order, |it| it | n) }
        }
    )*};
}

integers!(AtomicI32: i32, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize, AtomicIsize: isize);
pub type AtomicBool = Atomic<bool>;
pub type AtomicPtr<T> = Atomic<*mut T>;

impl AtomicBool {
    pub fn fetch_or(&self, value: bool, order: Ordering) -> bool {
        self.modify(order, |it| it | value)
    }
}

impl Bits for bool {
    fn bits(self) -> u64 {
        self.into()
    }

    fn of(bits: u64) -> Self {
        bits != 0
    }
}

impl<T> Bits for *mut T {
    fn bits(self) -> u64 {
        self as u64
    }

    fn of(bits: u64) -> Self {
        bits as Self
    }

    fn target(self) -> Option<*const u8> {
        (!self.is_null()).then_some(self.cast_const().cast())
    }
}
