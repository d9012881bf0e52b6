//! The parameters that take what a job's runs give, and checking each run against them.

use super::layout::in_argument;
use super::place::{Place, Writer, after_colon};
use super::{Argument, Given, Role, tagged};
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Class;

/// The parameter of a step's kernel that has a gap in it.
#[derive(Clone, Copy)]
pub struct Use<'k> {
    kernel: &'k Kernel,
    index: usize,
}

impl<'k> Use<'k> {
    /// `at` is a gap's offset, from `lay_out`.
    pub fn new(kernel: &'k Kernel, at: usize) -> Self {
        let known = kernel.parameters.as_deref().unwrap_or_default();
        Self { kernel, index: known.partition_point(|it| (it.offset + it.bytes) as usize <= at) }
    }

    fn is_tagged(self) -> bool {
        self.kernel.is_function && self.kernel.parameters.is_none()
    }

    fn explain(self, error: Error) -> Error {
        if self.is_tagged() {
            return error.after(format_args!("an argument to the function {:?}", self.kernel.name));
        }
        in_argument(error, self.kernel, self.index, self.kernel.parameters.as_deref().map_or(0, <[_]>::len))
    }

    /// Says which argument an error of its own is about.
    pub fn blame(self, error: Error) -> Error {
        self.explain(after_colon(error))
    }

    /// Of a scalar that it takes.
    pub fn bytes(self) -> usize {
        if self.is_tagged() { 2 * size_of::<u64>() } else { self.place().bytes as usize }
    }

    /// Checks what a run's buffer holds against what the pointer in the gap points to.
    pub fn check_buffer(self, buffer: (Role, u32), holds: Element, wanted: Element) -> Result<()> {
        if holds.suits(wanted) { Ok(()) } else { Err(self.explain(wrong_element(buffer, holds, wanted))) }
    }

    /// For a scalar's parameter: whether it is known to be a pointer, or to have one in it.
    pub fn takes_address(self) -> bool {
        fn has_pointer(place: &Place<'_>) -> bool {
            matches!(place.class, Class::Pointer(..)) || place.parts().iter().any(has_pointer)
        }
        !self.is_tagged() && has_pointer(&self.place())
    }

    fn place(self) -> Place<'k> {
        Place::of_parameter(self.kernel, self.index).expect("a scalar is only for a known parameter").moved_to(0)
    }

    /// Refuses two parameters that no one scalar could suit.
    pub fn check_shared(self, earlier: Self, scalar: u32) -> Result<()> {
        match (self.is_tagged(), earlier.is_tagged()) {
            (false, false) => {}
            (true, true) => return Ok(()),
            _ => {
                fail!(InvalidArgument, "scalar {scalar} is for a TVM-FFI function and for other code; use one for each")
            }
        }
        let (here, first) = (self.place(), earlier.place());
        let classes = [here.class.in_ptx(), first.class.in_ptx()];
        if here.bytes != first.bytes || classes[0] != classes[1] && !classes.contains(&Class::Opaque) {
            fail!(InvalidArgument, "scalar {scalar} is {here} here, but {first} earlier");
        }
        Ok(())
    }
}

/// It continues a sentence that names the argument.
pub fn wrong_element((role, index): (Role, u32), holds: Element, wanted: Element) -> Error {
    let role = format!("{role:?}").to_lowercase();
    let cure = "give that type or, if this is meant, the same memory as bytes";
    error!(InvalidArgument, " points to {wanted}, but {role} {index} holds {holds}; {cure}")
}

/// Appends the bytes of a run's scalar, which each parameter that takes it must read in the same way.
pub fn put_scalar<'a, 'k>(scalar: impl Given<'a>, uses: impl Iterator<Item = Use<'k>>, to: &mut Vec<u8>) -> Result<()> {
    let mut refuse = |_, _| fail!(InvalidArgument, "a scalar cannot be or hold a buffer");
    let argument = scalar.read().map_err(after_colon)?;
    let start = to.len();
    if let Argument::Pointer(_) = argument {
        fail!(InvalidArgument, ": a scalar cannot be or hold a buffer");
    }
    for taker in uses {
        let at = to.len();
        let explain = |why| taker.explain(why).after(format_args!(" as "));
        if taker.is_tagged() {
            let Argument::Value(value) = argument else { fail!(InvalidArgument, " must be null, a bool or a number") };
            to.extend(tagged::words_of(value).map_err(explain)?.map(u64::to_le_bytes).as_flattened());
        } else {
            let place = taker.place();
            to.resize(at + place.bytes as usize, 0);
            Writer { to: &mut to[at..], fill: &mut refuse }.put(&argument, &place).map_err(explain)?;
        }
        if at > start {
            if to[start..at] != to[at..] {
                return Err(explain(error!(InvalidArgument, " would be other bytes than for an earlier parameter")));
            }
            to.truncate(at);
        }
    }
    Ok(())
}
