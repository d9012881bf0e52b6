//! All that depends on the operating system or the processor.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("cuhold runs on 64-bit little-endian Linux");

pub mod bell;
pub mod clock;
pub mod crash;
pub mod door;
pub mod environment;
pub mod events;
#[cfg(not(loom))]
pub mod exit;
pub mod file;
pub mod fork;
#[cfg(not(loom))]
mod futex;
pub mod held;
pub mod helper;
pub mod library;
pub mod listener;
pub mod lock;
pub mod machine;
pub mod memory;
pub mod paging;
pub mod patience;
pub mod peer;
pub mod per_process;
pub mod places;
pub mod plugin;
pub mod private;
pub mod process;
pub mod relay;
pub mod search;
pub mod socket;
pub mod stderr;
pub mod streaming;
#[cfg(not(loom))]
pub mod thread;
pub mod twin;
pub mod unwind;
pub mod visible;

use std::ffi::OsString;
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags};

#[cfg(loom)]
pub use crate::stand_ins::{exit, futex, thread};

/// An open file, pipe or socket, which can be passed to another process.
pub type Descriptor = std::os::fd::OwnedFd;

/// Keeps our descriptors and the driver's from taking the number of a closed standard stream, to which the host or the
/// log may yet print. Reading or writing a plug fails just as before. The host may close a stream at any time, so this
/// comes before each descriptor that can be written or that is kept.
///
/// Says whether a descriptor is free.
pub fn plug_standard_streams() -> bool {
    while let Ok(plug) = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        if plug.as_raw_fd() > libc::STDERR_FILENO {
            return true;
        }
        std::mem::forget(plug);
    }
    false
}

/// A variable that is set and not empty. A thread of ours in the host reads it only within `Environment::apply`.
pub fn variable(name: &str) -> Option<OsString> {
    environment::read(name).filter(|value| !value.is_empty())
}

/// A variable that names code to run, which a setuid host must not take from its caller.
pub fn path_variable(name: &str) -> Option<OsString> {
    variable(name).filter(|_| !is_privileged())
}

fn is_privileged() -> bool {
    // SAFETY: getauxval has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
