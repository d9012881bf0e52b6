//! Files that only this user can have written.

use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{Resource, geteuid, getrlimit};

use super::clock::Time;
use super::plug_standard_streams;

const OTHERS_WRITE: u32 = 0o022;

fn check(file: &Metadata) -> io::Result<()> {
    if file.uid() != geteuid().as_raw() || file.mode() & OTHERS_WRITE != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}

pub fn is_ours(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.uid() == geteuid().as_raw())
}

/// Makes the folder and those above it, if need be.
pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    check(&path.metadata()?)
}

/// Opens a regular file for reading. The open file is what is checked, so it does not matter who controls the path.
pub fn open(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let facts = file.metadata()?;
    check(&facts)?;
    if facts.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Makes a new file whose name is `path` and more.
pub fn create_beside(path: &Path) -> io::Result<(File, PathBuf)> {
    let name = path.with_extension(format!("{}-{}", std::process::id(), Time::now().0));
    plug_standard_streams();
    Ok((File::options().write(true).create_new(true).mode(0o600).open(&name)?, name))
}

/// Writing more than this would end the process with SIGXFSZ.
pub fn largest_file() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}
