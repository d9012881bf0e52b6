//! Events. An event is a mark in a stream, and a stamp for its time.

use super::stream::submit;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::model::work::command::Command;
use crate::model::work::request::{Reply, Request, Resource};
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::object::{Object, Recording};
use crate::runtime::instance::wait::RoundTrip;
use crate::runtime::instance::{Instance, with};
use crate::runtime::link::requests::unexpected;
use crate::runtime::link::wait::{Poll, Wait};

pub fn create(device: u64) -> Result<u64> {
    with(device, Kind::Device, |scope| scope.insert(Object::Event(None)))
}

pub fn record(event: u64, stream: u64) -> Result<()> {
    submit(stream, |scope, number| {
        scope.event(event)?;
        let stamp = scope.table.ids.serial()?;
        // Each record replaces a stamp, which must be destroyed.
        if scope.link.requests.is_backlogged() {
            return Ok(Poll::Wait(Wait::Retry));
        }
        let pushed = scope.link.push(number, &[], Some(Command::Stamp(stamp)));
        if let Poll::Ready(()) = pushed {
            scope.link.requests.live.add(Resource::Stamp(stamp));
            let work = scope.link.cover_event(number);
            if let Some(earlier) = scope.event(event)?.replace(Recording { stamp, work }) {
                scope.link.free_after(Resource::Stamp(earlier.stamp), &[earlier.work.mark]);
            }
        }
        Ok(pushed)
    })
}

/// Puts the event before the stream's later work.
pub fn precede(event: u64, stream: u64) -> Result<()> {
    submit(stream, |scope, number| {
        let recording = scope.event(event)?.clone();
        Ok(recording.map_or(Poll::Ready(()), |recording| scope.link.join(number, recording.work)))
    })
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    Instance::of(id, Kind::Event)?.wait_for_work(id, timeout_ms)
}

pub fn elapsed(start: u64, end: u64, timeout_ms: u32) -> Result<f64> {
    let instance = Instance::of(start, Kind::Event)?;
    let deadline = &Deadline::new(timeout_ms)?;
    RoundTrip { instance, id: start, deadline, what: "the events and their times", region: None }.ask(
        |scope| {
            let (Some(start), Some(end)) = (scope.event(start)?.clone(), scope.event(end)?.clone()) else {
                fail!(InvalidArgument, "an event that has not been recorded has no time; record both first");
            };
            Ok(match [start.work.mark, end.work.mark].into_iter().find(|&mark| !scope.link.has_finished(mark)) {
                Some(mark) => Poll::Wait(Wait::Mark(mark)),
                None => Poll::Ready(Request::Elapsed { start: start.stamp, end: end.stamp }),
            })
        },
        |_, reply| match reply {
            Reply::Elapsed { milliseconds } => Ok(milliseconds.into()),
            other => Err(unexpected(&other)),
        },
    )
}
