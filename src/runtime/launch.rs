//! Checking a launch on the caller's side, so that an error comes from the call that caused it, and queueing it.

use super::copy::Place;
use super::instance::with;
use super::state::Scope;
use super::stream::submit;
use super::table::Object;
use crate::model::argument::{Arguments, Gap, Target, lay_out};
use crate::model::command::{Command, Launch, Mark};
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::model::shape::Shape;

pub fn launch<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    submit(stream, |scope, number| {
        let (mut parameters, mut after) = std::mem::take(&mut scope.link.scratch);
        let pushed =
            prepare(scope, number, kernel, shape, arguments.clone(), &mut parameters, &mut after).map(|function| {
                scope.link.push(
                    number,
                    &after,
                    Some(Command::Launch(Launch { function, shape, parameters: &parameters })),
                )
            });
        scope.link.scratch = (parameters, after);
        pushed
    })
}

pub fn check<'a>(stream: u64, kernel: u64, shape: Shape, arguments: impl Arguments<'a>) -> Result<()> {
    with(stream, Kind::Stream, |scope| prepare(scope, 0, kernel, shape, arguments, &mut vec![], &mut vec![]).map(drop))
}

/// Lays out the parameters, lists the writes on other streams that the launch must follow, and gives the function.
#[inline(always)]
fn prepare<'a>(
    scope: &Scope<'_>,
    stream: u64,
    id: u64,
    shape: Shape,
    arguments: impl Arguments<'a>,
    parameters: &mut Vec<u8>,
    after: &mut Vec<Mark>,
) -> Result<u64> {
    let Object::Kernel(module, index) = scope.look(id, Kind::Kernel)? else { unreachable!("it is a kernel's id") };
    let kernel = &module.kernels[*index];
    shape.check(kernel, &scope.link.info)?;
    after.clear();
    after.extend(module.written());
    lay_out(kernel, arguments, parameters, |gap, _| {
        let Gap::Pointer(Target::Buffer { id, offset }, _) = gap else {
            fail!(InvalidArgument, "it stands for something of a job's, and so is only for cuhold_job_create");
        };
        let Object::Buffer(buffer) = scope.look(id, Kind::Buffer)? else { unreachable!("it is a buffer's id") };
        if let Some(mark) = buffer.written().filter(|mark| mark.stream != stream) {
            after.push(mark);
        }
        Place { id, offset }.within("buffer", buffer.address, buffer.bytes, 0)
    })?;
    Ok(kernel.function)
}
