//! Waiting for descriptors to have input.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};

use super::clock::Time;
use super::fork::Uninherited;
use super::plug_standard_streams;
use super::socket::shortage;
use crate::model::error::Result;

/// A set of descriptors, each with a key.
pub struct Events(Uninherited);

pub struct Event {
    pub key: u64,
    /// No more input will come.
    pub has_hung_up: bool,
}

fn timeout(until: Time) -> Option<Timespec> {
    // Old kernels take milliseconds in an `int`.
    Timespec::try_from(until.remaining().min(Duration::from_secs(3600))).ok()
}

impl Events {
    pub fn new() -> Result<Self> {
        plug_standard_streams();
        let set = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(shortage)?;
        Ok(Self(set.into()))
    }

    pub fn add(&self, descriptor: impl AsFd, key: u64) -> Result<()> {
        let flags = epoll::EventFlags::IN | epoll::EventFlags::RDHUP;
        epoll::add(&self.0, descriptor, epoll::EventData::new_u64(key), flags).map_err(shortage)
    }

    /// Closing alone would not remove one of which another process has a copy.
    pub fn remove(&self, descriptor: impl AsFd) {
        let _ = epoll::delete(&self.0, descriptor);
    }

    /// May return early.
    pub fn wait(&self, until: Time) -> Vec<Event> {
        let mut room = [MaybeUninit::uninit(); 256];
        let Ok((found, _)) = epoll::wait(&self.0, &mut room, timeout(until).as_ref()) else { return Vec::new() };
        let ends = epoll::EventFlags::HUP | epoll::EventFlags::RDHUP | epoll::EventFlags::ERR;
        let read = |epoll::Event { flags, data, .. }| Event { key: data.u64(), has_hung_up: flags.intersects(ends) };
        found.iter().copied().map(read).collect()
    }
}

/// Waits for one descriptor to have input, or end of file. May return early.
pub fn wait_for_input(descriptor: impl AsFd, until: Time) {
    let _ = poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], timeout(until).as_ref());
}

/// A descriptor that any thread can give input.
pub struct Alarm(pub Uninherited);

impl Alarm {
    pub fn new() -> Result<Self> {
        plug_standard_streams();
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(shortage)?.into()))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

/// Whether a call that never blocks failed only because it would have.
pub fn is_too_soon(why: &io::Error) -> bool {
    matches!(why.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
