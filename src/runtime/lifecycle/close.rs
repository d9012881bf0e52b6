//! Closing a handle. The handle dies at once, and what it stood for goes once no work can use it.

use crate::executor;
use crate::gate;
use crate::model::error::{Result, Status, fail};
use crate::model::id::Kind;
use crate::model::work::request::Resource;
use crate::runtime::handles::ids::never_issued;
use crate::runtime::handles::object::{Adopted, Awaited, Buffer, Object, Unneeded};
use crate::runtime::handles::order::newest_first;
use crate::runtime::handles::table::Entry;
use crate::runtime::instance::Instance;
use crate::runtime::instance::state::State;
use crate::runtime::link::Link;
use crate::runtime::link::phase::Phase;

/// At exit it succeeds without doing anything, as it does for a handle that a forked child has inherited.
pub fn close(id: u64) -> Result<()> {
    if id == 0 || gate::is_exiting() {
        return Ok(());
    }
    let kind = Kind::of(id).ok_or_else(|| never_issued(id))?;
    if kind == Kind::Instance {
        fail!(InvalidArgument, "{id:#x} is an instance; end it with cuhold_shutdown");
    }
    let instance = match Instance::of(id, kind) {
        Err(error) if error.status == Status::Exiting => return Ok(()),
        found => found?,
    };
    if instance.ids.is_inherited(id) {
        return Ok(());
    }
    let mut state = instance.lock();
    match state.table.close(id)? {
        Some(Entry { link, object: Object::Watch(awaited), .. }) => {
            cancel_watch(instance, &mut state, id, link, awaited);
        }
        Some(entry) => discard(&mut state, id, entry),
        None => {}
    }
    Ok(())
}

fn cancel_watch(instance: &Instance, state: &mut State, id: u64, link: u64, awaited: Option<Awaited>) {
    state.watch_actions.remove(&id);
    let (Some(link), Some(awaited)) = (state.links.get_mut(&link), awaited) else { return };
    link.watches.cancel(awaited, id);
    // A closing link's notifier ends with its last watch.
    if link.phase() >= Phase::Closing {
        link.channel.progress.ring();
    }
    // A restart may be waiting to hear from whoever made the watch.
    if let (Awaited::Restoring, Some(gpu)) = (awaited, state.gpus.get_mut(&link.ordinal)) {
        gpu.restorers.retain(|restorer| restorer.watch != id);
        instance.changed.ring();
    }
}

/// Destroys what a closed handle stood for, once the work so far that could use it has finished.
pub fn discard(state: &mut State, id: u64, Entry { link, mut object, .. }: Entry) {
    let Some(link) = state.links.get_mut(&link) else { return };
    let marks = match object {
        Object::Transfer => {
            if let Some(transfer) = link.transfers.remove(&id) {
                transfer.abandon(link, &state.table, None);
            }
            return;
        }
        Object::Device
        | Object::Event(None)
        | Object::Watch(_)
        | Object::Extension(..)
        | Object::SharedPinned { .. }
        | Object::Image(_)
        | Object::Library(_)
        | Object::Function(..)
        | Object::Stale { .. } => return,
        // A shortcut for the path below, when there is no work. It makes a warm allocation and close much cheaper.
        Object::Buffer(Buffer { address, bytes, foreign: 0, owner: None, contents: None, .. }) if link.is_idle() => {
            let resource = Resource::Buffer { address, bytes };
            link.requests.collect();
            link.note_closed(resource);
            link.requests.destroy(resource);
            link.requests.flush();
            return;
        }
        Object::Stream(stream) => vec![link.mark(stream.number)],
        Object::Event(Some(ref recording)) => vec![recording.work.mark],
        Object::Made(ref made) => link.mark_uses(&made.uses),
        Object::Graph(ref graph) => link.mark_uses(&graph.uses),
        Object::View(ref view) => match state.table.look_at_needed(view.buffer) {
            Ok(Entry { object: Object::Buffer(buffer), .. }) => link.mark_uses(&buffer.uses),
            _ => link.mark_all(),
        },
        Object::Recorder(_) => Vec::new(),
        Object::Result(ref result) => {
            link.results.forget(result.number);
            vec![result.end]
        }
        Object::Buffer(ref buffer @ Buffer { owner: None, .. }) => {
            let mut marks = link.mark_uses(&buffer.uses);
            marks.extend(link.failure_marks(buffer.resource()));
            marks
        }
        Object::Pinned(ref mut pinned) => {
            link.keep_writes(std::mem::take(&mut pinned.written));
            link.mark_all()
        }
        Object::Buffer(_) | Object::Module(_) | Object::Kernel(..) | Object::Adopted(_) => link.mark_all(),
    };
    link.requests.collect();
    if let Some(unneeded) = object.into_unneeded() {
        link.free_after(unneeded, &marks);
    }
    link.requests.flush();
}

/// For an object that has been destroyed: destroys in turn what has been closed, and was kept only for it.
pub fn let_go(state: &mut State, needs: &[u64]) {
    let unneeded = needs.iter().filter_map(|&id| Some((id, (id, state.table.unneed(id)?)))).collect();
    for (id, entry) in newest_first(unneeded) {
        discard(state, id, entry);
    }
}

/// Does that for the objects that the link's executor has destroyed.
pub fn let_go_for_objects(state: &mut State, key: u64) {
    while let link = state.link(key)
        && let Some(resource) = link.requests.destroyed_objects.pop()
    {
        link.objects.closed -= 1;
        let needs = link.objects.dying.remove(&resource).unwrap_or_default();
        if let Resource::Foreign(number) = resource
            && let Some(Some(lender)) = link.foreign.remove(&number)
        {
            give_back(link, lender);
        }
        let_go(state, &needs);
    }
}

/// Borrowed memory that a stranded kernel may yet write is never given back, since its owner would use it again.
fn give_back(link: &mut Link, lender: Adopted) {
    if executor::is_stranded_here(link.ordinal) {
        link.guest.adopted -= 1;
        link.guest.abandoned += 1;
    } else {
        link.free_after(Unneeded::Adopted(lender), &[]);
    }
}
