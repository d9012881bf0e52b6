//! One stream, as its feeder sees it: issuing its commands, and reporting their completion.

mod writing;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use self::writing::Writing;
use super::library::caller;
use super::pageable::Sliced;
use super::shared::{Feed, Shared, feed_key};
use super::threads::is_fatal;
use super::window::Window;
use crate::diagnostics::log::log;
use crate::engine::Issued;
use crate::executor::protocol::queue::{Reader, Record};
use crate::executor::protocol::record::decode;
use crate::model::error::Result;
use crate::model::work::command::{Command, Mark};
use crate::os::clock::Time;

/// Unfinished entries in a driver stream. The driver blocks its caller at 1,021.
const DEPTH: u64 = 256;

/// A stream that has, or has just had, commands that have not finished.
pub struct Active {
    number: u64,
    pub feed: Arc<Feed>,
    reader: Reader,
    commands: u64,
    entries: u64,
    checkpointed: Issued,
    finished: Issued,
    pub window: Window,
    loan: Loan,
    /// Where the latest bulk copy that has been issued ends.
    bulk_end: u64,
    sliced: Sliced,
    writing: Writing,
}

/// Who else may be issuing to the stream.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Loan {
    None,
    /// The host or the stream's caller, for one command.
    Command,
    /// Its caller, from the function that ends at this position on. It reads the queue, and reports, for itself.
    Stream {
        from: u64,
    },
}

impl Active {
    pub fn new(number: u64, feed: Arc<Feed>) -> Result<Self> {
        // The stream has no checkpoint outstanding, so this does not call the driver.
        let finished = feed.stream.finished()?;
        Ok(Self {
            number,
            reader: Reader::new(feed.queue.clone()),
            feed,
            commands: finished.commands,
            entries: finished.entries,
            checkpointed: finished,
            finished,
            window: Window::opened_at(Time(0)),
            loan: Loan::None,
            bulk_end: 0,
            sliced: Sliced::default(),
            writing: Writing::default(),
        })
    }

    pub fn is_lent(&self) -> bool {
        self.loan != Loan::None
    }

    pub fn is_away(&self) -> bool {
        matches!(self.loan, Loan::Stream { .. })
    }

    /// Whether commands wait for its window.
    pub fn is_held(&self) -> bool {
        self.reader.has_more() && self.is_window_full()
    }

    pub fn is_running(&self) -> bool {
        self.finished != self.checkpointed || self.is_lent()
    }

    pub fn has_work(&self) -> bool {
        self.is_running() || self.reader.has_more() || self.writing.is_open()
    }

    pub fn is_copying(&self) -> bool {
        self.is_running() && !self.feed.queue.copies.remaining().is_zero()
    }

    /// Whether the driver has a bulk copy of its, and all else that there is to issue.
    pub fn is_in_bulk(&self) -> bool {
        self.finished.position < self.bulk_end && !self.reader.has_more() && !self.is_lent()
    }

    fn is_window_full(&self) -> bool {
        self.commands - self.finished.commands >= self.window.commands || self.entries - self.finished.entries >= DEPTH
    }

    pub fn is_overdue(&self) -> bool {
        self.is_running() && self.feed.queue.overdue_at.load(Relaxed) == self.feed.queue.done.get() + 1
    }

    /// Issues a batch, and says whether there was anything in it.
    pub fn issue(&mut self, shared: &Arc<Shared>, batch: u64, scratch: &mut Vec<u8>) -> Result<bool> {
        if let Loan::Stream { from } = self.loan {
            return Ok(self.take_back(from));
        }
        let start = (self.reader.position, self.sliced);
        let was_running = self.is_running();
        if shared.hurries.load(Relaxed) != 0 {
            self.window.open_wide();
        }
        for _ in 0..batch {
            if self.is_window_full() && !self.is_lent() {
                break;
            }
            let Some(record) = self.reader.peek(scratch)? else { break };
            if record.marked || shared.is_watched {
                self.checkpoint()?;
            }
            let command = decode(record.bytes)?;
            log!(Trace, "{command:x?}");
            if !self.make_way(shared, command)? {
                break;
            }
            self.entries += match command {
                Command::After(mark) if self.follow(shared, mark)? => 1,
                Command::After(_) => break,
                Command::Replay(all) if !self.is_lent() && self.feed.queue.failures.latest() > all.since => 0,
                _ if self.is_lent() || self.may_block(shared, command)? => match self.lend(shared, command, &record)? {
                    true => break,
                    false => caller::ENTRIES,
                },
                Command::Graph { graph, scalars } => {
                    let never = |_: Command<'_>| unreachable!("all its steps were captured");
                    shared.graphs.with(graph, |graph| graph.launch(shared, &self.feed, scalars, record.end, never))?
                }
                Command::Durable { address, bytes, has_more } => {
                    self.expect_write(shared, address, bytes, has_more);
                    0
                }
                Command::Spoil { .. } | Command::Accept { .. } => {
                    shared.change_spoilt(|spoilt| spoilt.follow(command));
                    0
                }
                _ if command.is_pageable() => match self.copy_slice(shared, command, record.end)? {
                    true => 1,
                    false => break,
                },
                _ => self.give_to_driver(shared, command, record.end)?,
            };
            self.commands += u64::from(!matches!(command, Command::After(_)));
            self.reader.position = record.end;
            if command.bulk_bytes().is_some() {
                self.bulk_end = record.end;
            }
        }
        self.checkpoint()?;
        if !was_running && self.is_running() {
            let now = Time::now();
            self.feed.queue.running_since.store(now.0, Relaxed);
            self.window = Window::opened_at(now);
        }
        Ok((self.reader.position, self.sliced) != start)
    }

    /// Whether the command is one that the stream must be lent for.
    #[inline(always)]
    fn may_block(&self, shared: &Shared, command: Command<'_>) -> Result<bool> {
        Ok(match command {
            Command::Call | Command::Function(_) | Command::Capture { .. } => true,
            Command::Graph { graph, .. } => shared.graphs.may_block(graph),
            // SAFETY: as in `give_to_driver`.
            Command::Replay(all) => all.has_functions && !unsafe { self.feed.stream.can_replay(all.commands) }?,
            _ => false,
        })
    }

    /// Issues the command that ends at `end`, and gives the entries that it took.
    fn give_to_driver(&self, shared: &Shared, command: Command<'_>, end: u64) -> Result<u64> {
        // SAFETY: the host checked the command, and destroys nothing that it uses until `done` has passed it.
        match unsafe { self.through_opening(shared, command) } {
            Ok(entries) => {
                if shared.channel.has_spoilt() {
                    self.feed.spread(shared, command, end);
                }
                Ok(entries)
            }
            // A driver that refuses a sound copy, fill or stamp cannot be relied on for anything.
            Err(error) if is_fatal(&error) || !matches!(command, Command::Launch(..) | Command::Replay(_)) => {
                Err(error)
            }
            Err(error) => {
                log!(Warn, "the driver refused a command: {}", error.message);
                shared.change_spoilt(|spoilt| spoilt.refuse(command, &error));
                self.feed.queue.failures.push(end, &error);
                Ok(1)
            }
        }
    }

    /// Issues a slice of a pageable copy if the stream has finished all before it, and says whether the copy is whole.
    #[cold]
    fn copy_slice(&mut self, shared: &Shared, copy: Command<'_>, end: u64) -> Result<bool> {
        self.checkpoint()?;
        if self.is_running() {
            return Ok(false);
        }
        let (slice, is_whole) = self.sliced.advance(copy);
        // SAFETY: as in `give_to_driver`, and the slice lies within the copy.
        unsafe { self.through_opening(shared, slice) }?;
        if is_whole && shared.channel.has_spoilt() {
            self.feed.spread(shared, copy, end);
        }
        Ok(is_whole)
    }

    /// Has the GPU hold this stream until the mark. Gives `false` if the other stream has not been issued that far.
    fn follow(&self, shared: &Shared, mark: Mark) -> Result<bool> {
        let other = shared.feeds.lock().get(&feed_key(mark.stream)).cloned();
        // A stream is destroyed only after it has finished.
        let Some(other) = other else { return Ok(true) };
        // A write to durable memory is reported before what follows it can fault, and so is known to be whole.
        if other.is_opened.load(Acquire) {
            return Ok(other.queue.done.get() >= mark.position);
        }
        self.feed.stream.follow(&other.stream, mark.position)
    }

    /// Lends the stream to the host or to its caller, and says whether it has yet to be given back.
    fn lend(&mut self, shared: &Arc<Shared>, command: Command<'_>, record: &Record<'_>) -> Result<bool> {
        let end = record.end;
        if self.loan == Loan::None {
            self.checkpoint()?;
            self.feed.queue.reached.publish(end, &shared.channel.progress);
            self.loan = Loan::Command;
            if command != Command::Call {
                // It may end the worker before this thread has done anything more.
                let _ = self.feed.queue.running_since.compare_exchange(0, Time::now().0, Relaxed, Relaxed);
                let is_lone_function = matches!(command, Command::Function(_)) && self.finished == self.checkpointed;
                let whole = is_lone_function.then_some(self.finished);
                let place = self.reader.position..end;
                if caller::hand_over(shared, &self.feed, self.number, record.bytes, place, whole)? && whole.is_some() {
                    self.loan = Loan::Stream { from: end };
                    return Ok(true);
                }
            }
        }
        if self.feed.queue.released.load(Acquire) >= end {
            // A stream is also given back if a loss cut its command short, which must never count as done.
            shared.channel.check()?;
            self.loan = Loan::None;
        }
        Ok(self.is_lent())
    }

    /// Goes on from where the caller has left the stream, if it has.
    fn take_back(&mut self, from: u64) -> bool {
        let Some((finished, checkpointed)) = caller::left_at(&self.feed, from) else { return false };
        (self.finished, self.checkpointed) = (finished, checkpointed);
        Issued { position: self.reader.position, commands: self.commands, entries: self.entries } = checkpointed;
        self.window = Window::opened_at(Time::now());
        self.loan = Loan::None;
        true
    }

    /// Records an event after what has been issued, by which its end will be learnt.
    fn checkpoint(&mut self) -> Result<()> {
        if self.checkpointed.position != self.reader.position {
            self.entries += 1;
            self.checkpointed =
                Issued { position: self.reader.position, commands: self.commands, entries: self.entries };
            self.feed.stream.checkpoint(self.checkpointed)?;
        }
        Ok(())
    }

    /// Tells the host what has finished, and says whether that is news.
    pub fn report(&mut self, shared: &Shared) -> Result<bool> {
        let before = self.finished;
        if !self.is_away() {
            self.finished = self.feed.stream.finished()?;
        }
        self.close_if_done()?;
        if self.finished != before {
            let now = self.feed.publish(shared, self.finished, self.is_running());
            self.window.note_finished(self.finished.commands - before.commands, now);
        } else if shared.is_watched {
            self.feed.queue.gpu_finishes.store(shared.context.quiet.finishes.load(Relaxed), Relaxed);
        }
        Ok(self.finished != before)
    }
}
