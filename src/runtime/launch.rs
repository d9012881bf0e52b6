//! Checking a launch on the caller's side, so that an error comes from the call that caused it, and queueing it.

use super::copy::Place;
use super::instance::with;
use super::state::Scope;
use super::stream::submit;
use super::table::Object;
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
    /// Whose memory it uses, if the link needs to know.
    owners: Vec<Thing>,
}

pub fn launch<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    submit(stream, |scope, number| {
        let mut prepared = scope.link.scratch.take().unwrap_or_default();
        let pushed = prepare(scope, number, kernel, shape, arguments.clone(), &mut prepared).map(|function| {
            let Prepared { parameters, pointers, after, owners } = &*prepared;
            let command = Command::Launch(Launch { function, shape, parameters }, Pointers(pointers));
            scope.link.push_using(number, after, owners, command)
        });
        scope.link.scratch = Some(prepared);
        pushed
    })
}

pub fn check<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    with(stream, Kind::Stream, |scope| prepare(scope, 0, kernel, shape, arguments, &mut <_>::default()).map(drop))
}

/// Checks the launch, replaces the parts, and gives the function.
#[inline(always)]
fn prepare<'a>(
    scope: &Scope<'_>,
    stream: u64,
    id: u64,
    shape: Shape,
    arguments: impl Arguments<'a>,
    Prepared { parameters, pointers, after, owners }: &mut Prepared,
) -> Result<u64> {
    let Object::Kernel(module, index) = scope.look(id, Kind::Kernel)? else { unreachable!("it is a kernel's id") };
    let kernel = &module.kernels[*index];
    shape.check(kernel, &scope.link.info)?;
    let needs_owners = scope.link.has_failed();
    pointers.clear();
    after.clear();
    owners.clear();
    after.extend(module.written());
    if needs_owners {
        owners.push(Thing::Module(module.handle));
    }
    lay_out(kernel, arguments, parameters, |gap, at| {
        let Gap::Pointer(Target::Buffer { id, offset }, access, wanted) = gap else {
            fail!(InvalidArgument, "it stands for something of a job's, and so is only for cuhold_job_create");
        };
        let Object::Buffer(buffer) = scope.look(id, Kind::Buffer)? else { unreachable!("it is a buffer's id") };
        buffer.element.check(wanted)?;
        if let Some(mark) = buffer.written().filter(|mark| mark.stream != stream) {
            after.push(mark);
        }
        if needs_owners {
            owners.push(buffer.thing());
        }
        Pointers::append(pointers, at, access, offset == buffer.bytes);
        Place { id, offset }.within("buffer", buffer.address, buffer.bytes, 0)
    })?;
    Ok(kernel.function)
}
