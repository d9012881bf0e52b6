//! Parameters as their source declares them: names, C++ types and the layouts of structs.

use std::ops::Range;
use std::sync::Arc;

use super::element::Element;
use super::parameter::Class;

/// How deeply structs and arrays may nest, in a type and in an argument.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Declaration {
    /// Empty if it has none, or that is not known.
    pub name: Arc<str>,
    pub of: Arc<CType>,
}

#[derive(Debug)]
pub struct CType {
    pub name: String,
    /// 0 if it is not known.
    pub bytes: u32,
    pub class: Class,
    /// What it is made of, as a `float4` is of floats.
    pub element: Element,
    /// They lie within it.
    pub parts: Parts,
}

#[derive(Debug)]
pub enum Parts {
    /// It has none, or they are not known.
    None,
    /// As many as fit. They are not empty.
    Elements(Arc<CType>),
    /// With those of its bases and anonymous members. They overlap if it has a union.
    Members(Vec<Member>),
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub offset: u32,
    /// For a bit-field: which bits it has of the integer at `offset`.
    pub bits: Option<Range<u32>>,
    pub of: Arc<CType>,
}

impl CType {
    pub fn new(name: String, bytes: u32, class: Class, parts: Parts) -> Self {
        let element = match &parts {
            Parts::None => element_of(class, bytes),
            Parts::Elements(of) => of.element,
            Parts::Members(members) => common(members.iter().map(|member| member.of.element)),
        };
        Self { name, bytes, class, element, parts }
    }
}

/// What an array of this number holds.
pub fn element_of(class: Class, bytes: u32) -> Element {
    match (class, bytes) {
        (Class::Signed, 2) => Element::I16,
        (Class::Signed | Class::Enum, 4) => Element::I32,
        (Class::Signed | Class::Enum, 8) => Element::I64,
        (Class::Unsigned | Class::Enum, 2) => Element::U16,
        (Class::Unsigned, 4) => Element::U32,
        (Class::Unsigned | Class::Pointer(..), 8) => Element::U64,
        (Class::BFloat, _) => Element::BF16,
        (Class::Float, 2) => Element::F16,
        (Class::Float, 4) => Element::F32,
        (Class::Float, 8) => Element::F64,
        _ => Element::Any,
    }
}

/// What a struct of these is made of.
pub fn common(elements: impl Iterator<Item = Element>) -> Element {
    elements.reduce(|all, next| if all == next { all } else { Element::Any }).unwrap_or_default()
}
