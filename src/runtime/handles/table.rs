//! An instance's table of open handles.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;

use rustc_hash::FxHashMap;

use super::ids::{Ids, missing};
use super::object::Object;
use super::order::dependents_first;
use super::recipes::Recipes;
use super::slab::Slabs;
use crate::model::error::{Result, fail};
use crate::model::id::IdHasher;
use crate::os::bell::Bell;

/// The link of what belongs to no device.
pub const NO_LINK: u64 = 0;

pub struct Entry {
    /// The key of the link that it belongs to.
    pub link: u64,
    pub ordinal: u32,
    pub object: Object,
}

// Handles come and go by the million, and a larger entry is moved by a call to `memcpy`.
const _: () = assert!(size_of::<Entry>() <= 120);

/// A host that leaks handles is told so before they have taken the machine's memory.
const MAX_HANDLES: usize = 1 << 22;

/// Of a handle that graphs, views or objects, adopted or a library's, need.
#[derive(Default)]
struct Needed {
    count: usize,
    /// How many let the host reach it other than through an object: open views, recorders and graphs.
    windows: usize,
    /// Once it has been closed.
    entry: Option<Entry>,
}

pub struct Table {
    pub ids: &'static Ids,
    entries: HashMap<u64, Entry, BuildHasherDefault<IdHasher>>,
    /// Apart from the entries, because few handles have one.
    pub labels: FxHashMap<u64, Box<str>>,
    needed: FxHashMap<u64, Needed>,
    pub recipes: Recipes,
    pub slabs: Slabs,
}

impl Table {
    pub fn new(ids: &'static Ids, changed: &'static Bell) -> Self {
        Self {
            ids,
            entries: HashMap::default(),
            labels: FxHashMap::default(),
            needed: FxHashMap::default(),
            recipes: Recipes::new(changed),
            slabs: Slabs::default(),
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: Entry) -> Result<u64> {
        self.make_room()?;
        let id = self.ids.issue(entry.object.kind())?;
        self.entries.insert(id, entry);
        Ok(id)
    }

    /// For one more handle.
    #[inline(always)]
    pub fn make_room(&mut self) -> Result<()> {
        if self.entries.len() >= MAX_HANDLES {
            fail!(OutOfMemory, "an instance may have {MAX_HANDLES} open handles; close some");
        }
        if self.entries.try_reserve(1).is_err() {
            fail!(OutOfMemory, "there is no memory for more than {} handles; close some", self.entries.len());
        }
        Ok(())
    }

    #[inline(always)]
    pub fn get(&mut self, id: u64) -> Result<&mut Entry> {
        self.entries.get_mut(&id).ok_or_else(|| missing(self.ids, id))
    }

    #[inline(always)]
    pub fn look(&self, id: u64) -> Result<&Entry> {
        self.entries.get(&id).ok_or_else(|| missing(self.ids, id))
    }

    /// Like `look`, but it also finds what has been closed, and is still needed.
    pub fn look_at_needed(&self, id: u64) -> Result<&Entry> {
        let entry = self.entries.get(&id).or_else(|| self.needed.get(&id)?.entry.as_ref());
        entry.ok_or_else(|| missing(self.ids, id))
    }

    pub fn get_needed(&mut self, id: u64) -> Result<&mut Entry> {
        let entry = self.entries.get_mut(&id).or_else(|| self.needed.get_mut(&id)?.entry.as_mut());
        entry.ok_or_else(|| missing(self.ids, id))
    }

    /// Kills the handle, and gives its entry unless an object still needs it.
    #[inline(always)]
    pub fn close(&mut self, id: u64) -> Result<Option<Entry>> {
        let entry = self.entries.remove(&id).ok_or_else(|| missing(self.ids, id))?;
        if !self.labels.is_empty() {
            self.labels.remove(&id);
        }
        self.recipes.close(id);
        if let Object::View(_) | Object::Recorder(_) | Object::Graph(_) = entry.object {
            self.remove_windows(&entry.object);
        }
        if let Some(needed) = self.needed.get_mut(&id) {
            needed.entry = Some(entry);
            return Ok(None);
        }
        Ok(Some(entry))
    }

    /// Notes that one more object needs the handle.
    pub fn need(&mut self, id: u64) {
        self.needed.entry(id).or_default().count += 1;
    }

    /// Notes that a view, a recorder or a graph has been given a handle, which it needs.
    pub fn add_window(&mut self, given: u64) {
        self.needed.entry(self.memory_of(given)).and_modify(|needed| needed.windows += 1);
    }

    #[inline(never)]
    fn remove_windows(&mut self, closed: &Object) {
        let given = match closed {
            Object::Recorder(recorder) => Vec::from_iter(recorder.known.keys().copied()),
            Object::Graph(graph) => Vec::from_iter(graph.needs[..graph.given].iter().map(|need| need.id)),
            view => view.needs(),
        };
        for id in given {
            self.needed.entry(self.memory_of(id)).and_modify(|needed| needed.windows -= 1);
        }
    }

    /// The handle itself or, for a view, its buffer.
    fn memory_of(&self, id: u64) -> u64 {
        match self.look_at_needed(id) {
            Ok(Entry { object: Object::View(view), .. }) => view.buffer,
            _ => id,
        }
    }

    /// Whether the host can use it other than through an object.
    pub fn is_within_reach(&self, id: u64) -> bool {
        self.entries.contains_key(&id) || self.needed.get(&id).is_some_and(|needed| needed.windows > 0)
    }

    /// Gives the entry, if it was closed and this was the last need of it.
    pub fn unneed(&mut self, id: u64) -> Option<Entry> {
        let needed = self.needed.get_mut(&id)?;
        needed.count -= 1;
        if needed.count == 0 { self.needed.remove(&id)?.entry } else { None }
    }

    /// Gives the entry of the handle `twin` to the handle `id`, whose own is stale.
    pub fn replace(&mut self, id: u64, twin: u64) -> Result<&mut Entry> {
        let entry = self.entries.remove(&twin).ok_or_else(|| missing(self.ids, twin))?;
        if let Some(Needed { count, windows, .. }) = self.needed.remove(&twin) {
            let needed = self.needed.entry(id).or_default();
            (needed.count, needed.windows) = (needed.count + count, windows);
        }
        self.get(id).map(|stale| {
            *stale = entry;
            stale
        })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().map(|(&id, entry)| (id, entry))
    }

    /// A link's objects, with those that are closed and still needed.
    pub fn all_on(&self, link: u64) -> impl Iterator<Item = (u64, &Object)> {
        let closed = self.needed.iter().filter_map(|(&id, needed)| Some((id, needed.entry.as_ref()?)));
        self.iter().chain(closed).filter(move |(_, entry)| entry.link == link).map(|(id, entry)| (id, &entry.object))
    }

    pub fn has_device(&self, link: u64) -> bool {
        self.entries.values().any(|entry| entry.link == link && matches!(entry.object, Object::Device))
    }

    /// Empties the table, in the order to destroy things.
    pub fn drain(&mut self) -> impl Iterator<Item = Entry> + use<> {
        let mut entries = std::mem::take(&mut self.entries);
        entries.extend(self.needed.drain().filter_map(|(id, needed)| Some((id, needed.entry?))));
        // The entries are large, and so stay where they are while their ids are sorted.
        let ids = dependents_first(entries.keys().map(|&id| (id, id)).collect(), |id| entries[id].object.needs());
        ids.into_iter().filter_map(move |id| entries.remove(&id))
    }

    /// Moves the devices of the link `old` to `new`, and gives the objects that the restart has emptied, in that order.
    /// Adopted objects stay, because the host may use their other parts until it closes them.
    pub fn make_stale(&mut self, old: u64, new: u64) -> Vec<Object> {
        let closed = self.needed.iter_mut().filter_map(|(id, needed)| Some((id, needed.entry.as_mut()?)));
        let mut emptied = Vec::new();
        for (&id, entry) in self.entries.iter_mut().chain(closed).filter(|(_, entry)| entry.link == old) {
            let _memory = match &entry.object {
                Object::Device => {
                    entry.link = new;
                    continue;
                }
                Object::Adopted(_) | Object::Watch(_) | Object::Stale { .. } => continue,
                Object::Pinned(pinned) => Some(pinned.mapping.clone()),
                _ => None,
            };
            emptied.push((id, std::mem::replace(&mut entry.object, Object::Stale { _memory })));
        }
        dependents_first(emptied, Object::needs)
    }
}
