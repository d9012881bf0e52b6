//! What may be passed to a kernel, and laying it out as the kernel's parameters.

use super::error::{Error, Result, error, fail};
use super::parameter::{Class, Parameter};
use super::signature::{Kernel, MAX_PARAMETER_BYTES};

pub const MAX_ARGUMENTS: usize = MAX_PARAMETER_BYTES as usize / 8;

#[derive(Clone, Debug)]
pub enum Argument<'a> {
    /// The value is in the low bytes.
    Value(Type, u64),
    /// An address, which is known only to whoever launches.
    Pointer(Target),
    Struct(Box<Struct<'a>>),
    /// Whatever a job's run gives under this index.
    Scalar(u32),
}

#[derive(Clone, Debug)]
pub struct Struct<'a> {
    pub bytes: &'a [u8],
    /// What to put at each of some offsets in them.
    pub fields: Vec<(usize, Argument<'a>)>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Null,
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

pub const TYPES: [(Type, &str, u32, Class); 13] = [
    (Type::Null, "a null pointer", 8, Class::Integer),
    (Type::Bool, "bool", 1, Class::Integer),
    (Type::I8, "i8", 1, Class::Integer),
    (Type::U8, "u8", 1, Class::Integer),
    (Type::I16, "i16", 2, Class::Integer),
    (Type::U16, "u16", 2, Class::Integer),
    (Type::I32, "i32", 4, Class::Integer),
    (Type::U32, "u32", 4, Class::Integer),
    (Type::I64, "i64", 8, Class::Integer),
    (Type::U64, "u64", 8, Class::Integer),
    (Type::F16, "f16 (half)", 2, Class::Float),
    (Type::F32, "f32 (float)", 4, Class::Float),
    (Type::F64, "f64 (double)", 8, Class::Float),
];

/// What a layout leaves for its caller to fill in.
pub enum Gap {
    Pointer(Target, Access),
    Scalar(u32, Parameter),
}

/// What a kernel may do through a pointer. It may write unless the pointer is known to be to `const`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// An argument as the host gave it. The two common kinds can be had without building an `Argument`, which would be a
/// fifth of a launch's cost.
pub trait Given<'a> {
    fn as_value(&self) -> Option<(Type, u64)>;
    fn as_buffer(&self) -> Option<Target>;
    fn read(&self) -> Result<Argument<'a>>;
}

pub trait Arguments<'a>: ExactSizeIterator<Item: Given<'a>> + Clone {}

impl<'a, T: ExactSizeIterator<Item: Given<'a>> + Clone> Arguments<'a> for T {}

const POINTER: (u32, Class) = (8, Class::Integer);

impl Type {
    fn size_and_class(self) -> (u32, Class) {
        (TYPES[self as usize].2, TYPES[self as usize].3)
    }
}

fn fits((bytes, class): (u32, Class), parameter: Parameter) -> bool {
    parameter.bytes == bytes && (parameter.class == class || parameter.class == Class::Opaque)
}

/// Writes the low `bytes` of `bits`.
#[inline(always)]
fn put(to: &mut [u8], at: usize, bits: u64, bytes: usize) {
    match bytes {
        8 => to[at..at + 8].copy_from_slice(&bits.to_le_bytes()),
        4 => to[at..at + 4].copy_from_slice(&bits.to_le_bytes()[..4]),
        _ => to[at..at + bytes].copy_from_slice(&bits.to_le_bytes()[..bytes]),
    }
}

impl Argument<'_> {
    fn size_and_class(&self) -> (u32, Class) {
        match self {
            Self::Value(of, _) => of.size_and_class(),
            Self::Pointer(_) => POINTER,
            Self::Struct(whole) => (whole.bytes.len() as u32, Class::Opaque),
            Self::Scalar(_) => (0, Class::Opaque),
        }
    }

    pub fn bytes(&self) -> usize {
        self.size_and_class().0 as usize
    }

    /// The error continues a sentence that names the argument.
    pub fn check(&self, parameter: Parameter) -> Result<()> {
        if fits(self.size_and_class(), parameter) { Ok(()) } else { Err(self.mismatch(parameter)) }
    }

    #[cold]
    fn mismatch(&self, parameter: Parameter) -> Error {
        let name = match self {
            Self::Value(of, _) => TYPES[*of as usize].1.to_owned(),
            Self::Pointer(_) => "a buffer".to_owned(),
            Self::Struct(whole) => format!("a struct of {} bytes", whole.bytes.len()),
            Self::Scalar(_) => "a job's scalar".to_owned(),
        };
        error!(InvalidArgument, " is {name}, but it takes {parameter}")
    }

    /// Puts its bytes at `at`, where there is room. `fill` gets each pointer and its place, and gives its value.
    pub fn write(&self, to: &mut [u8], at: usize, fill: &mut impl FnMut(Gap, usize) -> Result<u64>) -> Result<()> {
        let bits = match self {
            Self::Value(_, bits) => *bits,
            Self::Pointer(target) => fill(Gap::Pointer(*target, Access::Write), at).map_err(after_colon)?,
            Self::Scalar(_) => fail!(InvalidArgument, " has a job's scalar as a field; pass the whole struct as one"),
            Self::Struct(whole) => return whole.write(to, at, fill),
        };
        put(to, at, bits, self.bytes());
        Ok(())
    }
}

impl Struct<'_> {
    fn write(&self, to: &mut [u8], at: usize, mut fill: &mut dyn FnMut(Gap, usize) -> Result<u64>) -> Result<()> {
        let bytes = self.bytes.len();
        to[at..at + bytes].copy_from_slice(self.bytes);
        for &(offset, ref field) in &self.fields {
            let size = field.bytes();
            if offset.checked_add(size).is_none_or(|end| end > bytes || offset % size.max(1) != 0) {
                let place = format!("a field of {size} bytes at offset {offset}");
                fail!(InvalidArgument, " has {place}, which is unaligned or outside its {bytes} bytes");
            }
            field.write(to, at + offset, &mut fill)?;
        }
        Ok(())
    }
}

fn after_colon(error: Error) -> Error {
    error.after(format_args!(": "))
}

/// Checks the arguments against the kernel, and replaces `to` with its parameters. `fill` is as for `Argument::write`.
#[inline(always)]
pub fn lay_out<'a>(
    kernel: &Kernel,
    arguments: impl Arguments<'a>,
    to: &mut Vec<u8>,
    mut fill: impl FnMut(Gap, usize) -> Result<u64>,
) -> Result<()> {
    let (name, count, declared) = (&kernel.name, arguments.len(), kernel.parameters.as_deref());
    if let Some(declared) = declared.filter(|declared| declared.len() != count) {
        let types: Vec<String> = declared.iter().map(ToString::to_string).collect();
        let (number, types) = (types.len(), types.join("; "));
        fail!(InvalidArgument, "the kernel {name:?} takes {number} arguments ({types}), but got {count}");
    }
    to.clear();
    to.resize(declared.and_then(<[_]>::last).map_or(0, |last| (last.offset + last.bytes) as usize), 0);
    for (index, argument) in arguments.enumerate() {
        let placed = match (argument.as_value(), argument.as_buffer(), declared.map(|declared| declared[index])) {
            (Some((of, bits)), _, Some(parameter)) if fits(of.size_and_class(), parameter) => {
                put(to, parameter.offset as usize, bits, parameter.bytes as usize);
                continue;
            }
            (_, Some(target), Some(parameter)) if fits(POINTER, parameter) => {
                let at = parameter.offset as usize;
                fill(Gap::Pointer(target, Access::Write), at)
                    .map(|address| put(to, at, address, 8))
                    .map_err(after_colon)
            }
            (.., parameter) => place_any(argument.read(), parameter, to, &mut fill),
        };
        if let Err(why) = placed {
            return Err(
                why.after(format_args!("argument {} of {count} (index {index}) to the kernel {name:?}", index + 1))
            );
        }
    }
    Ok(())
}

#[cold]
fn place_any(
    argument: Result<Argument<'_>>,
    parameter: Option<Parameter>,
    to: &mut Vec<u8>,
    mut fill: &mut dyn FnMut(Gap, usize) -> Result<u64>,
) -> Result<()> {
    match (argument.map_err(after_colon)?, parameter) {
        (Argument::Scalar(scalar), Some(parameter)) => {
            fill(Gap::Scalar(scalar, parameter), parameter.offset as usize).map(drop).map_err(after_colon)
        }
        (argument, Some(parameter)) => {
            argument.check(parameter)?;
            argument.write(to, parameter.offset as usize, &mut fill)
        }
        (argument, None) => append(&argument, to, fill),
    }
}

/// For a kernel whose parameters are unknown.
#[cold]
fn append(
    argument: &Argument<'_>,
    to: &mut Vec<u8>,
    mut fill: &mut dyn FnMut(Gap, usize) -> Result<u64>,
) -> Result<()> {
    if let Argument::Scalar(_) | Argument::Struct(_) = argument {
        let cure = "load the kernel as PTX, or use a driver for CUDA 12.4 or later";
        fail!(Unsupported, " cannot be placed, as the kernel's parameters are unknown; {cure}");
    }
    let at = to.len().next_multiple_of(argument.bytes());
    to.resize(at + argument.bytes(), 0);
    argument.write(to, at, &mut fill)
}
