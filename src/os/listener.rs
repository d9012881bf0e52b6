//! Sockets that have a name in the file system.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FlockOperation, Mode, flock};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::clock::Time;
use super::fork::Uninherited;
use super::plug_standard_streams;
use super::socket::{Packets, shortage};
use crate::model::error::{Result, error, fail};

/// What `sockaddr_un` holds before its NUL.
const MAX_PATH_BYTES: usize = 107;
/// How long another process may keep the socket's folder locked.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub struct Listener(Uninherited);

/// A listener's file. Dropping this removes it, unless another has taken its place.
pub struct Name {
    path: PathBuf,
    identity: (u64, u64),
    /// It keeps the file's number from going to another file.
    _socket: Uninherited,
}

pub struct Address(SocketAddrUnix);

impl Address {
    pub fn of(path: &Path) -> Result<Self> {
        match path.as_os_str().len() {
            0 => fail!(InvalidArgument, "the socket's path is empty"),
            bytes if bytes > MAX_PATH_BYTES => fail!(
                InvalidArgument,
                "the path {path:?} is too long for a socket: it has {bytes} bytes, and Linux allows {MAX_PATH_BYTES}"
            ),
            _ => SocketAddrUnix::new(path).map(Self).map_err(|why| error!(InvalidArgument, "{path:?}: {why}")),
        }
    }

    /// Gives `WouldBlock` if the listener has too many waiting.
    pub fn connect(&self) -> Result<io::Result<Packets>> {
        let socket = new_socket()?;
        Ok(net::connect(&socket, &self.0).map(|()| Packets(socket)).map_err(io::Error::from))
    }
}

/// Whether connecting failed because the listener takes streams or datagrams.
pub fn is_of_other_type(why: &io::Error) -> bool {
    Errno::from_io_error(why) == Some(Errno::PROTOTYPE)
}

fn new_socket() -> Result<Uninherited> {
    plug_standard_streams();
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None).map(Uninherited::from).map_err(shortage)
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Without it, two processes could both find a socket dead, and the second remove the first one's new socket.
struct FolderLock(Uninherited);

impl FolderLock {
    fn take(folder: &Path) -> io::Result<Self> {
        let folder = Self(OwnedFd::from(File::open(folder.join("."))?).into());
        let end = Time::after(LOCK_PATIENCE);
        loop {
            match flock(&folder.0, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) if end.has_passed() => {
                    return Err(io::Error::other("another process keeps its folder locked"));
                }
                Err(Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(1)),
                locked => return Ok(locked.map(|()| folder)?),
            }
        }
    }
}

impl Drop for FolderLock {
    /// Closing alone would not unlock it while a child that is about to exec holds a copy.
    fn drop(&mut self) {
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

impl Listener {
    /// Only this user can connect, and `group` if there is one.
    pub fn at(given: &Path, group: Option<u32>) -> Result<(Self, Name)> {
        let address = Address::of(given)?;
        let refuse = |why: io::Error| error!(InvalidArgument, "could not listen at {given:?}: {why}");
        let path = std::path::absolute(given).map_err(refuse)?;
        let socket = new_socket()?;
        let copy = socket.as_fd().try_clone_to_owned().map_err(shortage)?;
        let _lock = FolderLock::take(path.parent().unwrap_or(&path)).map_err(refuse)?;
        match fs::symlink_metadata(&path) {
            Err(_) => {}
            Ok(file) if !file.file_type().is_socket() => {
                return Err(refuse(io::Error::other("there is something there that is not a socket")));
            }
            Ok(_) => match address.connect()? {
                Err(why) if why.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(&path).map_err(refuse)?,
                _ => return Err(refuse(io::Error::other("the socket there is in use"))),
            },
        }
        let bind = || {
            // The file starts with the socket's mode, and no one can connect until `listen`.
            rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
            net::bind(&socket, &address.0)?;
            Ok(Name { identity: identity(&path)?, path, _socket: copy.into() })
        };
        let name = bind().map_err(refuse)?;
        if let Some(group) = group {
            let why = |why| io::Error::other(format!("it cannot be given to the group {group}: {why}"));
            std::os::unix::fs::lchown(&name.path, None, Some(group)).map_err(why).map_err(refuse)?;
        }
        let mode = if group.is_some() { 0o660 } else { 0o600 };
        fs::set_permissions(&name.path, Permissions::from_mode(mode)).map_err(refuse)?;
        net::listen(&socket, libc::SOMAXCONN).map_err(|why| refuse(why.into()))?;
        Ok((Self(socket), name))
    }

    /// Never blocks.
    pub fn accept(&self) -> io::Result<Packets> {
        plug_standard_streams();
        Ok(Packets(net::accept_with(&self.0, FLAGS)?.into()))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // The socket is still open, so no other listener can find it dead and replace it meanwhile.
        if identity(&self.path).is_ok_and(|found| found == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
