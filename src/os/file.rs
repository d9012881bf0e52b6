//! Files and their names, where `std` has no portable way.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::plug_standard_streams;

/// A file's name, as C code gives it.
pub fn name_from(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// Opens a file without waiting, even if it turns out to be a pipe or a device.
pub fn open_at_once(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    plug_standard_streams();
    options.custom_flags(libc::O_NONBLOCK).open(path)
}

/// What tells a file from an earlier state of it, or from another that was put in its place, without reading it.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    identity: (u64, u64),
    bytes: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// `None` if there is no such file, or it is a folder.
    pub fn of(path: &OsStr) -> Option<Self> {
        let file = std::fs::metadata(path).ok().filter(|file| !file.is_dir())?;
        Some(Self { identity: (file.dev(), file.ino()), bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }

    /// Whether another change would give another stamp. A file's times are coarse, so that takes a while.
    pub fn is_settled(&self) -> bool {
        const COARSEST: Duration = Duration::from_secs(3);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.changed.0 < now.saturating_sub(COARSEST).as_secs() as i64
    }
}
