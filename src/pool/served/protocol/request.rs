//! A run as a client asks for it. The owner puts it through the checks of any run.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::area::{MAX_REQUEST_BYTES, MESSAGE_BYTES};
use super::scalars::{self, Part};
use crate::model::argument::{Argument, Arguments, Role};
use crate::model::error::{Result, fail};
use crate::pool::data::layout::{ALIGNMENT, Layout, Sizes};

#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    pub job: &'a str,
    /// That of the job's interface, as the client knows it.
    pub stamp: u64,
    sizes: [Cow<'a, [u64]>; 3],
    pub grids: Cow<'a, [[u32; 3]]>,
    #[serde(borrow)]
    scalars: Vec<Part<'a>>,
}

impl<'a> Request<'a> {
    pub fn write<'s: 'a>(
        job: &'a str,
        stamp: u64,
        sizes: Sizes<'a>,
        grids: &'a [[u32; 3]],
        scalars: impl Arguments<'s>,
    ) -> Result<Vec<u8>> {
        let scalars = scalars::flatten(scalars)?;
        let request = Request { job, stamp, sizes: sizes.map(Cow::Borrowed), grids: grids.into(), scalars };
        let bytes = postcard::to_extend(&request, Vec::with_capacity(ALIGNMENT as usize)).expect("a vector has room");
        if bytes.len() as u64 > MAX_REQUEST_BYTES {
            fail!(
                InvalidArgument,
                "the run's scalars take more than {MAX_REQUEST_BYTES} bytes; pass the data as an input"
            );
        }
        Ok(bytes)
    }

    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn sizes(&self) -> Sizes<'_> {
        self.sizes.each_ref().map(|sizes| &**sizes)
    }

    /// `None` if no client of ours would have written them.
    pub fn scalars(&self) -> Option<Vec<Argument<'a>>> {
        scalars::rebuild(&self.scalars)
    }
}

/// Where a run's inputs start in its block. They lie as in its layout.
pub fn inputs_offset(request_bytes: u64) -> u64 {
    request_bytes.next_multiple_of(ALIGNMENT)
}

pub fn block_bytes(request_bytes: u64, layout: &Layout) -> u64 {
    (inputs_offset(request_bytes) + layout.bytes_of(Role::Input)).max(layout.bytes_of(Role::Output)).max(MESSAGE_BYTES)
}
