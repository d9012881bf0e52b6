//! Who is at the other end of a socket.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{io, ptr};

use rustix::process::{getegid, geteuid, getgroups};

use crate::model::error::{Result, error};

/// As Linux noted it when the socket was connected, or began to listen.
pub struct Peer {
    /// 0 if it is outside our namespace.
    pub process: u32,
    pub user: u32,
    group: u32,
}

/// Reads an option that is a list of words, of at most `most`.
fn words(socket: BorrowedFd<'_>, option: i32, most: usize) -> io::Result<Vec<u32>> {
    let mut words = Vec::<u32>::with_capacity(most);
    let mut bytes = (most * size_of::<u32>()) as libc::socklen_t;
    // SAFETY: the vector has room for `bytes`, and on success Linux has filled as many as it leaves there.
    unsafe {
        if libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, words.as_mut_ptr().cast(), &mut bytes) != 0 {
            return Err(io::Error::last_os_error());
        }
        words.set_len(most.min(bytes as usize / size_of::<u32>()));
    }
    Ok(words)
}

impl Peer {
    pub fn of(socket: impl AsFd) -> io::Result<Self> {
        let [process, user, group] = words(socket.as_fd(), libc::SO_PEERCRED, 3)?[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self { process, user, group })
    }

    /// Whether it is of this process's user, or else in `group`.
    pub fn is_us_or_in(&self, group: Option<u32>, socket: impl AsFd) -> bool {
        const MAX_GROUPS: usize = 1 << 16;
        // Linux before 4.13 tells only the main group.
        let others = || words(socket.as_fd(), libc::SO_PEERGROUPS, MAX_GROUPS).unwrap_or_default();
        self.user == geteuid().as_raw() || group.is_some_and(|group| self.group == group || others().contains(&group))
    }

    pub fn is_root(&self) -> bool {
        self.user == 0
    }
}

pub fn we_are_in(group: u32) -> bool {
    getgroups().unwrap_or_default().into_iter().chain([getegid()]).any(|ours| ours.as_raw() == group)
}

/// The number of a group that is given by its name, or by that number.
pub fn group_named(name: &CStr) -> Result<u32> {
    // The entry lists all the group's members.
    let mut room = vec![0; 1 << 20];
    let mut found = ptr::null_mut();
    // SAFETY: all zeros is a valid `group`, the name ends with a NUL, and the buffer has the size that is given.
    let entry = unsafe {
        let mut entry: libc::group = std::mem::zeroed();
        libc::getgrnam_r(name.as_ptr(), &mut entry, room.as_mut_ptr(), room.len(), &mut found);
        entry
    };
    let number = if found.is_null() { name.to_string_lossy().parse().ok() } else { Some(entry.gr_gid) };
    // To `chown`, the largest means no change.
    number
        .filter(|&number| number != u32::MAX)
        .ok_or_else(|| error!(InvalidArgument, "there is no group named {name:?}"))
}
