//! The list of an instance's open handles.

use super::state::State;
use crate::diagnostics::log;
use crate::diagnostics::log::{Level, log};
use crate::model::id::{self, Kind};
use crate::runtime::handles::object::Object;
use crate::runtime::handles::table::{Entry, NO_LINK};
use crate::runtime::link::phase::Role;

/// The most handles that the log names at a shutdown.
const NAMED: usize = 100;

pub struct Item {
    pub id: u64,
    pub kind: Kind,
    pub ordinal: Option<u32>,
    pub bytes: u64,
    pub is_stale: bool,
    pub is_durable: bool,
    pub label: String,
}

/// Oldest first.
pub fn items(state: &State) -> Vec<Item> {
    let item = |(id, Entry { link, ordinal, object }): (u64, &Entry)| {
        let (bytes, name) = match object {
            Object::Buffer(buffer) => (buffer.bytes, ""),
            Object::Pinned(pinned) => (pinned.bytes, ""),
            Object::SharedPinned { bytes, .. } => (*bytes, ""),
            Object::Stale { _memory: Some(memory) } => (memory.bytes() as u64, ""),
            Object::Image(image) => (image.len() as u64, ""),
            Object::Kernel(module, index) => (0, &*module.kernels[*index].name),
            Object::Library(library) => (0, &*library.path),
            Object::Function(library, index) => (0, &*library.functions[*index].signature.name),
            Object::Made(made) => (0, &*made.library.types[made.of as usize]),
            _ => (0, ""),
        };
        Some(Item {
            id,
            kind: Kind::of(id)?,
            ordinal: (*link != NO_LINK).then_some(*ordinal),
            bytes,
            is_stale: *link != NO_LINK && state.links.get(link).is_none_or(|link| link.role == Role::Retired),
            is_durable: state.table.recipes.number_of(id).is_some() && !Kind::Result.is_of(id),
            label: state.table.labels.get(&id).filter(|label| !label.is_empty()).map_or(name, |label| label).into(),
        })
    };
    let mut items: Vec<Item> =
        state.table.iter().filter(|(_, entry)| !state.is_hidden(entry)).filter_map(item).collect();
    items.sort_unstable_by_key(|item| id::serial(item.id));
    items
}

pub fn count(state: &State) -> u64 {
    if state.links.values().any(|link| link.twins.is_backstage) {
        return state.table.iter().filter(|(_, entry)| !state.is_hidden(entry)).count() as u64;
    }
    state.table.len() as u64
}

pub fn log_left_open(state: &State) {
    log!(Info, "instance {:#x} is shutting down, with {} handles open", state.owner, count(state));
    if log::enabled(Level::Debug) {
        for Item { id, kind, bytes, label, .. } in items(state).into_iter().take(NAMED) {
            log!(Debug, "left open: {} ({id:#x}) {label:?}, {bytes} bytes", kind.noun());
        }
    }
}
