//! What the host is told of a lost device.

/// The most streams that the cause of a loss names.
pub const MAX_SUSPECTS: usize = 3;

/// The cause of a loss ends with one of these.
pub const RESTART_ADVICE: &str = " Restart the device to go on";
pub const PROCESS_ADVICE: &str = " In in-process mode only a new process can go on";

/// The cause of a loss, for those who do not restart the device themselves.
pub fn without_advice(cause: &str) -> &str {
    cause.trim_end_matches(RESTART_ADVICE).trim_end_matches(PROCESS_ADVICE)
}

/// How the cause of a fault begins.
pub const FAULT: &str = "the GPU faulted with";

/// Whether the GPU stopped all of the lost context's work by itself.
pub fn has_stopped_work(cause: &str) -> bool {
    cause.contains(FAULT)
}

/// Whether the GPU's memory cannot be trusted after a loss. The driver does not say which part of it.
pub fn damages_memory(cause: &str) -> bool {
    ["CUDA_ERROR_ECC_UNCORRECTABLE", "CUDA_ERROR_CONTAINED"].iter().any(|fault| cause.contains(fault))
}

/// A stream that had unfinished work at a loss.
#[derive(Clone)]
pub struct Suspect {
    pub stream: u64,
    pub label: String,
    /// Its first unfinished kernel or function; or empty, if it had only other work.
    pub kernel: String,
    pub running_ms: u64,
}
