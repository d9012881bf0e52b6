//! Errors: a status for programs and a message for people.

use std::any::Any;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The numbers are those of the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u64)] // With padding beside it, each `Result` would be copied in slow, overlapping pieces.
pub enum Status {
    InvalidArgument = 1,
    Closed = 2,
    NoDriver = 3,
    NoDevice = 4,
    OutOfMemory = 5,
    Compile = 6,
    Timeout = 7,
    DeviceLost = 8,
    Forked = 9,
    Exiting = 10,
    Unsupported = 11,
    Driver = 12,
    Internal = 13,
    WouldDeadlock = 14,
    Stale = 15,
    Cancelled = 16,
    Function = 17,
    Disconnected = 18,
}

impl Status {
    pub const ALL: [Self; 18] = [
        Self::InvalidArgument,
        Self::Closed,
        Self::NoDriver,
        Self::NoDevice,
        Self::OutOfMemory,
        Self::Compile,
        Self::Timeout,
        Self::DeviceLost,
        Self::Forked,
        Self::Exiting,
        Self::Unsupported,
        Self::Driver,
        Self::Internal,
        Self::WouldDeadlock,
        Self::Stale,
        Self::Cancelled,
        Self::Function,
        Self::Disconnected,
    ];
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub status: Status,
    pub message: String,
}

impl Error {
    /// Being cold, it moves every path that fails out of the way of those that succeed.
    #[cold]
    #[inline(never)]
    pub fn new(status: Status, message: fmt::Arguments<'_>) -> Self {
        Self { status, message: message.to_string() }
    }

    /// Puts `context` before the message.
    #[cold]
    pub fn after(self, context: fmt::Arguments<'_>) -> Self {
        Self { message: format!("{context}{}", self.message), ..self }
    }

    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        error!(Internal, "cuhold panicked ({}); please report this", text.unwrap_or("no message"))
    }
}

/// An [`Error`] from a [`Status`] variant's name and a format.
macro_rules! error {
    ($status:ident, $($format:tt)+) => {
        $crate::model::error::Error::new($crate::model::error::Status::$status, format_args!($($format)+))
    };
}

/// Returns `Err(error!(..))`.
macro_rules! fail {
    ($($arguments:tt)+) => {
        return Err($crate::model::error::error!($($arguments)+))
    };
}

pub(crate) use {error, fail};

/// The error of a lost device.
pub fn lost(cause: impl fmt::Display) -> Error {
    error!(DeviceLost, "the device is lost: {cause}")
}

/// A size in a message: exact, and rounded as well when it is large.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ ..0x10_0000 => write!(f, "{bytes} bytes"),
            bytes @ ..0x4000_0000 => write!(f, "{bytes} bytes ({:.1} MiB)", bytes as f64 / f64::from(1 << 20)),
            bytes => write!(f, "{bytes} bytes ({:.1} GiB)", bytes as f64 / f64::from(1 << 30)),
        }
    }
}
