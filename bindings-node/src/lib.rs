//! The native half of the Node.js package: cuhold's C ABI as free functions. Only `shutdown_sync` waits.
//!
//! `lib/native.js` is the only caller. The JavaScript layer has checked every number, so conversions here are exact.

// napi-derive registers no exports in a test build, which would leave everything unused.
#![cfg(not(test))]

/// The header's `CUHOLD_*_INIT`: a struct of zeros that knows its size.
macro_rules! sized {
    ($name:ident) => {
        // SAFETY: a struct of the ABI that has a `struct_size` holds only numbers and pointers, so zeros are valid.
        $name { struct_size: size_of::<$name>(), ..unsafe { std::mem::zeroed() } }
    };
}

#[allow(dead_code, non_camel_case_types)]
mod abi;
mod calls;
mod cancel;
mod compile;
mod direct;
mod failure;
mod handles;
mod inbox;
mod job;
mod launch;
mod lifetime;
mod patience;
mod pool;
mod position;
mod records;
mod slow_calls;
mod spoil;
mod threads;
mod values;
mod words;
