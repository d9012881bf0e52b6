//! The commands that the host puts in a stream's queue.
//!
//! They are serialised. An address or driver handle here is a number that the executor gave out and that means
//! something only to it; nothing points into the host's heap.

mod replay;

use std::ops::Range;

use serde::ser::SerializeTuple;
use serde::{Deserialize, Serialize};

pub use self::replay::Replay;
use super::pointers::Pointers;
use super::{append, as_block};
use crate::model::error::Status;
use crate::model::kernel::shape::Shape;
use crate::model::rows::{Copying, Rows, Way};

/// A point in a stream: everything before `position`, which counts bytes through its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub stream: u64,
    pub position: u64,
}

impl Mark {
    /// No work comes before it. It is smaller than a `None`.
    pub const START: Self = Self { stream: ZEROING_STREAM, position: 0 };
    /// No stream reaches it.
    pub const NEVER: Self = Self { stream: ZEROING_STREAM, position: u64::MAX };

    #[inline(always)]
    pub fn if_any(self) -> Option<Self> {
        (self.position != 0).then_some(self)
    }
}

/// Our own stream, which every link has from the start. It zeroes new buffers.
pub const ZEROING_STREAM: u64 = 0;

/// The staging memory is so many blocks. A copy through it starts at a block that no other copy has.
pub const STAGING_BLOCKS: usize = 768;
pub const STAGING_BLOCK_BYTES: usize = 64 << 10;

/// Set in the address of host memory that the driver refused to pin. Copies work with it, but kernels cannot reach it.
pub const PAGEABLE: u64 = 1 << 62;

pub fn is_pageable(host_address: u64) -> bool {
    host_address & PAGEABLE != 0
}

/// Its shape has passed `Shape::check`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch<'a> {
    pub function: u64,
    pub shape: Shape,
    pub parameters: &'a [u8],
}

/// The function and the shape go as one block of ten words. Number by number, they would be a fifth of a launch's cost.
type Head = [[u8; 4]; 10];

impl Serialize for Launch<'_> {
    #[inline(always)]
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, cluster, is_cooperative } = self.shape;
        let [cx, cy, cz] = cluster.unwrap_or_default();
        let low = self.function as u32;
        let high = (self.function >> 32) as u32;
        let rest = u32::from_le_bytes([cx as u8, cy as u8, cz as u8, is_cooperative.into()]);
        let head: Head = [low, high, gx, gy, gz, bx, by, bz, shared_bytes, rest].map(u32::to_le_bytes);
        let mut pair = serializer.serialize_tuple(2)?;
        pair.serialize_element(&Block(head.as_flattened()))?;
        pair.serialize_element(&Block(self.parameters))?;
        pair.end()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Launch<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (head, parameters) = <(&[u8], &[u8])>::deserialize(deserializer)?;
        let head = Head::try_from(head.as_chunks().0).map_err(serde::de::Error::custom)?;
        let [low, high, gx, gy, gz, bx, by, bz, shared_bytes, rest] = head.map(u32::from_le_bytes);
        let [cx, cy, cz, cooperative] = rest.to_le_bytes().map(u32::from);
        let cluster = (cx != 0).then_some([cx, cy, cz]);
        let is_cooperative = cooperative != 0;
        let shape = Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, cluster, is_cooperative };
        Ok(Self { function: u64::from(high) << 32 | u64::from(low), shape, parameters })
    }
}

impl<'a> Launch<'a> {
    /// Adds it to the bytes of a `Command::Replay`.
    pub fn append_to(&self, commands: &mut Vec<u8>) {
        append(commands, &Command::Launch(*self, Pointers::default()));
    }

    /// The launches among the commands of a `Command::Replay`.
    pub fn each_in(commands: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        Command::each_in(commands)
            .filter_map(|it| if let Command::Launch(launch, _) = it { Some(launch) } else { None })
    }
}

/// A call of a library's function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation<'a> {
    pub function: u64,
    pub purpose: Purpose,
    pub argument_count: u32,
    /// As `lay_out` made them, and then the addresses of its objects and of all that those need.
    #[serde(serialize_with = "as_block")]
    pub parameters: &'a [u8],
    #[serde(borrow)]
    pub pointers: Pointers<'a>,
}

/// What becomes of a function's result and of its failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The result is dropped, and the stream's waits report a failure.
    Launch { changes_objects: bool },
    /// Either is sent to the host under this number, which is also that of an object that it makes.
    Result(u64),
    /// As a launch, in a job's run that began at this position. It is passed over if a command has failed since.
    Step { since: u64 },
}

/// Work for a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command<'a> {
    Launch(#[serde(borrow)] Launch<'a>, #[serde(borrow)] Pointers<'a>),
    Replay(#[serde(borrow)] Replay<'a>),
    /// Like `Call`, but the stream is lent to a thread of the executor's.
    Function(#[serde(borrow)] Invocation<'a>),
    Upload {
        to: u64,
        from: u64,
        bytes: u64,
    },
    Download {
        to: u64,
        from: u64,
        bytes: u64,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: u64,
    },
    /// One of those three, with gaps.
    Pitched(Copying),
    Fill {
        to: u64,
        bytes: u64,
        value: u64,
        value_bytes: u8,
    },
    /// Notes the GPU's time under this number.
    Stamp(u64),
    /// Holds what follows until another stream has reached the mark.
    After(Mark),
    /// The same, for a stamp that the host has recorded in another library's stream.
    AfterStamp(u64),
    /// Lends the stream to the host: the queue's `reached` says when, and its `released` gives it back.
    Call,
    /// Says that a failure on the host's side has spoilt a range.
    Spoil {
        to: u64,
        bytes: u64,
        status: Status,
        message: &'a str,
    },
    /// Gives the extent of the durable buffer or variable that is about to be written, and says whether that write is
    /// a piece of a larger one.
    Durable {
        address: u64,
        bytes: u64,
        has_more: bool,
    },
    /// Takes a range's contents as they are.
    Accept {
        to: u64,
        bytes: u64,
    },
    /// Has the stream's caller capture a graph's steps. It may wait for other functions until the deadline.
    Capture {
        graph: u64,
        deadline: u64,
    },
    /// Launches a graph that has been captured.
    Graph {
        graph: u64,
        #[serde(serialize_with = "as_block")]
        scalars: &'a [u8],
    },
}

impl<'a> Command<'a> {
    /// Those that `append` has written, as far as they can be read.
    pub fn each_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        std::iter::from_fn(move || {
            let command;
            (command, bytes) = postcard::take_from_bytes(bytes).ok()?;
            Some(command)
        })
    }

    /// For a copy or a fill into the GPU's memory: where it writes, and how many bytes.
    pub fn target(&mut self) -> Option<(&mut u64, u64)> {
        match self {
            Self::Upload { to, bytes, .. } | Self::Copy { to, bytes, .. } | Self::Fill { to, bytes, .. } => {
                Some((to, *bytes))
            }
            Self::Pitched(Copying { way: Way::Upload | Way::OnDevice, to, rows, .. }) => {
                Some((to, rows.extent(rows.to)))
            }
            _ => None,
        }
    }

    /// The addresses that a copy or a fill writes, with any gaps between its rows. Empty for any other command.
    pub fn written(&self) -> Range<u64> {
        match *self {
            Self::Fill { to, bytes, .. } => to..to + bytes,
            _ => self.copying().map_or(0..0, Copying::written),
        }
    }

    pub fn is_pageable(&self) -> bool {
        self.copying().is_some_and(|copy| copy.way != Way::OnDevice && is_pageable(copy.to | copy.from))
    }

    /// For a copy of any kind.
    #[inline(always)]
    pub fn copying(&self) -> Option<Copying> {
        let (way, to, from, bytes) = match *self {
            Self::Upload { to, from, bytes } => (Way::Upload, to, from, bytes),
            Self::Download { to, from, bytes } => (Way::Download, to, from, bytes),
            Self::Copy { to, from, bytes } => (Way::OnDevice, to, from, bytes),
            Self::Pitched(copy) => return Some(copy),
            _ => return None,
        };
        Some(Copying { way, to, from, rows: Rows::line(bytes) })
    }

    /// The size of a copy to or from the host that keeps the bus busy for longer than a thread takes to wake.
    #[inline(always)]
    pub fn bulk_bytes(&self) -> Option<u64> {
        const LEAST: u64 = 1 << 20;
        let bytes = self.copying().filter(|copy| copy.way != Way::OnDevice)?.rows.bytes();
        (bytes >= LEAST).then_some(bytes)
    }
}

impl From<Copying> for Command<'_> {
    fn from(copy: Copying) -> Self {
        let Copying { way, to, from, rows: Rows { width: bytes, .. } } = copy;
        match way {
            _ if !copy.rows.is_line() => Self::Pitched(copy),
            Way::Upload => Self::Upload { to, from, bytes },
            Way::Download => Self::Download { to, from, bytes },
            Way::OnDevice => Self::Copy { to, from, bytes },
        }
    }
}

#[derive(Serialize)]
struct Block<'a>(#[serde(serialize_with = "as_block")] &'a [u8]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_come_back_as_they_were_written() {
        let plain = Shape { grid: [u32::MAX, 2, 3], block: [4, 5, 6], shared_bytes: 7 << 20, ..Shape::default() };
        let shapes = [plain, Shape { cluster: Some([1, 2, 4]), ..plain }, Shape { is_cooperative: true, ..plain }];
        let launches = shapes.map(|shape| Launch { function: 0xfedc_ba98_7654_3210, shape, parameters: &[9; 300] });
        let mut bytes = Vec::new();
        launches.iter().for_each(|launch| launch.append_to(&mut bytes));
        assert_eq!(Vec::from_iter(Launch::each_in(&bytes)), launches);
        assert_eq!(Launch::each_in(&[0, 4, 1, 2, 3, 4, 0, 0]).next(), None);
    }
}
