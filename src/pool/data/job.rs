//! A job: a sequence of launches and calls, with placeholders for what each run brings.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::claim::Claim;
use super::formulas::Formulas;
use crate::model::argument::Role;
use crate::model::device::DeviceInfo;
use crate::model::error::Error;
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::kernel::parameter::Access;
use crate::model::kernel::shape::Shape;

/// Of each role, and of scalars.
pub const MAX_INDEXES: usize = 256;

/// Aligned, to keep it off the cache line of its `Arc`'s count, which every run changes.
#[repr(align(64))]
pub struct Job {
    /// No other job has it, and it is never 0.
    pub serial: u64,
    pub steps: Vec<Step>,
    /// How many inputs, outputs and scratch buffers a run has.
    pub counts: [usize; 3],
    /// For each scalar, the steps that take it and at which offset.
    pub scalars: Vec<Vec<(usize, usize)>>,
    /// How many of those a run gives. The rest have formulas.
    pub given_scalars: usize,
    pub formulas: Formulas,
    /// Each pointer to a known type: its buffer, that type, its step and its offset.
    pub typed: Vec<((Role, u32), Element, usize, usize)>,
    /// On the assets that its steps use.
    pub claims: Vec<Arc<Claim>>,
    /// The limits of one of the members.
    pub device: DeviceInfo,
    /// Its runs may go in batches.
    pub is_brief: AtomicBool,
}

pub struct Step {
    /// The asset's number.
    pub module: u32,
    /// Or a function, which has no shape.
    pub kernel: Kernel,
    pub shape: Shape,
    pub argument_count: usize,
    pub parameters: Vec<u8>,
    /// What a run fills in, at each offset.
    pub gaps: Vec<(usize, Placeholder)>,
}

impl Step {
    /// The numbers of the assets that it uses.
    pub fn assets(&self) -> impl Iterator<Item = u32> {
        let named = self.gaps.iter().filter_map(|(_, placeholder)| match *placeholder {
            Placeholder::Constant(number, _) | Placeholder::Object(number, _) => Some(number),
            _ => None,
        });
        [self.module].into_iter().chain(named)
    }
}

#[derive(Clone, Copy)]
pub enum Placeholder {
    Buffer(Role, usize),
    /// With an offset in it.
    Constant(u32, u64),
    Object(u32, Access),
    Scalar(usize),
}

/// Compares slices that are often empty. `==` would give an empty vector's dangling pointer to `memcmp`, which with
/// AVX-512 then takes about 150 ns.
pub fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}

pub fn in_step(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.after(format_args!("in the step at index {index}, "))
}
