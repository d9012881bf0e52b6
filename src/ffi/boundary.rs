//! What every export shares: the panic boundary, the last error, and the checks of pointers.

use std::cell::UnsafeCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::slice;

use super::callback;
use super::status::{CUHOLD_OK, cuhold_status};
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::element::Element;
use crate::model::text::start_of;
use crate::os::file;
use crate::os::thread::uncancelled;

const MESSAGE_BYTES: usize = 4096;
/// No release will have a struct this large, so a larger `struct_size` was never initialised.
const MAX_STRUCT_BYTES: usize = 4096;

thread_local! {
    // A fixed buffer, because `exit` destroys thread-locals before it runs the handlers that may call us.
    static MESSAGE: UnsafeCell<[u8; MESSAGE_BYTES]> = const { UnsafeCell::new([0; MESSAGE_BYTES]) };
}

/// Runs an export's body, and turns its error or panic into a status and the thread's last error.
pub(super) fn boundary(function: &str, body: impl FnOnce() -> Result<()>) -> cuhold_status {
    let result = uncancelled(|| catch_unwind(AssertUnwindSafe(body)));
    let status = status_of(function, result.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))));
    // SAFETY: all that the body held has been dropped, and an export keeps nothing with a destructor outside it.
    unsafe { callback::end_thread_if_asked() };
    status
}

/// A failure becomes the thread's last error.
pub(super) fn status_of(function: &str, result: Result<()>) -> cuhold_status {
    result.map_or_else(|error| record(function, &error), |()| CUHOLD_OK)
}

#[cold]
fn record(function: &str, error: &Error) -> cuhold_status {
    write_last_error([function, ": "], &error.message);
    error.status as cuhold_status
}

pub(super) fn set_last_error(text: &str) {
    write_last_error([""; 2], text);
}

/// Each poll that finds work unfinished comes here, so this does not allocate.
fn write_last_error([name, colon]: [&str; 2], text: &str) {
    const CUT: &str = "...";
    let room = MESSAGE_BYTES - name.len() - colon.len() - CUT.len() - 1;
    let kept = start_of(text, room);
    let parts = [name, colon, kept, if kept.len() < text.len() { CUT } else { "" }, "\0"];
    MESSAGE.with(|message| {
        // SAFETY: the buffer belongs to this thread, and this is the only reference to it.
        let mut rest = unsafe { &mut *message.get() }.as_mut_slice();
        for part in parts {
            rest.split_off_mut(..part.len()).expect("the parts fit").copy_from_slice(part.as_bytes());
        }
    });
}

pub(super) fn last_error() -> *const c_char {
    MESSAGE.with(|message| message.get().cast_const().cast())
}

/// Runs a function of the host's that gives 0 for success. A failure is its code, and any last error that it left.
pub(super) fn host_result(function: impl FnOnce() -> i32 + Copy) -> Result<(), String> {
    set_last_error("");
    let code = callback::call(function).ok_or("ended its thread")?;
    // SAFETY: the buffer belongs to this thread, and always holds a NUL.
    match unsafe { CStr::from_ptr(last_error()) }.to_string_lossy() {
        _ if code == 0 => Ok(()),
        text if text.is_empty() => Err(format!("returned {code}")),
        text => Err(format!("returned {code}, with the last error: {text}")),
    }
}

pub(super) fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    match NonNull::new(pointer.cast_mut()) {
        Some(pointer) => Ok(pointer),
        None => fail!(InvalidArgument, "`{name}` is NULL"),
    }
}

/// An output, set to its default so that a failure leaves id 0.
///
/// # Safety
/// `pointer` is NULL, or aligned and writable for `'a`.
pub(super) unsafe fn output<'a, T: Default>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    let mut pointer = non_null(pointer, name)?;
    // SAFETY: the caller's contract; the write initialises the value before a reference to it exists.
    unsafe {
        pointer.write(T::default());
        Ok(pointer.as_mut())
    }
}

/// The start of `bytes` bytes of the caller's memory, which may be NULL when there are none.
pub(super) fn memory(pointer: *const c_void, bytes: u64, name: &str) -> Result<NonNull<u8>> {
    if bytes == 0 {
        return Ok(NonNull::dangling());
    }
    if bytes > isize::MAX as u64 || pointer.addr().checked_add(bytes as usize).is_none() {
        fail!(InvalidArgument, "{bytes} bytes at `{name}` would run past the end of the address space");
    }
    non_null(pointer.cast(), name)
}

/// # Safety
/// `pointer` is NULL, or readable for `bytes` bytes during `'a`.
pub(super) unsafe fn input_bytes<'a>(pointer: *const c_void, bytes: u64, name: &str) -> Result<&'a [u8]> {
    let start = memory(pointer, bytes, name)?;
    // SAFETY: the caller's contract, and `memory` checked the length.
    Ok(unsafe { slice::from_raw_parts(start.as_ptr(), bytes as usize) })
}

/// An array of at most `limit` elements, which may be NULL when there are none.
///
/// # Safety
/// `pointer` is NULL, or aligned and readable for `count` elements during `'a`.
pub(super) unsafe fn input_array<'a, T>(pointer: *const T, count: usize, limit: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if count > limit => fail!(InvalidArgument, "`{name}` has {count} elements, past the limit of {limit}"),
        // SAFETY: the caller's contract, and so few cannot overflow.
        _ => Ok(unsafe { slice::from_raw_parts(non_null(pointer, name)?.as_ptr(), count) }),
    }
}

/// # Safety
/// `pointer` is NULL, or points to text that ends with a NUL.
pub(super) unsafe fn optional_path(pointer: *const c_char) -> Option<PathBuf> {
    // SAFETY: the caller's contract.
    (!pointer.is_null()).then(|| file::name_from(unsafe { CStr::from_ptr(pointer) }.to_bytes()).into())
}

/// # Safety
/// `pointer` is NULL, or points to text that ends with a NUL and lasts for `'a`.
pub(super) unsafe fn input_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's contract.
    Ok(unsafe { CStr::from_ptr(non_null(pointer, name)?.as_ptr()) })
}

pub(super) fn read_element(number: u32) -> Result<Element> {
    Element::from_number(number).ok_or_else(|| error!(InvalidArgument, "{number} is not a CUHOLD_ELEMENT_* type"))
}

pub(super) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// As much of `text` as fits before a NUL.
pub(super) fn text_field<const N: usize>(text: &str) -> [c_char; N] {
    let kept = start_of(text, N - 1).as_bytes();
    std::array::from_fn(|at| kept.get(at).map_or(0, |&byte| byte as c_char))
}

/// A caller's struct that starts with `struct_size`, and may come from an older or a newer header.
pub(super) struct Growable<T> {
    start: NonNull<T>,
    size: usize,
}

impl<T: Copy> Growable<T> {
    /// # Safety
    /// `T` starts with a `usize`. `pointer` is NULL, or aligned and valid for as many bytes as that field says, for as
    /// long as the result is used.
    pub(super) unsafe fn new(pointer: *const T, name: &str) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::since(&[], pointer, name) }
    }

    /// For a struct that has grown: `earlier` has each size that it once had.
    ///
    /// # Safety
    /// As for `new`; and all zeros is a valid `T`.
    pub(super) unsafe fn since(earlier: &[usize], pointer: *const T, name: &str) -> Result<Self> {
        let start = non_null(pointer, name)?;
        // SAFETY: the caller's contract.
        let size = unsafe { start.cast::<usize>().read() };
        if !(size_of::<T>()..=MAX_STRUCT_BYTES).contains(&size) && !earlier.contains(&size) {
            let known = size_of::<T>();
            fail!(InvalidArgument, "`{name}` has struct_size {size}, not {known}; start from its CUHOLD_*_INIT");
        }
        Ok(Self { start, size })
    }

    fn unknown_part(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(
            self.start.as_ptr().wrapping_add(1).cast(),
            self.size.saturating_sub(size_of::<T>()),
        )
    }

    pub(super) fn read(&self) -> Result<T> {
        if self.size == size_of::<T>() {
            // SAFETY: the struct is a `T`.
            return Ok(unsafe { self.start.read() });
        }
        let mut known = MaybeUninit::<T>::zeroed();
        // SAFETY: the struct has `size` bytes: a `T` and then the unknown part, or the start of a `T` that may be zero.
        let (known, unknown) = unsafe {
            self.start.cast::<u8>().as_ptr().copy_to(known.as_mut_ptr().cast(), self.size.min(size_of::<T>()));
            (known.assume_init(), &*self.unknown_part())
        };
        if unknown.iter().any(|&byte| byte != 0) {
            fail!(Unsupported, "a struct sets fields that this library does not know; use a newer libcuhold");
        }
        Ok(known)
    }

    /// Fills every field that the caller's struct has, but `struct_size`.
    ///
    /// # Safety
    /// The struct is writable.
    pub(super) unsafe fn write(&self, value: T) {
        // SAFETY: as in `read`, and the caller's contract.
        unsafe {
            self.start.cast::<u8>().as_ptr().copy_from((&raw const value).cast(), self.size.min(size_of::<T>()));
            self.start.cast::<usize>().write(self.size);
            (*self.unknown_part()).fill(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_struct_that_has_grown_twice_is_read_and_written_within_each_size() {
        for (size, read, written) in
            [(8, [8, 0, 0], [8, 7, 7]), (16, [16, 7, 0], [16, 1, 7]), (24, [24, 7, 7], [24, 1, 2])]
        {
            let mut callers = [size, 7, 7usize];
            // SAFETY: it is writable, has at least `size` bytes, and is all integers.
            unsafe {
                let growable = Growable::since(&[8, 16], &raw mut callers, "").unwrap();
                assert_eq!(growable.read().unwrap(), read);
                growable.write([0, 1, 2]);
            }
            assert_eq!(callers, written);
        }
    }
}
