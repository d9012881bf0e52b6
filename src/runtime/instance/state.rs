//! What an instance's lock covers.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::gpu::Gpu;
use super::scope::Scope;
use super::settings::Settings;
use crate::diagnostics::log::Inbox;
use crate::model::error::{Bytes, Result};
use crate::model::id;
use crate::os::bell::Bell;
use crate::os::thread::Thread;
use crate::runtime::handles::ids::{Ids, shut_down, stale};
use crate::runtime::handles::object::{Buffer, Object, Stream};
use crate::runtime::handles::table::{Entry, Table};
use crate::runtime::link::Link;
use crate::runtime::link::copier::Copier;
use crate::runtime::link::phase::Role;
use crate::runtime::link::tally::Tally;

pub struct State {
    /// The instance's id until its shutdown has completed, and then 0.
    pub owner: u64,
    pub settings: Arc<Settings>,
    pub table: Table,
    /// By key.
    pub links: BTreeMap<u64, Box<Link>>,
    /// By ordinal.
    pub gpus: BTreeMap<u32, Gpu>,
    pub copier: Option<Copier>,
    /// What to do when each watch fires, by its id. A watch is cancelled by removing this.
    pub watch_actions: FxHashMap<u64, Action>,
    pub dependents: Vec<Dependent>,
    pub listeners: Vec<Listener>,
    /// The latest of the instance's threads to end before shutdown. The next to end joins it.
    pub last_thread: Option<Thread>,
    /// How many of the host's threads are compiling.
    pub compiles: usize,
    /// How many threads are using another library's stream to end a loan. Any link may have adopted that stream, so a
    /// shutdown takes none down meanwhile.
    pub stream_users: usize,
    /// What links that have ended left in this process for good.
    pub abandoned: u64,
    /// Set when shutdown begins.
    pub shutdown: Option<Shutdown>,
    /// The id and report of this slot's latest instance whose shutdown ended with no one waiting.
    pub unread_report: Option<(u64, Report)>,
}

pub type Action = Box<dyn FnOnce(Result<()>) + Send>;

/// A higher layer's thread, such as a pool's, which shutdown waits for.
pub struct Dependent {
    pub key: u64,
    pub thread: Thread,
    /// Called with no lock held, if a shutdown's deadline passes first.
    pub give_up: Arc<dyn Fn() + Send + Sync>,
}

/// A listener of the log. It stays until its function has returned for the last time.
pub struct Listener {
    pub inbox: Arc<Inbox>,
    pub thread: Thread,
}

/// A shutdown that has begun.
pub struct Shutdown {
    pub left_open: u64,
    /// Calls that are waiting for it. With none, the last of our threads to end concludes it.
    pub waiters: usize,
    /// A deadline has passed, so no more of the host's functions may start.
    pub is_overdue: bool,
    /// It has adopted objects to destroy, which may be another library's streams.
    pub has_destructors: bool,
}

/// What a shutdown has done.
#[derive(Default)]
pub struct Report {
    pub left_open: u64,
    pub contexts: u64,
    pub destroyed: Tally,
    pub adopted: u64,
    pub abandoned: u64,
    pub remaining: u64,
}

impl State {
    pub fn new(ids: &'static Ids, changed: &'static Bell, owner: u64, settings: Arc<Settings>) -> Self {
        Self {
            owner,
            settings,
            table: Table::new(ids, changed),
            links: BTreeMap::new(),
            gpus: BTreeMap::new(),
            copier: None,
            watch_actions: FxHashMap::default(),
            dependents: Vec::new(),
            listeners: Vec::new(),
            last_thread: None,
            compiles: 0,
            stream_users: 0,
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

    /// Whether no device handle refers to the link, or ever will. One that is closed early, to make way for its
    /// replacement, is still wanted until that has taken over.
    pub fn is_unwanted(&self, key: u64) -> bool {
        let link = &self.links[&key];
        link.role == Role::Retired || self.shutdown.is_some() || link.has_failed_to_open()
    }

    /// Whether the handle is a twin, or serves to make one. The host never sees those.
    pub fn is_hidden(&self, entry: &Entry) -> bool {
        self.links.get(&entry.link).is_some_and(|link| link.twins.is_backstage)
    }

    /// Gives a stream's, a graph's or a durable buffer's id and label to the messages of losses, and to the timeline.
    pub fn publish_name(&self, id: u64) {
        let Ok(Entry { link, ordinal, object }) = self.table.look(id) else { return };
        let Some(link) = self.links.get(link) else { return };
        let label = self.table.labels.get(&id).map_or("", |label| label);
        let name = || if label.is_empty() { format!("{id:#x}") } else { format!("{label:?}") };
        let mut names = link.channel.names.lock();
        match object {
            Object::Stream(stream) => {
                if let Some(named) = names.streams.get_mut(&stream.number) {
                    named.queue.name_track(*ordinal, id, label);
                    (named.id, named.label) = (id, label.to_owned());
                }
            }
            &Object::Buffer(Buffer { address, bytes, owner: None, contents: Some(_), .. }) => {
                names.durables.insert(address..address + bytes.max(1), format!("{} ({})", name(), Bytes(bytes)));
            }
            Object::Graph(graph) => names.graphs.get_mut(&graph.number).into_iter().for_each(|it| it.name = name()),
            _ => {}
        }
    }

    pub fn is_shutdown_overdue(&self) -> bool {
        self.shutdown.as_ref().is_some_and(|shutdown| shutdown.is_overdue)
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
            Entry { link, .. } => {
                self.link_scope(link)?;
                Err(stale())
            }
        }
    }

    /// A link that is not lost or shutting down.
    #[inline(always)]
    pub fn link_scope(&mut self, key: u64) -> Result<Scope<'_>> {
        // A key is a serial number, so one older than the instance was an earlier instance's.
        if self.shutdown.is_some() || self.owner == 0 || key < id::serial(self.owner) {
            return Err(shut_down());
        }
        let link = self.links.get_mut(&key).filter(|link| link.role != Role::Retired).ok_or_else(stale)?;
        link.check()?;
        Ok(Scope { settings: &self.settings, table: &mut self.table, link, copier: &mut self.copier })
    }
}
