//! The standard error of a worker or a helper. The host passes it on to its own, and keeps what an error should quote.

use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{self, Errno};
use rustix::pipe::{PipeFlags, pipe_with};

use super::fork::Uninherited;
use super::lock::Lock;
use super::socket::shortage;
use super::{plug_standard_streams, stderr};
use crate::model::error::Result;
use crate::model::text::{end_of, without_middle};

/// The most bytes that an error quotes.
const QUOTED: usize = 500;
/// A longer line is taken as several.
const LONGEST_LINE: usize = 16 << 10;
/// What a pipe holds, and so all that can have been written before a `drain` began.
const PIPE_BYTES: usize = 64 << 10;
const ASSERTION: &str = " Assertion `";

pub struct Relay {
    pipe: Uninherited,
    heard: Lock<Heard>,
}

#[derive(Default)]
struct Heard {
    unfinished_line: Vec<u8>,
    /// The latest lines, without the log's.
    latest: String,
    first_assertion: Option<String>,
    has_ended: bool,
}

impl Relay {
    /// Also gives the end for the other process.
    pub fn new() -> Result<(Self, OwnedFd)> {
        plug_standard_streams();
        let (ours, theirs) = pipe_with(PipeFlags::CLOEXEC).map_err(shortage)?;
        fcntl_setfl(&ours, OFlags::NONBLOCK).map_err(shortage)?;
        Ok((Self { pipe: ours.into(), heard: Lock::default() }, theirs))
    }

    /// `poll`, which also ends when it has relayed something. Says whether one of `watched` is ready.
    pub(super) fn poll(&self, watched: &[PollFd<'_>], timeout: Option<&Timespec>) -> bool {
        let mut all = watched.to_vec();
        if !self.heard.lock().has_ended {
            all.push(PollFd::new(&self.pipe, PollFlags::IN));
        }
        let _ = poll(&mut all, timeout);
        self.drain();
        all[..watched.len()].iter().any(|one| !one.revents().is_empty())
    }

    /// Relays until a message or end of file can be read from `socket`.
    pub fn until_input(&self, socket: impl AsFd) {
        while !self.poll(&[PollFd::new(&socket, PollFlags::IN)], None) {}
    }

    /// Relays what has been written so far.
    pub fn drain(&self) {
        let (mut heard, mut piece, mut total) = (self.heard.lock(), [0; 4096], 0);
        while !heard.has_ended && total < PIPE_BYTES {
            match io::read(&self.pipe, &mut piece) {
                Ok(count @ 1..) => {
                    heard.add(&piece[..count]);
                    stderr::write(&piece[..count]);
                    total += count;
                }
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                _ => heard.has_ended = true,
            }
        }
    }

    /// The driver's line for the first assertion that failed in a kernel.
    pub fn read_assertion(&self) -> Option<String> {
        self.drain();
        self.heard.lock().first_assertion.clone()
    }

    /// The end of a sentence about the process's death; or nothing, if it said nothing.
    pub fn read_last_words(&self) -> String {
        self.drain();
        let mut heard = self.heard.lock();
        heard.end_line();
        match heard.latest.trim() {
            "" => String::new(),
            words => format!("; its last words were {words:?}"),
        }
    }
}

impl Heard {
    fn add(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend(part);
            if part.ends_with(b"\n") || self.unfinished_line.len() > LONGEST_LINE {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.unfinished_line)).replace('\0', "");
        if line.starts_with("cuhold[") {
            return;
        }
        if self.first_assertion.is_none() && line.contains(ASSERTION) {
            // A template's signature may lie between the file and the condition.
            self.first_assertion = Some(without_middle(line.trim_end().trim_end_matches('.'), QUOTED));
        }
        self.latest += &line;
        self.latest = end_of(&self.latest, QUOTED).to_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_assertion_keeps_its_place_and_its_condition_through_any_split() {
        let line = format!("k.cu:4: void f<{}>(): Assertion `a < 4` failed.\n", "é".repeat(2000));
        let mut heard = Heard::default();
        for piece in [&line, "k.cu:5: Assertion `b` failed.\n", "cuhold[1] info: no\n"].concat().as_bytes().chunks(7) {
            heard.add(piece);
        }
        let assertion = heard.first_assertion.unwrap();
        assert!(assertion.starts_with("k.cu:4: ") && assertion.ends_with("`a < 4` failed"), "{assertion}");
        assert!(assertion.len() <= QUOTED && heard.latest.len() <= QUOTED);
        assert!(heard.latest.ends_with("`b` failed.\n"));
    }
}
