//! What may be passed to a kernel, and laying it out as the kernel's parameters.

use super::ctype::Declaration;
use super::element::Element;
use super::error::{Error, Result, error, fail};
pub use super::parameter::Access;
use super::parameter::{Class, Parameter};
use super::place::{Place, Writer, after_colon, put};
use super::signature::{Kernel, MAX_PARAMETER_BYTES};
use super::value::Value;

pub const MAX_ARGUMENTS: usize = MAX_PARAMETER_BYTES as usize / 8;

#[derive(Clone, Debug)]
pub enum Argument<'a> {
    Value(Value),
    Pointer(Pointer),
    /// A struct's bytes as the host laid them out, and what to put at each of some offsets in them.
    Struct(&'a [u8], Vec<(usize, Argument<'a>)>),
    /// A struct that is still to be laid out. Either all its fields have names, or none has.
    Fields(Vec<(Option<&'a str>, Argument<'a>)>),
    /// Numbers in a struct.
    Array(&'a [u8], Element),
    /// Whatever a job's run gives under this index.
    Scalar(u32),
}

/// An address, which is known only to whoever launches.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub target: Target,
    /// What the host says that it points to. `None` for part of a buffer, which may be taken for anything.
    pub holds: Option<Element>,
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Buffer {
        id: u64,
        offset: u64,
    },
    /// One of a job's buffers, by its index among those of its role.
    Job(Role, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    Scratch,
    Constant,
}

/// What a layout leaves for its caller to fill in.
pub enum Gap {
    /// With what the target must hold.
    Pointer(Target, Access, Element),
    Scalar(u32),
}

/// An argument as the host gave it. The two common kinds can be had without building an `Argument`, which would be a
/// fifth of a launch's cost.
pub trait Given<'a> {
    fn as_value(&self) -> Option<Value>;
    fn as_buffer(&self) -> Option<Pointer>;
    fn read(&self) -> Result<Argument<'a>>;
}

pub trait Arguments<'a>: ExactSizeIterator<Item: Given<'a>> + Clone {}

impl<'a, T: ExactSizeIterator<Item: Given<'a>> + Clone> Arguments<'a> for T {}

impl Pointer {
    /// `None` unless a parameter of this class and size takes it.
    #[inline(always)]
    pub(super) fn gap_in(self, class: Class, bytes: u32) -> Option<Gap> {
        let (access, wanted) = match (class, self.holds) {
            (Class::Pointer(access, wanted), Some(holds)) if holds.suits(wanted) => (access, wanted),
            (Class::Pointer(access, _), None) => (access, Element::Any),
            (Class::Opaque | Class::Integer, _) | (Class::Signed | Class::Unsigned, None) if bytes == 8 => {
                (Access::Write, Element::Any)
            }
            _ => return None,
        };
        Some(Gap::Pointer(self.target, access, wanted))
    }
}

impl Argument<'_> {
    /// 0 if the size is the kernel's to say.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Value(value) => value.bytes() as usize,
            Self::Pointer(_) => 8,
            Self::Struct(bytes, _) | Self::Array(bytes, _) => bytes.len(),
            Self::Fields(_) | Self::Scalar(_) => 0,
        }
    }
}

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
