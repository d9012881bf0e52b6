//! Helper processes that answer one request.
//!
//! The helper's standard input is a socket, on which each side sends a length and a message. The helper ends by itself
//! when the other end closes, as it does when the host ends.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use postcard::ser_flavors::Size;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::fork::Uninherited;
use super::relay::Relay;
use super::{process, socket, thread};
use crate::model::VERSION;
use crate::model::allocation::reserve;
use crate::model::error::{Result, error, fail};

const MAX_ANSWER_BYTES: usize = 3 << 30;
/// How often the asker is asked whether to go on.
const TURN: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };

/// A message, with the version of its writer.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&(VERSION, message)).expect("every message has a known length")
}

/// `encode`, for a message that there may be no memory for.
pub fn encode_large(message: &impl Serialize) -> Result<Vec<u8>> {
    let message = (VERSION, message);
    let mut bytes = Vec::new();
    reserve(&mut bytes, postcard::serialize_with_flavor(&message, Size::default()).unwrap_or(0) as u64)?;
    Ok(postcard::to_io(&message, bytes).expect("every message has a known length"))
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let damaged = |why| error!(Internal, "the `cuhold` program gave a damaged answer ({why}); reinstall cuhold");
    let (version, rest) = postcard::take_from_bytes::<&str>(bytes).map_err(damaged)?;
    if version != VERSION {
        fail!(Internal, "the `cuhold` program is version {version}, but the library is {VERSION}; reinstall cuhold");
    }
    postcard::from_bytes(rest).map_err(damaged)
}

fn length_of(message: &[u8]) -> [u8; 8] {
    (message.len() as u64).to_le_bytes()
}

/// Runs `cuhold ROLE` and gives its answer. An error from `go_on` kills the helper, and is the result.
pub fn ask(environment: &Environment, role: &str, request: &[u8], go_on: &dyn Fn() -> Result<()>) -> Result<Vec<u8>> {
    go_on()?;
    let (ours, theirs) = socket::pair()?;
    let ours = Uninherited::from(OwnedFd::from(ours));
    let (relay, errors) = Relay::new()?;
    let mut child = process::start(environment, role, theirs, errors)?;
    let answer = exchange(&ours, &relay, request, go_on);
    let _ = net::shutdown(&ours, net::Shutdown::Both);
    let status = if answer.is_err() { process::kill_and_reap(&mut child) } else { process::reap(&mut child) };
    let last_words = relay.read_last_words();
    answer?.ok_or_else(|| {
        let program = &environment.program().path;
        let end = status.map_or_else(|| "its status is unknown".to_owned(), |status| status.to_string());
        error!(Internal, "the helper {program:?} ended without an answer ({end}){last_words}")
    })
}

/// `None` if the helper hangs up first.
fn exchange(
    socket: impl AsFd,
    relay: &Relay,
    request: &[u8],
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Option<Vec<u8>>> {
    let (mut received, mut piece) = (Vec::new(), vec![0; 1 << 16]);
    let header = length_of(request);
    let mut parts = [&header, request];
    loop {
        if let Some((length, answer)) = received.split_first_chunk()
            && answer.len() as u64 == u64::from_le_bytes(*length)
        {
            received.drain(..header.len());
            return Ok(Some(received));
        }
        go_on()?;
        let unsent = parts.iter_mut().find(|part| !part.is_empty());
        let wanted = if unsent.is_none() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
        relay.poll(&[PollFd::new(&socket, wanted)], Some(&TURN));
        if let Some(unsent) = unsent {
            match net::send(&socket, unsent, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) {
                Ok(count) => *unsent = &unsent[count..],
                Err(why @ (Errno::NOBUFS | Errno::NOMEM)) => return Err(socket::unwritable(why.into())),
                Err(_) => {}
            }
        }
        match net::recv(&socket, &mut piece[..], RecvFlags::DONTWAIT) {
            Ok((count @ 1.., _)) if received.len() < MAX_ANSWER_BYTES => {
                received
                    .try_reserve(count)
                    .map_err(|_| error!(OutOfMemory, "no memory is left for the helper's answer"))?;
                received.extend(&piece[..count]);
            }
            Err(Errno::INTR | Errno::AGAIN) => {}
            _ => return Ok(None),
        }
    }
}

/// The helper's side. `work` gives an encoded `Result`.
pub fn answer(work: impl FnOnce(&[u8]) -> Vec<u8>) -> ! {
    let mut socket: &UnixStream = Box::leak(Box::new(process::socket_to_host().into()));
    let (mut length, mut request) = ([0; 8], Vec::new());
    let read =
        socket.read_exact(&mut length).and_then(|()| socket.take(u64::from_le_bytes(length)).read_to_end(&mut request));
    if !read.is_ok_and(|count| count as u64 == u64::from_le_bytes(length)) {
        process::end(1);
    }
    let watcher = thread::spawn(c"cuhold-watcher", move || {
        let _ = io::copy(&mut { socket }, &mut io::sink());
        process::end(1)
    });
    let answer = watcher.map_or_else(|why| encode(&Err::<(), _>(why)), |_| work(&request));
    process::end(socket.write_all(&[&length_of(&answer), &answer[..]].concat()).is_err().into())
}
