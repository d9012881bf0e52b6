//! Reads the names and types of kernels' parameters from the debugging information in PTX.

use std::collections::{BTreeMap, BTreeSet};

use gimli::constants as dw;

use super::entries::{self, Entry, children};
use crate::model::image::mangled::demangled;
use crate::model::image::note::Declared;
use crate::model::image::ptx;
use crate::model::image::types::{StoredMember, StoredType};
use crate::model::kernel::ctype::{MAX_DEPTH, common, element_of};
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::{Access, Class};

/// Typedefs and qualifiers count here, as well as structs and arrays.
const MAX_STEPS: usize = 8 * MAX_DEPTH;

/// `text` is PTX made with `-G`. A kernel whose types are not understood is left out.
pub fn declared(text: &str) -> Option<Declared> {
    let entries = entries::read(text)?;
    let names: BTreeSet<String> = ptx::entries(text.as_bytes()).into_iter().map(|entry| entry.name).collect();
    let mut reader = Reader { entries: &entries, stored: Vec::new(), seen: BTreeMap::new() };
    let mut kernels = BTreeMap::new();
    for function in entries.values().filter(|entry| entry.tag == dw::DW_TAG_subprogram) {
        let name = if function.linkage_name.is_empty() { &function.name } else { &function.linkage_name };
        // A declaration has no address, and no names for its parameters.
        if names.contains(name) && function.numbers.iter().any(|number| number.0 == dw::DW_AT_low_pc) {
            let parameters = children(&entries, function, dw::DW_TAG_formal_parameter);
            let parameters = parameters.map(|it| Some((it.name.clone(), reader.store(it.of?, 0)?)));
            kernels.extend(parameters.collect::<Option<_>>().map(|all| (name.clone(), all)));
        }
    }
    Some(Declared { types: reader.stored, kernels })
}

struct Reader<'e> {
    entries: &'e BTreeMap<usize, Entry>,
    stored: Vec<StoredType>,
    /// Each entry's index among them.
    seen: BTreeMap<usize, usize>,
}

impl<'e> Reader<'e> {
    fn store(&mut self, offset: usize, steps: usize) -> Option<usize> {
        if let Some(&index) = self.seen.get(&offset) {
            return Some(index);
        }
        let entry = self.entries.get(&offset).filter(|_| steps < MAX_STEPS)?;
        let stored = self.read(entry, self.name(Some(offset), 0), steps + 1)?;
        let index = self.push(stored);
        self.seen.insert(offset, index);
        Some(index)
    }

    fn push(&mut self, stored: StoredType) -> usize {
        self.stored.push(stored);
        self.stored.len() - 1
    }

    fn read(&mut self, entry: &'e Entry, name: String, steps: usize) -> Option<StoredType> {
        if is_alias(entry) {
            let index = self.store(entry.of?, steps)?;
            let mut same = self.stored[index].clone();
            same.name = name;
            return Some(same);
        }
        match class_and_size(entry) {
            _ if entry.tag == dw::DW_TAG_array_type => self.array(entry, steps),
            (Class::Pointer(..), bytes) => {
                let access = if self.is_const(entry.of) { Access::Read } else { Access::Write };
                Some(StoredType::new(name, bytes, Class::Pointer(access, self.element(entry.of, steps))))
            }
            (Class::Struct, bytes) => {
                let mut stored = StoredType::new(name, bytes, Class::Struct);
                stored.members = self.members(entry, steps).unwrap_or_default();
                Some(stored)
            }
            (class, bytes) => Some(StoredType::new(name, bytes, class)),
        }
    }

    /// What a type is made of.
    fn element(&self, offset: Option<usize>, steps: usize) -> Element {
        let Some(entry) = offset.and_then(|offset| self.entries.get(&offset)).filter(|_| steps < MAX_STEPS) else {
            return Element::Any;
        };
        match class_and_size(entry) {
            _ if is_alias(entry) || entry.tag == dw::DW_TAG_array_type => self.element(entry.of, steps + 1),
            (Class::Struct, _) => common(self.parts(entry).map(|member| self.element(member.of, steps + 1))),
            (class, bytes) => element_of(class, bytes),
        }
    }

    fn parts(&self, of: &'e Entry) -> impl Iterator<Item = &'e Entry> + use<'e> {
        let all = self.entries;
        children(all, of, dw::DW_TAG_inheritance).chain(children(all, of, dw::DW_TAG_member))
    }

    fn counts(&self, array: &'e Entry) -> impl Iterator<Item = Option<u32>> + use<'e> {
        let last = |range: &Entry| range.number(dw::DW_AT_upper_bound)?.checked_add(1);
        children(self.entries, array, dw::DW_TAG_subrange_type).map(move |it| it.number(dw::DW_AT_count).or(last(it)))
    }

    /// One of several dimensions is an array of arrays.
    fn array(&mut self, entry: &'e Entry, steps: usize) -> Option<StoredType> {
        let mut inner = self.store(entry.of?, steps)?;
        let element = self.stored[inner].name.clone();
        let mut suffix = String::new();
        for count in self.counts(entry).collect::<Option<Vec<_>>>()?.into_iter().rev() {
            suffix = format!("[{count}]{suffix}");
            let bytes = self.stored[inner].bytes.checked_mul(count)?;
            let mut array = StoredType::new(format!("{element}{suffix}"), bytes, Class::Struct);
            array.of = Some(inner);
            inner = self.push(array);
        }
        Some(self.stored[inner].clone()).filter(|_| !suffix.is_empty())
    }

    fn members(&mut self, entry: &'e Entry, steps: usize) -> Option<Vec<StoredMember>> {
        let mut members = Vec::new();
        for member in self.parts(entry) {
            let in_union = (entry.tag == dw::DW_TAG_union_type).then_some(0);
            let offset = member.number(dw::DW_AT_data_member_location).or(in_union)?;
            let index = self.store(member.of?, steps)?;
            let of = &self.stored[index];
            // NVRTC gives a base as a member with such a name.
            if member.name.is_empty() || member.name.starts_with("__b_") {
                if of.members.is_empty() && of.bytes > 1 && member.number(dw::DW_AT_bit_size).is_none() {
                    return None;
                }
                for (name, inner, index, bits) in &of.members {
                    members.push((name.clone(), offset.checked_add(*inner)?, *index, *bits));
                }
                continue;
            }
            let bits = match member.number(dw::DW_AT_bit_size) {
                Some(count) => Some((first_bit(member, offset, of.bytes, count)?, count)),
                None => None,
            };
            members.push((member.name.clone(), offset, index, bits));
        }
        Some(members)
    }

    fn is_const(&self, offset: Option<usize>) -> bool {
        let first = offset.and_then(|offset| self.entries.get(&offset));
        let next = |entry: &&'e Entry| {
            self.entries.get(&entry.of.filter(|_| is_alias(entry) || entry.tag == dw::DW_TAG_array_type)?)
        };
        std::iter::successors(first, next).take(MAX_STEPS).any(|entry| entry.tag == dw::DW_TAG_const_type)
    }

    /// For messages.
    fn name(&self, offset: Option<usize>, steps: usize) -> String {
        let Some(entry) = offset.and_then(|offset| self.entries.get(&offset)).filter(|_| steps < MAX_STEPS) else {
            return "void".to_owned();
        };
        let inner = || self.name(entry.of, steps + 1);
        let qualified = |word| match inner() {
            pointer if pointer.ends_with('*') => format!("{pointer}{word}"),
            other => format!("{word} {other}"),
        };
        match entry.tag {
            dw::DW_TAG_pointer_type => format!("{} *", inner()).replace("* *", "**"),
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => format!("{} &", inner()),
            dw::DW_TAG_const_type => qualified("const"),
            dw::DW_TAG_volatile_type => qualified("volatile"),
            dw::DW_TAG_restrict_type => inner(),
            dw::DW_TAG_array_type => {
                self.counts(entry).fold(inner(), |name, it| format!("{name}[{}]", it.unwrap_or(0)))
            }
            dw::DW_TAG_subroutine_type => "a function".to_owned(),
            _ if entry.name.is_empty() => "an unnamed type".to_owned(),
            // NVRTC 12 mangles the names of types in namespaces.
            _ => demangled(&entry.name).unwrap_or_else(|| entry.name.clone()),
        }
    }
}

/// Where a bit-field starts in the integer at `offset`. NVRTC counts from the start of the struct for newer GPUs, and
/// from the top of the integer for older ones.
fn first_bit(member: &Entry, offset: u32, bytes: u32, count: u32) -> Option<u32> {
    match member.number(dw::DW_AT_data_bit_offset) {
        Some(bit) => bit.checked_sub(offset.checked_mul(8)?),
        None => bytes.checked_mul(8)?.checked_sub(member.number(dw::DW_AT_bit_offset)?)?.checked_sub(count),
    }
}

/// Whether it has the layout of the type that it refers to.
fn is_alias(entry: &Entry) -> bool {
    [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_restrict_type].contains(&entry.tag)
}

/// A pointer's class says nothing here of what it points to.
fn class_and_size(entry: &Entry) -> (Class, u32) {
    let bytes = entry.number(dw::DW_AT_byte_size).unwrap_or(0);
    let class = match entry.tag {
        dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
            return (Class::Pointer(Access::Write, Element::Any), 8);
        }
        dw::DW_TAG_base_type => match gimli::DwAte(entry.number(dw::DW_AT_encoding).unwrap_or(0) as u8) {
            dw::DW_ATE_signed | dw::DW_ATE_signed_char => Class::Signed,
            dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => Class::Unsigned,
            dw::DW_ATE_boolean => Class::Bool,
            dw::DW_ATE_float if bytes > 2 => Class::Float,
            _ => Class::Opaque,
        },
        dw::DW_TAG_enumeration_type => Class::Enum,
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => match entry.name.as_str() {
            "__half" => Class::Float,
            "__nv_bfloat16" => Class::BFloat,
            _ => Class::Struct,
        },
        _ => Class::Opaque,
    };
    (class, bytes)
}
