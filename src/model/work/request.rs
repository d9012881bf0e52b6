//! What the host asks of an executor outside any stream, and the replies. They are serialised, as commands are.

use serde::{Deserialize, Serialize};

use crate::model::array::{Array, is_array};
use crate::model::attribute::Attribute;
use crate::model::device::DeviceInfo;
use crate::model::kernel::{Kernel, Preferences};
use crate::model::library::Library;
use crate::model::limits::Limits;

/// Work outside any stream. Each has one reply. Those marked * come with a region of memory, and those
/// marked + with a descriptor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    /// * Always first. The region is the staging memory. For a watchdog, the end of every command is reported.
    Open {
        ordinal: u32,
        is_watched: bool,
        /// It is to make room for streams and graphs at once.
        reserves_slots: bool,
        limits: Limits,
    },
    /// * The region is the stream's queue.
    CreateStream {
        stream: u64,
        priority: i32,
    },
    /// Answered by `Reply::Memory` if there is not enough.
    Allocate {
        bytes: u64,
    },
    /// Likewise.
    AllocateArray(Array),
    /// * The region is the description of a view of the memory at `address`. The answer has so many words.
    MakeView {
        number: u64,
        address: u64,
        words: usize,
    },
    /// Memory for another executor to read, as `Resource::Foreign`. Its descriptor comes with the reply.
    MakeBridge {
        number: u32,
        bytes: u64,
    },
    /// + What another executor has made so, perhaps on another GPU.
    MapBridge {
        number: u32,
        bytes: u64,
    },
    /// Memory for durable buffers, at the address `wish` if that is free. Its descriptor comes with the reply.
    /// Answered by `Reply::Memory` if there is not enough, and by `Unsupported` if the driver cannot share memory.
    MakeSlab {
        key: u64,
        wish: u64,
        bytes: u64,
    },
    /// + What another executor has made, at the same address.
    MapSlab {
        key: u64,
        address: u64,
        bytes: u64,
    },
    /// + The descriptor is host memory. The slab is a copy of that, and what is copied into it is copied back there.
    MirrorSlab {
        wish: u64,
        bytes: u64,
    },
    /// + The descriptor is host memory, to which all that is copied into this variable is copied back.
    MirrorVariable {
        module: u64,
        address: u64,
        bytes: u64,
    },
    /// * The region is the memory to pin. If it `is_read_only`, the region is a mapping that no one else uses.
    Pin {
        bytes: u64,
        is_read_only: bool,
    },
    /// * The region is the image and a NUL. The caller stops waiting at `deadline`, on the monotonic clock.
    Load {
        deadline: u64,
    },
    /// * The region is the library's path, and a name that leads to its file now, each with a NUL. A worker that is
    ///   still loading it at `deadline` is lost.
    LoadLibrary {
        deadline: u64,
    },
    /// * The region is the name of one of the module's variables, and a NUL.
    Global {
        module: u64,
    },
    /// * The region is the graph's steps. `Command::Capture` does the rest.
    AddGraph {
        graph: u64,
    },
    /// Where kernels find pinned memory.
    Mapped {
        address: u64,
    },
    /// With `threads` 0, for the best size of block.
    Occupancy {
        function: u64,
        threads: u32,
        shared_bytes: u32,
    },
    Attribute(Attribute),
    /// The priority that the driver gave a stream.
    Priority {
        stream: u64,
    },
    Prefer {
        function: u64,
        wish: Preferences,
    },
    Memory,
    /// Gives the driver back the memory that no buffer has.
    Trim,
    Elapsed {
        start: u64,
        end: u64,
    },
    /// Sent only once no queued work uses the resource.
    Destroy(Resource),
    /// Always last.
    Close,
}

impl Request {
    pub fn has_descriptor(self) -> bool {
        matches!(
            self,
            Self::MapBridge { .. } | Self::MapSlab { .. } | Self::MirrorSlab { .. } | Self::MirrorVariable { .. }
        )
    }
}

/// The number of the request to open.
pub const OPEN: u64 = 0;

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Opened { info: Box<DeviceInfo>, staging: u64, free_stalls: bool },
    Made(Resource),
    Loaded(Resource, Vec<Kernel>),
    Library(Box<Library>),
    Memory { total: u64, free: u64 },
    Elapsed { milliseconds: f32 },
    Range { address: u64, bytes: u64 },
    Occupancy { threads: u32, blocks: u32 },
    Number(i64),
    Words(Vec<u64>),
    Closed { unfreed_blocks: u64 },
}

impl Reply {
    /// Whether a sound executor could have given this reply. The host relies on all that is checked here.
    pub fn fits(&self, request: Request) -> bool {
        let is_range = |address: u64, bytes: u64| address.checked_add(bytes).is_some();
        match (request, self) {
            (Request::Open { ordinal, .. }, Self::Opened { info, staging, .. }) => {
                info.ordinal == ordinal && *staging < 1 << 63
            }
            (Request::CreateStream { stream, .. }, Self::Made(resource)) => *resource == Resource::Stream(stream),
            (Request::Allocate { bytes: asked }, &Self::Made(Resource::Buffer { address, bytes }))
            | (Request::Pin { bytes: asked, .. }, &Self::Made(Resource::Pinned { address, bytes })) => {
                bytes == asked && is_range(address, bytes)
            }
            (Request::AllocateArray(array), &Self::Made(Resource::Buffer { address, bytes })) => {
                bytes == array.rows().bytes() && is_array(address) && is_range(address, bytes)
            }
            (
                Request::MakeBridge { bytes: asked, .. } | Request::MapBridge { bytes: asked, .. },
                &Self::Range { address, bytes },
            ) => bytes == asked && is_range(address, bytes),
            (Request::MakeView { words, .. }, Self::Words(given)) => given.len() == words,
            (
                Request::MakeSlab { bytes, .. } | Request::MirrorSlab { bytes, .. },
                &Self::Made(Resource::Slab(address)),
            ) => is_range(address, bytes),
            (Request::MapSlab { address, .. }, Self::Made(resource)) => *resource == Resource::Slab(address),
            (Request::Load { .. }, Self::Loaded(Resource::Module(_), kernels)) => kernels.iter().all(Kernel::is_sound),
            (Request::LoadLibrary { .. }, Self::Library(library)) => library.is_sound(),
            (Request::Global { .. } | Request::Mapped { .. }, &Self::Range { address, bytes }) => {
                is_range(address, bytes)
            }
            (Request::Occupancy { .. }, Self::Occupancy { .. })
            | (Request::Allocate { .. } | Request::AllocateArray(_) | Request::Memory, Self::Memory { .. })
            | (Request::MakeSlab { .. } | Request::MirrorSlab { .. }, Self::Memory { .. })
            | (Request::Elapsed { .. }, Self::Elapsed { .. })
            | (Request::Trim | Request::MirrorVariable { .. } | Request::Destroy(_), Self::Done)
            | (Request::Attribute(_) | Request::Priority { .. }, Self::Number(_))
            | (Request::AddGraph { .. } | Request::Prefer { .. }, Self::Done)
            | (Request::Close, Self::Closed { .. }) => true,
            _ => false,
        }
    }

    pub fn made(&self) -> Option<Resource> {
        match self {
            Self::Made(resource) | Self::Loaded(resource, _) => Some(*resource),
            _ => None,
        }
    }
}

/// Something that the executor holds until it is told to destroy it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Resource {
    Stream(u64),
    Stamp(u64),
    Module(u64),
    /// What a library's function made, by the number of that call.
    Object(u64),
    Graph(u64),
    /// A texture, a surface or a tensor map.
    View(u64),
    /// Memory that is not from our heap, by the link's number for it: another library's, or a bridge to another executor.
    Foreign(u32),
    /// Another library's use of a buffer. It is destroyed only once this stamp in that library's stream has passed or,
    /// with none, all the context's work so far has finished.
    Loan(Option<u64>),
    Buffer {
        address: u64,
        bytes: u64,
    },
    /// Memory for durable buffers, by its address.
    Slab(u64),
    /// The host places these in slabs. The executor only follows failures through them.
    Durable {
        address: u64,
        bytes: u64,
    },
    Pinned {
        address: u64,
        bytes: u64,
    },
}
