//! What a restart does for durable things: it finds which of them the loss has left whole, has their twins made, and
//! puts those in their places.

use rustc_hash::FxHashMap;

use super::{FailedTry, Restart};
use crate::diagnostics::log::log;
use crate::model::error::{Error, Status};
use crate::model::loss::has_stopped_work;
use crate::os::clock::Time;
use crate::runtime::handles::graph::Need;
use crate::runtime::handles::object::{Buffer, Object};
use crate::runtime::handles::pinned::{Teller, Written};
use crate::runtime::handles::recipes::{Kept, Recipe};
use crate::runtime::handles::table::Entry;
use crate::runtime::instance::state::State;
use crate::runtime::lifecycle::{close, twins};

impl Restart {
    /// Gives up what the loss of the link has not left whole. Says whether a write of that link's may yet land.
    pub(super) fn judge_durables(&self, state: &mut State, lost: u64) -> bool {
        let link = state.link(lost);
        link.judge_durables();
        let has_stray_writes = link.durable.has_stray_writes;
        if has_stray_writes && !link.channel.has_worker() {
            state.table.slabs.clear();
        }
        let recipes = &mut state.table.recipes;
        let is_lost = |recipe: &Recipe| recipe.contents.as_ref().is_some_and(|contents| contents.is_lost());
        let gone = Vec::from_iter(recipes.on(self.ordinal).filter(|(_, it)| is_lost(it)).map(|(number, _)| number));
        if !gone.is_empty() {
            let (ordinal, count) = (self.ordinal, gone.len());
            log!(
                Error,
                "GPU {ordinal}: {count} durable buffers or variables are half-written, spoilt or damaged, and go stale"
            );
        }
        gone.into_iter().for_each(|number| recipes.abandon(number));
        let dropped = streams_that_dropped_writes(state, lost);
        self.gpu(state).dropped_writes += u64::from(!dropped.is_empty());
        note_what_is_kept(state, lost, &dropped);
        has_stray_writes || may_write_pinned(state, lost)
    }

    pub(super) fn await_twins(&self, key: u64) -> Result<(), FailedTry> {
        let mut state = self.instance.lock();
        twins::start(self.instance, &mut state, key)?;
        let link = state.link(key);
        if !link.twins.is_backstage {
            return Ok(());
        }
        link.twins.is_due = true;
        link.channel.progress.ring();
        drop(state);
        self.instance.changed.ring();
        let outcome = |state: &mut State| state.link(key).twins.outcome.take();
        let outcome = self.wait(Time::NEVER, "the durable things to be made again", outcome)?;
        // Only our own wait can tell that the instance is shutting down.
        Ok(outcome.unwrap_or(Ok(())).map_err(|why| Error { status: Status::DeviceLost, ..why })?)
    }
}

/// A link's latest writes to pinned memory, whether that is open or closed.
fn pinned_writes(state: &State, key: u64) -> impl Iterator<Item = &Written> {
    let writes = state.table.all_on(key).flat_map(|(_, object)| match object {
        Object::Pinned(pinned) => &pinned.written[..],
        _ => &[],
    });
    writes.chain(&state.links[&key].closed_writes)
}

/// Whether a lost link's work may yet write to pinned memory, which is the host's to use again after the restart.
fn may_write_pinned(state: &State, lost: u64) -> bool {
    let link = &state.links[&lost];
    !link.channel.check().is_err_and(|loss| has_stopped_work(&loss.message))
        && pinned_writes(state, lost).any(|it| !link.has_run(&it.work))
}

/// The numbers of a lost link's streams that have a write to pinned memory which no wait can now report on.
fn streams_that_dropped_writes(state: &State, lost: u64) -> Vec<u64> {
    let is_dropped = |it: &&Written| it.teller == Teller::Wait && !state.links[&lost].is_settled(it);
    pinned_writes(state, lost).filter(is_dropped).map(|it| it.work.mark.stream).collect()
}

/// Copies what twins are to take over, from the handles of a link that is lost.
fn note_what_is_kept(state: &mut State, lost: u64, dropped: &[u64]) {
    let table = &mut state.table;
    if table.recipes.all.is_empty() {
        return;
    }
    let mut kept = Vec::new();
    for (id, entry) in table.iter().filter(|(_, entry)| entry.link == lost) {
        match &entry.object {
            Object::Stream(stream) => {
                kept.push((id, Some(stream.number), Kept { timeout_ms: stream.timeout_ms, ..Kept::default() }))
            }
            Object::Buffer(Buffer { element, uses, contents: Some(_), .. }) => {
                kept.push((id, None, Kept { element: *element, has_escaped: uses.has_escaped(), ..Kept::default() }));
            }
            _ => {}
        }
    }
    for (id, stream, kept) in kept {
        if let Some(recipe) = table.recipes.of_handle(id) {
            recipe.kept = kept;
            if stream.is_some_and(|stream| dropped.contains(&stream)) {
                recipe.dropped_download_on = lost;
            }
        }
    }
}

/// Gives the twins of the link that is taking over to the handles of the originals, which have just gone stale.
pub(super) fn bring_on_twins(state: &mut State, key: u64) {
    let link = state.link(key);
    link.twins.is_backstage = false;
    let ordinal = link.ordinal;
    let twins = std::mem::take(&mut link.twins.all);
    let recipes = &mut state.table.recipes;
    let has_twin = |number| twins.get(&number).is_some_and(|twin| twin.id.is_some());
    for lacking in Vec::from_iter(recipes.on(ordinal).map(|(number, _)| number).filter(|&it| !has_twin(it))) {
        recipes.abandon(lacking);
    }
    let mut renamed = FxHashMap::default();
    let mut spare = Vec::new();
    for (number, twin) in twins.into_iter().filter_map(|(number, twin)| Some((number, twin.id?))) {
        // Also for one that is closed, and kept for another. It must let go of its needs by their new names.
        if let Ok(entry) = state.table.get(twin) {
            rename_needs(&mut entry.object, &renamed);
        }
        let Some(&Recipe { handle: id @ 1.., kept, .. }) = state.table.recipes.all.get(&number) else {
            // Nothing says who had a closed buffer's address.
            if let Ok(Entry { object: Object::Buffer(buffer), .. }) = state.table.look(twin) {
                buffer.uses.expose();
            }
            spare.push(twin);
            continue;
        };
        let Ok(entry) = state.table.replace(id, twin) else { continue };
        renamed.insert(twin, id);
        match &mut entry.object {
            Object::Stream(stream) => stream.timeout_ms = kept.timeout_ms,
            Object::Buffer(buffer) => {
                buffer.element = kept.element;
                if kept.has_escaped {
                    buffer.uses.expose();
                }
            }
            _ => {}
        }
        state.publish_name(id);
    }
    for twin in spare.into_iter().rev() {
        if let Ok(Some(entry)) = state.table.close(twin) {
            close::discard(state, twin, entry);
        }
    }
}

fn rename_needs(object: &mut Object, renamed: &FxHashMap<u64, u64>) {
    let rename = |id| renamed.get(&id).copied().unwrap_or(id);
    match object {
        Object::Made(made) => made.needs.iter_mut().for_each(|(need, _)| *need = rename(*need)),
        Object::View(view) => view.buffer = rename(view.buffer),
        Object::Graph(graph) => {
            graph.needs = graph.needs.iter().map(|need| Need { id: rename(need.id), ..need.clone() }).collect();
        }
        _ => {}
    }
}
