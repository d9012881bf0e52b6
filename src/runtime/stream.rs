//! Making streams, submitting to them, and waiting for them.

use super::instance::{Instance, with};
use super::link::Covered;
use super::requests::{Question, channel_of, unexpected};
use super::state::Scope;
use super::table::{Object, Stream};
use super::wait::{Deadline, Poll, Wait, may_wait};
use crate::model::command::{Reply, Request, Thing};
use crate::model::error::{Result, fail};
use crate::model::id::Kind;

const MAX_STREAMS: usize = 4096;

pub fn create(device: u64) -> Result<u64> {
    let instance = Instance::of(device, Kind::Device)?;
    let (deadline, queue) = (&instance.deadline()?, channel_of(instance, device)?.new_queue()?);
    let question = Question { instance, id: device, deadline, what: "a new stream", region: Some(queue.region()) };
    question.ask(
        |scope| Ok(Poll::Ready(Request::CreateStream { stream: scope.link.number_stream(instance.ids.serial()?) })),
        |scope, reply| {
            let Reply::Made(Thing::Stream(number)) = reply else { return Err(unexpected(&reply)) };
            if scope.link.stream_count() >= MAX_STREAMS {
                fail!(
                    OutOfMemory,
                    "an instance may have {MAX_STREAMS} streams on a GPU, with closed ones that are \
                    still working; close some"
                );
            }
            let id = scope.insert(Object::Stream(Stream { number, timeout_ms: instance.call_timeout_ms() }))?;
            scope.link.add_stream(number, id, queue);
            Ok(id)
        },
    )
}

pub fn set_timeout(id: u64, timeout_ms: u32) -> Result<()> {
    with(id, Kind::Stream, |scope| scope.stream(id).map(|stream| stream.timeout_ms = timeout_ms))
}

/// Repeats `attempt`, which gets the stream's number, until it finds room. The clock is read only if it must wait.
pub(super) fn submit(id: u64, mut attempt: impl FnMut(&mut Scope<'_>, u64) -> Result<Poll<()>>) -> Result<()> {
    let instance = Instance::of(id, Kind::Stream)?;
    let Stream { number, timeout_ms } = {
        let mut state = instance.lock();
        let (mut scope, stream) = state.stream_scope(id)?;
        may_wait(stream.timeout_ms)?;
        match attempt(&mut scope, stream.number)? {
            Poll::Ready(()) => return Ok(()),
            Poll::Wait(_) => stream,
        }
    };
    instance.until(id, &Deadline::new(timeout_ms)?, "room in the stream's full queue", |scope| attempt(scope, number))
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    wait_for(id, Kind::Stream, timeout_ms)
}

/// The work that a wait on a device, a stream or an event covers.
pub(super) fn work_of(scope: &mut Scope<'_>, id: u64) -> Result<Vec<Covered>> {
    Ok(match Kind::of(id) {
        Some(Kind::Device) => scope.link.cover_all(),
        Some(Kind::Event) => scope.event(id)?.iter().map(|recording| recording.work.clone()).collect(),
        _ => {
            let number = scope.stream(id)?.number;
            vec![scope.link.cover(number)]
        }
    })
}

/// The wait goes on if the handle is closed meanwhile, or its instance begins to shut down: the work still finishes.
pub(super) fn wait_for(id: u64, kind: Kind, timeout_ms: u32) -> Result<()> {
    let instance = Instance::of(id, kind)?;
    let deadline = Deadline::new(timeout_ms)?;
    let mut state = instance.lock();
    let mut scope = state.scope(id)?;
    let (key, work) = (scope.link.key, work_of(&mut scope, id)?);
    let blockers: Vec<_> = work.iter().map(|work| scope.link.blocker(Wait::Mark(work.mark))).collect();
    drop(state);
    blockers.iter().try_for_each(|blocker| blocker.wait(&deadline, "the GPU's work to finish"))?;
    let mut state = instance.lock();
    state.links.get_mut(&key).map_or(Ok(()), |link| link.report(&work))
}
