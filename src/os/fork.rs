//! What a forked child does not inherit.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use once_cell::race::OnceRef;

use super::clock::Time;
use super::lock::{Lock, rank};

/// Words that are zero again in a forked child.
#[derive(Default)]
#[repr(C)]
pub struct Wiped {
    pub generation: AtomicU32,
    pub is_exiting: AtomicBool,
    pub exit_has_waited: AtomicBool,
    withheld: AtomicPtr<List>,
    /// How many threads are forking, and how many are in `between_forks`.
    forks: AtomicU32,
    pauses: AtomicU32,
    pub openings: SlowCalls,
    pub compiles: SlowCalls,
    /// Their sum is the number of driver calls under way.
    pub calls: [Count; 16],
}

impl Wiped {
    /// Names every field, so that a new one cannot be forgotten.
    fn wipe(&self) {
        let Self { generation, is_exiting, exit_has_waited, withheld, forks, pauses, openings, compiles, calls } = self;
        [generation, forks, pauses].iter().for_each(|word| word.store(0, Relaxed));
        [is_exiting, exit_has_waited].iter().for_each(|flag| flag.store(false, Relaxed));
        for SlowCalls { count, awaited_until } in [openings, compiles] {
            count.store(0, Relaxed);
            awaited_until.store(0, Relaxed);
        }
        calls.iter().for_each(|count| count.0.store(0, Relaxed));
        withheld.store(ptr::null_mut(), Relaxed);
    }
}

/// The calls of one kind that are under way, and the latest time until which exit waits for one.
#[derive(Default)]
pub struct SlowCalls {
    pub count: AtomicU32,
    pub awaited_until: AtomicU64,
}

/// It has cache lines of its own, so that changing it slows no other thread.
#[derive(Default)]
#[repr(align(128))]
pub struct Count(pub AtomicU32);

static WIPED: OnceRef<'static, Wiped> = OnceRef::new();

/// The kernel wipes the page, which covers `_Fork` and a bare `clone`. The handler covers kernels that cannot.
pub fn wiped() -> &'static Wiped {
    WIPED.get_or_init(|| {
        // SAFETY: the child's handler is async-signal-safe, and this library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel chooses the address. The page is zeroed, aligned and never unmapped.
        unsafe {
            let page = libc::mmap(ptr::null_mut(), size_of::<Wiped>(), access, kind, -1, 0);
            if page == libc::MAP_FAILED {
                return Box::leak(Box::default());
            }
            libc::madvise(page, size_of::<Wiped>(), libc::MADV_WIPEONFORK);
            &*page.cast()
        }
    })
}

/// What this process keeps from its children. A fork takes no lock, which could deadlock with the host's own handlers:
/// entries are reused and never freed, so the child can walk them whatever other threads were doing.
#[derive(Debug, Default)]
struct List {
    earlier: AtomicPtr<List>,
    first: AtomicPtr<Entry>,
    unused: Lock<Vec<&'static Entry>, { rank::UNINHERITED }>,
}

/// Memory that the kernel leaves out of a child, which maps zeros there so that old pointers stay harmless; or a
/// descriptor, which the child closes.
#[derive(Debug)]
struct Entry {
    start: AtomicUsize,
    /// `UNUSED`, `DESCRIPTOR`, or the memory's size.
    bytes: AtomicUsize,
    next: Option<&'static Entry>,
}

const UNUSED: usize = 0;
const DESCRIPTOR: usize = usize::MAX;

impl List {
    fn first(&self) -> Option<&'static Entry> {
        // SAFETY: the pointer is null, or came from a box that is never freed.
        unsafe { self.first.load(Acquire).as_ref() }
    }
}

fn withheld() -> &'static List {
    let list = &wiped().withheld;
    if list.load(Acquire).is_null() {
        // Leak checkers do not look in the page, so each list is also in a chain that starts here.
        static ALL: AtomicPtr<List> = AtomicPtr::new(ptr::null_mut());
        let new: &List = Box::leak(Box::default());
        new.earlier.store(ALL.swap(ptr::from_ref(new).cast_mut(), AcqRel), Relaxed);
        let _ = list.compare_exchange(ptr::null_mut(), ptr::from_ref(new).cast_mut(), AcqRel, Acquire);
    }
    // SAFETY: the pointer came from a box that is never freed.
    unsafe { &*list.load(Acquire) }
}

#[derive(Debug)]
pub(super) struct Withheld(&'static Entry, &'static List);

impl Withheld {
    pub fn range(start: usize, bytes: usize) -> Self {
        let list = withheld();
        let mut unused = list.unused.lock();
        let entry = unused.pop().unwrap_or_else(|| {
            let entry: &Entry =
                Box::leak(Box::new(Entry { start: 0.into(), bytes: UNUSED.into(), next: list.first() }));
            list.first.store(ptr::from_ref(entry).cast_mut(), Release);
            entry
        });
        entry.start.store(start, Relaxed);
        entry.bytes.store(bytes, Release);
        Self(entry, list)
    }

    /// Takes it off the list, once. Gives `false` in a forked child, which must not close or unmap it.
    pub fn release(&self) -> bool {
        let is_ours = ptr::eq(self.1, withheld());
        if is_ours {
            self.0.bytes.store(UNUSED, Release);
            self.1.unused.lock().push(self.0);
        }
        is_ours
    }
}

/// A descriptor that forked children do not keep.
#[derive(Debug)]
pub struct Uninherited(ManuallyDrop<OwnedFd>, Withheld);

impl From<OwnedFd> for Uninherited {
    fn from(descriptor: OwnedFd) -> Self {
        let withheld = Withheld::range(descriptor.as_raw_fd() as usize, DESCRIPTOR);
        Self(ManuallyDrop::new(descriptor), withheld)
    }
}

impl Uninherited {
    /// # Safety
    /// The number is an open descriptor, which nothing else owns.
    pub unsafe fn from_number(number: c_int) -> Self {
        // SAFETY: the caller's contract.
        unsafe { OwnedFd::from_raw_fd(number) }.into()
    }

    pub fn number(&self) -> c_int {
        self.0.as_raw_fd()
    }
}

impl AsFd for Uninherited {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        if self.1.release() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

// The child's own pointer to the list is wiped before its handler runs.
thread_local!(static PARENTS: Cell<Option<&'static List>> = const { Cell::new(None) });

/// How long a fork and `between_forks` wait for each other. The host's own handlers could make that a deadlock.
const PATIENCE: Duration = Duration::from_secs(1);

fn await_zero(count: &AtomicU32, end: Time) {
    while count.load(SeqCst) != 0 && !end.has_passed() {
        std::thread::sleep(Duration::from_micros(10));
    }
}

/// Runs `brief` while no other thread forks. A child would keep a descriptor or a mapping that has been made and is not
/// withheld yet, or that is being closed.
pub fn between_forks<T>(brief: impl FnOnce() -> T) -> T {
    struct Pause;
    impl Drop for Pause {
        fn drop(&mut self) {
            wiped().pauses.fetch_sub(1, SeqCst);
        }
    }
    wiped().pauses.fetch_add(1, SeqCst);
    let _pause = Pause;
    await_zero(&wiped().forks, Time::after(PATIENCE));
    brief()
}

extern "C" fn before_fork() {
    let wiped = WIPED.get();
    PARENTS.set(wiped.map(|_| withheld()));
    let Some(Wiped { forks, pauses, .. }) = wiped else { return };
    let end = Time::after(PATIENCE);
    forks.fetch_add(1, SeqCst);
    // It is the fork that gives way, so that a stream of them cannot keep the children from connecting.
    while pauses.load(SeqCst) != 0 && !end.has_passed() {
        forks.fetch_sub(1, SeqCst);
        await_zero(pauses, end);
        forks.fetch_add(1, SeqCst);
    }
}

extern "C" fn in_parent() {
    if PARENTS.take().is_some() {
        wiped().forks.fetch_sub(1, SeqCst);
    }
}

/// Maps zeros over a range if all of it is free. If it is not, Linux before 4.17 puts them elsewhere, where they could
/// take part of another range: it knows no `MAP_FIXED_NOREPLACE`, and acts as if `is_exact` were false.
fn fill_hole(start: usize, bytes: usize, is_exact: bool) {
    let exactly = if is_exact { libc::MAP_FIXED_NOREPLACE } else { 0 };
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | exactly;
    // SAFETY: without `MAP_FIXED` the mapping replaces nothing, and only that new mapping is unmapped.
    unsafe {
        let mapped = libc::mmap(start as *mut _, bytes, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0);
        if mapped != libc::MAP_FAILED && mapped.addr() != start {
            libc::munmap(mapped, bytes);
        }
    }
}

extern "C" fn in_child() {
    for entry in std::iter::successors(PARENTS.take().and_then(List::first), |entry| entry.next) {
        match (entry.bytes.load(Acquire), entry.start.load(Relaxed)) {
            (UNUSED, _) => {}
            // SAFETY: the descriptor's owner never uses it in a child.
            (DESCRIPTOR, descriptor) => _ = unsafe { libc::close(descriptor as i32) },
            (bytes, start) => fill_hole(start, bytes, true),
        }
    }
    if let Some(wiped) = WIPED.get() {
        wiped.wipe();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::Mapping;

    fn mapped_bytes() -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmSize:").nth(1);
        kibibytes.unwrap().parse::<usize>().unwrap() << 10
    }

    #[test]
    fn a_range_that_is_taken_is_left_alone_and_nothing_is_mapped_elsewhere() {
        // So much that other tests' mappings are lost in it.
        const TRIES: usize = 256;
        let taken = Mapping::private(256 << 20).unwrap().holding(b"kept");
        let before = mapped_bytes();
        for is_exact in [true, false] {
            (0..TRIES).for_each(|_| fill_hole(taken.start().addr(), taken.bytes(), is_exact));
            assert!(mapped_bytes() < before + taken.bytes() * TRIES / 2);
            // SAFETY: nothing writes to it.
            assert!(unsafe { taken.contents() }.starts_with(b"kept"));
        }
    }
}
