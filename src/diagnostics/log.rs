//! The log: lines on standard error, as the variable CUHOLD_LOG allows, and copies for whoever listens.
//!
//! A message may come from any thread, under any lock. So it only joins each listener's inbox, whose lock is a leaf.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr};

use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::{Lock, rank};
use crate::os::per_process::PerProcess;
use crate::os::{stderr, variable};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Error = 1,
    Warn,
    Info,
    Debug,
    Trace,
}

const NAMES: [&str; 5] = ["error", "warn", "info", "debug", "trace"];
/// The most messages that wait for one listener, and the most characters that are kept of each.
const BACKLOG: usize = 1024;
const LONGEST: usize = 4096;

/// The most that any listener wants. In a forked child it may be too high, which only wastes time.
static WANTED: AtomicU8 = AtomicU8::new(0);

pub fn enabled(level: Level) -> bool {
    level as u8 <= printed().max(WANTED.load(Relaxed))
}

/// Reads CUHOLD_LOG, unless it has been read, so that no thread of ours is the first to.
pub fn read_level() {
    printed();
}

/// The most that goes to standard error.
fn printed() -> u8 {
    const UNREAD: u8 = u8::MAX;
    static LIMIT: AtomicU8 = AtomicU8::new(UNREAD);
    if LIMIT.load(Relaxed) == UNREAD {
        LIMIT.store(read_variable(), Relaxed);
    }
    LIMIT.load(Relaxed)
}

#[cold]
fn read_variable() -> u8 {
    let Some(value) = variable("CUHOLD_LOG").filter(|value| !value.eq_ignore_ascii_case("off")) else {
        return 0;
    };
    let known = NAMES.iter().position(|name| value.eq_ignore_ascii_case(name));
    if known.is_none() {
        print(Level::Warn, &format!("CUHOLD_LOG is {value:?}, not off, {}; taking it for info", NAMES.join(", ")));
    }
    known.map_or(Level::Info as u8, |index| index as u8 + 1)
}

fn print(level: Level, text: &str) {
    let line = format!("cuhold[{}] {}: {text}\n", std::process::id(), NAMES[level as usize - 1]);
    stderr::write(line.as_bytes());
}

#[cold]
pub fn write(level: Level, text: fmt::Arguments<'_>) {
    let text = text.to_string();
    if level as u8 <= printed() {
        print(level, &text);
    }
    if level as u8 <= WANTED.load(Relaxed) {
        inboxes().lock().iter().filter(|inbox| level <= inbox.level).for_each(|inbox| inbox.put(level, &text));
    }
}

macro_rules! log {
    ($level:ident, $($format:tt)+) => {
        if $crate::diagnostics::log::enabled($crate::diagnostics::log::Level::$level) {
            $crate::diagnostics::log::write($crate::diagnostics::log::Level::$level, format_args!($($format)+));
        }
    };
}

pub(crate) use log;

/// This process's open inboxes.
fn inboxes() -> &'static Lock<Vec<Arc<Inbox>>, { rank::LISTENERS }> {
    static INBOXES: PerProcess<Lock<Vec<Arc<Inbox>>, { rank::LISTENERS }>> = PerProcess::new();
    INBOXES.get()
}

/// The messages that one listener has not yet been given.
pub struct Inbox {
    level: Level,
    contents: Lock<Contents, { rank::MESSAGES }>,
    bell: Bell,
}

#[derive(Default)]
struct Contents {
    messages: VecDeque<(Level, String)>,
    /// How many came after those, and found no room.
    dropped: u64,
    is_closed: bool,
}

impl Inbox {
    pub fn open(level: Level) -> Arc<Self> {
        let inbox = Arc::new(Self { level, contents: Lock::default(), bell: Bell::default() });
        let mut inboxes = inboxes().lock();
        inboxes.push(inbox.clone());
        note_wanted(&inboxes);
        inbox
    }

    fn put(&self, level: Level, text: &str) {
        let mut contents = self.contents.lock();
        if contents.messages.len() < BACKLOG {
            contents.report_dropped();
            contents.messages.push_back((level, text.chars().take(LONGEST).collect()));
        } else {
            contents.dropped += 1;
        }
        self.bell.ring();
    }

    /// Waits for a message. Gives `None` once the inbox is closed and empty.
    pub fn take(&self) -> Option<(Level, String)> {
        loop {
            let epoch = self.bell.epoch();
            let mut contents = self.contents.lock();
            if contents.messages.is_empty() {
                contents.report_dropped();
            }
            if contents.is_closed || !contents.messages.is_empty() {
                return contents.messages.pop_front();
            }
            drop(contents);
            self.bell.sleep(epoch, Time::NEVER);
        }
    }

    /// Lets no more in.
    pub fn close(&self) {
        let mut inboxes = inboxes().lock();
        inboxes.retain(|inbox| !ptr::eq(&**inbox, self));
        note_wanted(&inboxes);
        self.contents.lock().is_closed = true;
        self.bell.ring();
    }

    /// Closes it, and throws away what is in it.
    pub fn discard(&self) {
        self.close();
        *self.contents.lock() = Contents { is_closed: true, ..Contents::default() };
    }
}

impl Contents {
    fn report_dropped(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.dropped) {
            self.messages.push_back((Level::Warn, format!("{count} messages were dropped: the listener is too slow")));
        }
    }
}

fn note_wanted(inboxes: &[Arc<Inbox>]) {
    WANTED.store(inboxes.iter().map(|inbox| inbox.level as u8).max().unwrap_or(0), Relaxed);
}
