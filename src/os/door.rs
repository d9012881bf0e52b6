//! A way for forked children to connect to their parent, with no name that others could find.
//!
//! A door is a pair of sockets, of which children inherit one end. A child knocks by sending a new socket through it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

use super::plug_standard_streams;
use super::socket::{Packets, shortage};
use crate::model::error::{Result, fail};

const MAX_DOORS: usize = 256;
/// In place of a key.
const VACANT: u64 = 0;
const BEING_FILLED: u64 = u64::MAX;

/// There is no lock, which a fork could leave held.
static DOORS: [Entry; MAX_DOORS] =
    [const { Entry { key: AtomicU64::new(VACANT), descriptor: AtomicI32::new(0), inode: AtomicU64::new(0) } };
        MAX_DOORS];

struct Entry {
    key: AtomicU64,
    descriptor: AtomicI32,
    /// A child may close the descriptor, and give its number to another file.
    inode: AtomicU64,
}

/// The end that children inherit. Those that are forked after it is dropped do not.
pub struct Door {
    entry: &'static Entry,
    _outside: OwnedFd,
}

fn inode(socket: impl AsFd) -> Option<u64> {
    let file = rustix::fs::fstat(socket).ok()?;
    (file.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(file.st_ino)
}

impl Door {
    /// Also gives the end at which the knocks arrive.
    pub fn open(key: u64) -> Result<(Self, Packets)> {
        let (inside, outside) = Packets::pair()?;
        let outside = outside.as_fd().try_clone_to_owned().map_err(shortage)?;
        let claim = |entry: &&Entry| entry.key.compare_exchange(VACANT, BEING_FILLED, SeqCst, SeqCst).is_ok();
        let Some(entry) = DOORS.iter().find(claim) else {
            fail!(OutOfMemory, "a process may have {MAX_DOORS} pools that listen");
        };
        entry.descriptor.store(outside.as_raw_fd(), SeqCst);
        entry.inode.store(inode(&outside).unwrap_or_default(), SeqCst);
        entry.key.store(key, SeqCst);
        Ok((Self { entry, _outside: outside }, inside))
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.entry.key.store(VACANT, SeqCst);
    }
}

/// Gives a socket whose other end has gone through the door. `NotFound`: this process has no such door.
pub fn knock(key: u64) -> Result<io::Result<Packets>> {
    let (ours, theirs) = Packets::pair()?;
    let Some(entry) = DOORS.iter().find(|entry| entry.key.load(SeqCst) == key) else {
        return Ok(Err(io::ErrorKind::NotFound.into()));
    };
    plug_standard_streams();
    // SAFETY: duplicating harms no descriptor, whatever that number now is, and the duplicate is ours alone.
    let copy = match unsafe { libc::fcntl(entry.descriptor.load(SeqCst), libc::F_DUPFD_CLOEXEC, 0) } {
        -1 if io::Error::last_os_error().raw_os_error() != Some(libc::EBADF) => {
            return Err(shortage(io::Error::last_os_error()));
        }
        -1 => None,
        // SAFETY: as above.
        number => Some(unsafe { OwnedFd::from_raw_fd(number) }),
    };
    let is_door = |copy: &OwnedFd| inode(copy) == Some(entry.inode.load(SeqCst)) && entry.key.load(SeqCst) == key;
    let Some(door) = copy.filter(is_door) else { return Ok(Err(io::ErrorKind::NotFound.into())) };
    Ok(Packets(door.into()).send(&[0], Some(theirs)).map(|()| ours))
}
