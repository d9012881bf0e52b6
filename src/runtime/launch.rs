//! Checking a launch on the caller's side, so that an error comes from the call that caused it, and queueing it.

use super::copy::{Place, note_use};
use super::instance::with;
use super::state::Scope;
use super::stream::submit;
use super::table::Object;
use super::wait::Poll;
use crate::model::argument::{Arguments, Gap, Target, lay_out};
use crate::model::command::{Command, Launch, Mark, Thing};
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::model::pointers::Pointers;
use crate::model::shape::Shape;

/// The parts of a launch.
#[derive(Default)]
pub struct Prepared {
    parameters: Vec<u8>,
    pointers: Vec<u8>,
    /// The writes on other streams that it must follow.
    after: Vec<Mark>,
    buffers: Vec<u64>,
}

pub fn launch<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    submit(stream, |scope, number| {
        let mut prepared = scope.link.scratch.take().unwrap_or_default();
        let pushed = prepare(scope, number, kernel, shape, arguments.clone(), &mut prepared).and_then(|function| {
            let Prepared { parameters, pointers, after, buffers } = &*prepared;
            let command = Command::Launch(Launch { function, shape, parameters }, Pointers(pointers));
            if after.is_empty() && !scope.link.has_failed() {
                return Ok(scope.link.push(number, &[], Some(command)));
            }
            push_behind_others(scope, number, kernel, after, buffers, command)
        });
        scope.link.scratch = Some(prepared);
        pushed
    })
}

/// For a launch that may have other records ahead of it, and so is not where `prepare` expected.
#[inline(never)]
fn push_behind_others(
    scope: &mut Scope<'_>,
    stream: u64,
    kernel: u64,
    after: &[Mark],
    buffers: &[u64],
    command: Command<'_>,
) -> Result<Poll<()>> {
    let mut owners = Vec::new();
    if scope.link.has_failed() {
        let Object::Kernel(module, _) = scope.look(kernel, Kind::Kernel)? else { unreachable!("it is a kernel's id") };
        owners.push(Thing::Module(module.handle));
        buffers.iter().try_for_each(|&id| scope.look_at_buffer(id).map(|buffer| owners.push(buffer.thing())))?;
    }
    let pushed = scope.link.push_using(stream, after, &owners, command);
    note_use(scope, stream, buffers.iter().copied()).map(|()| pushed)
}

pub fn check<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    with(stream, Kind::Stream, |scope| {
        let number = scope.stream(stream)?.number;
        prepare(scope, number, kernel, shape, arguments, &mut <_>::default()).map(drop)
    })
}

/// Checks the launch, replaces the parts, and gives the function.
#[inline(always)]
fn prepare<'a>(
    scope: &Scope<'_>,
    stream: u64,
    id: u64,
    shape: Shape,
    arguments: impl Arguments<'a>,
    Prepared { parameters, pointers, after, buffers }: &mut Prepared,
) -> Result<u64> {
    let Object::Kernel(module, index) = scope.look(id, Kind::Kernel)? else { unreachable!("it is a kernel's id") };
    let kernel = &module.kernels[*index];
    shape.check(kernel, &scope.link.info)?;
    let (link, keeps_addresses) = (&*scope.link, module.keeps_addresses[*index]);
    let is_pending = |mark: &Mark| mark.stream != stream && !link.has_finished(*mark);
    // Inside the stream's next record. Looking the buffers up again once that is written would be a tenth of the cost.
    let inside = Mark { stream, position: link.end_of(stream).position + 1 };
    pointers.clear();
    after.clear();
    buffers.clear();
    after.extend(module.written().filter(is_pending));
    lay_out(kernel, arguments, parameters, |gap, at| {
        let Gap::Pointer(Target::Buffer { id, offset }, access, wanted) = gap else {
            fail!(InvalidArgument, "it stands for something of a job's, and so is only for cuhold_job_create");
        };
        let buffer = scope.look_at_buffer(id)?;
        buffer.element.check(wanted)?;
        after.extend(buffer.written().filter(is_pending));
        buffers.push(id);
        buffer.uses.add(inside, link);
        if keeps_addresses {
            buffer.uses.let_loose(link);
        }
        Pointers::append(pointers, at, access, offset == buffer.bytes);
        Place { id, offset }.within("buffer", buffer.address, buffer.bytes, 0)
    })?;
    Ok(kernel.function)
}
