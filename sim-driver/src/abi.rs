//! Pointers as the C caller passes them.
//!
//! These types have no constructors. A value can only arrive as an argument of an export, whose caller promises that
//! it is NULL or valid for the call, and that is what makes their methods safe.

use std::ffi::{CStr, c_char};

use crate::status::{INVALID_VALUE, Result};

/// A context, stream, event, module, function, pool, graph or node. No value is given out twice, except a primary
/// context's.
pub type Handle = usize;

#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Refuses NULL, for calls that must know before they create something.
    pub fn check(&self) -> Result {
        if self.0.is_null() { Err(INVALID_VALUE.into()) } else { Ok(()) }
    }

    pub fn set(&self, value: T) -> Result {
        self.check()?;
        // SAFETY: not NULL, so writable.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// # Safety
    /// The caller of the export must have promised room for `values`.
    pub unsafe fn set_all(&self, values: &[T]) -> Result {
        self.check()?;
        // SAFETY: not NULL, and long enough by this function's contract.
        unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }
}

#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    pub fn get(&self) -> Result<T> {
        if self.0.is_null() {
            return Err(INVALID_VALUE.into());
        }
        // SAFETY: not NULL, so readable.
        Ok(unsafe { self.0.read_unaligned() })
    }
}

#[repr(transparent)]
pub struct List<T>(*const T);

impl<T> List<T> {
    /// # Safety
    /// The caller of the export must have promised `count` items.
    pub unsafe fn get(&self, count: usize) -> Result<&[T]> {
        match (count, self.0.is_null()) {
            (0, _) => Ok(&[]),
            (_, true) => Err(INVALID_VALUE.into()),
            // SAFETY: not NULL, and long enough by this function's contract.
            (_, false) => Ok(unsafe { std::slice::from_raw_parts(self.0, count) }),
        }
    }
}

#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Option<&CStr> {
        // SAFETY: not NULL, so a terminated string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

/// As much of `text` as fits in `room` bytes with a terminator.
pub fn terminated(text: &str, room: usize) -> Vec<u8> {
    text.bytes().take(room.saturating_sub(1)).chain([0]).take(room).collect()
}
