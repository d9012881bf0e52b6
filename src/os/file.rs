//! Files and their names, where `std` has no portable way.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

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
