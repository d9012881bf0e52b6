//! What an instance takes from its process before it starts work: the variables, the working directory and the program.
//!
//! The host may change any of them later, and reading the environment while another thread writes it can crash. So our
//! threads, and the processes that they start, see only this copy.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, ptr};

use once_cell::race::OnceBox;

use super::held::{Held, is_same_file};
use super::{is_privileged, library, path_variable};
use crate::model::error::{Result, error};

/// The variable that names the timeline's file.
pub const TRACE: &str = "CUHOLD_TRACE";
/// Variables that may hold a path relative to the working directory.
const PATHS: [&str; 4] = ["CUHOLD_CACHE", "CUHOLD_NVRTC", "CUHOLD_PROGRAM", TRACE];
/// Set for a worker that is shown only the GPU that it is to open.
pub(super) const ONLY_GPU: &str = "CUHOLD_HOST_GPU";
/// All that a setuid host passes on.
const HARMLESS: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", ONLY_GPU];
/// What a host tells the processes that it starts: its directory, and where it has the simulated driver open.
const DIRECTORY: &str = "CUHOLD_HOST_DIRECTORY";
const SIMULATOR: &str = "CUHOLD_HOST_SIMULATOR";

#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    directory: Option<PathBuf>,
    /// `None` for the one that is installed with the library.
    program: Option<Arc<Held>>,
    /// The program came from the instance's options.
    is_program_named: bool,
}

/// The timeline's file, once this process has begun one. The processes that it starts then write there too.
pub static TRACE_PATH: OnceBox<PathBuf> = OnceBox::new();

thread_local!(static APPLIED: Cell<*const Environment> = const { Cell::new(ptr::null()) });

impl Environment {
    /// Only for a thread of the host's. `program` comes before CUHOLD_PROGRAM.
    pub fn capture(program: Option<PathBuf>) -> Result<Self> {
        let mut variables = BTreeMap::new();
        for (name, value) in env::vars_os() {
            // The loader searches for a driver whose name has no slash.
            let is_driver_path = name == "CUHOLD_DRIVER" && value.as_bytes().contains(&b'/');
            let is_path = is_driver_path || PATHS.iter().any(|path| name == *path);
            let absolute = is_path.then(|| std::path::absolute(&value).ok()).flatten();
            variables.entry(name).or_insert(absolute.map_or(value, OsString::from));
        }
        let is_program_named = program.is_some();
        let program = program.or_else(|| path_variable("CUHOLD_PROGRAM").map(PathBuf::from));
        let program = program.map(std::path::absolute).transpose();
        let program = program.map_err(|why| error!(InvalidArgument, "`program` is not a path: {why}"))?;
        let directory = env::current_dir().ok();
        let program = program.map(Held::new).map(Arc::new);
        Ok(Self { variables, directory, program, is_program_named })
    }

    /// `capture`, with the same options.
    pub fn recapture(&self) -> Result<Self> {
        let new = Self::capture(None)?;
        Ok(if self.is_program_named {
            Self { program: self.program.clone(), is_program_named: true, ..new }
        } else {
            new
        })
    }

    /// Runs `body`, for which `os::variable` and its like then read this copy. It must not call the host's code.
    pub fn apply<T>(&self, body: impl FnOnce() -> T) -> T {
        struct Restore(*const Environment, libc::locale_t);
        impl Drop for Restore {
            fn drop(&mut self) {
                APPLIED.set(self.0);
                // SAFETY: uselocale gave the first, and newlocale the second, which is then no longer in use.
                unsafe {
                    let ours = libc::uselocale(self.1);
                    if ours != self.1 {
                        libc::freelocale(ours);
                    }
                }
            }
        }
        // In any other locale, the C library reads LANGUAGE each time that it puts an error into words.
        // SAFETY: the name ends with a NUL. If no locale can be made, uselocale changes nothing.
        let locale = unsafe { libc::uselocale(libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), ptr::null_mut())) };
        let _restore = Restore(APPLIED.replace(self), locale);
        body()
    }

    /// The `cuhold` program.
    pub fn program(&self) -> &Held {
        self.program.as_deref().unwrap_or(&installation().program)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    /// The whole environment of a process that is to be started.
    pub(super) fn for_child(&self) -> BTreeMap<OsString, OsString> {
        let mut child = self.clone();
        child.variables.retain(|name, _| !is_privileged() || HARMLESS.iter().any(|harmless| name == harmless));
        let simulator = installation().simulator.name_in(std::process::id());
        let added = [(DIRECTORY, self.directory.as_deref()), (SIMULATOR, simulator.as_deref())];
        // The timeline is the process's, and an earlier instance may have begun it.
        for (name, path) in added.into_iter().chain([(TRACE, TRACE_PATH.get().map(PathBuf::as_path))]) {
            child.set(name, path.unwrap_or(Path::new("")));
        }
        child.variables
    }
}

/// A variable of the environment that this thread has applied. A thread with none is the host's, or a helper's.
pub(super) fn read(name: &str) -> Option<OsString> {
    // SAFETY: the pointer is null, or `apply` is borrowing what it points to further up this thread's stack.
    match unsafe { APPLIED.get().as_ref() } {
        Some(environment) => environment.variables.get(OsStr::new(name)).cloned(),
        None => env::var_os(name),
    }
}

/// In a helper: goes to where the host was when the instance took its environment, if that still exists.
pub fn enter_hosts_directory() {
    if let Some(directory) = path_variable(DIRECTORY) {
        let _ = env::set_current_dir(directory);
    }
}

/// The files that were installed with this library.
pub struct Installation {
    program: Held,
    simulator: Held,
}

/// It is first asked for at load time, so that the files are of this library's version.
pub fn installation() -> &'static Installation {
    static INSTALLATION: OnceBox<Installation> = OnceBox::new();
    INSTALLATION.get_or_init(|| {
        let hold = |path| Held::new(library::installed(path));
        Box::new(Installation { program: hold("bin/cuhold"), simulator: hold("lib/cuhold/libcuhold_sim.so") })
    })
}

/// A name for the simulated driver. A helper takes its host's.
pub fn simulator() -> PathBuf {
    let own = installation().simulator.name();
    let hosts = path_variable(SIMULATOR).map(PathBuf::from);
    hosts.filter(|hosts| hosts.exists() && !is_same_file(hosts, &own)).unwrap_or(own)
}
