//! The jobs that an owner has published, as its clients know them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::model::argument::Role;
use crate::model::argument::uses::wrong_element;
use crate::model::error::{Error, Result, error, fail};
use crate::model::kernel::element::Element;
use crate::pool::data::job::Job;

pub const MAX_JOBS: usize = 256;
pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_BYTES: u64 = 1 << 20;

/// By the jobs' names.
pub type Catalog = BTreeMap<String, Interface>;

/// What a client must know of a job, because the owner cannot check it.
#[derive(Serialize, Deserialize)]
pub struct Interface {
    /// The types that the job takes its inputs and outputs for.
    elements: Vec<((Role, u32), Element)>,
}

impl Interface {
    pub fn of(job: &Job) -> Self {
        let typed = job.typed.iter().map(|&(buffer, wanted, ..)| (buffer, wanted));
        let mut elements = Vec::from_iter(
            typed.filter(|&((role, _), wanted)| matches!(role, Role::Input | Role::Output) && wanted != Element::Any),
        );
        elements.sort_by_key(|&((role, index), wanted)| (role as u8, index, wanted as u8));
        elements.dedup();
        Self { elements }
    }

    /// A run carries it, so that it cannot go to a later job of the same name that would misread it.
    pub fn stamp(&self) -> u64 {
        FxBuildHasher.hash_one(postcard::to_stdvec(self).expect("a vector has room"))
    }

    pub fn check_element(&self, name: &str, buffer: (Role, u32), holds: Element) -> Result<()> {
        match self.elements.iter().find(|&&(typed, wanted)| typed == buffer && !holds.suits(wanted)) {
            Some(&(_, wanted)) => {
                Err(wrong_element(buffer, holds, wanted).after(format_args!("an argument in the job {name:?}")))
            }
            None => Ok(()),
        }
    }
}

pub fn write(catalog: &Catalog) -> Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(catalog).expect("a vector has room");
    if bytes.len() as u64 > MAX_BYTES {
        fail!(InvalidArgument, "the jobs' descriptions take more than {MAX_BYTES} bytes; publish fewer");
    }
    Ok(bytes)
}

pub fn read(bytes: &[u8]) -> Result<Catalog> {
    postcard::from_bytes(bytes).map_err(|_| error!(Internal, "the list of the pool's jobs has been overwritten"))
}

pub fn unknown_job<'a>(name: &str, published: impl Iterator<Item = &'a String>) -> Error {
    let names = Vec::from_iter(published.map(|name| format!("{name:?}")));
    let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    error!(InvalidArgument, "the pool has no job named {name:?}; its owner has published {names}")
}

pub fn replaced_job(name: &str) -> Error {
    error!(Stale, "the job {name:?} has been replaced by one that takes other types; get it again")
}
