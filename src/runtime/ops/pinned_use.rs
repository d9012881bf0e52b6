//! What a command that uses a pinned buffer must follow, and what it leaves for later ones.

use std::ops::Range;

use crate::model::error::Result;
use crate::model::id::Kind;
use crate::model::kernel::parameter::Access;
use crate::model::work::command::Command;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::pinned::{Pinned, Teller, Written};
use crate::runtime::handles::table::Table;
use crate::runtime::instance::scope::Scope;
use crate::runtime::link::wait::Poll;

/// One that the caller has checked. It may be closed, if a graph or an object needs it.
fn find(table: &mut Table, id: u64) -> Result<&mut Pinned> {
    let Object::Pinned(pinned) = &mut table.get_needed(id)?.object else { unreachable!("its link is alive") };
    Ok(pinned)
}

/// Has the stream follow the copies into a range, which is not empty, before a command that uses it.
///
/// A spoilt pinned buffer that is open, or given to a graph, is also cleared once the host has heard of every failure
/// in it. The host may since have overwritten it, which we cannot see.
pub fn make_way(scope: &mut Scope<'_>, stream: u64, id: u64, range: Range<u64>) -> Result<Poll<()>> {
    let (link, is_within_reach) = (&*scope.link, scope.table.is_within_reach(id));
    let Pinned { address, bytes, ref written, ref copies, .. } = *find(scope.table, id)?;
    let after = Vec::from_iter(copies.overlapping(range).map(|(_, &end)| end));
    let accepts = link.channel.has_spoilt() && is_within_reach && written.iter().all(|it| link.is_settled(it));
    Ok(scope.link.push(stream, &after, accepts.then_some(Command::Accept { to: address, bytes })))
}

/// For a copy into the range, which has just been queued.
pub fn note_copy(scope: &mut Scope<'_>, stream: u64, id: u64, range: Range<u64>, teller: Teller) -> Result<()> {
    let is_quiet = find(scope.table, id)?.written.iter().all(|it| scope.link.has_finished(it.work.mark));
    let end = scope.link.mark(stream);
    let copies = &mut find(scope.table, id)?.copies;
    if is_quiet {
        copies.clear();
    }
    copies.insert(range, end);
    note_write(scope, stream, id, teller)
}

/// For code that may write to it, which has just been queued.
pub fn note_write(scope: &mut Scope<'_>, stream: u64, id: u64, teller: Teller) -> Result<()> {
    let mut written = std::mem::take(&mut find(scope.table, id)?.written);
    written.retain(|it| (it.work.mark.stream, it.teller) != (stream, teller) && !scope.link.is_settled(it));
    written.push(Written { work: scope.link.cover(stream), teller });
    find(scope.table, id)?.written = written;
    Ok(())
}

/// Has `push` queue a kernel or a function that is given these handles, of which only pinned buffers matter here.
pub fn around_code(
    scope: &mut Scope<'_>,
    stream: u64,
    given: impl Iterator<Item = (u64, Access)>,
    push: impl FnOnce(&mut Scope<'_>) -> Poll<()>,
) -> Result<Poll<()>> {
    let pinned = Vec::from_iter(given.filter(|&(id, _)| Kind::Pinned.is_of(id)));
    for &(id, _) in &pinned {
        if let Poll::Wait(wait) = make_way(scope, stream, id, 0..u64::MAX)? {
            return Ok(Poll::Wait(wait));
        }
    }
    let pushed = push(scope);
    if let Poll::Ready(()) = pushed {
        for (id, _) in pinned.into_iter().filter(|&(_, access)| access == Access::Write) {
            note_write(scope, stream, id, Teller::Wait)?;
        }
    }
    Ok(pushed)
}
