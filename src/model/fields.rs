//! Laying out a struct from its fields: where the compiler put them or, if that is not known, where it must have.

use std::collections::VecDeque;

use super::argument::Argument;
use super::element::Element;
use super::error::{Error, Result, error, fail};
use super::parameter::Class;
use super::place::{Place, Writer};

type Field<'a> = (Option<&'a str>, Argument<'a>);

/// A struct with more possible layouts than this is refused as ambiguous.
const MAX_LAYOUTS: usize = 256;

impl Writer<'_> {
    pub fn put_fields(&mut self, fields: &[Field<'_>], place: &Place<'_>) -> Result<()> {
        match fields {
            [(_, only)] if place.is_short_float() => self.put(only, place),
            [(None, only @ (Argument::Array(..) | Argument::Struct(..)))] if only.bytes() == place.bytes as usize => {
                self.put(only, place)
            }
            _ if !place.has_parts() => self.put_unknown(fields, place),
            [(Some(_), _), ..] => self.put_by_name(fields, place),
            _ => self.put_in_order(fields, place),
        }
    }

    fn put_by_name(&mut self, fields: &[Field<'_>], place: &Place<'_>) -> Result<()> {
        let members = place.parts();
        let overlap = |a: &Place<'_>, b: &Place<'_>| a.span().start < b.span().end && b.span().start < a.span().end;
        let mut given: Vec<&Place<'_>> = Vec::new();
        for (name, field) in fields {
            // A member hides one of a base's that has its name.
            let Some(member) = members.iter().rfind(|member| member.name == *name) else {
                let (name, names) = (name.unwrap_or_default(), names(&members));
                fail!(InvalidArgument, " has a field {name:?}, but {place} has {names}");
            };
            if let Some(other) = given.iter().find(|other| overlap(other, member)) {
                let (first, second) = (other.name.unwrap_or_default(), name.unwrap_or_default());
                fail!(InvalidArgument, " has the fields {first:?} and {second:?}, which share their bytes; give one");
            }
            self.put(field, member).map_err(|why| member.explain(why))?;
            given.push(member);
        }
        match members.iter().find(|member| !is_empty(member) && !given.iter().any(|other| overlap(other, member))) {
            Some(missing) => Err(lacks(missing, place)),
            None => Ok(()),
        }
    }

    /// As C reads a list of initialisers: the fields of an inner struct or array need no braces of their own.
    fn put_in_order(&mut self, fields: &[Field<'_>], place: &Place<'_>) -> Result<()> {
        let mut rest = Rest { places: place.parts().into(), taken: 0 };
        for (index, (_, field)) in fields.iter().enumerate() {
            let mut next = |field: &Argument<'_>| {
                rest.next_for(field).ok_or_else(|| error!(InvalidArgument, " is more than {place} has room for"))
            };
            let mut put = || match *field {
                // An array may run on over several members, as it does for a vector.
                Argument::Array(mut bytes, holds) => {
                    let mut end = None;
                    while !bytes.is_empty() {
                        let member = next(&Argument::Array(bytes, holds))?;
                        if end.replace(member.at + member.bytes as usize).is_some_and(|end| end != member.at) {
                            fail!(InvalidArgument, " is an array that runs over the padding of {place}; split it");
                        }
                        let piece;
                        (piece, bytes) = bytes.split_at(bytes.len().min(member.bytes as usize));
                        self.put(&Argument::Array(piece, holds), &member).map_err(|why| member.explain(why))?;
                    }
                    Ok(())
                }
                _ => next(field).and_then(|member| self.put(field, &member).map_err(|why| member.explain(why))),
            };
            put().map_err(|why| why.after(format_args!(", item {index}")))?;
        }
        match rest.places.iter().find(|member| !is_empty(member) && member.span().start >= rest.taken) {
            Some(missing) => Err(lacks(missing, place)),
            None => Ok(()),
        }
    }

    /// Only the size is known, so the fields are taken in their order, whatever their names.
    fn put_unknown(&mut self, fields: &[Field<'_>], place: &Place<'_>) -> Result<()> {
        let (mut leaves, size) = (Vec::new(), place.bytes as usize);
        let all = layouts(fields, &mut leaves)?;
        let mut fitting = all.iter().filter(|layout| layout.bytes == size);
        let Some(layout) = fitting.next() else {
            fail!(InvalidArgument, " is a struct of {} bytes, but it takes {place}", all[0].bytes);
        };
        if fitting.any(|other| other.offsets != layout.offsets) {
            return Err(ambiguous());
        }
        let mut places = leaves.iter().zip(&layout.offsets);
        places.try_for_each(|(leaf, offset)| self.put(leaf, &Place::opaque(place.at + offset, leaf.bytes())))
    }
}

fn is_empty(member: &Place<'_>) -> bool {
    member.class == Class::Struct && member.bytes == 1 && !member.has_parts()
}

fn names(members: &[Place<'_>]) -> String {
    match members.iter().filter_map(|member| member.name).collect::<Vec<_>>() {
        names if names.is_empty() => "no names; give its elements in order".to_owned(),
        names => format!("only {}", names.join(", ")),
    }
}

fn lacks(missing: &Place<'_>, whole: &Place<'_>) -> Error {
    let what = missing.name.map_or("an element".to_owned(), |name| format!("the field {name:?}"));
    error!(InvalidArgument, " lacks {what}, at offset {} of {whole}", missing.at - whole.at)
}

/// The parts of a struct that a list of fields has not reached.
struct Rest<'k> {
    places: VecDeque<Place<'k>>,
    /// The bit at which the last field ended. A member of a union that starts before it is passed over.
    taken: usize,
}

impl<'k> Rest<'k> {
    fn next_for(&mut self, field: &Argument<'_>) -> Option<Place<'k>> {
        let next = loop {
            let first = self.places.pop_front()?;
            if first.span().start < self.taken {
                continue;
            }
            let others = self.places.iter().take_while(|other| other.span().start == first.span().start);
            if let Some(taker) = [&first].into_iter().chain(others).find(|member| member.takes(field)) {
                break taker.clone();
            }
            let is_inside = match field {
                Argument::Fields(_) => false,
                Argument::Value(_) | Argument::Pointer(_) => true,
                _ => field.bytes() < first.bytes as usize,
            };
            if !(is_inside && first.has_parts()) {
                break first;
            }
            first.parts().into_iter().rev().for_each(|part| self.places.push_front(part));
        };
        self.taken = next.span().end;
        Some(next)
    }
}

/// One way that a compiler may have laid out some fields.
#[derive(Clone, PartialEq)]
struct Layout {
    bytes: usize,
    alignment: usize,
    /// Of each number, pointer and array, in order.
    offsets: Vec<usize>,
}

fn ambiguous() -> Error {
    error!(
        InvalidArgument,
        " could be laid out in two ways: a struct or array in it may be a vector such as float2, which is aligned to \
         its size, and the kernel's image does not say. Compile the kernel with cuhold, or give the inner fields one \
         by one with any padding before them"
    )
}

/// Each way to lay out the fields, starting with the one that has no vectors. Adds to `leaves` what has an offset.
fn layouts<'f, 'a>(fields: &'f [Field<'a>], leaves: &mut Vec<&'f Argument<'a>>) -> Result<Vec<Layout>> {
    let mut all = vec![Layout { bytes: 0, alignment: 1, offsets: Vec::new() }];
    for (_, field) in fields {
        let ways = layouts_of(field, leaves)?;
        let append = |mut layout: Layout, way: &Layout| {
            let start = layout.bytes.next_multiple_of(way.alignment);
            layout.offsets.extend(way.offsets.iter().map(|offset| start + offset));
            Layout { bytes: start + way.bytes, alignment: layout.alignment.max(way.alignment), ..layout }
        };
        let mut longer = Vec::new();
        for layout in all {
            let others: Vec<_> = ways[1..].iter().map(|way| append(layout.clone(), way)).collect();
            for new in [append(layout, &ways[0])].into_iter().chain(others) {
                if !longer.contains(&new) {
                    longer.push(new);
                }
            }
            if longer.len() > MAX_LAYOUTS {
                return Err(ambiguous());
            }
        }
        all = longer;
    }
    all.iter_mut().for_each(|layout| layout.bytes = layout.bytes.next_multiple_of(layout.alignment));
    Ok(all)
}

fn layouts_of<'f, 'a>(field: &'f Argument<'a>, leaves: &mut Vec<&'f Argument<'a>>) -> Result<Vec<Layout>> {
    let mut leaf = |alignment| {
        leaves.push(field);
        vec![Layout { bytes: field.bytes(), alignment, offsets: vec![0] }]
    };
    let (mut ways, lanes) = match field {
        Argument::Fields(inner) => (layouts(inner, leaves)?, lanes_of(inner)),
        Argument::Array(bytes, holds) => (leaf(holds.bytes()), bytes.len() / holds.bytes()),
        Argument::Value(_) | Argument::Pointer(_) if field.bytes() > 0 => (leaf(field.bytes()), 1),
        Argument::Value(value) => {
            fail!(
                InvalidArgument,
                " has {value} as a field, but the struct's types are not known; name one, as in i32(1)"
            )
        }
        _ => fail!(InvalidArgument, " has a field that is a job's scalar, or bytes whose alignment is not known"),
    };
    if lanes == 2 || lanes == 4 {
        ways.push(Layout { alignment: ways[0].bytes.min(16), ..ways[0].clone() });
    }
    Ok(ways)
}

/// How many numbers the fields are, if they are all of one type; else 0.
fn lanes_of(fields: &[Field<'_>]) -> usize {
    let type_of = |(_, field): &Field<'_>| if let Argument::Value(value) = field { Some(value.of) } else { None };
    match fields {
        [(_, Argument::Array(bytes, holds))] => bytes.len() / Element::bytes(*holds),
        [first, ..] if type_of(first).is_some() && fields.iter().all(|it| type_of(it) == type_of(first)) => {
            fields.len()
        }
        _ => 0,
    }
}
