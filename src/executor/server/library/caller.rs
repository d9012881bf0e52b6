//! A caller: the thread that runs one stream's functions. The feeder lends it the stream for each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::calling::{State, report};
use super::capturing::capture_graph;
use super::is_worker;
use crate::engine::Issued;
use crate::executor::protocol::board::lane_of;
use crate::executor::protocol::queue::Reader;
use crate::executor::protocol::record::decode;
use crate::executor::server::shared::{Caller, Feed, Shared};
use crate::executor::server::threads::lose;
use crate::model::error::{Result, fail};
use crate::model::work::command::{Command, Invocation};
use crate::os::clock::Time;
use crate::os::thread;

/// A guess at the entries that a stream call or a function adds to the driver's queue.
pub const ENTRIES: u64 = 8;

/// For the feeder: has `command`, which lies at `place` in the stream's queue, performed. `whole` is given for a
/// function if all before it has finished. Gives `false` if the command has failed already.
pub fn hand_over(
    shared: &Arc<Shared>,
    feed: &Arc<Feed>,
    stream: u64,
    command: &[u8],
    place: Range<u64>,
    whole: Option<Issued>,
) -> Result<bool> {
    let Caller { thread, bell, task, given, .. } = &feed.caller;
    let end = place.end;
    if given.load(Acquire) == 0 {
        let own = feed.clone();
        match super::start(c"cuhold-caller", shared, move |shared| serve(shared, &own, stream)) {
            Ok(started) => *thread.lock() = Some(started),
            Err(why) => {
                match decode(command)? {
                    Command::Function(call) => report(shared, feed, call, end, Err(why)),
                    Command::Graph { graph, .. } => shared.graphs.with(graph, |it| {
                        it.refuse(shared, feed, end, &why);
                        Ok(())
                    })?,
                    _ => feed.queue.failures.push(end, &why),
                }
                feed.queue.released.fetch_max(end, Release);
                return Ok(false);
            }
        }
    }
    let mut task = task.lock();
    command.clone_into(&mut task.command);
    task.place = place;
    task.whole = whole.map(|finished| (finished, finished));
    drop(task);
    given.store(end, Release);
    bell.ring();
    Ok(true)
}

/// For a feeder that has lent the whole stream with the task that ends at `end`: that task's `whole`, once it is over.
pub fn left_at(feed: &Feed, end: u64) -> Option<(Issued, Issued)> {
    if feed.caller.returned.load(Acquire) < end { None } else { feed.caller.task.lock().whole }
}

fn invocation_in(command: &[u8]) -> Result<Invocation<'_>> {
    let Command::Function(call) = decode(command)? else { fail!(Internal, "a caller was given another command") };
    Ok(call)
}

fn serve(shared: &Shared, feed: &Feed, stream: u64) -> Result<()> {
    let Caller { bell, task, given, returned, .. } = &feed.caller;
    let mut command = Vec::new();
    let mut state = State::default();
    let mut done = 0;
    loop {
        let epoch = bell.epoch();
        if !thread::spin(thread::spin_time(), || given.load(Acquire) != done) {
            bell.sleep(epoch, Time::NEVER);
            continue;
        }
        done = given.load(Acquire);
        if done == Caller::END {
            return Ok(());
        }
        let (place, mut whole) = {
            let mut task = task.lock();
            std::mem::swap(&mut command, &mut task.command);
            (task.place.clone(), task.whole)
        };
        let outcome = match &mut whole {
            Some(whole) => state.keep(shared, feed, &mut command, place, whole),
            None => decode(&command).and_then(|command| state.perform(shared, feed, command, place)),
        };
        // The thread stays. Ending would run the destructors of the library's thread-locals.
        if let Err(why) = outcome {
            lose(&shared.channel, why);
        }
        task.lock().whole = whole;
        returned.store(done, Release);
        feed.queue.released.fetch_max(done, Release);
        shared.channel.lanes[lane_of(stream)].bell.ring();
    }
}

impl State {
    /// Fails only if the device is lost.
    fn perform(&mut self, shared: &Shared, feed: &Feed, command: Command<'_>, place: Range<u64>) -> Result<()> {
        self.get_ready(shared)?;
        match command {
            Command::Function(call) => self.call(shared, feed, call, &place),
            Command::Capture { graph, deadline } => capture_graph(shared, feed, graph, Time(deadline), place.end),
            Command::Graph { graph, scalars } => self.launch_graph(shared, feed, (graph, scalars), place),
            Command::Replay(all) => self.replay(shared, feed, all, place),
            _ => fail!(Internal, "a caller was given another command"),
        }
    }

    /// Performs a function on a stream that has no other work. For as long as the host then waits for each function
    /// before it calls the next, this thread serves the stream alone. Passing it to and from the feeder, and with it
    /// the driver's data from core to core, would add a third to the time of such a call.
    fn keep(
        &mut self,
        shared: &Shared,
        feed: &Feed,
        command: &mut Vec<u8>,
        mut place: Range<u64>,
        (finished, checkpointed): &mut (Issued, Issued),
    ) -> Result<()> {
        let queue = &feed.queue;
        let mut reader = Reader::new(queue.clone());
        loop {
            reader.position = place.end;
            let Issued { commands, entries, .. } = *checkpointed;
            *checkpointed = Issued { position: place.end, commands: commands + 1, entries: entries + ENTRIES + 1 };
            let call = invocation_in(command);
            let function = call.as_ref().ok().map(|call| call.function);
            let performed = call.and_then(|call| self.perform(shared, feed, Command::Function(call), place.clone()));
            queue.released.fetch_max(place.end, Release);
            performed?;
            feed.stream.checkpoint(*checkpointed)?;
            // The driver's wait keeps a core busy and the stream's later commands waiting, and only a worker's end can
            // cut it short. So it is for work that should be brief, and that the host is doing nothing but wait for.
            let start = Time::now();
            let is_awaited = queue.awaited_position.load(Relaxed) == place.end && !reader.has_more();
            if is_awaited && self.brief == function && is_worker(shared) {
                feed.stream.await_checkpoint()?;
            }
            let mut polled = Ok(*finished);
            thread::spin(thread::spin_time(), || {
                polled = feed.stream.finished();
                polled != Ok(*finished) || reader.has_more()
            });
            *finished = polled?;
            self.brief = function.filter(|_| finished == checkpointed && start.elapsed() < thread::spin_time());
            if finished != checkpointed {
                return Ok(());
            }
            feed.publish(shared, *finished, false);
            thread::spin(thread::spin_time(), || reader.has_more() || shared.context.quiet.is_paused());
            match reader.peek(command)?.filter(|_| !shared.context.quiet.is_paused()) {
                Some(next) if invocation_in(next.bytes).is_ok() => place = place.end..next.end,
                _ => return Ok(()),
            }
            queue.running_since.store(Time::now().0, Relaxed);
            queue.reached.publish(place.end, &shared.channel.progress);
        }
    }
}
