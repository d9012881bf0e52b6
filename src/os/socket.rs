//! Connected sockets, which unlike pipes can be written without the risk of SIGPIPE.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use super::fork::Uninherited;
use super::plug_standard_streams;
use crate::model::error::{Error, Result, error};

pub(super) fn shortage(why: impl Into<io::Error>) -> Error {
    error!(OutOfMemory, "could not make a descriptor: {}; check `ulimit -n`", why.into())
}

pub fn unwritable(why: io::Error) -> Error {
    error!(OutOfMemory, "could not write to a socket: {why}")
}

/// Both ends are close-on-exec.
pub fn pair() -> Result<(UnixStream, UnixStream)> {
    plug_standard_streams();
    UnixStream::pair().map_err(shortage)
}

/// One end of a pair that carries short messages, each with at most one descriptor. It never blocks.
pub struct Packets(pub Uninherited);

impl Packets {
    /// Also gives the other end.
    pub fn pair() -> Result<(Self, Self)> {
        plug_standard_streams();
        let pair =
            net::socketpair(net::AddressFamily::UNIX, net::SocketType::SEQPACKET, net::SocketFlags::CLOEXEC, None);
        pair.map(|(ours, theirs)| (Self(ours.into()), Self(theirs.into()))).map_err(shortage)
    }

    /// `message` is not empty.
    pub fn send(&self, message: &[u8], descriptor: Option<impl AsFd>) -> io::Result<()> {
        let descriptor = descriptor.as_ref().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let flags = net::SendFlags::NOSIGNAL | net::SendFlags::DONTWAIT;
        net::sendmsg(&self.0, &[IoSlice::new(message)], &mut control, flags)?;
        Ok(())
    }

    /// The next message, which is empty at end of file. Its descriptor is missing if this process has too many.
    pub fn receive(&self) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
        plug_standard_streams();
        let (mut message, mut space) = ([0; 512], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = net::RecvFlags::CMSG_CLOEXEC | net::RecvFlags::DONTWAIT;
        let mut receive = || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut message)], &mut control, flags);
        let bytes = match receive() {
            // The other end closed with our messages unread. That is reported once, ahead of its own messages.
            Err(rustix::io::Errno::CONNRESET) => receive()?.bytes,
            received => received?.bytes,
        };
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok((message[..bytes].to_vec(), descriptor))
    }

    /// Drops the next message, if there is one, with any descriptors.
    pub fn discard(&self) {
        let _ = net::recv(&self.0, &mut [0], net::RecvFlags::DONTWAIT);
    }

    /// Wakes whoever watches either end.
    pub fn hang_up(&self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
    }
}

impl AsFd for Packets {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The writing end of a descriptor that gives at most one message and then end of file.
pub struct Signal(UnixStream);

impl Signal {
    /// Also gives the reading end, which does not block.
    pub fn new() -> Result<(Self, OwnedFd)> {
        let (writer, reader) = pair()?;
        reader.set_nonblocking(true).map_err(|why| error!(Internal, "could not set up a descriptor: {why}"))?;
        Ok((Self(writer), reader.into()))
    }

    /// Fails only if the reader has gone, and then no one is interested.
    pub fn send(self, message: &[u8]) {
        let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
        // SAFETY: the descriptor is open, and the message is readable.
        unsafe { libc::send(self.0.as_raw_fd(), message.as_ptr().cast(), message.len(), flags) };
    }
}

impl Drop for Signal {
    /// Closing alone would not give end of file while a forked child holds a copy.
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }
}

/// Has Linux grow its table of descriptors now, to hold `count` past this one if it may. With several threads that takes
/// milliseconds each time.
pub fn make_room_for_descriptors(latest: &Packets, count: usize) {
    let _ = rustix::io::fcntl_dupfd_cloexec(latest, latest.0.number().saturating_add(count as i32));
}

/// Gives a descriptor up to the host's C code.
pub fn into_number(descriptor: OwnedFd) -> std::ffi::c_int {
    descriptor.into_raw_fd()
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::Packets;

    #[test]
    fn a_last_message_arrives_although_its_sender_left_ours_unread() {
        let (ours, theirs) = Packets::pair().unwrap();
        ours.send(b"unread", None::<OwnedFd>).unwrap();
        theirs.send(b"last", None::<OwnedFd>).unwrap();
        drop(theirs);
        assert_eq!(ours.receive().unwrap().0, b"last");
        assert_eq!(ours.receive().unwrap().0, b"");
    }
}
