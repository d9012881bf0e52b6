//! The native half of the Node.js package: cuhold's C ABI as free functions. Only `shutdown_sync` waits.
//!
//! `lib/addon/native.js` is the only caller. JavaScript has checked every number, so conversions here are exact.
//!
//! Each module imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `exports` | The functions that JavaScript calls, by topic |
//! | `background` | Threads for the calls that may wait, and the way back for their results |
//! | `convert` | JavaScript's values and errors, to and from C's |
//! | `abi` | `cuhold.h`, as bindgen translates it |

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
mod background;
mod convert;
mod exports;
