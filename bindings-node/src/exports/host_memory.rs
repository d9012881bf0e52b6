//! The machine's memory, and what the garbage collector is told of the GPU's.

use napi::Env;
use napi_derive::napi;

/// What `os.totalmem` gives, for which Deno wants a permission of its own.
#[napi(catch_unwind)]
pub fn machine_bytes() -> f64 {
    unsafe extern "C" {
        safe fn get_phys_pages() -> std::ffi::c_long;
        safe fn getpagesize() -> std::ffi::c_int;
    }
    get_phys_pages() as f64 * f64::from(getpagesize())
}

/// Tells the garbage collector of memory that it cannot see.
#[napi(catch_unwind)]
pub fn adjust_external_memory(env: Env, bytes: i64) -> napi::Result<()> {
    env.adjust_external_memory(bytes).map(drop)
}
