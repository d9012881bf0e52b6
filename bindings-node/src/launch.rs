//! Launches. The words of one are its stream, its kernel, its shape and its arguments.

use std::mem::MaybeUninit;

use napi_derive::napi;

use crate::abi::*;
use crate::failure::{Result, at_once, check};
use crate::words::{Reader, Words};

type Entry = unsafe extern "C" fn(
    cuhold_stream,
    cuhold_kernel,
    *const cuhold_launch_config,
    *const cuhold_arg,
    usize,
) -> cuhold_status;

/// False if the stream has no room.
pub fn launch(words: Words<'_>) -> Result<bool> {
    at_once(call(cuhold_launch, words))
}

/// Throws if `launch` would.
#[napi(catch_unwind)]
pub fn check_launch(words: Words<'_>) -> Result<()> {
    Ok(check(call(cuhold_launch_check, words))?)
}

#[inline(always)]
fn call(entry: Entry, words: Words<'_>) -> cuhold_status {
    let mut reader = Reader::new(words);
    let (stream, kernel) = (cuhold_stream { id: reader.word() }, cuhold_kernel { id: reader.word() });
    let (config, count) = (reader.shape(), reader.word() as usize);
    let (mut few, mut many) = ([MaybeUninit::uninit(); 16], Vec::new());
    let args = few.get_mut(..count).unwrap_or_else(|| {
        many.resize(count, MaybeUninit::uninit());
        &mut many
    });
    for arg in &mut *args {
        // The result was written a word at a time, and a wider read of it would stall.
        let [head, first, second] = reader.argument().opaque;
        arg.write(cuhold_arg { opaque: [head, std::hint::black_box(first), second] });
    }
    // SAFETY: the config and the `count` arguments are initialised locals, and the reader has what those point to.
    unsafe { entry(stream, kernel, &config, args.as_ptr().cast(), count) }
}
