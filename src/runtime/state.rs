//! What an instance's lock covers, and the view of it that one call works in.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::copier::Copier;
use super::ids::{Ids, check_kind};
use super::link::Link;
use super::listener::Listener;
use super::pool::Pool;
use super::restart::Gpu;
use super::settings::Settings;
use super::shutdown::{Report, Shutdown};
use super::table::{Buffer, Entry, Module, Object, Pinned, Recording, Stream, Table};
use super::transfer::Transfer;
use crate::model::error::{Error, Result, error};
use crate::model::id::{self, Kind};
use crate::model::signature::Kernel;
use crate::os::thread::Thread;

pub struct State {
    /// The instance's id until its shutdown has completed, and then 0.
    pub owner: u64,
    pub settings: Arc<Settings>,
    pub table: Table,
    pub links: BTreeMap<u64, Box<Link>>,
    /// By ordinal.
    pub gpus: BTreeMap<u32, Gpu>,
    pub copier: Option<Copier>,
    /// Each pool that has not ended, and its thread.
    pub pools: Vec<(Arc<Pool>, Thread)>,
    pub listeners: Vec<Listener>,
    /// The thread of the latest link, pool or listener that ended before shutdown, for the next to join.
    pub last_keeper: Option<Thread>,
    /// How many of the host's threads are compiling.
    pub compiles: usize,
    /// What links that have ended left in this process for good.
    pub abandoned: u64,
    /// Set when shutdown begins.
    pub shutdown: Option<Shutdown>,
    /// The id and report of this slot's latest instance whose shutdown ended with no one waiting.
    pub unread_report: Option<(u64, Report)>,
}

impl State {
    pub fn new(ids: &'static Ids, owner: u64, settings: Arc<Settings>) -> Self {
        Self {
            owner,
            settings,
            table: Table::new(ids),
            links: BTreeMap::new(),
            gpus: BTreeMap::new(),
            copier: None,
            pools: Vec::new(),
            listeners: Vec::new(),
            last_keeper: None,
            compiles: 0,
            abandoned: 0,
            shutdown: None,
            unread_report: None,
        }
    }

    pub fn check_open(&self, instance: u64) -> Result<()> {
        if self.owner == instance && self.shutdown.is_none() { Ok(()) } else { Err(shut_down()) }
    }

    /// For a link's own threads, and others that it waits for: it stays until they have ended.
    pub fn link(&mut self, key: u64) -> &mut Link {
        self.links.get_mut(&key).expect("a link outlives its threads")
    }

    /// Whether no device handle refers to the link, or ever will. One that has made way for its replacement is still
    /// wanted, though it is being taken down.
    pub fn is_unwanted(&self, key: u64) -> bool {
        let link = &self.links[&key];
        link.is_retired || self.shutdown.is_some() || matches!(link.opened, Some(Err(_)))
    }

    /// The link of an open device handle, lost or not, and what is known of its GPU.
    pub fn device(&mut self, id: u64) -> Result<(&mut Link, &mut Gpu)> {
        let Entry { link, ordinal, .. } = *self.table.get(id)?;
        self.links.get_mut(&link).map(Box::as_mut).zip(self.gpus.get_mut(&ordinal)).ok_or_else(shut_down)
    }

    /// The link of an open handle.
    #[inline(always)]
    pub fn scope(&mut self, id: u64) -> Result<Scope<'_>> {
        let key = self.table.get(id)?.link;
        self.link_scope(key)
    }

    /// Like `scope` and then `Scope::stream`, for a stream's id, but with one lookup.
    #[inline(always)]
    pub fn stream_scope(&mut self, id: u64) -> Result<(Scope<'_>, Stream)> {
        match *self.table.get(id)? {
            Entry { link, object: Object::Stream(stream), .. } => Ok((self.link_scope(link)?, stream)),
            Entry { link, .. } => self.link_scope(link).and(Err(stale())),
        }
    }

    /// A link that is not lost or shutting down.
    #[inline(always)]
    pub fn link_scope(&mut self, key: u64) -> Result<Scope<'_>> {
        // A key is a serial number, so one older than the instance was an earlier instance's.
        if self.shutdown.is_some() || self.owner == 0 || key < id::serial(self.owner) {
            return Err(shut_down());
        }
        let link = self.links.get_mut(&key).filter(|link| !link.is_retired).ok_or_else(stale)?;
        link.check()?;
        Ok(Scope { settings: &self.settings, table: &mut self.table, link, copier: &mut self.copier })
    }
}

#[cold]
pub fn shut_down() -> Error {
    error!(Closed, "the instance was shut down")
}

#[cold]
pub fn stale() -> Error {
    error!(Stale, "the handle was made before its device was restarted, and its contents are gone; make a new one")
}

#[inline(always)]
fn check_link(id: u64, kind: Kind, entry: &Entry, link: &Link) -> Result<()> {
    if entry.link == link.key { Ok(()) } else { Err(misplaced(id, kind, entry.ordinal, link.ordinal)) }
}

#[cold]
fn misplaced(id: u64, kind: Kind, theirs: u32, ours: u32) -> Error {
    if theirs == ours {
        return stale();
    }
    error!(
        InvalidArgument,
        "{} ({id:#x}) belongs to another device, GPU {theirs}; this call is on GPU {ours}",
        kind.noun()
    )
}

/// A healthy link, and the handles of its instance.
pub struct Scope<'a> {
    pub settings: &'a Settings,
    pub table: &'a mut Table,
    pub link: &'a mut Link,
    pub copier: &'a mut Option<Copier>,
}

/// Defines a lookup that checks that a handle is open, of the right kind, and of this link.
macro_rules! lookup {
    ($name:ident: $kind:ident $fields:tt => $value:expr, $type:ty) => {
        #[inline(always)]
        pub fn $name(&mut self, id: u64) -> Result<$type> {
            match self.object(id, Kind::$kind)? {
                Object::$kind $fields => Ok($value),
                _ => unreachable!("an id has the kind of its object"),
            }
        }
    };
}

impl Scope<'_> {
    pub fn insert(&mut self, object: Object) -> Result<u64> {
        self.table.insert(Entry { link: self.link.key, ordinal: self.link.ordinal, object })
    }

    #[inline(always)]
    pub fn object(&mut self, id: u64, kind: Kind) -> Result<&mut Object> {
        check_kind(id, kind)?;
        let entry = self.table.get(id)?;
        check_link(id, kind, entry, self.link)?;
        Ok(&mut entry.object)
    }

    /// Like `object`, for a caller that needs several at once.
    #[inline(always)]
    pub fn look(&self, id: u64, kind: Kind) -> Result<&Object> {
        check_kind(id, kind)?;
        let entry = self.table.look(id)?;
        check_link(id, kind, entry, self.link)?;
        Ok(&entry.object)
    }

    #[inline(always)]
    pub fn look_at_buffer(&self, id: u64) -> Result<&Buffer> {
        let Object::Buffer(buffer) = self.look(id, Kind::Buffer)? else { unreachable!("it is a buffer's id") };
        Ok(buffer)
    }

    lookup!(stream: Stream(stream) => stream, &mut Stream);
    lookup!(event: Event(recording) => recording, &mut Option<Recording>);
    lookup!(buffer: Buffer(buffer) => buffer, &mut Buffer);
    lookup!(pinned: Pinned(pinned) => pinned, &mut Pinned);
    lookup!(transfer: Transfer(transfer) => transfer, &mut Option<Box<Transfer>>);
    lookup!(module: Module(module) => module, &Arc<Module>);
    lookup!(kernel_info: Kernel(module, index) => &module.kernels[*index], &Kernel);
}
