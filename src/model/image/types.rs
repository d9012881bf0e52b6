//! A module's C++ types as its note stores them: a table in which a type refers only to earlier ones.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::kernel::MAX_PARAMETER_BYTES;
use crate::model::kernel::ctype::{CType, MAX_DEPTH, Member, Parts};
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::{Access, Class};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredType {
    pub name: String,
    pub bytes: u32,
    kind: String,
    /// What a pointer points to.
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    /// The type of an array's elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<StoredMember>,
}

/// A name, an offset and a type; and a bit-field's first bit and number of bits.
pub type StoredMember = (String, u32, usize, Option<(u32, u32)>);

const KINDS: [(Class, &str); 11] = [
    (Class::Opaque, "opaque"),
    (Class::Integer, "integer"),
    (Class::Float, "float"),
    (Class::Signed, "signed"),
    (Class::Unsigned, "unsigned"),
    (Class::Enum, "enum"),
    (Class::Bool, "bool"),
    (Class::BFloat, "bfloat"),
    (Class::Struct, "struct"),
    (Class::Pointer(Access::Write, Element::Any), "pointer"),
    (Class::Pointer(Access::Read, Element::Any), "const pointer"),
];

pub fn kind_of(class: Class) -> String {
    let class = if let Class::Pointer(access, _) = class { Class::Pointer(access, Element::Any) } else { class };
    KINDS.iter().find(|kind| kind.0 == class).unwrap_or(&KINDS[0]).1.to_owned()
}

/// A kind from a later release is opaque.
pub fn class_of(kind: &str) -> Class {
    KINDS.iter().find(|known| known.1 == kind).unwrap_or(&KINDS[0]).0
}

impl StoredType {
    pub fn new(name: String, bytes: u32, class: Class) -> Self {
        let to = match class {
            Class::Pointer(_, element) => serde_json::to_value(element).ok(),
            _ => None,
        };
        let to = to.and_then(|name| Some(name.as_str()?.to_owned()));
        Self { name, bytes, kind: kind_of(class), to, ..Self::default() }
    }

    fn class(&self) -> Class {
        let element = |name: &str| serde_json::from_value(name.into()).ok();
        match class_of(&self.kind) {
            class if !class.allows(self.bytes) => Class::Opaque,
            Class::Pointer(access, _) => {
                Class::Pointer(access, self.to.as_deref().and_then(element).unwrap_or_default())
            }
            class => class,
        }
    }
}

/// Types that are ready for use, each with how deeply it nests.
pub struct Table(Vec<(Arc<CType>, usize)>);

impl Table {
    /// A struct whose parts make no sense is left without any.
    pub fn new(types: &[StoredType]) -> Self {
        let mut table = Self(Vec::new());
        for stored in types {
            let class = stored.class();
            let (parts, depth) = table.parts(stored).filter(|_| class == Class::Struct).unwrap_or((Parts::None, 0));
            table.0.push((Arc::new(CType::new(stored.name.clone(), stored.bytes, class, parts)), depth));
        }
        table
    }

    pub fn get(&self, index: usize) -> Option<Arc<CType>> {
        self.0.get(index).map(|entry| entry.0.clone())
    }

    fn parts(&self, stored: &StoredType) -> Option<(Parts, usize)> {
        let mut depth = 0;
        let mut inner = |index: usize, offset: u32| {
            let (of, below) = self.0.get(index).filter(|(of, below)| of.bytes > 0 && *below < MAX_DEPTH)?;
            depth = depth.max(below + 1);
            (offset.checked_add(of.bytes)? <= stored.bytes).then(|| of.clone())
        };
        if let Some(index) = stored.of {
            return Some((Parts::Elements(inner(index, 0)?), depth));
        }
        let member = |&(ref name, offset, index, bits): &StoredMember| {
            let of = inner(index, offset)?;
            let bits = bits.map(|(first, count)| first..first.saturating_add(count));
            let is_integer = matches!(of.class, Class::Signed | Class::Unsigned | Class::Enum | Class::Bool);
            let is_sound = bits.as_ref().is_none_or(|bits| is_integer && !bits.is_empty() && bits.end <= of.bytes * 8);
            is_sound.then(|| Member { name: name.clone(), offset, bits, of })
        };
        let members: Vec<_> = stored.members.iter().map(member).collect::<Option<_>>()?;
        (!members.is_empty() && stored.bytes <= MAX_PARAMETER_BYTES).then_some((Parts::Members(members), depth))
    }
}
