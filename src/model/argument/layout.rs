//! Laying a launch's arguments out as its kernel's parameters.

use super::place::{Place, Writer, after_colon, put};
use super::{Argument, Arguments, Gap, Given};
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::Kernel;
use crate::model::kernel::ctype::Declaration;
use crate::model::kernel::parameter::Parameter;

/// Checks the arguments against the kernel, and replaces `to` with its parameters. `fill` gets each gap and its offset,
/// and gives a pointer's value.
#[inline(always)]
pub fn lay_out<'a>(
    kernel: &Kernel,
    arguments: impl Arguments<'a>,
    to: &mut Vec<u8>,
    mut fill: impl FnMut(Gap, usize) -> Result<u64>,
) -> Result<()> {
    let count = arguments.len();
    let known = kernel.parameters.as_deref();
    if let Some(known) = known.filter(|known| known.len() != count) {
        return Err(wrong_count(kernel, known, count));
    }
    to.clear();
    to.resize(known.and_then(<[_]>::last).map_or(0, |last| (last.offset + last.bytes) as usize), 0);
    for (index, argument) in arguments.enumerate() {
        if let Some(Parameter { offset, bytes, class }) = known.map(|known| known[index]) {
            let at = offset as usize;
            if let Some(bits) = argument.as_value().and_then(|value| value.bits_for(class, bytes)) {
                put(to, at, bits, bytes);
                continue;
            }
            if let Some(gap) = argument.as_buffer().and_then(|pointer| pointer.gap_in(class, bytes)) {
                let address = fill(gap, at).map_err(|why| in_argument(after_colon(why), kernel, index, count))?;
                put(to, at, address, 8);
                continue;
            }
        }
        place_any(argument.read(), kernel, index, to, &mut fill)
            .map_err(|why| in_argument(why, kernel, index, count))?;
    }
    Ok(())
}

#[cold]
fn wrong_count(kernel: &Kernel, known: &[Parameter], count: usize) -> Error {
    let describe = |(index, parameter): (usize, &Parameter)| match kernel.declared.get(index) {
        Some(Declaration { name, of }) => format!("{} {name}", of.name).trim_end().replace("* ", "*"),
        None => parameter.to_string(),
    };
    let types: Vec<String> = known.iter().enumerate().map(describe).collect();
    let (name, number, types) = (&kernel.name, types.len(), types.join("; "));
    error!(InvalidArgument, "the kernel {name:?} takes {number} arguments ({types}), but got {count}")
}

/// Starts the sentence that the error continues.
#[cold]
pub(super) fn in_argument(error: Error, kernel: &Kernel, index: usize, count: usize) -> Error {
    let name = kernel.declared.get(index).map(|declared| &declared.name).filter(|name| !name.is_empty());
    let name = name.map(|name| format!(", {name:?}")).unwrap_or_default();
    let kernel = &kernel.name;
    error.after(format_args!("argument {} of {count} (index {index}{name}) to the kernel {kernel:?}", index + 1))
}

#[cold]
fn place_any(
    argument: Result<Argument<'_>>,
    kernel: &Kernel,
    index: usize,
    to: &mut Vec<u8>,
    fill: &mut dyn FnMut(Gap, usize) -> Result<u64>,
) -> Result<()> {
    let argument = argument.map_err(after_colon)?;
    let place = match (Place::of_parameter(kernel, index), &argument) {
        (Some(place), &Argument::Scalar(scalar)) => {
            return fill(Gap::Scalar(scalar), place.at).map(drop).map_err(after_colon);
        }
        (Some(place), _) => place,
        (None, _) => append(&argument, to)?,
    };
    Writer { to, fill }.put(&argument, &place)
}

/// Makes room for an argument of a kernel whose parameters are unknown.
fn append(argument: &Argument<'_>, to: &mut Vec<u8>) -> Result<Place<'static>> {
    let bytes = match argument {
        Argument::Value(_) | Argument::Pointer(_) => argument.bytes(),
        _ => 0,
    };
    if bytes == 0 {
        let cure = "load the kernel as PTX, or use a driver for CUDA 12.4 or later";
        match argument {
            Argument::Value(value) => {
                fail!(InvalidArgument, " is {value}, but its type is not known; name one, as in i32(1), or {cure}")
            }
            _ => fail!(Unsupported, " cannot be placed, as the kernel's parameters are unknown; {cure}"),
        }
    }
    let at = to.len().next_multiple_of(bytes);
    to.resize(at + bytes, 0);
    Ok(Place::opaque(at, bytes))
}
