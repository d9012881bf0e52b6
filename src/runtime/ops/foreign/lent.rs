//! Lending a buffer to another library.

use super::Visit;
use crate::executor::Local;
use crate::gate;
use crate::model::argument::Tensor;
use crate::model::error::Result;
use crate::model::foreign::Foreign;
use crate::model::work::request::Resource;
use crate::runtime::deadline::Deadline;
use crate::runtime::handles::object::Unneeded;
use crate::runtime::instance::entered::Entered;
use crate::runtime::ops::view::{address_of, place_of};

/// Until this is dropped, the buffer's memory outlives its handle, a restart and a shutdown.
pub struct Lent {
    pub address: u64,
    pub ordinal: u32,
    pub is_read_only: bool,
    buffer: u64,
    owner: Resource,
    /// The other library's stream, and a number for the stamp that is to follow its work.
    user: usize,
    stamp: u64,
    level: Entered,
}

/// Has the foreign stream `user` follow ours.
///
/// # Safety
/// That stream is alive until the loan has been dropped, unless a destructor destroys it in the instance's shutdown.
pub unsafe fn lend(stream: u64, tensor: &Tensor, user: usize, timeout_ms: u32) -> Result<Lent> {
    let (deadline, visit) = (Deadline::new(timeout_ms)?, Visit::begin(stream)?);
    let (level, id) = (visit.level, place_of(tensor)?.id);
    let address = address_of(&level.instance.lock().link_scope(level.link)?, tensor)?;
    let end = visit.issue(Some(id), &deadline)?;
    visit.local.spoilt_at(address).map_or(Ok(()), Err)?;
    // SAFETY: the caller's contract.
    unsafe { visit.local.precede(end, Foreign::Stream(user)) }?;

    let stamp = level.instance.ids.serial()?;
    let mut state = level.instance.lock();
    let scope = state.link_scope(level.link)?;
    let buffer = scope.look_at_buffer(id)?;
    buffer.uses.expose();
    let owner = buffer.resource();
    scope.table.need(id);
    *scope.link.guest.lent.entry(owner).or_default() += 1;
    let (ordinal, is_read_only) = (scope.link.ordinal, matches!(owner, Resource::Durable { .. }));
    Ok(Lent { address, ordinal, is_read_only, buffer: id, owner, user: for_any_thread(user), stamp, level })
}

/// CUDA's default stream waits for each thread's own.
fn for_any_thread(stream: usize) -> usize {
    const LEGACY: usize = 1;
    const PER_THREAD: usize = 2;
    if stream == PER_THREAD { LEGACY } else { stream }
}

impl Drop for Lent {
    /// A library lets go of a tensor as soon as it has queued its last use, so the buffer stays until that has finished.
    fn drop(&mut self) {
        let Self { buffer, owner, user, stamp, level: Entered { instance, generation, link, .. }, .. } = *self;
        if generation != gate::generation() || gate::is_exiting() {
            return;
        }
        let mut state = instance.lock();
        let channel = state.link(link).channel.clone();
        let has_stream = !state.shutdown.as_ref().is_some_and(|shutdown| shutdown.has_destructors);
        state.stream_users += usize::from(has_stream);
        drop(state);
        // SAFETY: `lend`'s contract; and no shutdown has destroyed the stream, or will while this thread is counted.
        let has_stamp = has_stream && unsafe { Local::record_last_use(&channel, stamp, user) };
        let mut state = instance.lock();
        state.stream_users -= usize::from(has_stream);
        let link = state.link(link);
        if has_stamp {
            link.free_after(Unneeded::Holder(Resource::Loan(Some(stamp)), vec![buffer]), &[]);
        } else {
            // The stream may be being captured, into a graph that can use the buffer for as long as the link lasts.
            link.guest.unstamped.push(buffer);
        }
        link.guest.end_loan(owner);
        link.channel.progress.ring();
        if state.shutdown.is_some() {
            state.links.values().for_each(|link| link.channel.progress.ring());
        }
    }
}
