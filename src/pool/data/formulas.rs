//! What a job works out from each run's scalars and inputs, so that the run need not say it, and cannot get it wrong.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::argument::Role;
use crate::model::argument::value::Value;
use crate::model::error::{Result, error, fail};
use crate::model::formula::{Formula, Variable};

/// What a formula gives. Scalars come first, since the rest may use them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Scalar(usize),
    Size(Role, usize),
    /// A step, and an axis.
    Grid(usize, usize),
}

pub type Formulas = BTreeMap<Subject, Formula>;

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Scalar(index) => write!(f, "scalar {index}"),
            Self::Size(role, index) => write!(f, "{} {index}", format!("{role:?}").to_lowercase()),
            Self::Grid(step, axis) => write!(f, "the grid's {} in the step at index {step}", ["x", "y", "z"][axis]),
        }
    }
}

/// What a run's formulas can use.
pub struct Known<'a> {
    /// `None` for one that is no integer.
    pub scalars: Vec<Option<i64>>,
    pub input_bytes: &'a [u64],
}

impl Known<'_> {
    pub fn integer(scalar: Option<Value>) -> Option<i64> {
        scalar?.integer()?.try_into().ok()
    }

    /// The job has made sure that each of the formula's variables is there.
    pub fn value<T: TryFrom<i64>>(&self, subject: Subject, formula: &Formula) -> Result<T> {
        let value = formula.value(&|variable| match variable {
            Variable::Input(index) => Ok(self.input_bytes[index as usize].min(i64::MAX as u64) as i64),
            Variable::Scalar(index) => self.scalars[index as usize]
                .ok_or_else(|| error!(InvalidArgument, "scalar {index} must be an integer below 2^63")),
        })?;
        let Ok(value) = value.try_into() else {
            fail!(InvalidArgument, "the formula {:?} gives {value} for {subject}, which is out of range", formula.text);
        };
        Ok(value)
    }
}
