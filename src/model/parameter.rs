//! What a kernel takes as one of its parameters.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub offset: u32,
    pub bytes: u32,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    /// Only the size is known.
    Opaque,
    /// Of either sign, or a pointer.
    Integer,
    Float,
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.class, self.bytes) {
            (Class::Float, 4) => f.write_str("f32 (float)"),
            (Class::Float, 8) => f.write_str("f64 (double)"),
            (Class::Float, bytes) => write!(f, "f{}", bytes * 8),
            (Class::Integer, 8) => f.write_str("a buffer, i64 or u64"),
            (Class::Integer, bytes) => write!(f, "i{0} or u{0}", bytes * 8),
            (Class::Opaque, bytes) => write!(f, "a value of {bytes} bytes"),
        }
    }
}
