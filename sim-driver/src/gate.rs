//! What every call passes first: the process's state (not initialised, running, forked, torn down) and injections.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::counters::{self, PerProcess};
use crate::exports::Entry;
use crate::status::*;
use crate::{config, driver, inject, ptx, report, shared};

/// How much of the driver an entry point depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// A process that `cuInit` could work in.
    Process,
    /// A successful `cuInit`.
    Init,
    /// Contexts and what they hold, none of which a forked child may touch.
    Objects,
    /// The same, and no stream capture that forbids this thread potentially unsafe calls.
    NoCapture,
}

/// The process that called `cuInit`, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static INIT_RESULT: OnceLock<Code> = OnceLock::new();
static TORN_DOWN: AtomicBool = AtomicBool::new(false);
/// How many loads of modules are under way.
static LOADS: AtomicU32 = AtomicU32::new(0);

pub fn call(entry: Entry, needs: Needs, since: u32, body: impl FnOnce() -> Result) -> Code {
    counters::count_call(entry);
    let is_load = matches!(entry, Entry::cuModuleLoadData | Entry::cuModuleLoadDataEx);
    if is_load {
        LOADS.fetch_add(1, SeqCst);
    }
    let code = conclude(entry.name(), || admit(entry, needs, since).and_then(|()| body()));
    if is_load {
        LOADS.fetch_sub(1, SeqCst);
    }
    if matches!(entry, Entry::cuCtxSynchronize | Entry::cuStreamSynchronize | Entry::cuEventSynchronize) && !forked() {
        ptx::deliver_printed();
    }
    code
}

/// Runs the body of a function, and reports its violation.
pub fn conclude(name: &str, body: impl FnOnce() -> Result) -> Code {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(violation(UNKNOWN, "the simulator panicked"))) {
        Ok(()) => SUCCESS,
        Err(error) => {
            if let Some(what) = error.violation {
                report::violation(&format!("{name}: {what}"));
            }
            error.code
        }
    }
}

/// Whether this process descends from one that had called `cuInit`. Asking the kernel also catches `_Fork`.
fn forked() -> bool {
    let owner = OWNER.load(SeqCst);
    owner != 0 && owner != process::id()
}

fn admit(entry: Entry, needs: Needs, since: u32) -> Result {
    if TORN_DOWN.load(SeqCst) {
        PerProcess::LateCalls.bump();
        return Err(violation(DEINITIALIZED, "called after the driver's exit teardown"));
    }
    if forked() {
        // The real driver reports success for a wait that it never performs.
        let code = if entry == Entry::cuStreamSynchronize { SUCCESS } else { NOT_INITIALIZED };
        return match needs {
            Needs::Nothing => Ok(()),
            Needs::Process | Needs::Init => Err(code.into()),
            Needs::Objects | Needs::NoCapture => Err(violation(code, "called in a child forked after cuInit")),
        };
    }
    if let Some(code) = inject::intercept(entry) {
        if entry == Entry::cuStreamEndCapture {
            driver::capture::abandon();
        }
        return Err(code.into());
    }
    if since != 0 && config::get()?.version < since {
        return Err(violation(NOT_SUPPORTED, format!("drivers older than version {since} lack this function")));
    }
    require(matches!(needs, Needs::Nothing | Needs::Process) || INIT_RESULT.get() == Some(&SUCCESS), NOT_INITIALIZED)?;
    if needs == Needs::NoCapture { driver::capture::admit_unsafe_call() } else { Ok(()) }
}

pub fn init(flags: u32) -> Result {
    require(flags == 0, INVALID_VALUE)?;
    let config = config::fix()?;
    let code = *INIT_RESULT.get_or_init(|| {
        OWNER.store(process::id(), SeqCst);
        if let Err(error) = shared::open_account() {
            report::violation(&error.violation.unwrap_or_default());
            return error.code;
        }
        PerProcess::Initialised.bump();
        // SAFETY: the library is never unloaded, so the handler stays valid.
        unsafe { libc::atexit(tear_down) };
        driver::device::discover(config).err().unwrap_or(SUCCESS)
    });
    require(code == SUCCESS, code)
}

/// Waits for nothing: a running kernel does not delay an exit.
extern "C" fn tear_down() {
    TORN_DOWN.store(true, SeqCst);
    if !forked() {
        if LOADS.load(SeqCst) != 0 {
            report::violation("exit: the driver's teardown came while it was compiling a module");
        }
        let _ = catch_unwind(report::summary);
    }
}
