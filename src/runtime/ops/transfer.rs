//! Copies between ordinary memory and a buffer, a piece at a time through staging, so that the CPU's copy of one piece
//! overlaps the GPU's copy of another. A blocking call and an event loop drive the same steps.

mod pinned;

use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

pub use self::pinned::begin_pinned;
use super::copy::across;
use crate::model::error::{Error, Result, error, fail};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::thread;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::place::{Direction, Place};
use crate::runtime::handles::table::Entry;
use crate::runtime::instance::scope::Scope;
use crate::runtime::instance::state::State;
use crate::runtime::instance::{Instance, with};
use crate::runtime::link::copier::{Copier, WORTH_HELP};
use crate::runtime::link::staging::{CHUNK, Extent};
use crate::runtime::link::transfer::{Target, Transfer};
use crate::runtime::link::wait::{Blocker, Poll, Wait};

const SMALLEST_PIECE: u64 = 256 << 10;
/// Pieces of a download in staging at once. It is less than a stream's share, so one that is not being stepped leaves
/// room for another.
const PIECES_AHEAD: usize = 3;
/// A transfer this large would not stay in the cache.
pub(super) const WORTH_STREAMING: u64 = 16 << 20;

enum Next {
    Copy(Extent),
    Wait(Wait),
    Done,
}

enum Advance {
    Copied,
    Blocked(Blocker),
    Done,
}

pub struct Step {
    pub queued: bool,
    pub done: bool,
    pub blocked: bool,
}

/// # Safety
/// `memory` is readable for an upload, or writable for a download, for `bytes` bytes.
pub unsafe fn run(
    stream: u64,
    direction: Direction,
    place: Place,
    memory: NonNull<u8>,
    bytes: u64,
    timeout_ms: u32,
) -> Result<()> {
    Instance::of(stream, Kind::Stream)?;
    // SAFETY: the caller's contract.
    unsafe { run_until(stream, direction, place, memory, bytes, &Deadline::new(timeout_ms)?) }
}

/// # Safety
/// As for `run`.
pub unsafe fn run_until(
    stream: u64,
    direction: Direction,
    place: Place,
    memory: NonNull<u8>,
    bytes: u64,
    deadline: &Deadline,
) -> Result<()> {
    const WHAT: &str = "the copy, and the work before it in the stream";
    let instance = Instance::of(stream, Kind::Stream)?;
    let mut transfer =
        with(stream, Kind::Stream, |scope| Ok(Transfer::new(scope, stream, direction, place, bytes)?.helped(scope)))?;
    let mut drive = || loop {
        // SAFETY: the caller's contract.
        match unsafe { transfer.advance(instance, memory) }? {
            Advance::Done => return Ok(()),
            Advance::Blocked(blocker) => blocker.wait(deadline, WHAT)?,
            // A short copy that never had to wait is let through, even with a timeout of 0.
            Advance::Copied if (CHUNK as u64..bytes).contains(&transfer.copied) && deadline.at.has_passed() => {
                return Err(deadline.missed(WHAT));
            }
            Advance::Copied => {}
        }
    };
    let result = drive();
    if let Err(cause) = &result {
        abandon(transfer, &mut instance.lock(), Some(cause));
    }
    result
}

pub fn begin(stream: u64, direction: Direction, place: Place, bytes: u64) -> Result<u64> {
    with(stream, Kind::Stream, |scope| {
        let transfer = Transfer::new(scope, stream, direction, place, bytes)?.helped(scope);
        transfer.into_handle(scope)
    })
}

/// # Safety
/// `memory` is null, or as for `run`.
pub unsafe fn step(id: u64, memory: *mut u8, slice_us: u32) -> Result<Step> {
    let instance = Instance::of(id, Kind::Transfer)?;
    let end = Time::after(Duration::from_micros(slice_us.into()));
    let taken = instance.lock().scope(id)?.link.transfers.remove(&id);
    let mut transfer = taken.ok_or_else(|| error!(InvalidArgument, "another thread is stepping this transfer"))?;
    let mut drive = || {
        let is_unused = transfer.bytes == 0 || transfer.pinned.is_some();
        let Some(memory) = NonNull::new(memory).or(is_unused.then(NonNull::dangling)) else {
            fail!(InvalidArgument, "`memory` is NULL");
        };
        let mut is_flowing = false;
        loop {
            // SAFETY: the caller's contract.
            let (done, blocked) = match unsafe { transfer.advance(instance, memory) }? {
                Advance::Done => (true, false),
                // A piece has just moved, so the next is probably moments away, and not behind a kernel.
                Advance::Blocked(blocker)
                    if is_flowing && blocker.spin(end.remaining().min(2 * thread::spin_time())) =>
                {
                    continue;
                }
                Advance::Blocked(_) => (false, true),
                Advance::Copied if !is_flowing || transfer.copied == transfer.bytes || !end.has_passed() => {
                    is_flowing = true;
                    continue;
                }
                Advance::Copied => (false, false),
            };
            return Ok(Step { queued: transfer.queued == transfer.bytes, done, blocked });
        }
    };
    let result = drive();
    let mut state = instance.lock();
    // Meanwhile the handle may have been closed, or made stale.
    if let Ok(Entry { object: Object::Transfer, .. }) = state.table.get(id) {
        state.link(transfer.link).transfers.insert(id, transfer);
    } else {
        abandon(transfer, &mut state, None);
    }
    result
}

fn abandon(transfer: Transfer, state: &mut State, cause: Option<&Error>) {
    if let Some(link) = state.links.get_mut(&transfer.link) {
        transfer.abandon(link, &state.table, cause);
    }
}

impl Transfer {
    fn new(scope: &mut Scope<'_>, stream: u64, direction: Direction, place: Place, bytes: u64) -> Result<Self> {
        let number = scope.stream(stream)?.number;
        let address = scope.address_of(place, bytes)?;
        let module = scope.buffer(place.id)?.owner.as_ref().map(Arc::downgrade);
        Ok(Self {
            link: scope.link.key,
            stream,
            direction,
            place,
            bytes,
            queued: 0,
            copied: 0,
            pieces: VecDeque::new(),
            is_piece_spent: false,
            waits_for: None,
            staging: scope.link.staging.memory.clone(),
            helpers: None,
            target: Target { stream: number, address, module },
            durable_end: None,
            pinned: None,
        })
    }

    /// Gives a large one the copier's threads.
    fn helped(self, scope: &mut Scope<'_>) -> Self {
        let is_large = self.bytes >= WORTH_HELP;
        Self { helpers: is_large.then(|| scope.copier.get_or_insert_with(Copier::start).helpers.clone()), ..self }
    }

    fn into_handle(self, scope: &mut Scope<'_>) -> Result<u64> {
        let id = scope.insert(Object::Transfer)?;
        scope.link.transfers.insert(id, self);
        Ok(id)
    }

    /// Queues what it can, and then copies one piece if there is one to copy.
    ///
    /// # Safety
    /// As for `run`.
    unsafe fn advance(&mut self, instance: &Instance, memory: NonNull<u8>) -> Result<Advance> {
        let mut state = instance.lock();
        let mut scope = state.link_scope(self.link)?;
        let next = match self.direction {
            _ if self.pinned.is_some() => self.next_pinned(&mut scope),
            Direction::Up => self.next_up(&mut scope),
            Direction::Down => self.next_down(&mut scope),
        };
        self.waits_for = None;
        let extent = match next? {
            Next::Done => return Ok(Advance::Done),
            Next::Wait(wait) => {
                self.waits_for = Some(wait);
                return Ok(Advance::Blocked(scope.link.blocker(wait)));
            }
            Next::Copy(extent) => extent,
        };
        drop(state);
        // SAFETY: the piece lies within the caller's memory, and the extent within staging, which we keep mapped. The
        // extent is ours alone, and the GPU is not using it: an upload's is not queued yet, and a download's is done.
        unsafe {
            let host = memory.as_ptr().add(self.copied as usize);
            let staged = self.staging.start().add(extent.offset);
            let (from, to) = if self.direction == Direction::Up { (host, staged) } else { (staged, host) };
            match &self.helpers {
                Some(helpers) => helpers.copy(from, to, extent.bytes, self.bytes >= WORTH_STREAMING),
                None => ptr::copy_nonoverlapping(from, to, extent.bytes),
            }
        }
        self.copied += extent.bytes as u64;
        Ok(Advance::Copied)
    }

    fn next_up(&mut self, scope: &mut Scope<'_>) -> Result<Next> {
        if let Some(&(extent, _)) = self.pieces.front() {
            if let Poll::Wait(wait) = self.queue(scope, extent)? {
                return Ok(Next::Wait(wait));
            }
            self.pieces.pop_front();
            scope.link.lease_until_finished(extent);
        }
        if self.queued == self.bytes {
            let unfinished = self.durable_end.filter(|&end| !scope.link.has_finished(end));
            return Ok(unfinished.map_or(Next::Done, |end| Next::Wait(Wait::Mark(end))));
        }
        Ok(match self.take_staging(scope)? {
            Poll::Wait(wait) => Next::Wait(wait),
            Poll::Ready(extent) => {
                self.pieces.push_back((extent, None));
                Next::Copy(extent)
            }
        })
    }

    fn next_down(&mut self, scope: &mut Scope<'_>) -> Result<Next> {
        if std::mem::take(&mut self.is_piece_spent)
            && let Some((extent, _)) = self.pieces.pop_front()
        {
            scope.link.staging.free(extent);
        }
        let mut stalled = None;
        while self.queued < self.bytes && self.pieces.len() < PIECES_AHEAD && stalled.is_none() {
            stalled = self.queue_down(scope)?;
        }
        Ok(match self.pieces.front() {
            Some(&(extent, Some(mark))) if scope.link.has_finished(mark) => {
                scope.link.check_progress(mark.stream)?;
                scope.link.channel.check_download(extent.first_block())?;
                self.is_piece_spent = true;
                Next::Copy(extent)
            }
            Some(&(_, Some(mark))) => Next::Wait(Wait::Mark(mark)),
            _ => stalled.map_or(Next::Done, Next::Wait),
        })
    }

    /// Queues a download's next piece, or says what stops it.
    fn queue_down(&mut self, scope: &mut Scope<'_>) -> Result<Option<Wait>> {
        let extent = match self.take_staging(scope)? {
            Poll::Ready(extent) => extent,
            Poll::Wait(wait) => return Ok(Some(wait)),
        };
        scope.link.channel.expect_download(extent.first_block());
        let stalled =
            self.queue(scope, extent).map(|pushed| if let Poll::Wait(wait) = pushed { Some(wait) } else { None });
        match stalled {
            Ok(None) => self.pieces.push_back((extent, Some(scope.link.mark(extent.stream)))),
            _ => scope.link.staging.free(extent),
        }
        stalled
    }

    fn queue(&mut self, scope: &mut Scope<'_>, extent: Extent) -> Result<Poll<()>> {
        let stream = scope.stream(self.stream)?.number;
        let bytes = extent.bytes as u64;
        let place = Place { offset: self.place.offset + self.queued, ..self.place };
        let staged = scope.link.staging.address + extent.offset as u64;
        let pushed = across(scope, stream, self.direction, place, staged, bytes, self.queued + bytes < self.bytes)?;
        if let Poll::Ready(()) = pushed {
            self.queued += bytes;
            let buffer = scope.buffer(place.id)?;
            if let (Direction::Up, Some(contents)) = (self.direction, &buffer.contents) {
                contents.history.lock().doubt(place.offset + bytes..self.place.offset + self.bytes);
                self.durable_end = buffer.written();
            }
        }
        Ok(pushed)
    }

    fn take_staging(&self, scope: &mut Scope<'_>) -> Result<Poll<Extent>> {
        let stream = scope.stream(self.stream)?.number;
        let link = &mut *scope.link;
        // At least four pieces, so that the two copies overlap.
        let piece = (self.bytes / 4).next_multiple_of(SMALLEST_PIECE).clamp(SMALLEST_PIECE, CHUNK as u64);
        let wanted = piece.min(self.bytes - self.queued) as usize;
        let mut next_lease = link.reap_leases(stream);
        if link.staging.allowance(stream) < wanted {
            link.reap();
            link.requests.flush();
            next_lease = link.reap_leases(stream);
        }
        // Waiting for an earlier piece is better than going on in slivers.
        let is_sliver = link.staging.allowance(stream) < wanted.div_ceil(2) && next_lease.is_some();
        let is_starved = next_lease.is_none() && self.pieces.is_empty();
        let extent = if is_sliver { None } else { link.staging.take(stream, wanted, is_starved) };
        Ok(extent.map_or(Poll::Wait(next_lease.map_or(Wait::Retry, Wait::Mark)), Poll::Ready))
    }
}
