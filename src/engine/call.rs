//! The one way to the driver, and the one place that decides what its results mean.

use std::ffi::{CStr, c_char};
use std::ptr;

use once_cell::race::OnceBox;

use crate::driver::{Driver, code};
use crate::gate;
use crate::model::error::{Error, Result, error, lost};
use crate::model::loss;

/// Calls the driver through the gate, and gives an [`Outcome`]. Unsafe, as the function called is.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $crate::engine::call::call!($driver, $driver.base => $name($($argument),*))
    };
    ($driver:expr, $table:expr => $name:ident($($argument:expr),* $(,)?)) => {
        $crate::engine::call::Outcome {
            driver: $driver,
            function: stringify!($name),
            code: match $crate::gate::pass() {
                Ok(_pass) => ($table.$name)($($argument),*),
                Err(_) => $crate::driver::code::DEINITIALIZED,
            },
        }
    };
}

pub(super) use call;

static FAULT: OnceBox<Error> = OnceBox::new();

/// The first fault, after which no device of this process works.
pub fn fault() -> Option<&'static Error> {
    FAULT.get()
}

#[must_use]
pub(super) struct Outcome {
    pub driver: &'static Driver,
    pub function: &'static str,
    pub code: u32,
}

impl Outcome {
    pub fn check(self) -> Result<()> {
        if self.code == code::SUCCESS { Ok(()) } else { Err(self.error()) }
    }

    /// Like `check`, but gives `false` for a code that is an answer rather than a failure.
    pub fn unless(self, answer: u32) -> Result<bool> {
        if self.code == answer { Ok(false) } else { self.check().map(|()| true) }
    }

    #[cold]
    fn error(&self) -> Error {
        match self.code {
            code::DEINITIALIZED => gate::exiting(),
            code::OUT_OF_MEMORY => error!(OutOfMemory, "{}", self.describe()),
            code::CONTEXT_IS_DESTROYED => destroyed(),
            code::MPS_SERVER_NOT_READY => {
                let why = "after a fault, MPS takes no new client until every process that used the GPU has ended";
                error!(Driver, "{}: {why}", self.describe())
            }
            sticky if code::STICKY.contains(&sticky) => {
                let first = || Box::new(lost(format_args!("{} {}", loss::FAULT, self.name())));
                FAULT.get_or_init(first).clone()
            }
            _ => error!(Driver, "{}", self.describe()),
        }
    }

    pub fn describe(&self) -> String {
        format!("{} gave {}", self.function, self.name())
    }

    fn name(&self) -> String {
        let text = |function: unsafe extern "C" fn(u32, *mut *const c_char) -> u32| {
            let _pass = gate::pass().ok()?;
            let mut text = ptr::null();
            // SAFETY: the output is writable, and on success points to a static string.
            unsafe {
                let known = function(self.code, &mut text) == code::SUCCESS && !text.is_null();
                known.then(|| CStr::from_ptr(text).to_string_lossy())
            }
        };
        let name = text(self.driver.base.cuGetErrorName).unwrap_or("an unknown error".into());
        let meaning = text(self.driver.base.cuGetErrorString).map(|text| format!(", {text}")).unwrap_or_default();
        format!("{name} ({}){meaning}", self.code)
    }
}

pub(super) fn destroyed() -> Error {
    lost("another library destroyed the GPU's primary context, by a reset or one release too many")
}
