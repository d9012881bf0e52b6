//! A batch that is in a stream, and the copies of a large run.
//!
//! What a stream has been given cannot be taken back. So the copies into the host's pinned memory are given to it only
//! when the run's steps have succeeded, and if the run is still wanted. They then wait for nothing but the bus.

use super::pins::Pins;
use crate::model::allocation::reserve;
use crate::model::error::Result;
use crate::model::work::command::{Command, Mark};
use crate::os::clock::Time;
use crate::pool::data::cargo::{Cargo, Large, Piece};
use crate::pool::data::staging::{Block, Outputs};
use crate::pool::data::ticket::Writing;
use crate::pool::schedule::batch::{self, Batch};
use crate::runtime::ops::sequence::Sequencer;

pub struct Flight {
    pub batch: Batch,
    pub start: Time,
    pub end: Mark,
    /// Once its pinned outputs are on their way.
    pub writing: Option<Writing>,
}

/// For a large run whose buffers start at `device`.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub stream: &'a Sequencer,
    pub pins: &'a Pins,
    pub device: u64,
}

impl Copies<'_> {
    pub fn upload(self, large: &Large) -> Result<()> {
        large.uploads.iter().try_for_each(|Piece { place, offset, bytes }| {
            let (to, from) = (self.device + offset, self.pins.address_of(place));
            self.stream.submit(Command::Upload { to, from, bytes: *bytes }).map(drop)
        })
    }

    /// Gives their end, or else `end`.
    pub fn download(self, large: &Large, end: Mark) -> Result<Mark> {
        let mut pieces = large.deliveries.iter().cloned().chain(large.downloads());
        pieces.try_fold(end, |_, Piece { place, offset, bytes }| {
            self.stream.submit(Command::Download {
                to: self.pins.address_of(&place),
                from: self.device + offset,
                bytes,
            })
        })
    }
}

impl Flight {
    /// For one that has succeeded so far. Says whether it has begun to write pinned outputs, and so has a new end.
    pub fn deliver(&mut self, copies: Copies<'_>) -> Result<bool> {
        let run = &self.batch[0];
        let Some(large) = run.cargo.large().filter(|large| !large.deliveries.is_empty() && self.writing.is_none())
        else {
            return Ok(false);
        };
        self.writing = run.ticket.begin_writing();
        if self.writing.is_some() {
            self.end = copies.download(large, self.end)?;
        }
        Ok(self.writing.is_some())
    }

    /// For a flight whose device is lost: takes the staging that the GPU may yet write to.
    pub fn take_outputs(&mut self) -> Option<Block> {
        if let Cargo::Large(large) = &mut self.batch[0].cargo { large.outputs.take() } else { None }
    }
}

/// What the ticket of a large run that has succeeded keeps. Small outputs are not worth holding a slab for.
pub fn outputs_of(large: &mut Large) -> Result<Outputs> {
    let staged = large.outputs.take().map(Outputs::Staged).unwrap_or_default();
    if staged.len() as u64 > batch::MAX_BYTES {
        return Ok(staged);
    }
    let mut copy = Vec::new();
    reserve(&mut copy, staged.len() as u64)?;
    copy.extend_from_slice(&staged);
    Ok(Outputs::Ordinary(copy))
}
