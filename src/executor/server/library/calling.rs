//! One call of a function by a stream's caller, and what becomes of its result or its failure.

use std::ops::Range;
use std::time::Duration;

use crate::engine::Function;
use crate::executor::protocol::channel::Returned;
use crate::executor::protocol::record::encode;
use crate::executor::server::shared::{Feed, Shared};
use crate::executor::server::threads::is_fatal;
use crate::model::error::Result;
use crate::model::library::Item;
use crate::model::work::command::{Invocation, Purpose};

/// How often to look for room in the queue of results.
const LOOK_AGAIN: Duration = Duration::from_micros(200);

/// What a caller remembers between commands.
#[derive(Default)]
pub struct State {
    is_bound: bool,
    /// The latest function that it had the whole stream for, if its work took only a moment.
    pub brief: Option<u64>,
    /// Where the latest function ends that used the default stream.
    default_end: Option<u64>,
}

impl State {
    pub fn get_ready(&mut self, shared: &Shared) -> Result<()> {
        shared.channel.check()?;
        shared.context.verify()?;
        if !self.is_bound {
            shared.context.bind()?;
            self.is_bound = true;
        }
        Ok(())
    }

    /// For the command at `place`, or a step of it. Fails only if the device is lost.
    pub fn call(&mut self, shared: &Shared, feed: &Feed, call: Invocation<'_>, place: &Range<u64>) -> Result<()> {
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
                let issue = || self.issue(shared, feed, &function, call, place);
                match shared.run_library(Some(&feed.queue), || feed.stream.time_function(function.name(), issue)) {
                    Err(why) if is_fatal(&why) => return Err(why),
                    returned => returned.map_err(|why| function.blame(why)),
                }
            }
        };
        report(shared, feed, call, place.end, outcome);
        Ok(())
    }

    fn issue(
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
pub fn report(shared: &Shared, feed: &Feed, call: Invocation<'_>, end: u64, mut outcome: Result<Vec<Item>>) {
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
