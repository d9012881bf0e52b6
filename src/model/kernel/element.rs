//! What an array holds, and so which pointers may point to it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::error::{Error, Result, error};

/// The numbers are those of the C ABI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    /// Bytes, a mixture, or not known.
    #[default]
    Any,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

/// Each with its name and size, in order.
const ELEMENTS: [(Element, &str, usize); 11] = [
    (Element::Any, "bytes", 1),
    (Element::I16, "i16", 2),
    (Element::U16, "u16", 2),
    (Element::I32, "i32", 4),
    (Element::U32, "u32", 4),
    (Element::I64, "i64", 8),
    (Element::U64, "u64", 8),
    (Element::F16, "f16 (half)", 2),
    (Element::BF16, "bf16", 2),
    (Element::F32, "f32 (float)", 4),
    (Element::F64, "f64 (double)", 8),
];

impl Element {
    pub fn from_number(number: u32) -> Option<Self> {
        ELEMENTS.get(number as usize).map(|element| element.0)
    }

    pub fn bytes(self) -> usize {
        ELEMENTS[self as usize].2
    }

    /// Integers of one size suit each other, and `u16` is how hosts keep the floats of 2 bytes.
    #[inline(always)]
    pub fn suits(self, wanted: Self) -> bool {
        use Element::*;
        self == wanted
            || matches!((self, wanted), (Any, _) | (_, Any) | (U16, I16 | F16 | BF16) | (I16 | F16 | BF16, U16))
            || matches!((self, wanted), (I32, U32) | (U32, I32) | (I64, U64) | (U64, I64))
    }

    /// Checks what a buffer holds against what a pointer points to.
    #[inline(always)]
    pub fn check(self, wanted: Self) -> Result<()> {
        if self.suits(wanted) { Ok(()) } else { Err(self.mismatch(wanted)) }
    }

    #[cold]
    fn mismatch(self, wanted: Self) -> Error {
        let cure = "upload that type or, if this is meant, pass the part of the buffer at offset 0, as in at(0)";
        error!(InvalidArgument, "the buffer holds {self}, but the pointer is to {wanted}; {cure}")
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ELEMENTS[*self as usize].1)
    }
}
