//! A caller's part in graphs: capturing commands, and issuing those that have no graph.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::calling::State;
use crate::diagnostics::log::log;
use crate::engine::{Executable, Pause};
use crate::executor::server::graphs::{Captured, Graph, Piece};
use crate::executor::server::pageable::Sliced;
use crate::executor::server::shared::{Feed, Shared};
use crate::executor::server::threads::is_fatal;
use crate::model::error::{Result, fail};
use crate::model::work::command::{Command, Replay};
use crate::model::work::graph::Step;
use crate::os::clock::Time;
use crate::os::thread;

/// How long a recording holds up other streams' functions at a time, while it waits for those under way.
const PAUSE: Duration = Duration::from_millis(2);

/// For the command that ends at `end`. It fails only if the device is lost, as the other entries here do.
pub(super) fn capture_graph(shared: &Shared, feed: &Feed, number: u64, deadline: Time, end: u64) -> Result<()> {
    let capture_all = |Graph { steps, pieces }: &mut Graph| {
        let _alone = await_other_functions(shared, feed, deadline)?;
        let mut start = 0;
        for run in steps.chunk_by(|a, b| a.can_be_captured() && b.can_be_captured()) {
            pieces.push(if run[0].can_be_captured() {
                let executable = capture(shared, feed, run.iter().map(Step::command))?;
                Piece::Captured(Captured::new(executable, start..start + run.len()))
            } else {
                Piece::Issued(start)
            });
            start += run.len();
        }
        Ok(())
    };
    fail_command(feed, end, shared.graphs.with(number, capture_all))
}

/// Leaves a failure for the stream's waits, unless it concerns the whole device.
fn fail_command(feed: &Feed, end: u64, outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(why) if !is_fatal(&why) => {
            feed.queue.failures.push(end, &why);
            Ok(())
        }
        other => other,
    }
}

/// A library's code may wait for the whole GPU, which CUDA refuses during any capture. So the two take turns. This
/// holds new code back, for at most `patience` unless that under way has returned by then.
fn pause_other_functions(shared: &Shared, patience: Duration) -> Option<Pause<'_>> {
    Some(shared.context.library_code.pause()).filter(|pause| thread::spin(patience, || pause.is_quiet()))
}

fn await_other_functions<'a>(shared: &'a Shared, feed: &Feed, deadline: Time) -> Result<Pause<'a>> {
    loop {
        if let Some(pause) = pause_other_functions(shared, PAUSE) {
            return Ok(pause);
        }
        shared.channel.check()?;
        if deadline.has_passed() {
            fail!(Timeout, "timed out waiting for a moment when no library's function is running, to record in");
        }
        feed.queue.paused_turns.fetch_add(1, Relaxed);
        std::thread::sleep(PAUSE);
    }
}

/// While no other thread is in a library's code.
fn capture<'a>(shared: &Shared, feed: &Feed, commands: impl Iterator<Item = Command<'a>>) -> Result<Executable> {
    // A watchdog must not take many steps for one that hangs.
    let commands = commands.inspect(|_| _ = feed.queue.paused_turns.fetch_add(1, Relaxed));
    // SAFETY: the host checked the commands, and keeps all that they use for as long as they may be launched. The
    // stream has been lent to this thread.
    shared.observe(Some(&feed.queue), || unsafe { feed.stream.capture(&shared.context, &shared.libraries, commands) })
}

impl State {
    /// For a graph that has steps which could not be captured.
    pub(super) fn launch_graph(
        &mut self,
        shared: &Shared,
        feed: &Feed,
        (number, scalars): (u64, &[u8]),
        place: Range<u64>,
    ) -> Result<()> {
        let issue = |command: Command<'_>| match command {
            Command::Function(call) => self.call(shared, feed, call, &place),
            copy => copy_pageable(shared, feed, copy, place.end),
        };
        shared.graphs.with(number, |graph| graph.launch(shared, feed, scalars, place.end, issue)).map(drop)
    }

    /// For a job's commands with functions, of which the stream has no graph yet.
    pub(super) fn replay(&mut self, shared: &Shared, feed: &Feed, replay: Replay<'_>, place: Range<u64>) -> Result<()> {
        // SAFETY: the host checked the commands, and destroys nothing that they use until `done` has passed them.
        let issue = |command| unsafe { feed.stream.issue(command, &shared.stamps) }.map(drop);
        if feed.stream.is_worth_capturing(replay.commands) && try_to_capture(shared, feed, replay.commands)? {
            return fail_command(feed, place.end, issue(Command::Replay(replay)));
        }
        for command in Command::each_in(replay.commands) {
            match command {
                _ if feed.queue.failures.latest() == place.end => break,
                Command::Function(call) => self.call(shared, feed, call, &place)?,
                launch => fail_command(feed, place.end, issue(launch))?,
            }
        }
        Ok(())
    }
}

/// Says whether the stream now has a graph for a job's commands.
fn try_to_capture(shared: &Shared, feed: &Feed, commands: &[u8]) -> Result<bool> {
    let Some(pause) = pause_other_functions(shared, thread::spin_time()) else { return Ok(false) };
    let graph = capture(shared, feed, Command::each_in(commands));
    drop(pause);
    match &graph {
        Err(why) if is_fatal(why) => return Err(why.clone()),
        Err(why) => log!(Warn, "a job runs without a graph: {}", why.message),
        Ok(_) => {}
    }
    let has_graph = graph.is_ok();
    // SAFETY: the context has just been verified.
    unsafe { feed.stream.keep_replay(commands, graph.ok()) }.map(|()| has_graph)
}

fn copy_pageable(shared: &Shared, feed: &Feed, copy: Command<'_>, end: u64) -> Result<()> {
    // The driver may read the host's memory before the stream has come to the copy.
    feed.stream.synchronize()?;
    let mut sliced = Sliced::default();
    loop {
        let (slice, is_whole) = sliced.advance(copy);
        // SAFETY: the host keeps both ends for as long as the graph, and the slice lies within the copy.
        unsafe { feed.stream.issue(slice, &shared.stamps) }?;
        if is_whole {
            break;
        }
    }
    if shared.channel.has_spoilt() {
        feed.spread(shared, copy, end);
    }
    Ok(())
}
