//! Whether a thread of this process is bringing in memory, as it is while it loads or compiles code.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};

use super::thread;

/// How many page faults the thread has had, and whether it is waiting for the disk.
pub fn activity(thread: u32) -> Option<(u64, bool)> {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).ok()?;
    // The thread's name comes before the fields, and may hold anything.
    let fields: Vec<&str> = status.rsplit(')').next()?.split_whitespace().collect();
    let [state, _, _, _, _, _, _, minor, _, major, ..] = fields[..] else { return None };
    Some((minor.parse::<u64>().ok()? + major.parse::<u64>().ok()?, state == "D"))
}

/// The page faults of each of cuhold's threads but the caller. That covers the threads that they start, which take
/// their names.
pub struct OurFaults(BTreeMap<u32, u64>);

impl OurFaults {
    pub fn now() -> Self {
        let own = thread::id();
        let faults = |entry: DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok().filter(|&id| id != own)?;
            let is_ours = fs::read(entry.path().join("comm")).ok()?.starts_with(b"cuhold-");
            is_ours.then(|| activity(id))?.map(|(faults, _)| (id, faults))
        };
        Self(fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(faults).collect())
    }

    /// How many are new. A thread that has ended counts for nothing.
    pub fn since(&self, earlier: &Self) -> u64 {
        self.0.iter().map(|(id, faults)| faults.saturating_sub(*earlier.0.get(id).unwrap_or(&0))).sum()
    }
}
