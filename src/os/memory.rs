//! Mappings of our own.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, SealFlags};

use super::fork::{Uninherited, Withheld};
use super::lock::Lock;
use super::plug_standard_streams;
use super::private::largest_file;
use crate::model::error::{Bytes, Error, Result, error, fail};

/// Zeroed, page-aligned memory. A forked child gets fresh zeros at the same address, so it can neither change the
/// parent's pages nor, by copy-on-write, part the parent from pages that a GPU is using.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
    /// Set for shared memory, and where the kernel cannot wipe.
    withheld: Option<Withheld>,
    /// What another process can map it by, until that has been sent.
    file: Lock<Option<Uninherited>>,
}

// SAFETY: a mapping only hands out its address; those who use the memory do their own synchronising.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

fn shortage(bytes: usize, why: impl Into<io::Error>) -> Error {
    let (bytes, why) = (Bytes(bytes as u64), why.into());
    error!(OutOfMemory, "could not map {bytes} of host memory: {why}; check the limits on memory and descriptors")
}

/// A file in memory that has no name, and whose size no one can change: a shorter file would crash those who map it.
pub fn sealed_file(bytes: usize) -> Result<OwnedFd> {
    if bytes as u64 > largest_file() {
        let bytes = Bytes(bytes as u64);
        let limit = Bytes(largest_file());
        fail!(OutOfMemory, "could not share {bytes} with a process: `ulimit -f` allows files of {limit}");
    }
    plug_standard_streams();
    let make = || {
        let file = fs::memfd_create("cuhold", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, bytes as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL).map(|()| file)
    };
    make().map_err(|why| shortage(bytes, why))
}

impl Mapping {
    fn map(bytes: usize, kind: i32, file: RawFd) -> Result<Self> {
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, kind, file, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED);
        let start = start.ok_or_else(|| shortage(bytes, io::Error::last_os_error()))?;
        Ok(Self { start: start.cast(), bytes, withheld: None, file: Lock::default() })
    }

    pub fn new(bytes: usize) -> Result<Self> {
        Self::private(bytes)
            .map(|mapping| if mapping.advise(libc::MADV_WIPEONFORK) { mapping } else { mapping.withhold() })
    }

    pub(super) fn private(bytes: usize) -> Result<Self> {
        Self::map(bytes.max(1), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    fn withhold(mut self) -> Self {
        self.advise(libc::MADV_DONTFORK);
        self.withheld = Some(Withheld::range(self.start().addr(), self.bytes));
        self
    }

    /// Memory that can be given to one other process.
    pub fn shared(bytes: usize) -> Result<Self> {
        let file = Uninherited::from(sealed_file(bytes.max(1))?);
        Self::of_file(&file).inspect(|mapping| *mapping.file.lock() = Some(file))
    }

    /// The whole of a file that `sealed_file` made.
    pub fn of_file(file: impl AsFd) -> Result<Self> {
        let bytes = fs::fstat(&file).map_err(|why| shortage(0, why))?.st_size as usize;
        Self::map(bytes, libc::MAP_SHARED, file.as_fd().as_raw_fd()).map(Self::withhold)
    }

    pub fn take_file(&self) -> Option<Uninherited> {
        self.file.lock().take()
    }

    /// Huge pages make pinning and copying cheaper.
    pub fn for_pinning(self) -> Self {
        self.advise(libc::MADV_HUGEPAGE);
        self
    }

    /// Has its page faults now, if the kernel can do that.
    pub fn populate(&self) {
        self.advise(libc::MADV_POPULATE_WRITE);
    }

    /// Makes a write through this mapping fault. Others of the same memory stay as they are.
    pub fn forbid_writes(&self) {
        // SAFETY: the range is this mapping, and a write to it was already the writer's own unsafe business.
        unsafe { libc::mprotect(self.start().cast(), self.bytes, libc::PROT_READ) };
    }

    /// Puts `bytes` at its start.
    pub fn holding(self, bytes: &[u8]) -> Self {
        assert!(bytes.len() <= self.bytes);
        // SAFETY: the mapping is large enough, and no one else has it yet.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.start(), bytes.len()) };
        self
    }

    /// Says whether the kernel took it.
    fn advise(&self, advice: i32) -> bool {
        // SAFETY: the range is this mapping, and no advice that we give changes its contents in this process.
        unsafe { libc::madvise(self.start().cast(), self.bytes, advice) == 0 }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// # Safety
    /// Nothing writes to the mapping while the result is used.
    pub unsafe fn contents(&self) -> &[u8] {
        // SAFETY: the range is mapped and initialised, and the caller's contract covers the rest.
        unsafe { std::slice::from_raw_parts(self.start(), self.bytes) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.withheld.as_ref().is_none_or(Withheld::release) {
            // SAFETY: this is the range that `map` mapped, and its only owner is going.
            unsafe { libc::munmap(self.start().cast(), self.bytes) };
        }
    }
}

/// Memory that any number of executors can be given, in this process or in others.
pub struct Shareable {
    pub mapping: Arc<Mapping>,
    file: Uninherited,
}

impl Shareable {
    pub fn new(bytes: usize) -> Result<Self> {
        let file = Uninherited::from(sealed_file(bytes.max(1))?);
        Ok(Self { mapping: Arc::new(Mapping::of_file(&file)?.for_pinning()), file })
    }

    /// The same memory at another address, since the driver pins an address only once in a process. If it `is_sent`, it
    /// can be given to one other process.
    pub fn alias(&self, is_sent: bool) -> Result<Mapping> {
        let alias = Mapping::of_file(&self.file)?.for_pinning();
        if is_sent {
            plug_standard_streams();
            let file = self.file.as_fd().try_clone_to_owned().map_err(|why| shortage(alias.bytes, why))?;
            *alias.file.lock() = Some(file.into());
        }
        Ok(alias)
    }
}

/// The machine's memory, which bounds what can be pinned.
pub fn physical_bytes() -> u64 {
    // SAFETY: sysconf has no preconditions.
    unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES) as u64).saturating_mul(libc::sysconf(libc::_SC_PAGESIZE) as u64) }
}
