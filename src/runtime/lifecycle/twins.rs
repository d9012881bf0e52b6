//! The thread that makes a link's twins of the durable things: ahead of time on a standby, where it keeps up as they
//! change, and the rest when a restart needs them.

use std::sync::Arc;
use std::time::Duration;

use super::close::close;
use crate::diagnostics::log::log;
use crate::executor::Channel;
use crate::gate;
use crate::model::error::{Error, Result, Status, lost};
use crate::model::id::Kind;
use crate::os::clock::Time;
use crate::os::thread;
use crate::runtime::handles::object::Object;
use crate::runtime::handles::order::newest_first;
use crate::runtime::handles::recipes::{Make, Recipe, Recipes};
use crate::runtime::instance::Instance;
use crate::runtime::instance::state::State;
use crate::runtime::link::phase::Phase;
use crate::runtime::link::twins::{Twin, Twins};

/// A standby lets changes gather for so long.
const PAUSE: Duration = Duration::from_millis(20);
/// It makes an object only once the buffers that this needs have not been written for so long.
const SETTLED_AFTER: Duration = Duration::from_millis(200);
/// A thing that cannot be made in so many tries of a restart goes stale.
const MOST_FAILURES: u32 = 3;

struct Maker {
    instance: &'static Instance,
    key: u64,
    ordinal: u32,
    channel: Arc<Channel>,
}

/// A twin to make, and the twins to make it from.
struct Missing {
    number: u64,
    make: Make,
    ids: Vec<u64>,
    version: u64,
}

/// Starts the link's thread, if it has none and there is anything to make.
pub fn start(instance: &'static Instance, state: &mut State, key: u64) -> Result<()> {
    let Some(link) = state.links.get_mut(&key).filter(|link| link.phase() < Phase::Closing) else { return Ok(()) };
    if !link.twins.is_backstage && state.table.recipes.on(link.ordinal).next().is_some() {
        let maker = Maker { instance, key, ordinal: link.ordinal, channel: link.channel.clone() };
        link.twins.thread = Some(thread::spawn(c"cuhold-twins", move || maker.run())?);
        link.twins.is_backstage = true;
    }
    Ok(())
}

/// For a link that will not take over.
pub fn close_all(instance: &Instance, key: u64) {
    let twins = instance.lock().links.get_mut(&key).map(|link| std::mem::take(&mut link.twins.all)).unwrap_or_default();
    twins.into_values().rev().filter_map(|twin| twin.id).for_each(|id| drop(close(id)));
}

/// The twins that a recipe is to be made from, and the version that this gives; or `None` if one is missing.
fn ingredients(recipe: &Recipe, recipes: &Recipes, twins: &Twins) -> Option<(Vec<u64>, u64)> {
    let ids: Vec<u64> = recipe.needs.iter().map(|need| twins.all.get(need)?.id).collect::<Option<_>>()?;
    // An object may have read its buffers as it was made. Ids and counts only grow, so the sum changes if any does.
    let buffers = recipes.contents_needed_by(recipe);
    let version = buffers.map(|it| it.history.lock().writes).chain(ids.iter().copied()).fold(0, u64::wrapping_add);
    Some((ids, version))
}

/// Whether a twin that a standby made now would be likely to last.
fn is_settled(recipe: &Recipe, recipes: &Recipes) -> bool {
    recipes.contents_needed_by(recipe).all(|contents| {
        let mut history = contents.history.lock();
        history.is_settled() && history.written_at.is_none_or(|time| time.elapsed() >= SETTLED_AFTER)
    })
}

fn has_interrupted_writes(recipe: &Recipe) -> bool {
    recipe.contents.as_ref().is_some_and(|contents| !contents.history.lock().interrupted.is_empty())
}

impl Maker {
    fn run(&self) {
        let outcome = self.open().and_then(|device| {
            let outcome = self.keep_up(device);
            let _ = close(device);
            outcome
        });
        if outcome.is_err() {
            close_all(self.instance, self.key);
        }
        self.instance.lock().link(self.key).twins.outcome = Some(outcome);
        self.instance.changed.ring();
    }

    /// Gives a handle of the link's device.
    fn open(&self) -> Result<u64> {
        loop {
            let epoch = self.instance.changed.epoch();
            gate::check()?;
            let mut state = self.instance.lock();
            let mut scope = state.link_scope(self.key)?;
            if let Some(opened) = scope.link.opened().cloned() {
                return opened.and_then(|()| scope.insert(Object::Device));
            }
            drop(state);
            self.instance.changed.sleep(epoch, Time::NEVER);
        }
    }

    /// Returns when a restart has all the twins that it can have.
    fn keep_up(&self, device: u64) -> Result<()> {
        loop {
            let epoch = self.instance.changed.epoch();
            gate::check()?;
            let (is_due, latest) = {
                let mut state = self.instance.lock();
                (state.link_scope(self.key)?.link.twins.is_due, state.table.recipes.latest)
            };
            self.close_outdated(is_due);
            let is_complete = self.make_missing(device, is_due)?;
            if is_due {
                return self.await_destructors();
            }
            if is_complete {
                self.instance.lock().link(self.key).twins.caught_up_with = latest;
                self.instance.changed.sleep(epoch, Time::NEVER);
            }
            let epoch = self.channel.progress.epoch();
            if !self.instance.lock().link(self.key).twins.is_due {
                self.channel.progress.sleep(epoch, Time::after(PAUSE));
            }
        }
    }

    /// When they are due, that includes the failures, which get another try.
    fn close_outdated(&self, is_due: bool) {
        let mut state = self.instance.lock();
        let State { table, links, .. } = &mut *state;
        let twins = &mut links.get_mut(&self.key).expect("a link outlives its threads").twins;
        let mut outdated = Vec::new();
        for number in Vec::from_iter(twins.all.keys().copied()) {
            let Twin { id, version } = twins.all[&number];
            let recipe = table.recipes.all.get(&number).filter(|&recipe| !has_interrupted_writes(recipe));
            let is_current =
                recipe.and_then(|it| ingredients(it, &table.recipes, twins)).is_some_and(|it| it.1 == version);
            if !is_current || is_due && id.is_none() {
                twins.all.remove(&number);
                outdated.extend(id.map(|id| (id, id)));
            }
        }
        drop(state);
        newest_first(outdated).for_each(|id| drop(close(id)));
    }

    /// Gives `false` if it has left any for later. When they are due, it fails if another try could make more.
    fn make_missing(&self, device: u64, is_due: bool) -> Result<bool> {
        let mut is_complete = true;
        let mut failure = None;
        let mut next = 0;
        while let Some(Missing { number, make, ids, version }) = self.find_missing(next, is_due, &mut is_complete)? {
            next = number + 1;
            let made = make(device, &ids);
            // Only its end can remove what is stuck in a worker.
            if let (Err(why @ Error { status: Status::Timeout, .. }), true) = (&made, self.channel.has_worker()) {
                self.channel.lose(&lost(&why.message));
            }
            let mut state = self.instance.lock();
            state.link(self.key).twins.all.insert(number, Twin { id: made.as_ref().ok().copied(), version });
            match made {
                Ok(_) => state.table.recipes.all.get_mut(&number).into_iter().for_each(|recipe| recipe.failures = 0),
                Err(why) if is_due => failure = failure.or(self.blame(&mut state, number, why)),
                Err(why) => log!(Info, "GPU {}'s standby lacks a durable thing: {}", self.ordinal, why.message),
            }
        }
        failure.map_or(Ok(is_complete), Err)
    }

    /// The first recipe from the number `next` on that can be made now and has no twin, and what to make it from.
    fn find_missing(&self, next: u64, is_due: bool, is_complete: &mut bool) -> Result<Option<Missing>> {
        let mut state = self.instance.lock();
        let scope = state.link_scope(self.key)?;
        let (recipes, twins) = (&scope.table.recipes, &scope.link.twins);
        for (&number, recipe) in recipes.all.range(next..) {
            let is_unfinished = matches!(Kind::of(recipe.handle), Some(Kind::Result | Kind::Recorder));
            let is_wanted = recipe.ordinal == self.ordinal && !is_unfinished;
            // A mirrored copy would fall behind with each write, and the lost worker may still be writing.
            let is_early =
                || recipe.contents.as_ref().is_some_and(|it| it.slab.is_mirrored) || has_interrupted_writes(recipe);
            if !is_wanted || twins.all.contains_key(&number) || !is_due && is_early() {
                continue;
            }
            match ingredients(recipe, recipes, twins) {
                Some(_) if !is_due && !is_settled(recipe, recipes) => *is_complete = false,
                Some((ids, version)) => return Ok(Some(Missing { number, make: recipe.make.clone(), ids, version })),
                None => {}
            }
        }
        Ok(None)
    }

    /// Gives the failure back, unless the recipe has been given up. Memory is given up only when it is gone.
    fn blame(&self, state: &mut State, number: u64, why: Error) -> Option<Error> {
        let recipe = state.table.recipes.all.get_mut(&number)?;
        recipe.failures += 1;
        let what = Kind::of(recipe.handle).map_or("a thing", Kind::noun);
        let why = why.after(format_args!("{what} that is durable could not be made again: "));
        let is_hopeless = match &recipe.contents {
            Some(contents) if recipe.variable.is_none() => contents.is_lost(),
            _ => recipe.failures >= MOST_FAILURES,
        };
        if !is_hopeless || matches!(why.status, Status::Closed | Status::Exiting) {
            return Some(why);
        }
        log!(Error, "GPU {}: {}. It is stale, with all that needs it", self.ordinal, why.message);
        state.table.recipes.abandon(number);
        None
    }

    /// An outdated object's destructor may use buffers that the host is about to be given.
    fn await_destructors(&self) -> Result<()> {
        loop {
            let epoch = self.channel.progress.epoch();
            gate::check()?;
            if self.instance.lock().link_scope(self.key)?.link.objects.closed == 0 {
                return Ok(());
            }
            self.channel.progress.sleep(epoch, Time::after(Duration::from_millis(1)));
        }
    }
}
