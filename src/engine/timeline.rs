//! Timing each of a stream's commands on the GPU, for the timeline.
//!
//! The driver gives only the time between two events. So each command is placed after the one before it, the first
//! after an event recorded while the stream was idle; and then moved, if need be, to lie between the moments at which
//! it was issued and was seen to have ended. That keeps the GPU's clock from drifting away from the host's.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::call::call;
use super::objects::{create_event, name_of};
use crate::diagnostics::trace::{Events, Track};
use crate::driver::sys::CUevent_flags::CU_EVENT_DEFAULT;
use crate::driver::sys::{CUevent, CUfunction, CUstream};
use crate::driver::{Driver, code};
use crate::model::error::Result;
use crate::model::work::command::{Command, Launch};
use crate::model::work::graph::Step;
use crate::os::clock::Time;

const NAMED_STEPS: usize = 8;

pub(super) struct Timeline {
    driver: &'static Driver,
    stream: usize,
    track: Track,
    /// The latest event whose time is known.
    anchor: (usize, Time),
    /// Oldest first.
    unfinished: VecDeque<Span>,
    /// Every event that it has made, and those that are not in use.
    events: Vec<usize>,
    spare_events: Vec<usize>,
}

struct Span {
    events: [usize; 2],
    issued: Time,
    what: Description,
}

/// A category, a name and details.
type Description = (&'static str, String, Value);

impl Timeline {
    pub fn new(driver: &'static Driver, stream: usize, track: Track) -> Self {
        Self {
            driver,
            stream,
            track,
            anchor: (0, Time(0)),
            unfinished: VecDeque::new(),
            events: Vec::new(),
            spare_events: Vec::new(),
        }
    }

    /// Comes before anything is issued to the stream.
    pub fn begin(&mut self) -> Result<()> {
        self.anchor = (self.record()?, Time::now());
        Ok(())
    }

    fn record(&mut self) -> Result<usize> {
        let event = match self.spare_events.pop() {
            Some(event) => event,
            None => create_event(self.driver, CU_EVENT_DEFAULT).inspect(|&event| self.events.push(event))?,
        };
        // SAFETY: the stream and the event are alive.
        unsafe { call!(self.driver, cuEventRecord(event as CUevent, self.stream as CUstream)) }.check().map(|()| event)
    }

    /// Puts events around what `issue` issues, and adds them to the entries that it took.
    #[cold]
    pub fn time(&mut self, command: Command<'_>, issue: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let Some(what) = self.describe(command) else { return issue() };
        self.time_as(what, issue)
    }

    /// The same for a graph, which is named after its first kernels.
    #[cold]
    pub fn time_graph(&mut self, steps: &[Step], issue: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let names = self.names_of(steps.iter().take(NAMED_STEPS).map(Step::command));
        let more = if steps.len() > NAMED_STEPS { ", ..." } else { "" };
        self.time_as(("graph", names.join(", ") + more, json!({ "steps": steps.len() })), issue)
    }

    fn names_of<'a>(&self, commands: impl Iterator<Item = Command<'a>>) -> Vec<String> {
        commands.map(|command| self.describe(command).map_or("a function".to_owned(), |(_, name, _)| name)).collect()
    }

    fn time_as(&mut self, what: Description, issue: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let start = self.start()?;
        let entries = issue().inspect_err(|_| self.spare_events.push(start.1))?;
        self.end(start, what).map(|()| entries + 2)
    }

    /// Gives the time and an event, for `end`.
    pub fn start(&mut self) -> Result<(Time, usize)> {
        Ok((Time::now(), self.record()?))
    }

    pub fn end(&mut self, (issued, start): (Time, usize), what: Description) -> Result<()> {
        let events = [start, self.record()?];
        self.unfinished.push_back(Span { events, issued, what });
        Ok(())
    }

    fn describe(&self, command: Command<'_>) -> Option<Description> {
        let name = |launch: Launch<'_>| {
            name_of(self.driver, launch.function as CUfunction).unwrap_or_else(|| format!("{:#x}", launch.function))
        };
        let copy = |name: &str, bytes| ("copy", name.to_owned(), json!({ "bytes": bytes }));
        Some(match command {
            Command::Launch(launch, _) => {
                ("kernel", name(launch), json!({ "grid": launch.shape.grid, "block": launch.shape.block }))
            }
            Command::Replay(all) => {
                let (steps, runs) = all.steps();
                let names = self.names_of(steps);
                ("job", names.join(", "), json!({ "launches": runs * names.len(), "runs": runs }))
            }
            Command::Upload { bytes, .. } => copy("upload", bytes),
            Command::Download { bytes, .. } => copy("download", bytes),
            Command::Copy { bytes, .. } => copy("copy", bytes),
            Command::Pitched(pitched) => copy("pitched copy", pitched.rows.bytes()),
            Command::Fill { bytes, .. } => copy("fill", bytes),
            _ => return None,
        })
    }

    /// Writes the commands that have ended. Never waits for the GPU.
    #[cold]
    pub fn collect(&mut self) -> Result<()> {
        let mut ended = Events::default();
        let result = self.collect_into(&mut ended);
        ended.write();
        result
    }

    fn collect_into(&mut self, ended: &mut Events) -> Result<()> {
        while let Some(&Span { events: [start, end], issued, .. }) = self.unfinished.front()
            // SAFETY: the event is alive.
            && unsafe { call!(self.driver, cuEventQuery(end as CUevent)) }.unless(code::NOT_READY)?
        {
            let (anchor, anchored) = self.anchor;
            let gap = self.nanoseconds(anchor, start)?;
            let length = self.nanoseconds(start, end)?;
            let latest = Time::now().0.saturating_sub(length);
            let began = (anchored.0 + gap).min(latest).max(issued.0).max(anchored.0);
            self.anchor = (end, Time(began + length));
            self.spare_events.extend([anchor, start]);
            if let Some(Span { what: (category, name, details), .. }) = self.unfinished.pop_front() {
                ended.span(self.track, category, &name, [Time(began), self.anchor.1], details);
            }
        }
        Ok(())
    }

    fn nanoseconds(&self, from: usize, to: usize) -> Result<u64> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are alive, and the output is writable.
        unsafe { call!(self.driver, cuEventElapsedTime(&mut milliseconds, from as CUevent, to as CUevent)) }.check()?;
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }

    /// Goes on after a failure, and gives the first.
    ///
    /// # Safety
    /// The context is alive, and the timeline is not used afterwards.
    pub unsafe fn destroy(&mut self) -> Result<()> {
        // SAFETY: the caller's contract, and each event leaves the list as it is destroyed.
        let destroy = |event| unsafe { call!(self.driver, cuEventDestroy_v2(event as CUevent)) }.check();
        self.events.drain(..).map(destroy).fold(Ok(()), Result::and)
    }
}
