//! An instance's handles, and what each stands for.

use std::collections::HashMap;
use std::hash::BuildHasherDefault;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::guest::Adopted;
use super::ids::{Ids, missing};
use super::link::Covered;
use super::pool;
use super::transfer::Transfer;
use super::uses::Uses;
use crate::model::command::{Mark, Thing};
use crate::model::element::Element;
use crate::model::error::{Result, fail};
use crate::model::id::{self, IdHasher, Kind};
use crate::model::signature::Kernel;
use crate::os::lock;
use crate::os::memory::Mapping;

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

#[repr(u64)] // With its tag in a byte of a buffer's, it would be copied in slow, overlapping pieces.
pub enum Object {
    Device,
    Stream(Stream),
    /// `None` until it is recorded.
    Event(Option<Recording>),
    Buffer(Buffer),
    Pinned(Pinned),
    /// `None` while a thread is stepping it.
    Transfer(Option<Box<Transfer>>),
    /// A module lives as long as any handle to it or to one of its kernels.
    Module(Arc<Module>),
    Kernel(Arc<Module>, usize),
    /// What the watch is now waiting for.
    Watch(Mark),
    Adopted(Adopted),
    Pooled(pool::Handle),
    /// Making an `Arc<[u8]>` would copy the image, and abort if there were no memory.
    Image(Arc<Vec<u8>>),
    /// From before a restart. A pinned buffer's memory is still the host's.
    Stale {
        _memory: Option<Arc<Mapping>>,
    },
}

#[derive(Clone, Copy)]
pub struct Stream {
    /// Its number in the link.
    pub number: u64,
    pub timeout_ms: u32,
}

#[derive(Clone)]
pub struct Recording {
    pub stamp: u64,
    pub work: Covered,
}

pub struct Buffer {
    pub address: u64,
    pub bytes: u64,
    written: Mark,
    /// Where its zeroing ends in the house stream.
    pub zeroed: u64,
    pub uses: Uses,
    /// What the host has said that it holds, since the latest copy or fill into it.
    pub element: Element,
    /// For a module's variable.
    pub owner: Option<Arc<Module>>,
}

impl Buffer {
    pub fn new(address: u64, bytes: u64, owner: Option<Arc<Module>>) -> Self {
        Self { address, bytes, written: Mark::START, zeroed: 0, uses: Uses::default(), element: Element::Any, owner }
    }

    /// What the executor holds its memory as.
    pub fn thing(&self) -> Thing {
        let Self { address, bytes, .. } = *self;
        self.owner.as_ref().map_or(Thing::Buffer { address, bytes }, |module| Thing::Module(module.handle))
    }

    /// The latest copy or fill into it, which work on other streams must follow.
    #[inline(always)]
    pub fn written(&self) -> Option<Mark> {
        self.owner.as_ref().map_or(self.written.if_any(), |module| module.written())
    }

    pub fn set_written(&mut self, mark: Mark) {
        self.element = Element::Any;
        match &self.owner {
            Some(module) => *lock(module.written.get_or_init(|| mark.into())) = mark,
            None => self.written = mark,
        }
    }
}

pub struct Pinned {
    pub mapping: Arc<Mapping>,
    /// The executor's name for the memory.
    pub address: u64,
    pub bytes: u64,
    /// The latest copy into it on each stream.
    pub written: Vec<Covered>,
}

pub struct Module {
    pub handle: u64,
    /// Sorted by name.
    pub kernels: Arc<[Kernel]>,
    /// For each kernel, whether it could leave an address where a later one would find it.
    pub keeps_addresses: Box<[bool]>,
    pub written: OnceLock<Mutex<Mark>>,
}

impl Module {
    /// The latest copy or fill into any of its variables. Its kernels use them without naming them, so all follow it.
    pub fn written(&self) -> Option<Mark> {
        self.written.get().map(|mark| *lock(mark))
    }
}

impl Object {
    fn kind(&self) -> Kind {
        match self {
            Self::Device => Kind::Device,
            Self::Stream(_) => Kind::Stream,
            Self::Event(_) => Kind::Event,
            Self::Buffer(_) => Kind::Buffer,
            Self::Pinned(_) => Kind::Pinned,
            Self::Transfer(_) => Kind::Transfer,
            Self::Module(_) => Kind::Module,
            Self::Kernel(..) => Kind::Kernel,
            Self::Watch(_) => Kind::Watch,
            Self::Adopted(_) => Kind::Adopted,
            Self::Pooled(handle) => handle.kind(),
            Self::Image(_) => Kind::Image,
            Self::Stale { .. } => unreachable!("nothing is made stale"),
        }
    }

    /// Drops the reference, and gives what nothing needs any more.
    #[inline(always)]
    pub fn into_unneeded(self) -> Option<Remains> {
        Some(Remains::Thing(match self {
            Self::Stream(stream) => Thing::Stream(stream.number),
            Self::Event(recording) => Thing::Stamp(recording?.stamp),
            Self::Pinned(Pinned { address, bytes, .. }) => Thing::Pinned { address, bytes },
            Self::Module(module) | Self::Kernel(module, _) | Self::Buffer(Buffer { owner: Some(module), .. }) => {
                Thing::Module(Arc::into_inner(module)?.handle)
            }
            Self::Buffer(Buffer { address, bytes, .. }) => Thing::Buffer { address, bytes },
            Self::Adopted(adopted) => return Some(Remains::Adopted(adopted)),
            Self::Device
            | Self::Transfer(_)
            | Self::Watch(_)
            | Self::Pooled(_)
            | Self::Image(_)
            | Self::Stale { .. } => return None,
        }))
    }
}

/// What is left to destroy when the last reference has gone.
pub enum Remains {
    Thing(Thing),
    Adopted(Adopted),
}

impl From<Thing> for Remains {
    fn from(thing: Thing) -> Self {
        Self::Thing(thing)
    }
}

/// A host that leaks handles is told so before they have taken the machine's memory.
const MAX_HANDLES: usize = 1 << 22;

pub struct Table {
    pub ids: &'static Ids,
    entries: HashMap<u64, Entry, BuildHasherDefault<IdHasher>>,
    /// Apart from the entries, because few handles have one.
    pub labels: FxHashMap<u64, Box<str>>,
    /// How many adopted objects need each handle, and its entry if it has been closed.
    needed: FxHashMap<u64, (usize, Option<Entry>)>,
}

impl Table {
    pub fn new(ids: &'static Ids) -> Self {
        Self { ids, entries: HashMap::default(), labels: FxHashMap::default(), needed: FxHashMap::default() }
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: Entry) -> Result<u64> {
        if self.entries.len() >= MAX_HANDLES {
            fail!(OutOfMemory, "an instance may have {MAX_HANDLES} open handles; close some");
        }
        let id = self.ids.issue(entry.object.kind())?;
        if self.entries.try_reserve(1).is_err() {
            fail!(OutOfMemory, "there is no memory for more than {} handles; close some", self.entries.len());
        }
        self.entries.insert(id, entry);
        Ok(id)
    }

    #[inline(always)]
    pub fn get(&mut self, id: u64) -> Result<&mut Entry> {
        self.entries.get_mut(&id).ok_or_else(|| missing(self.ids, id))
    }

    #[inline(always)]
    pub fn look(&self, id: u64) -> Result<&Entry> {
        self.entries.get(&id).ok_or_else(|| missing(self.ids, id))
    }

    /// Kills the handle, and gives its entry unless an adopted object still needs it.
    #[inline(always)]
    pub fn close(&mut self, id: u64) -> Result<Option<Entry>> {
        let entry = self.entries.remove(&id).ok_or_else(|| missing(self.ids, id))?;
        if !self.labels.is_empty() {
            self.labels.remove(&id);
        }
        Ok(match self.needed.get_mut(&id) {
            Some((_, closed)) => closed.replace(entry),
            None => Some(entry),
        })
    }

    pub fn need(&mut self, id: u64) {
        self.needed.entry(id).or_default().0 += 1;
    }

    /// Gives the entry, if it was closed and this was the last need of it.
    pub fn unneed(&mut self, id: u64) -> Option<Entry> {
        let (count, _) = self.needed.get_mut(&id)?;
        *count -= 1;
        if *count == 0 { self.needed.remove(&id)?.1 } else { None }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Entry)> {
        self.entries.iter().map(|(&id, entry)| (id, entry))
    }

    pub fn has_device(&self, link: u64) -> bool {
        self.entries.values().any(|entry| entry.link == link && matches!(entry.object, Object::Device))
    }

    /// Empties the table, newest first. A thing is newer than what it needs, so that is also dependents first.
    pub fn drain(&mut self) -> impl Iterator<Item = Entry> + use<> {
        let mut entries = std::mem::take(&mut self.entries);
        entries.extend(self.needed.drain().filter_map(|(id, (_, entry))| Some((id, entry?))));
        // The entries are large, and so stay where they are while their ids are sorted.
        newest_first(entries.keys().map(|&id| (id, id)).collect()).filter_map(move |id| entries.remove(&id))
    }

    /// Moves the devices of the link `old` to `new`, and gives the objects that the restart has emptied, newest first.
    /// Adopted objects stay, because the host may use their other parts until it closes them.
    pub fn make_stale(&mut self, old: u64, new: u64) -> impl Iterator<Item = Object> + use<> {
        let closed = self.needed.iter_mut().filter_map(|(id, (_, entry))| Some((id, entry.as_mut()?)));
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
        newest_first(emptied)
    }
}

pub fn newest_first<T>(mut things: Vec<(u64, T)>) -> impl Iterator<Item = T> {
    things.sort_unstable_by_key(|&(id, _)| std::cmp::Reverse(id::serial(id)));
    things.into_iter().map(|(_, thing)| thing)
}
