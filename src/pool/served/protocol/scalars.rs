//! A run's scalars as a flat list, in which each struct is followed by its parts. A list that nested could overflow the
//! stack of whoever decoded it.

use serde::{Deserialize, Serialize};

use crate::model::argument::value::{Type, Value};
use crate::model::argument::{Argument, Arguments, Given};
use crate::model::error::{Result, fail};
use crate::model::kernel::MAX_PARAMETER_BYTES;
use crate::model::kernel::ctype::MAX_DEPTH;
use crate::model::kernel::element::Element;

#[derive(Serialize, Deserialize)]
pub struct Part<'a> {
    /// Its place in the struct that it follows.
    name: Option<&'a str>,
    offset: usize,
    #[serde(borrow)]
    content: Content<'a>,
}

/// As in `Argument`, with a count in place of each list.
#[derive(Serialize, Deserialize)]
enum Content<'a> {
    Value(u32, u64),
    Array(&'a [u8], Element),
    Struct(&'a [u8], usize),
    Fields(usize),
}

pub fn flatten<'a>(scalars: impl Arguments<'a>) -> Result<Vec<Part<'a>>> {
    let mut parts = Vec::with_capacity(scalars.len());
    for (index, scalar) in scalars.enumerate() {
        let added = scalar.read().and_then(|scalar| add(&mut parts, None, 0, &scalar));
        added.map_err(|why| why.after(format_args!("scalar {index}: ")))?;
    }
    Ok(parts)
}

fn add<'a>(parts: &mut Vec<Part<'a>>, name: Option<&'a str>, offset: usize, argument: &Argument<'a>) -> Result<()> {
    let content = match *argument {
        Argument::Value(Value { of, bits }) => Content::Value(of as u32, bits),
        Argument::Array(bytes, element) => Content::Array(bytes, element),
        Argument::Struct(bytes, ref fields) => Content::Struct(bytes, fields.len()),
        Argument::Fields(ref fields) => Content::Fields(fields.len()),
        Argument::Pointer(_) => fail!(InvalidArgument, "a scalar cannot be or hold a buffer"),
        _ => fail!(InvalidArgument, "a scalar must be a number, or a struct of numbers"),
    };
    parts.push(Part { name, offset, content });
    match argument {
        Argument::Struct(_, fields) => fields.iter().try_for_each(|(offset, field)| add(parts, None, *offset, field)),
        Argument::Fields(fields) => fields.iter().try_for_each(|(name, field)| add(parts, *name, 0, field)),
        _ => Ok(()),
    }
}

/// Gives `None` for what the C ABI could not have made.
pub fn rebuild<'a>(mut parts: &[Part<'a>]) -> Option<Vec<Argument<'a>>> {
    let mut scalars = Vec::new();
    while !parts.is_empty() {
        scalars.push(take(&mut parts, 0)?.1);
    }
    Some(scalars)
}

fn take<'p, 'a>(parts: &mut &'p [Part<'a>], depth: usize) -> Option<(&'p Part<'a>, Argument<'a>)> {
    let part = parts.split_off_first().filter(|_| depth <= MAX_DEPTH)?;
    let mut next = || take(parts, depth + 1);
    let fits = |bytes: &[u8]| bytes.len() <= MAX_PARAMETER_BYTES as usize;
    let argument = match part.content {
        Content::Value(of, bits) => Argument::Value(Value::checked(Type::from_number(of)?, bits)?),
        Content::Array(bytes, of) if fits(bytes) && bytes.len() % of.bytes() == 0 => Argument::Array(bytes, of),
        Content::Struct(bytes, count) if fits(bytes) && !bytes.is_empty() => {
            let is_leaf = |(_, field): &(_, Argument<'_>)| matches!(field, Argument::Value(_) | Argument::Array(..));
            let fields = (0..count).map(|_| next().map(|(part, field)| (part.offset, field)).filter(is_leaf));
            Argument::Struct(bytes, fields.collect::<Option<_>>()?)
        }
        Content::Fields(count) => {
            let fields: Vec<_> = (0..count).map(|_| next().map(|(part, it)| (part.name, it))).collect::<Option<_>>()?;
            let are_alike = fields.iter().all(|(name, _)| name.is_some() == fields[0].0.is_some());
            are_alike.then_some(Argument::Fields(fields))?
        }
        _ => return None,
    };
    Some((part, argument))
}
