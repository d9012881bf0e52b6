//! A pool's constants: durable buffers that the members on each GPU share.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::asset;
use super::ticket::{Source, TicketHandle, wait_for};
use crate::model::allocation::copy_of;
use crate::model::error::{Result, Status, fail};
use crate::model::id::Kind;
use crate::pool::data::asset::Recipe;
use crate::pool::data::ticket::Ticket;
use crate::pool::data::write::Write;
use crate::pool::schedule::Schedule;
use crate::pool::schedule::assets::Copies;
use crate::pool::schedule::member_state::Phase;
use crate::pool::state::{OpenPool, Pool};
use crate::runtime::ops::durable_memory::{self, Contents};
use crate::runtime::ops::{Deadline, close, extension};

/// A new constant's contents pass through the host's memory in such pieces, two at a time.
const PIECE: usize = 16 << 20;

/// Gives the index by which jobs name it.
pub fn alloc(pool: u64, bytes: u64) -> Result<u32> {
    let pool = OpenPool::of(pool)?;
    alloc_by(&pool, bytes, &pool.deadline()?)
}

pub fn holding(id: u64, contents: &[u8]) -> Result<u32> {
    let pool = OpenPool::of(id)?;
    let deadline = &pool.deadline()?;
    let index = alloc_by(&pool, contents.len() as u64, deadline)?;
    let fill = || {
        let mut earlier = None;
        for (at, piece) in contents.chunks(PIECE).enumerate() {
            let ticket = queue(&pool, index, (at * PIECE) as u64, piece, deadline)?;
            earlier.replace(ticket).map_or(Ok(()), |ticket| wait_for(&ticket, deadline, WRITTEN))?;
        }
        earlier.map_or(Ok(()), |ticket| wait_for(&ticket, deadline, WRITTEN))
    };
    fill().map(|()| index).inspect_err(|_| pool.update(|schedule| schedule.assets.close(index)))
}

const WRITTEN: &str = "the pool's members to finish their runs and take the constant";

fn alloc_by(pool: &OpenPool, bytes: u64, deadline: &Deadline) -> Result<u32> {
    let ordinals = Vec::from_iter(pool.lock().members.iter().map(|member| member.ordinal));
    let mut copies: Copies = vec![None; ordinals.len()];
    for (index, ordinal) in ordinals.iter().enumerate() {
        if copies[index].is_none()
            && let Some(contents) = alloc_on(pool, index, bytes, deadline)?
        {
            let shares = |other: usize| other == index || ordinals[other] == *ordinal && !contents.slab.is_mirrored;
            (0..copies.len()).filter(|&other| shares(other)).for_each(|other| copies[other] = Some(contents.clone()));
        }
    }
    asset::add_by(&pool.pool, Recipe::Constant(bytes), copies, deadline)
}

/// Gives `None` if the member is left out.
fn alloc_on(pool: &Pool, index: usize, bytes: u64, deadline: &Deadline) -> Result<Option<Arc<Contents>>> {
    const WHAT: &str = "the pool's members to restart";
    loop {
        let epoch = pool.changed.epoch();
        let is_ready = pool.wait(deadline, WHAT, |schedule| match schedule.members[index].phase {
            Phase::Ready => Some(Ok(true)),
            Phase::Out(_) => Some(schedule.check().map(|()| false)),
            Phase::Opening | Phase::Restarting => None,
        })?;
        if !is_ready {
            return Ok(None);
        }
        let made = durable_memory::alloc_by(pool.members[index].device.load(SeqCst), bytes, deadline).and_then(|id| {
            let contents = durable_memory::contents_of(id);
            let _ = close(id);
            contents
        });
        match made {
            Err(why) if matches!(why.status, Status::DeviceLost | Status::Stale) => {
                deadline.sleep(&pool.changed, epoch, WHAT)?
            }
            made => return made.map(Some),
        }
    }
}

/// The size of an open constant.
pub(super) fn size_of(schedule: &Schedule, index: u32) -> Result<u64> {
    match schedule.assets.get_usable(index).map(|asset| &asset.recipe) {
        Some(&Recipe::Constant(bytes)) => Ok(bytes),
        _ => fail!(InvalidArgument, "the pool has no constant with the index {index}, or it was closed"),
    }
}

/// Gives a ticket's handle.
pub fn write(id: u64, index: u32, offset: u64, bytes: &[u8], timeout_ms: u32) -> Result<u64> {
    let pool = OpenPool::of(id)?;
    let ticket = queue(&pool, index, offset, bytes, &Deadline::new(timeout_ms)?)?;
    extension::insert(pool.owner, Kind::Ticket, TicketHandle::new(ticket, Source::Write(pool), None))
}

/// Makes the constant's writes the parts of one, until `end_write`. Gives a ticket's handle.
pub fn begin_write(id: u64, index: u32) -> Result<u64> {
    let pool = OpenPool::of(id)?;
    let write = prepare(&pool, index, 0, &[])?;
    let ticket = write.ticket.clone();
    pool.update(|schedule| schedule.begin_series(write))?;
    extension::insert(pool.owner, Kind::Ticket, TicketHandle::new(ticket, Source::Write(pool), None))
}

pub fn end_write(id: u64, index: u32) -> Result<()> {
    OpenPool::of(id)?.update(|schedule| schedule.end_series(index))
}

fn prepare(pool: &OpenPool, index: u32, offset: u64, bytes: &[u8]) -> Result<Write> {
    let schedule = pool.lock();
    let (size, count) = (size_of(&schedule, index)?, bytes.len() as u64);
    if offset.checked_add(count).is_none_or(|end| end > size) {
        fail!(InvalidArgument, "{count} bytes at offset {offset} do not fit in the constant {index} of {size} bytes");
    }
    let _claim = schedule.assets.claim(index).expect("it is open");
    drop(schedule);
    let ticket = Arc::new(Ticket::new(pool.keep_open.clone(), Arc::default()));
    Ok(Write { constant: index, offset, bytes: copy_of(bytes)?, ticket, _claim })
}

fn queue(pool: &OpenPool, index: u32, offset: u64, bytes: &[u8], deadline: &Deadline) -> Result<Arc<Ticket>> {
    let write = prepare(pool, index, offset, bytes)?;
    let ticket = write.ticket.clone();
    let mut write = Some(write);
    pool.wait(deadline, "room in the pool's full queue", |schedule| match schedule.check() {
        Ok(()) => write.take_if(|_| schedule.has_room_to_write(index)).map(|write| schedule.admit_write(write)).map(Ok),
        Err(error) => Some(Err(error)),
    })?;
    Ok(ticket)
}
