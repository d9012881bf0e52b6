//! Writing to a standard error that may be blocked: a pipe that no one reads, or a terminal that is stopped.
//!
//! A thread of ours does the writing. Its caller waits while there is room, so text is normally out when `write`
//! returns. While there is none, text waits in memory.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use super::bell::Bell;
use super::clock::Time;
use super::lock::{Lock, rank};
use super::per_process::PerProcess;
use super::{exit, thread};

const BACKLOG_BYTES: usize = 1 << 20;
/// A write that has taken this long is blocked, whatever `poll` says.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long exit waits for a slow reader.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(1);
/// The thread ends when it has had nothing to write for so long.
const LINGER: Duration = Duration::from_millis(100);

// SAFETY: if the host has closed it, calls only fail.
const STDERR: BorrowedFd<'_> = unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) };

static WRITER: PerProcess<Writer> = PerProcess::new();
static IS_DIRECT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Writer {
    backlog: Lock<Backlog, { rank::MESSAGES }>,
    has_more: Bell,
    has_written: Bell,
}

#[derive(Default)]
struct Backlog {
    pieces: VecDeque<Vec<u8>>,
    /// These three count bytes.
    queued: usize,
    written: usize,
    dropped: usize,
    /// When the write under way will count as blocked.
    due: Option<Time>,
    has_thread: bool,
}

/// For a helper, whose standard error the host reads.
pub fn write_directly() {
    IS_DIRECT.store(true, Relaxed);
}

pub fn write(text: &[u8]) {
    let kind = fstat(STDERR).map(|file| FileType::from_raw_mode(file.st_mode));
    if IS_DIRECT.load(Relaxed) || !matches!(kind, Ok(FileType::Fifo | FileType::Socket | FileType::CharacterDevice)) {
        return write_all(text);
    }
    static IS_WATCHING_EXIT: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING_EXIT.swap(true, Relaxed) {
        exit::at_exit(finish);
    }
    let writer = WRITER.get();
    let mut backlog = writer.backlog.lock();
    if backlog.queued - backlog.written < BACKLOG_BYTES {
        backlog.report_dropped();
        backlog.push(text.to_vec());
    } else {
        backlog.dropped += text.len();
    }
    // If no thread can be started, the text waits for the next try.
    backlog.has_thread = backlog.has_thread || thread::spawn(c"cuhold-stderr", || writer.serve()).is_ok();
    drop(backlog);
    writer.has_more.ring();
    writer.wait_while(|| has_room(Some(&Timespec::default())));
}

extern "C" fn finish() {
    let deadline = Time::after(EXIT_PATIENCE);
    WRITER.get().wait_while(|| !deadline.has_passed());
}

fn has_room(within: Option<&Timespec>) -> bool {
    poll(&mut [PollFd::new(&STDERR, PollFlags::OUT)], within) != Ok(0)
}

/// Without the lock of `std`'s standard error, which a fork could leave held.
fn write_all(mut text: &[u8]) {
    while !text.is_empty() {
        match rustix::io::write(STDERR, text) {
            Ok(count @ 1..) => text = &text[count..],
            // Node.js makes its pipes non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => _ = has_room(None),
            _ => return,
        }
    }
}

impl Backlog {
    fn push(&mut self, piece: Vec<u8>) {
        self.queued += piece.len();
        self.pieces.push_back(piece);
    }

    fn report_dropped(&mut self) {
        if let bytes @ 1.. = std::mem::take(&mut self.dropped) {
            let id = std::process::id();
            self.push(format!("cuhold[{id}] warn: {bytes} bytes were dropped: standard error was blocked\n").into());
        }
    }
}

impl Writer {
    /// Waits for what has been queued so far, unless the thread is blocked.
    fn wait_while(&self, go_on: impl Fn() -> bool) {
        let end = self.backlog.lock().queued;
        loop {
            let epoch = self.has_written.epoch();
            let backlog = self.backlog.lock();
            if backlog.written >= end || !backlog.has_thread || backlog.due.is_some_and(Time::has_passed) || !go_on() {
                return;
            }
            drop(backlog);
            self.has_written.sleep(epoch, Time::after(LOOK_AGAIN));
        }
    }

    fn serve(&self) {
        let mut end = Time::after(LINGER);
        loop {
            let epoch = self.has_more.epoch();
            let mut backlog = self.backlog.lock();
            if backlog.pieces.is_empty() {
                backlog.report_dropped();
            }
            match backlog.pieces.pop_front() {
                Some(piece) => {
                    backlog.due = Some(Time::after(PATIENCE));
                    drop(backlog);
                    write_all(&piece);
                    let mut backlog = self.backlog.lock();
                    backlog.written += piece.len();
                    backlog.due = None;
                    end = Time::after(LINGER);
                    self.has_written.ring();
                }
                None if end.has_passed() => {
                    backlog.has_thread = false;
                    return;
                }
                None => {
                    drop(backlog);
                    self.has_more.sleep(epoch, end);
                }
            }
        }
    }
}
