//! Libraries: what one exports, and what its functions give back.

pub mod elf;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::Kernel;
use crate::model::kernel::ctype::{CType, Declaration, MAX_DEPTH, Parts};
use crate::model::kernel::parameter::{Access, Class};

/// Each of a function's parameters starts at a multiple of this.
pub const ALIGNMENT: u32 = 16;
/// Of a text or a struct that a function returns, or all that is in a list.
pub const MAX_RESULT_BYTES: usize = 64 << 10;

/// A library on one executor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Library {
    /// Loading the same file again gives the same number.
    pub number: u32,
    pub path: String,
    /// Sorted by name.
    pub functions: Vec<Function>,
    /// The names of the types of its objects, which `Class::Object` counts.
    pub types: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its arguments are checked and laid out as a kernel's. With no `parameters`, each argument carries its own type.
    pub signature: Kernel,
    /// For each parameter, the name of its type and its own.
    pub names: Vec<(String, String)>,
    /// The type of the object that it returns.
    pub makes: Option<u32>,
    pub capture: Capture,
}

/// When a function's work may be put in a graph, which then repeats that without the function's host code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Capture {
    /// It takes no stream.
    Never,
    IfRecorded,
    /// Its export says so.
    Always,
}

/// Of the number by which commands name a function: the library's number, and the function's index in it.
pub fn split_number(function: u64) -> (u32, usize) {
    ((function >> 32) as u32, function as u32 as usize)
}

impl Library {
    pub fn set_number(&mut self, number: u32) {
        self.number = number;
        for (index, function) in self.functions.iter_mut().enumerate() {
            function.signature.function = u64::from(number) << 32 | index as u64;
        }
    }

    /// Whether a sound executor could have described it. The host relies on all that is checked here.
    pub fn is_sound(&self) -> bool {
        let is_type = |index: u32| (index as usize) < self.types.len();
        self.functions.iter().all(|Function { signature, names, makes, .. }| {
            let parameters = signature.parameters.as_deref().unwrap_or_default();
            signature.is_function
                && signature.is_sound()
                && names.len() == parameters.len()
                && makes.is_none_or(is_type)
                && parameters.iter().all(|parameter| {
                    parameter.offset.is_multiple_of(ALIGNMENT)
                        && parameter.bytes > 0
                        && parameter.class.allows(parameter.bytes)
                        && !matches!(parameter.class, Class::Object(_, index) if !is_type(index))
                })
        })
    }

    /// Gives each signature its declarations, which do not travel with it.
    pub fn declare(&mut self) {
        for Function { signature, names, .. } in &mut self.functions {
            let parameters = signature.parameters.iter().flat_map(|parameters| parameters.iter());
            let declared = parameters.zip(names).map(|(parameter, (of, name))| Declaration {
                name: name.as_str().into(),
                of: Arc::new(CType::new(of.clone(), parameter.bytes, parameter.class, Parts::None)),
            });
            signature.declared = declared.collect();
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.functions.binary_search_by(|function| function.signature.name.as_str().cmp(name)).ok()
    }

    /// Whether a job may capture the function unasked. What it does must not depend on an object that could change.
    pub fn may_capture(&self, index: usize) -> bool {
        fn classes(function: &Function) -> impl Iterator<Item = Class> {
            function.signature.parameters.iter().flat_map(|all| all.iter()).map(|parameter| parameter.class)
        }
        let can_change = |of| self.functions.iter().flat_map(classes).any(|it| it == Class::Object(Access::Write, of));
        let function = &self.functions[index];
        function.capture == Capture::Always
            && !classes(function).any(|class| matches!(class, Class::Object(_, of) if can_change(of)))
    }

    /// The error for giving one of its objects to a function of `other`.
    pub fn is_not(&self, other: &Self) -> Error {
        let (ours, theirs) = (&self.path, &other.path);
        error!(InvalidArgument, "the object was made by another library, {ours:?}, and the function is in {theirs:?}")
    }

    /// Checks an object's type against a parameter's.
    pub fn check_type(&self, of: u32, wanted: u32) -> Result<()> {
        if of != wanted {
            let name = |index| self.types.get(index as usize).map_or("", String::as_str);
            fail!(InvalidArgument, "the object is of the type {}, and not {}", name(of), name(wanted));
        }
        Ok(())
    }

    /// Whether arguments that were laid out for one suit the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_like = |(ours, theirs): (&Function, &Function)| {
            ours.signature.name == theirs.signature.name
                && ours.signature.parameters == theirs.signature.parameters
                && ours.makes == theirs.makes
                && ours.capture == theirs.capture
        };
        self.functions.len() == other.functions.len() && self.functions.iter().zip(&other.functions).all(is_like)
    }
}

/// A function's result is one of these, followed by its items if it is a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Nothing,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(Vec<u8>),
    Struct(Vec<u8>),
    /// The executor keeps it, under the call's number.
    Object,
    List(u32),
}

impl Item {
    /// What it counts for towards `MAX_RESULT_BYTES`.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(bytes) | Self::Struct(bytes) => bytes.len().max(8),
            _ => 8,
        }
    }

    /// Whether the items are one whole value, whose lists nest no deeper than arguments may.
    pub fn is_one_value(items: &[Self]) -> bool {
        let mut lacking = vec![1];
        for item in items {
            let Some(count) = lacking.last_mut() else { return false };
            *count -= 1;
            if let Self::List(count) = item {
                lacking.push(*count);
            }
            if lacking.len() > MAX_DEPTH + 1 {
                return false;
            }
            while lacking.pop_if(|count| *count == 0).is_some() {}
        }
        lacking.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::Item::{self, List, Nothing};

    #[test]
    fn a_result_is_exactly_one_value() {
        assert!(
            [&[Nothing][..], &[List(0)], &[List(2), List(1), Nothing, Nothing]].map(Item::is_one_value) == [true; 3]
        );
        let deep = [vec![List(1); 33], vec![Nothing]].concat();
        assert!([&[][..], &[Nothing, Nothing], &[List(2), Nothing], &deep].map(Item::is_one_value) == [false; 4]);
    }
}
