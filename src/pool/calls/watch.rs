//! Watches on a pool, a connection and their tickets. The pool's or the connection's own thread fires them.

use std::sync::Arc;

use super::ticket::{Source, TicketHandle};
use crate::model::error::Result;
use crate::model::id::Kind;
use crate::pool::served::client::OpenRemote;
use crate::pool::state::OpenPool;
use crate::runtime::ops::extension;
use crate::runtime::ops::watch::{Action, watch_by_queue};

/// Watches a ticket for its result.
pub fn watch_ticket(id: u64, action: Action) -> Result<u64> {
    let parts = |handle: &TicketHandle| (handle.source.clone(), handle.ticket.clone());
    let (source, ticket) = extension::look(id, Kind::Ticket, parts)?;
    let pool = match source {
        Source::Run(pool) | Source::Write(pool) => pool,
        Source::Remote(remote, slot) => return remote.watch_ticket(&ticket, slot, action),
    };
    let watch = make(pool, action)?;
    ticket.add_watch(watch);
    Ok(watch)
}

/// Watches a pool for room in its queue.
pub fn watch_room(id: u64, action: Action) -> Result<u64> {
    let pool = OpenPool::of(id)?;
    let watch = make(pool.clone(), action)?;
    pool.update(|schedule| schedule.watches.room.push(watch));
    Ok(watch)
}

/// Watches a pool for the next loss of a member, or else for the next restart. This does not keep the pool open.
pub fn watch_members(id: u64, is_for_loss: bool, action: Action) -> Result<u64> {
    let pool = OpenPool::of(id)?;
    let watch = watch_by_queue(pool.owner, action)?;
    let watches = &mut pool.lock().watches;
    if is_for_loss { &mut watches.loss } else { &mut watches.restart }.push(watch);
    Ok(watch)
}

/// Watches a connection for its end, or else for room in its share of the pool.
pub fn watch_remote(id: u64, is_for_loss: bool, action: Action) -> Result<u64> {
    OpenRemote::of(id)?.watch_connection(is_for_loss, action)
}

/// The watch keeps the pool open until it has fired, or is cancelled.
fn make(pool: Arc<OpenPool>, action: Action) -> Result<u64> {
    let owner = pool.owner;
    let action = move |result| {
        action(result);
        drop(pool);
    };
    watch_by_queue(owner, Box::new(action))
}
