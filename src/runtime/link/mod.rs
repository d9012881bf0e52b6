//! A link: one instance's use of one GPU. It writes to the streams' queues, and follows their progress.

mod failed;
mod graves;
mod reports;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

use self::failed::Failed;
pub use self::reports::Covered;
use self::reports::{Account, Join};
use crate::executor::{Channel, LANES, Named, Queue, Writer, encode, lane_of};
use crate::model::command::{Command, HOUSE_STREAM, Mark, Request, Thing};
use crate::model::device::DeviceInfo;
use crate::model::error::{Result, error};
use crate::os::clock::Time;
use crate::os::thread::{self, Thread};
use crate::runtime::guest::Guest;
use crate::runtime::launch::Prepared;
use crate::runtime::requests::Requests;
use crate::runtime::restart::RESTORING;
use crate::runtime::staging::{self, Extent, Staging};
use crate::runtime::table::{Object, Remains};
use crate::runtime::wait::{Blocker, Goal, Poll, RETRY, Wait};
use crate::runtime::watch::Watches;

pub struct Link {
    pub key: u64,
    pub ordinal: u32,
    pub channel: Arc<Channel>,
    /// `None` until the executor has answered the request to open.
    pub opened: Option<Result<()>>,
    pub info: DeviceInfo,
    pub requests: Requests,
    pub staging: Staging,
    pub watches: Watches,
    pub guest: Guest,
    /// Set when teardown begins: what the host left open, in the order to destroy it.
    pub leftovers: Option<VecDeque<Object>>,
    /// A restart has replaced it.
    pub is_retired: bool,
    /// It is kept for a restart, and has no handles.
    pub is_standby: bool,
    /// Only the thread that runs the restore hook may use it.
    pub is_reserved: bool,
    /// The link that it replaced, whose executor may still hold memory.
    pub predecessor: Weak<Channel>,
    pub keeper: Option<Thread>,
    /// The keeper has joined the link's other threads, and is returning.
    pub has_ended: bool,
    /// Includes closed streams whose work has not finished.
    streams: FxHashMap<u64, Stream>,
    /// The streams that may have unfinished work, graves or leases.
    busy: Vec<u64>,
    lane_load: [usize; LANES],
    /// How many launches and stream calls it has had.
    launches: u64,
    /// Destroyed streams that have a failure to report.
    unreported: Vec<Covered>,
    /// Those that may not be over, oldest first.
    joins: Vec<Join>,
    failed: FxHashMap<Thing, Failed>,
    /// Kept for their capacity: the records being pushed, and the parts of a launch.
    records: Vec<u8>,
    pub scratch: Option<Box<Prepared>>,
}

struct Stream {
    writer: Writer,
    commands: u64,
    /// The link's number for its latest launch or stream call, from 1, and where that ends.
    latest_launch: (u64, u64),
    is_busy: bool,
    /// Someone has taken a mark at the tail, so the feeder must report that exact position.
    is_marked: bool,
    /// Marks of other streams that this one already follows.
    follows: Vec<Mark>,
    account: Arc<Mutex<Account>>,
    /// What is released as the stream passes each position. A thing goes when its last grave does.
    graves: VecDeque<(u64, Arc<Remains>)>,
    leases: VecDeque<(u64, Extent)>,
}

impl Link {
    pub fn new(key: u64, ordinal: u32, channel: Arc<Channel>, is_watched: bool) -> Result<Self> {
        channel.record().ordinal = ordinal;
        let staging = Staging::over(channel.map(staging::BYTES)?);
        let mut link = Self {
            key,
            ordinal,
            opened: None,
            info: DeviceInfo::default(),
            requests: Requests::open(channel.clone(), Request::Open { ordinal, is_watched }, staging.memory.clone())?,
            staging,
            watches: Watches::default(),
            guest: Guest::default(),
            leftovers: None,
            is_retired: false,
            is_standby: false,
            is_reserved: false,
            predecessor: Weak::new(),
            unreported: Vec::new(),
            joins: Vec::new(),
            keeper: None,
            has_ended: false,
            streams: FxHashMap::default(),
            busy: Vec::new(),
            lane_load: [0; LANES],
            launches: 0,
            records: Vec::new(),
            failed: FxHashMap::default(),
            scratch: None,
            channel,
        };
        link.add_stream(HOUSE_STREAM, 0, link.channel.house.clone());
        // The house stream has too little work to count.
        link.lane_load = [0; LANES];
        Ok(link)
    }

    /// Fails unless this thread may use the link.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        self.channel.check()?;
        if self.is_reserved && RESTORING.get() != std::ptr::from_ref(&*self.channel).addr() {
            return Err(error!(DeviceLost, "the device is being restored; cuhold_device_restart waits for that"));
        }
        Ok(())
    }

    pub fn awaits_predecessor(&self) -> bool {
        self.predecessor
            .upgrade()
            .is_some_and(|old| old.worker.load(Relaxed) != 0 || !old.has_worker() && !old.is_gone())
    }

    /// A number for a new stream, on the least loaded of the lanes that this machine has cores for.
    pub fn number_stream(&self, serial: u64) -> u64 {
        let lanes = 0..(thread::cores() / 2).clamp(1, LANES);
        serial * LANES as u64 + lanes.min_by_key(|&lane| self.lane_load[lane]).unwrap_or(0) as u64
    }

    pub fn stream_count(&self) -> usize {
        self.lane_load.iter().sum()
    }

    pub fn add_stream(&mut self, number: u64, id: u64, queue: Arc<Queue>) {
        queue.name_track(self.ordinal, id, "");
        self.channel.record().streams.insert(number, Named { id, label: String::new(), queue: queue.clone() });
        let (follows, graves, leases) = Default::default();
        let (account, writer) = (Account::of(queue.clone()), Writer::new(queue));
        let stream = Stream {
            writer,
            commands: 0,
            latest_launch: (0, 0),
            is_busy: false,
            is_marked: false,
            follows,
            account,
            graves,
            leases,
        };
        self.streams.insert(number, stream);
        self.lane_load[lane_of(number)] += 1;
    }

    pub fn queue(&self, number: u64) -> Option<Arc<Queue>> {
        self.streams.get(&number).map(|stream| stream.writer.queue.clone())
    }

    /// Queues a command that must follow the marks in `after`, or nothing if there is no room.
    pub fn push(&mut self, number: u64, after: &[Mark], command: Option<Command<'_>>) -> Poll<()> {
        const REMEMBERED: usize = 16;
        const MAX_WAITS_WITH_COMMAND: usize = 1024;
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
            // A queue may have no room for thousands of waits together with the largest launch.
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
        waits.iter().for_each(|&mark| write(&Command::After(mark)));
        command.iter().for_each(write);
        if self.records.is_empty() {
            return Poll::Ready(());
        }
        if let Err(position) = stream.writer.push(&self.records) {
            return Poll::Wait(Wait::Mark(Mark { stream: number, position }));
        }
        match command {
            Some(Command::Upload { bytes, .. } | Command::Download { bytes, .. }) => {
                stream.writer.queue.vigil.expect_copy(bytes);
            }
            Some(Command::Launch(..) | Command::Replay(_) | Command::Call) => {
                self.launches += 1;
                stream.latest_launch = (self.launches, stream.writer.tail());
            }
            _ => {}
        }
        self.channel.announce(number);
        stream.is_marked = false;
        stream.commands += u64::from(command.is_some());
        if !waits.is_empty() {
            stream.follows.truncate(if stream.follows.len() > REMEMBERED { 0 } else { REMEMBERED });
            stream.follows.append(&mut waits);
        }
        if !std::mem::replace(&mut stream.is_busy, true) {
            self.busy.push(number);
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
    pub fn launches_from(&self, first: u64) -> Vec<Mark> {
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

    pub fn blocker(&self, wait: Wait) -> Blocker {
        let goal = match wait {
            Wait::Mark(mark) => {
                self.queue(mark.stream).map_or(Goal::Time(Time(0)), |queue| Goal::Done(queue, mark.position))
            }
            Wait::Answer => Goal::Tail(self.channel.answers.clone(), self.requests.next_answer()),
            Wait::Retry => Goal::Time(Time::after(RETRY)),
        };
        Blocker { channel: self.channel.clone(), goal }
    }
}
