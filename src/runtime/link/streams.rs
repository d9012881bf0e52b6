//! Writing to a link's streams, and following their progress.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Link;
use super::staging::Extent;
use super::wait::{Poll, Wait};
use crate::executor::{LANES, NamedStream, Queue, Writer, encode, lane_of};
use crate::model::work::command::{Command, Mark};
use crate::os::lock::Lock;
use crate::os::thread;
use crate::runtime::handles::covered::FailureLog;
use crate::runtime::handles::object::Unneeded;
use crate::runtime::handles::uses::Uses;

/// How many marks a stream remembers that it already follows.
const REMEMBERED: usize = 16;
/// A queue may have no room for more waits than this together with the largest launch.
const MAX_WAITS_WITH_COMMAND: usize = 1024;

pub(super) struct Stream {
    pub writer: Writer,
    pub commands: u64,
    /// The link's number for its latest launch or stream call, from 1, and where that ends.
    pub latest_launch: (u64, u64),
    /// Where its latest bulk copy ends.
    pub bulk_end: u64,
    /// It is in the link's `busy`.
    pub is_busy: bool,
    /// Someone has taken a mark at the tail, so the feeder must report that exact position.
    pub is_marked: bool,
    /// Marks of other streams that this one already follows.
    pub follows: Vec<Mark>,
    pub log: Arc<Lock<FailureLog>>,
    /// Deferred frees, by the position that each waits for. It happens when every stream has dropped its share.
    pub deferred: VecDeque<(u64, Arc<Unneeded>)>,
    /// Staging memory that is in use until the stream passes each position.
    pub leases: VecDeque<(u64, Extent)>,
}

impl Link {
    /// A number for a new stream, on the least loaded of the lanes that this machine has cores for, up to `most_lanes`.
    pub fn number_stream(&self, serial: u64, most_lanes: usize) -> u64 {
        let lanes = 0..(thread::cores() / 2).min(most_lanes).clamp(1, LANES);
        serial * LANES as u64 + lanes.min_by_key(|&lane| self.lane_load[lane]).unwrap_or(0) as u64
    }

    pub fn stream_count(&self) -> usize {
        self.lane_load.iter().sum()
    }

    pub fn add_stream(&mut self, number: u64, id: u64, queue: Arc<Queue>) {
        queue.name_track(self.ordinal, id, "");
        self.channel
            .names
            .lock()
            .streams
            .insert(number, NamedStream { id, label: String::new(), queue: queue.clone() });
        let log = FailureLog::of(queue.clone());
        let writer = Writer::new(queue);
        let stream = Stream {
            writer,
            commands: 0,
            latest_launch: (0, 0),
            bulk_end: 0,
            is_busy: false,
            is_marked: false,
            follows: Default::default(),
            log,
            deferred: Default::default(),
            leases: Default::default(),
        };
        self.streams.insert(number, stream);
        self.lane_load[lane_of(number)] += 1;
    }

    pub fn queue(&self, number: u64) -> Option<Arc<Queue>> {
        self.streams.get(&number).map(|stream| stream.writer.queue.clone())
    }

    /// Queues a command that must follow the marks in `after`. If there is no room it queues nothing, and says so.
    pub fn push(&mut self, number: u64, after: &[Mark], command: Option<Command<'_>>) -> Poll<()> {
        let known = |stream: &Stream, mark: &Mark| {
            stream.follows.iter().any(|known| known.stream == mark.stream && known.position >= mark.position)
        };
        let mut waits = Vec::new();
        for mark in after {
            if mark.stream != number && !self.has_finished(*mark) && !known(&self.streams[&number], mark) {
                waits.push(*mark);
            }
        }
        if waits.len() > 1 {
            // Only the latest mark of each stream is kept, which also bounds the records' size.
            waits.sort_unstable_by(|a, b| b.cmp(a));
            waits.dedup_by_key(|mark| mark.stream);
            if waits.len() > MAX_WAITS_WITH_COMMAND && command.is_some() {
                return match self.push(number, &waits, None) {
                    Poll::Ready(()) => self.push(number, &[], command),
                    wait => wait,
                };
            }
        }

        let stream = self.streams.get_mut(&number).expect("an open stream is in its link");
        self.records.clear();
        let mut write = |command: &Command<'_>| {
            let is_marked = stream.is_marked && self.records.is_empty();
            encode(&mut self.records, command, is_marked);
        };
        for &mark in &waits {
            write(&Command::After(mark));
        }
        if let Some(command) = &command {
            write(command);
        }
        if self.records.is_empty() {
            return Poll::Ready(());
        }
        if let Err(position) = stream.writer.push(&self.records) {
            return Poll::Wait(Wait::Mark(Mark { stream: number, position }));
        }
        match command {
            Some(copy @ (Command::Upload { .. } | Command::Download { .. } | Command::Pitched(_))) => {
                if let Some(bytes) = copy.bulk_bytes() {
                    stream.writer.queue.copies.expect_copy(bytes);
                    stream.bulk_end = stream.writer.tail();
                }
            }
            Some(
                Command::Launch(..) | Command::Replay(_) | Command::Function(_) | Command::Call | Command::Graph { .. },
            ) => {
                self.launches += 1;
                stream.latest_launch = (self.launches, stream.writer.tail());
            }
            _ => {}
        }
        self.channel.announce(number);
        stream.is_marked = false;
        stream.commands += u64::from(command.is_some());
        if !waits.is_empty() {
            if stream.follows.len() > REMEMBERED {
                stream.follows.clear();
            }
            stream.follows.append(&mut waits);
        }
        if !stream.is_busy {
            stream.is_busy = true;
            self.busy.push(number);
        }
        Poll::Ready(())
    }

    /// Queues all of several commands, which take at most `bytes` bytes, or none of them.
    pub fn push_all<'a>(
        &mut self,
        number: u64,
        after: &[Mark],
        bytes: usize,
        commands: impl Iterator<Item = Command<'a>>,
    ) -> Poll<()> {
        if let Poll::Wait(wait) = self.push(number, after, None) {
            return Poll::Wait(wait);
        }
        let stream = self.streams.get_mut(&number).expect("an open stream is in its link");
        if let Err(position) = stream.writer.make_room(bytes) {
            return Poll::Wait(Wait::Mark(Mark { stream: number, position }));
        }
        for command in commands {
            assert!(matches!(self.push(number, &[], Some(command)), Poll::Ready(())), "there was room");
        }
        Poll::Ready(())
    }

    /// The end of the work so far in a stream. Its completion will be reported without waiting for later work.
    pub fn mark(&mut self, number: u64) -> Mark {
        let position = self.streams.get_mut(&number).map_or(0, |stream| {
            stream.is_marked = true;
            stream.writer.tail()
        });
        Mark { stream: number, position }
    }

    /// The end of the work so far in a stream, whose completion may be reported only with later work's.
    pub fn end_of(&self, number: u64) -> Mark {
        Mark { stream: number, position: self.streams.get(&number).map_or(0, |stream| stream.writer.tail()) }
    }

    pub fn next_launch(&self) -> u64 {
        self.launches + 1
    }

    /// The ends of the launches and stream calls from this number on that may be unfinished.
    fn launches_from(&self, first: u64) -> Vec<Mark> {
        let latest = |&stream| {
            let (number, position) = self.streams.get(&stream)?.latest_launch;
            (number >= first).then_some(Mark { stream, position })
        };
        self.busy.iter().filter_map(latest).collect()
    }

    /// Whether no stream is known to have had work since the latest `reap`.
    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// The ends of all the work so far.
    pub fn mark_all(&mut self) -> Vec<Mark> {
        self.reap();
        (0..self.busy.len()).map(|at| self.mark(self.busy[at])).collect()
    }

    /// Each stream with unfinished work: its number, its queue, and how many commands are unfinished.
    pub fn unfinished(&self) -> impl Iterator<Item = (u64, &Arc<Queue>, u64)> {
        self.busy.iter().filter_map(|&number| {
            let Stream { writer, commands, .. } = self.streams.get(&number)?;
            let count = commands.saturating_sub(writer.queue.commands_done.load(Relaxed));
            (writer.queue.done.get() < writer.tail()).then_some((number, &writer.queue, count))
        })
    }

    pub fn has_finished(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|stream| stream.writer.queue.done.get() >= mark.position)
    }

    /// Has the link's bell rung when the mark has finished, unless it has already, which gives `true`.
    pub fn arm(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|stream| stream.writer.queue.done.arm(mark.position))
    }

    /// Has the link's bell rung when the mark has finished, or now.
    pub fn ring_at(&self, mark: Mark) {
        if self.arm(mark) {
            self.channel.progress.ring();
        }
    }

    /// Notes that the command in which `mark` lies names a buffer.
    #[inline(always)]
    pub fn note_use(&self, uses: &Uses, mark: Mark) {
        uses.add(mark, |mark| self.has_finished(mark));
    }

    /// Marks the ends of all the unfinished work that could use a buffer.
    pub fn mark_uses(&mut self, uses: &Uses) -> Vec<Mark> {
        self.reap();
        let mut marks = self.launches_from(uses.escapes_from());
        uses.add_named_to(&mut marks);
        marks.retain_mut(|mark| {
            // A command that was refused at its call may have left a mark past the end.
            mark.position = mark.position.min(self.mark(mark.stream).position);
            !self.has_finished(*mark)
        });
        marks
    }
}
