//! Plain memory. Loom fails an execution in which two threads use a watched byte in no order, and one writes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use loom::cell::UnsafeCell;

thread_local!(static WATCHED: RefCell<BTreeMap<usize, UnsafeCell<()>>> = const { RefCell::new(BTreeMap::new()) });

pub(super) fn reset() {
    WATCHED.take();
}

/// This counts as a write.
pub fn watch(start: *const u8, bytes: usize) {
    WATCHED.with_borrow_mut(|watched| watched.extend((0..bytes).map(|at| (start.addr() + at, UnsafeCell::new(())))));
}

pub(crate) fn touch(start: *const u8, bytes: usize, is_write: bool) {
    WATCHED.with_borrow(|watched| {
        for (_, cell) in watched.range(start.addr()..start.addr() + bytes) {
            if is_write { cell.with_mut(drop) } else { cell.with(drop) }
        }
    })
}

/// # Safety
/// As for the real one.
pub unsafe fn copy_nonoverlapping<T>(from: *const T, to: *mut T, count: usize) {
    touch(from.cast(), count * size_of::<T>(), false);
    touch(to.cast(), count * size_of::<T>(), true);
    // SAFETY: the caller's contract.
    unsafe { std::ptr::copy_nonoverlapping(from, to, count) }
}

/// Two watched bytes, which start as zeros and are never freed.
#[derive(Clone, Copy)]
pub struct Pair(pub usize);

impl Pair {
    pub fn zeroed() -> Self {
        let start = Box::into_raw(Box::new([0_u8; 2])).cast();
        watch(start, 2);
        Self(start as usize)
    }

    pub fn get(self) -> [u8; 2] {
        let mut value = [0; 2];
        // SAFETY: both have two bytes.
        unsafe { copy_nonoverlapping(self.0 as *const u8, value.as_mut_ptr(), 2) };
        value
    }

    pub fn set(self, value: [u8; 2]) {
        // SAFETY: both have two bytes.
        unsafe { copy_nonoverlapping(value.as_ptr(), self.0 as *mut u8, 2) }
    }
}
