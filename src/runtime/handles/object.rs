//! What a handle stands for.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::contents::Contents;
use super::covered::Covered;
use super::graph::{Graph, Recorder};
use super::made::{Awaiting, Made};
use super::pinned::Pinned;
use super::place::Place;
use super::uses::Uses;
use super::view::View;
use crate::model::array::is_array;
use crate::model::error::{Error, Result, error};
use crate::model::id::Kind;
use crate::model::kernel::Kernel;
use crate::model::kernel::element::Element;
use crate::model::library::Library;
use crate::model::work::command::Mark;
use crate::model::work::request::Resource;
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::os::memory::Mapping;

#[repr(u64)] // Otherwise the tag would hide in a byte of `Buffer`, and moves would copy slow, overlapping pieces.
pub enum Object {
    Device,
    Stream(Stream),
    /// `None` until it is recorded.
    Event(Option<Recording>),
    Buffer(Buffer),
    Pinned(Pinned),
    /// Pinned memory that belongs to no link, and what a higher layer keeps with it.
    SharedPinned {
        mapping: Arc<Mapping>,
        bytes: u64,
        value: Box<dyn Any + Send>,
    },
    /// Its link has the rest.
    Transfer,
    /// A module lives as long as any handle to it or to one of its kernels.
    Module(Arc<Module>),
    Kernel(Arc<Module>, usize),
    /// `None` if it belongs to no link, and is fired through a queue.
    Watch(Option<Awaited>),
    Adopted(Adopted),
    /// The executor never unloads one.
    Library(Arc<Library>),
    Function(Arc<Library>, usize),
    Made(Box<Made>),
    Result(Box<Awaiting>),
    Recorder(Box<Recorder>),
    Graph(Box<Graph>),
    View(Box<View>),
    /// Something of a higher layer's, such as a pool. Closing the handle drops it, under the lock.
    Extension(Kind, Box<dyn Any + Send>),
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
    /// Where its zeroing ends in the zeroing stream.
    pub zeroed: u64,
    pub uses: Uses,
    /// What the host has said that it holds, since the latest copy or fill into it.
    pub element: Element,
    /// Its number as `Resource::Foreign`, or 0.
    pub foreign: u32,
    /// For a module's variable.
    pub owner: Option<Arc<Module>>,
    /// For a durable buffer, or a durable module's variable.
    pub contents: Option<Arc<Contents>>,
}

impl Buffer {
    pub fn new(address: u64, bytes: u64, owner: Option<Arc<Module>>) -> Self {
        Self {
            address,
            bytes,
            written: Mark::START,
            zeroed: 0,
            uses: Uses::default(),
            element: Element::Any,
            foreign: 0,
            owner,
            contents: None,
        }
    }

    /// The resource that owns its memory: itself, or a variable's module.
    pub fn resource(&self) -> Resource {
        let Self { address, bytes, .. } = *self;
        match &self.owner {
            Some(module) => Resource::Module(module.handle),
            None if self.foreign != 0 => Resource::Foreign(self.foreign),
            None if self.contents.is_some() => Resource::Durable { address, bytes },
            None => Resource::Buffer { address, bytes },
        }
    }

    /// What code gets for `bytes` bytes at a place in it.
    #[inline(always)]
    pub fn pointer_to(&self, place: Place, bytes: u64) -> Result<u64> {
        if is_array(self.address) {
            return Err(has_no_address(place.id));
        }
        place.within("buffer", self.address, self.bytes, bytes)
    }

    /// The latest copy or fill into it, which work on other streams must follow.
    #[inline(always)]
    pub fn written(&self) -> Option<Mark> {
        self.owner.as_ref().map_or(self.written.if_any(), |module| module.written())
    }

    /// Keeps a range that is spoilt on the host's side from outliving a restart.
    pub fn doubt(&self, offset: u64, bytes: u64) {
        if let Some(contents) = &self.contents {
            contents.history.lock().doubt(offset..offset + bytes);
        }
    }

    pub fn set_written(&mut self, mark: Mark) {
        self.element = Element::Any;
        match &self.owner {
            Some(module) => *module.written.get_or_init(|| mark.into()).lock() = mark,
            None => self.written = mark,
        }
    }
}

#[cold]
fn has_no_address(id: u64) -> Error {
    error!(
        InvalidArgument,
        "the buffer ({id:#x}) is an array, which has no address; use a texture or a surface over it"
    )
}

pub struct Module {
    pub handle: u64,
    /// Sorted by name.
    pub kernels: Arc<[Kernel]>,
    /// For each kernel, whether it could leave an address where a later one would find it.
    pub keeps_addresses: Box<[bool]>,
    /// The symbols of its variables, as far as the image gives them.
    pub variables: Vec<String>,
    pub written: OnceLock<Lock<Mark>>,
}

impl Module {
    /// The latest copy or fill into any of its variables. Its kernels use them without naming them, so all follow it.
    pub fn written(&self) -> Option<Mark> {
        self.written.get().map(|mark| *mark.lock())
    }
}

/// Gets `Ok` with the context current, or the loss.
pub type Destructor = Box<dyn FnOnce(Result<()>) + Send + Sync>;

/// An object of the host's own CUDA code, which we destroy before the handles that it needs.
pub struct Adopted {
    pub destructor: Destructor,
    pub needs: Vec<u64>,
}

/// What a watch on a link is waiting for. Watches are kept in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    Mark(Mark),
    Time(Time),
    Loss,
    /// A restart has come to the point where the host is to restore the device.
    Restoring,
    RestartEnd,
}

impl Object {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Device => Kind::Device,
            Self::Stream(_) => Kind::Stream,
            Self::Event(_) => Kind::Event,
            Self::Buffer(_) => Kind::Buffer,
            Self::Pinned(_) | Self::SharedPinned { .. } => Kind::Pinned,
            Self::Transfer => Kind::Transfer,
            Self::Module(_) => Kind::Module,
            Self::Kernel(..) => Kind::Kernel,
            Self::Watch(_) => Kind::Watch,
            Self::Adopted(_) => Kind::Adopted,
            Self::Library(_) => Kind::Library,
            Self::Function(..) => Kind::Function,
            Self::Made(_) => Kind::Object,
            Self::Result(_) => Kind::Result,
            Self::Recorder(_) => Kind::Recorder,
            Self::Graph(_) => Kind::Graph,
            Self::View(view) => view.kind,
            Self::Extension(kind, _) => *kind,
            Self::Image(_) => Kind::Image,
            Self::Stale { .. } => unreachable!("no handle is issued for a stale object"),
        }
    }

    /// The handles whose things must outlive its own.
    pub fn needs(&self) -> Vec<u64> {
        let of_made = |made: &Made| made.needs.iter().map(|&(id, _)| id).collect();
        match self {
            Self::Adopted(adopted) => adopted.needs.clone(),
            Self::Made(made) => of_made(made),
            Self::Result(result) => result.made.as_deref().map_or(Vec::new(), of_made),
            Self::Graph(graph) => graph.held().collect(),
            Self::View(view) => vec![view.buffer],
            _ => Vec::new(),
        }
    }

    /// Drops this reference. Gives what is to be destroyed, if it was the last.
    #[inline(always)]
    pub fn into_unneeded(self) -> Option<Unneeded> {
        Some(Unneeded::Resource(match self {
            Self::Stream(stream) => Resource::Stream(stream.number),
            Self::Event(recording) => Resource::Stamp(recording?.stamp),
            Self::Pinned(Pinned { address, bytes, .. }) => Resource::Pinned { address, bytes },
            Self::Module(module) | Self::Kernel(module, _) | Self::Buffer(Buffer { owner: Some(module), .. }) => {
                Resource::Module(Arc::into_inner(module)?.handle)
            }
            Self::Buffer(buffer @ Buffer { foreign: 1.., .. }) => {
                return Some(Unneeded::Holder(buffer.resource(), Vec::new()));
            }
            Self::Buffer(buffer) => buffer.resource(),
            Self::Adopted(adopted) => return Some(Unneeded::Adopted(adopted)),
            Self::Made(ref it) => return self.as_holder(Resource::Object(it.number)),
            Self::Result(ref it) => return self.as_holder(Resource::Object(it.made.as_ref()?.number)),
            // The executor has nothing under a recorder's number.
            Self::Recorder(it) => {
                return Some(Unneeded::Holder(Resource::Graph(it.number), it.known.into_keys().collect()));
            }
            Self::Graph(ref it) => return self.as_holder(Resource::Graph(it.number)),
            Self::View(ref it) => return self.as_holder(Resource::View(it.number)),
            Self::Device
            | Self::Library(_)
            | Self::Function(..)
            | Self::Transfer
            | Self::Watch(_)
            | Self::Extension(..)
            | Self::SharedPinned { .. }
            | Self::Image(_)
            | Self::Stale { .. } => return None,
        }))
    }

    fn as_holder(&self, resource: Resource) -> Option<Unneeded> {
        Some(Unneeded::Holder(resource, self.needs()))
    }
}

/// What is left to destroy when the last reference has gone.
pub enum Unneeded {
    Resource(Resource),
    Adopted(Adopted),
    /// A library's object, a graph, a view or foreign memory, and the handles that it needs.
    Holder(Resource, Vec<u64>),
}

impl From<Resource> for Unneeded {
    fn from(resource: Resource) -> Self {
        Self::Resource(resource)
    }
}
