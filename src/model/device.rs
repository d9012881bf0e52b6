//! What a GPU is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub ordinal: u32,
    pub name: String,
    pub uuid: String,
    pub memory_bytes: u64,
    pub compute: [u32; 2],
    pub multiprocessors: u32,
    pub warp_size: u32,
    pub max_block_threads: u32,
    pub max_block: [u32; 3],
    pub max_grid: [u32; 3],
    pub max_shared_bytes: u32,
    pub driver_version: u32,
}

/// A driver's version number as people write it: 12040 is "12.4".
pub fn version_name(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
