//! Labels, and the list of an instance's open handles.

use super::ids::never_issued;
use super::instance::Instance;
use super::state::State;
use super::table::{Entry, NO_LINK, Object};
use crate::model::error::{Result, fail};
use crate::model::id::{self, Kind};
use crate::os::log::{self, Level, log};

const MAX_LABEL_BYTES: usize = 255;
/// The most handles that the log names at a shutdown.
const NAMED: usize = 100;

pub struct Item {
    pub id: u64,
    pub kind: Kind,
    pub ordinal: Option<u32>,
    pub bytes: u64,
    pub is_stale: bool,
    pub label: String,
}

/// An empty label removes the one that it had.
pub fn label(id: u64, label: &str) -> Result<()> {
    let kind = Kind::of(id).ok_or_else(|| never_issued(id))?;
    let mut state = Instance::of(id, kind)?.lock();
    if kind == Kind::Instance {
        fail!(InvalidArgument, "{id:#x} is an instance, which has no label");
    }
    if label.len() > MAX_LABEL_BYTES {
        fail!(InvalidArgument, "the label has {} bytes, past the limit of {MAX_LABEL_BYTES}", label.len());
    }
    let State { table, links, .. } = &mut *state;
    if let Entry { link, ordinal, object: Object::Stream(stream) } = table.get(id)?
        && let Some(link) = links.get(link)
        && let Some(named) = link.channel.record().streams.get_mut(&stream.number)
    {
        named.queue.name_track(*ordinal, id, label);
        named.label = label.to_owned();
    }
    table.labels.insert(id, label.into());
    Ok(())
}

/// Oldest first.
pub fn list(id: u64) -> Result<Vec<Item>> {
    let state = Instance::of(id, Kind::Instance)?.lock();
    state.check_open(id).map(|()| items(&state))
}

fn items(state: &State) -> Vec<Item> {
    let item = |(id, Entry { link, ordinal, object }): (u64, &Entry)| {
        let (bytes, name) = match object {
            Object::Buffer(buffer) => (buffer.bytes, ""),
            Object::Pinned(pinned) => (pinned.bytes, ""),
            Object::Stale { _memory: Some(memory) } => (memory.bytes() as u64, ""),
            Object::Image(image) => (image.len() as u64, ""),
            Object::Kernel(module, index) => (0, &*module.kernels[*index].name),
            _ => (0, ""),
        };
        Some(Item {
            id,
            kind: Kind::of(id)?,
            ordinal: (*link != NO_LINK).then_some(*ordinal),
            bytes,
            is_stale: *link != NO_LINK && state.links.get(link).is_none_or(|link| link.is_retired),
            label: state.table.labels.get(&id).filter(|label| !label.is_empty()).map_or(name, |label| label).into(),
        })
    };
    let mut items: Vec<Item> = state.table.iter().filter_map(item).collect();
    items.sort_unstable_by_key(|item| id::serial(item.id));
    items
}

pub(super) fn log_left_open(state: &State) {
    log!(Info, "instance {:#x} is shutting down, with {} handles open", state.owner, state.table.len());
    if log::enabled(Level::Debug) {
        for Item { id, kind, bytes, label, .. } in items(state).into_iter().take(NAMED) {
            log!(Debug, "left open: {} ({id:#x}) {label:?}, {bytes} bytes", kind.noun());
        }
    }
}
