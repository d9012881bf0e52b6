//! Values that cross between JavaScript and the ABI.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use napi::bindgen_prelude::{FromNapiValue, ToNapiValue};
use napi::{check_status, sys};

use crate::abi::{CUHOLD_ERR_INVALID_ARGUMENT, CUHOLD_ERR_OUT_OF_MEMORY};
use crate::convert::failure::Failure;

/// A handle's id, which JavaScript holds as a BigInt.
#[derive(Clone, Copy)]
pub struct Id(pub u64);

impl FromNapiValue for Id {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        let (mut id, mut lossless) = (0, false);
        // SAFETY: the caller gives a live value of `env`.
        check_status!(unsafe { sys::napi_get_value_bigint_uint64(env, value, &mut id, &mut lossless) })?;
        Ok(Self(id))
    }
}

impl ToNapiValue for Id {
    unsafe fn to_napi_value(env: sys::napi_env, id: Self) -> napi::Result<sys::napi_value> {
        let mut value = null_mut();
        // SAFETY: the caller gives a live `env`.
        check_status!(unsafe { sys::napi_create_bigint_uint64(env, id.0, &mut value) })?;
        Ok(value)
    }
}

/// Where a typed array's bytes are now, which holds only until JavaScript runs again. They may be shared with another
/// thread, so this is no slice. An array that was detached, or lies past the end of a shrunken buffer, has none.
pub struct Memory {
    start: *mut c_void,
    bytes: usize,
}

impl FromNapiValue for Memory {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        use sys::TypedarrayType::*;
        let (mut kind, mut length, mut start) = (0, 0, null_mut());
        // SAFETY: the caller gives a live value of `env`, and outputs that are not wanted may be NULL.
        check_status!(unsafe {
            sys::napi_get_typedarray_info(env, value, &mut kind, &mut length, &mut start, null_mut(), null_mut())
        })?;
        #[allow(non_upper_case_globals)]
        let width = match kind {
            int16_array | uint16_array => 2,
            int32_array | uint32_array | float32_array => 4,
            float64_array | bigint64_array | biguint64_array => 8,
            _ => 1,
        };
        Ok(Self { start, bytes: length * width })
    }
}

impl Memory {
    /// Copies the bytes, for a call on another thread.
    pub fn copy(self) -> Result<Vec<u8>, Failure> {
        // SAFETY: this was made from an argument of the running call, which runs no JavaScript.
        unsafe { copy_of(self.start, self.bytes) }
    }

    /// The address of the bytes. Fails if the array no longer has the `bytes` that it had when the script gave it.
    pub fn covering(&self, bytes: usize) -> Result<*mut c_void, Failure> {
        if self.bytes >= bytes {
            return Ok(self.start);
        }
        let message = format!(
            "the array of {bytes} bytes was detached, transferred or shrunk during the copy; \
             leave it alone until the promise settles"
        );
        Err(Failure::new(CUHOLD_ERR_INVALID_ARGUMENT, message))
    }
}

/// Copies bytes to a new vector. A shortage of memory is an error here, where `to_vec` would end the process.
///
/// # Safety
/// `start` is readable for `bytes` bytes.
pub unsafe fn copy_of(start: *const c_void, bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut copy = Vec::<u8>::new();
    let refusal = |_| Failure::new(CUHOLD_ERR_OUT_OF_MEMORY, format!("there is no memory for a copy of {bytes} bytes"));
    copy.try_reserve_exact(bytes).map_err(refusal)?;
    // SAFETY: the caller's contract, and the vector has room.
    unsafe {
        copy.as_mut_ptr().copy_from_nonoverlapping(start.cast(), bytes);
        copy.set_len(bytes);
    }
    Ok(copy)
}

/// Bytes that become a Buffer by copying, since Electron allows no external ones.
pub struct Copied(pub Vec<u8>);

impl ToNapiValue for Copied {
    unsafe fn to_napi_value(env: sys::napi_env, Self(bytes): Self) -> napi::Result<sys::napi_value> {
        let mut value = null_mut();
        // SAFETY: `env` is live, the bytes are a slice of that size, and an unwanted output may be NULL.
        check_status!(unsafe {
            sys::napi_create_buffer_copy(env, bytes.len(), bytes.as_ptr().cast(), null_mut(), &mut value)
        })?;
        Ok(value)
    }
}

pub fn c_string(text: &str, what: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new(CUHOLD_ERR_INVALID_ARGUMENT, format!("{what} cannot contain a NUL")))
}
