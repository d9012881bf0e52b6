//! What the schedule knows of each member.

use crate::model::device::DeviceInfo;
use crate::model::error::Error;

#[derive(Default)]
pub enum Phase {
    #[default]
    Opening,
    Ready,
    Restarting,
    Out(Error),
}

/// The memory that a member holds for runs.
#[derive(Default, PartialEq, Eq)]
pub enum Cache {
    #[default]
    Empty,
    Kept,
    Emptying,
}

#[derive(Default)]
pub struct MemberState {
    pub phase: Phase,
    pub info: Option<DeviceInfo>,
    pub ordinal: u32,
    /// The revision of the assets that it has, and whether it is taking on another.
    pub revision: u64,
    pub is_installing: bool,
    /// Batches in flight, and the bytes of their runs.
    pub batches: usize,
    pub bytes: u64,
    /// The serial of the variables' values, which all those runs share.
    pub values: u64,
    pub has_suspect: bool,
    pub cache: Cache,
    /// It has been asked to make its workspaces ahead of need, and has not finished.
    pub must_prepare: bool,
    /// The number of the host's latest trim that it has begun, and ended.
    pub trims_begun: u64,
    pub trims_ended: u64,
    pub blame: u32,
    /// How many times in a row it has been lost in a write.
    pub lost_writes: u32,
    pub successes: u64,
}
