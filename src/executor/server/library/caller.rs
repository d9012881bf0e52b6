//! A caller: the thread that runs one stream's functions. The feeder lends it the stream for each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::is_worker;
use crate::engine::{Function, Issued};
use crate::executor::protocol::board::lane_of;
use crate::executor::protocol::channel::Returned;
use crate::executor::protocol::queue::Reader;
use crate::executor::protocol::record::{decode, encode};
use crate::executor::server::shared::{Caller, Feed, Shared};
use crate::executor::server::threads::{is_fatal, lose};
use crate::model::error::{Error, Result, fail};
use crate::model::library::Item;
use crate::model::text::without_middle;
use crate::model::work::command::{Command, Invocation, Purpose};
use crate::os::clock::Time;
use crate::os::thread;

/// A guess at the entries that a stream call or a function adds to the driver's queue.
pub const ENTRIES: u64 = 8;
/// So that it fits in the last error, after the function's name.
const MAX_FAILURE_BYTES: usize = 3500;
/// How often to look for room in the queue of results.
const LOOK_AGAIN: Duration = Duration::from_micros(200);

/// For the feeder: has the function in `command`, which lies at `place` in the stream's queue, called. `whole` is given
/// if all before it has finished. Gives `false` if the call has failed already.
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
                report(shared, feed, invocation_in(command)?, end, Err(why));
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
            None => invocation_in(&command).and_then(|call| state.perform(shared, feed, call, place)),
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

#[derive(Default)]
struct State {
    is_bound: bool,
    /// The latest function that `keep` performed, if its work took only a moment.
    brief: Option<u64>,
    /// Where the latest function ends that used the default stream.
    default_end: Option<u64>,
}

impl State {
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
            let performed = call.and_then(|call| self.perform(shared, feed, call, place.clone()));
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

    /// Fails only if the device is lost.
    fn perform(&mut self, shared: &Shared, feed: &Feed, call: Invocation<'_>, place: Range<u64>) -> Result<()> {
        shared.channel.check()?;
        shared.context.verify()?;
        if !self.is_bound {
            shared.context.bind()?;
            self.is_bound = true;
        }
        let function = shared.libraries.function(call.function)?;
        let spoilt = || shared.spoilt.lock().check(call.pointers.each_in(call.parameters));
        let refusal = match call.purpose {
            Purpose::Step { since } if feed.queue.failures.latest() > since => return Ok(()),
            // A result cannot be spoilt, and an object is better left unchanged.
            Purpose::Result(_) | Purpose::Launch { changes_objects: true } if shared.channel.has_spoilt() => spoilt(),
            _ => None,
        };
        let outcome = match refusal {
            Some(why) => Err(why.after(format_args!("{} was not called: ", function.title()))),
            None => {
                let issue = || self.call(shared, feed, &function, call, &place);
                match shared.run_library(Some(&feed.queue), || feed.stream.time_function(function.name(), issue)) {
                    Err(why) if is_fatal(&why) => return Err(why),
                    Err(Error { status, message }) => {
                        let message = without_middle(&message, MAX_FAILURE_BYTES);
                        Err(Error { status, message: format!("{} failed: {message}", function.title()) })
                    }
                    returned => returned,
                }
            }
        };
        report(shared, feed, call, place.end, outcome);
        Ok(())
    }

    fn call(
        &mut self,
        shared: &Shared,
        feed: &Feed,
        function: &Function,
        call: Invocation<'_>,
        place: &Range<u64>,
    ) -> Result<Vec<Item>> {
        let (context, stream) = (&*shared.context, &feed.stream);
        // Having the default stream wait on the GPU instead would make other streams' functions wait too.
        if !function.takes_stream() && self.default_end != Some(place.start) {
            stream.synchronize()?;
        }
        // SAFETY: the host checked the call, and destroys nothing that it uses until `done` has passed it.
        let returned = unsafe { shared.libraries.call(context, stream, function, call) };
        // The function may have reset the device.
        context.verify()?;
        if !function.takes_stream() {
            stream.follow_default()?;
            self.default_end = Some(place.end);
        }
        returned
    }
}

/// Tells whoever is to know how the call that ends at `end` went.
fn report(shared: &Shared, feed: &Feed, call: Invocation<'_>, end: u64, mut outcome: Result<Vec<Item>>) {
    // A run has buffers that no one else reads.
    if !matches!(call.purpose, Purpose::Step { .. }) && (outcome.is_err() || shared.channel.has_spoilt()) {
        let pointers = call.pointers.each_in(call.parameters);
        let in_pinned = shared.change_spoilt(|spoilt| spoilt.compute(None, pointers, outcome.as_ref().err()));
        // One for a result is not run on what is spoilt. An object that it has made must not be lost.
        if let (Some(error), Ok(_), Purpose::Launch { .. }) = (in_pinned, &outcome, call.purpose) {
            outcome = Err(error);
        }
    }
    match (call.purpose, outcome) {
        (Purpose::Result(number), outcome) => send(shared, &(number, outcome)),
        (_, Err(why)) => feed.queue.failures.push(end, &why),
        (_, Ok(_)) => {}
    }
}

/// If the queue is full, the link's supervisor empties it.
fn send(shared: &Shared, result: &Returned) {
    let mut record = Vec::with_capacity(32);
    encode(&mut record, result, false);
    while shared.results.lock().push(&record).is_err() && shared.channel.check().is_ok() {
        shared.channel.progress.ring();
        std::thread::sleep(LOOK_AGAIN);
    }
}
