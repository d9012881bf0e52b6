//! How far a copy between ordinary memory and a buffer has come, and what is left when it is abandoned.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::Link;
use super::copier::Helpers;
use super::staging::Extent;
use super::wait::Wait;
use crate::model::error::{Error, error};
use crate::model::rows::Rows;
use crate::model::work::command::Mark;
use crate::model::work::request::Resource;
use crate::os::memory::Mapping;
use crate::runtime::handles::covered::Covered;
use crate::runtime::handles::object::{Module, Object};
use crate::runtime::handles::place::{Direction, Place};
use crate::runtime::handles::table::{Entry, Table};

pub struct Transfer {
    /// The link's key, and the stream's handle.
    pub link: u64,
    pub stream: u64,
    pub direction: Direction,
    pub place: Place,
    pub rows: Rows,
    /// Those of the rows, without their gaps.
    pub bytes: u64,
    /// Bytes whose commands are in the stream, and bytes that the CPU has copied. An upload copies first.
    pub queued: u64,
    pub copied: u64,
    /// An upload's piece that is not queued yet; or a download's that are, each with the mark that it arrives at.
    pub pieces: VecDeque<(Extent, Option<Mark>)>,
    /// The download's first piece has been copied out.
    pub is_piece_spent: bool,
    /// What the latest step stopped for.
    pub waits_for: Option<Wait>,
    pub staging: Arc<Mapping>,
    pub helpers: Option<Arc<Helpers>>,
    pub target: Target,
    /// For an upload to durable memory, which is done only once the GPU has it: the end of its latest piece.
    pub durable_end: Option<Mark>,
    /// In place of the caller's memory and staging.
    pub pinned: Option<Direct>,
}

/// A transfer to or from a pinned buffer, which is one command.
pub struct Direct {
    pub place: Place,
    /// That command, once it is queued.
    pub work: Option<Covered>,
}

/// What an upload spoils if it is abandoned. Its handles may have been closed by then.
pub struct Target {
    /// The stream's number.
    pub stream: u64,
    pub address: u64,
    /// For a module's variable.
    pub module: Option<Weak<Module>>,
}

impl Transfer {
    /// Gives its staging back, once the GPU can no longer write to it. An unfinished upload spoils its range.
    pub fn abandon(self, link: &mut Link, table: &Table, cause: Option<&Error>) {
        for (extent, _) in self.pieces {
            link.lease_until_finished(extent);
        }
        // The host is free to change pinned memory from now on.
        let is_reading = self.pinned.and_then(|pinned| pinned.work).is_some_and(|work| !link.has_finished(work.mark));
        if self.direction == Direction::Down || self.queued == self.bytes && !is_reading {
            return;
        }
        let Target { stream, address, module } = self.target;
        let extent = self.rows.extent(self.rows.to);
        if let Ok(Entry { object: Object::Buffer(buffer), .. }) = table.look_at_needed(self.place.id)
            && !link.channel.is_lost()
        {
            buffer.doubt(self.place.offset, extent);
        }
        let (written, owner) = match (table.look_at_needed(self.place.id), module.and_then(|module| module.upgrade())) {
            (Ok(Entry { object: Object::Buffer(buffer), .. }), _) => (buffer.written(), buffer.resource()),
            (_, Some(module)) => (module.written(), Resource::Module(module.handle)),
            _ => return,
        };
        let cause = cause.cloned().unwrap_or_else(|| error!(Cancelled, "it was abandoned"));
        let (queued, bytes) = (if is_reading { 0 } else { self.queued }, self.bytes);
        let cause = cause.after(format_args!("an upload stopped after {queued} of {bytes} bytes: "));
        link.spoil(stream, written, owner, address, extent, cause);
    }
}
