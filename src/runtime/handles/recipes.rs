//! How to make an instance's durable things again.
//!
//! What a recipe makes on a standby or a replacement is a *twin*. It has a handle of its own, which the host never
//! sees, until the restart puts it in the place of the original.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::contents::Contents;
use crate::model::error::Result;
use crate::model::kernel::element::Element;
use crate::os::bell::Bell;

/// Gets a handle of the device, and the twins of what the recipe needs. Gives the new twin. It may wait.
pub type Make = Arc<dyn Fn(u64, &[u64]) -> Result<u64> + Send + Sync>;

pub struct Recipe {
    pub make: Make,
    /// Their numbers.
    pub needs: Vec<u64>,
    /// Whether what it makes may depend on the contents of those that are buffers.
    pub reads_needs: bool,
    /// For a buffer, or for a variable's value.
    pub contents: Option<Arc<Contents>>,
    /// For a variable's value or a kernel's preferences: its name. It needs only its module, and the two live and die
    /// together.
    pub variable: Option<Vec<u8>>,
    pub ordinal: u32,
    /// 0 if it has none, or that is closed. For an object that is being made, its call's result.
    pub handle: u64,
    pub kept: Kept,
    /// For a stream: the keys of the latest link whose loss dropped a copy of its to pinned memory, and of the latest
    /// whose loss a wait on it has told of. The host reads pinned memory without a call, so only a wait can warn it.
    pub dropped_download_on: u64,
    pub told_of: u64,
    /// How many tries of restarts in a row it has failed in.
    pub failures: u32,
    needed_by: usize,
}

/// What a twin takes over from the original.
#[derive(Clone, Copy, Default)]
pub struct Kept {
    pub timeout_ms: u32,
    pub element: Element,
    /// A buffer's address may be stored where kernels will find it.
    pub has_escaped: bool,
}

impl Recipe {
    pub fn new(needs: Vec<u64>, make: impl Fn(u64, &[u64]) -> Result<u64> + Send + Sync + 'static) -> Self {
        Self {
            make: Arc::new(make),
            needs,
            reads_needs: true,
            contents: None,
            variable: None,
            ordinal: 0,
            handle: 0,
            kept: Kept::default(),
            dropped_download_on: 0,
            told_of: 0,
            failures: 0,
            needed_by: 0,
        }
    }

    pub fn holding(self, contents: Arc<Contents>) -> Self {
        Self { contents: Some(contents), ..self }
    }

    /// Those that it keeps alive.
    fn holds(&self) -> &[u64] {
        if self.variable.is_some() { &[] } else { &self.needs }
    }
}

pub struct Recipes {
    /// By number. Each but a recorder's has a greater one than those that it needs.
    pub all: BTreeMap<u64, Recipe>,
    numbers: FxHashMap<u64, u64>,
    /// It grows whenever there is a new one to make.
    pub latest: u64,
    /// Rung when a standby has something to catch up with.
    pub changed: &'static Bell,
}

impl Recipes {
    pub fn new(changed: &'static Bell) -> Self {
        Self { all: BTreeMap::new(), numbers: FxHashMap::default(), latest: 0, changed }
    }

    pub fn on(&self, ordinal: u32) -> impl Iterator<Item = (u64, &Recipe)> {
        self.all.iter().filter(move |(_, recipe)| recipe.ordinal == ordinal).map(|(&number, recipe)| (number, recipe))
    }

    /// `None` if the handle is not durable.
    pub fn number_of(&self, id: u64) -> Option<u64> {
        self.numbers.get(&id).copied()
    }

    pub fn of_handle(&mut self, id: u64) -> Option<&mut Recipe> {
        self.all.get_mut(self.numbers.get(&id)?)
    }

    /// Those that it may read as it is made: of the buffers that it needs, and of those under its views.
    pub fn contents_needed_by(&self, recipe: &Recipe) -> impl Iterator<Item = &Contents> {
        let needs = recipe.needs.iter().filter(|_| recipe.reads_needs).filter_map(|need| self.all.get(need));
        let holders =
            needs.filter_map(|need| if need.reads_needs { Some(need) } else { self.all.get(need.needs.first()?) });
        holders.filter_map(|holder| holder.contents.as_deref())
    }

    /// The variables' values and kernels' preferences of the module that has this number.
    pub fn values_in(&self, module: u64) -> impl Iterator<Item = (u64, &Recipe)> {
        let later = self.all.range(module..).map(|(&number, recipe)| (number, recipe));
        later.filter(move |(_, recipe)| recipe.variable.is_some() && recipe.needs == [module])
    }

    /// Gives its number.
    pub fn add(&mut self, ordinal: u32, handle: u64, recipe: Recipe) -> u64 {
        for need in recipe.holds() {
            self.all.get_mut(need).expect("what is needed was just found").needed_by += 1;
        }
        self.latest += 1;
        self.all.insert(self.latest, Recipe { ordinal, handle, ..recipe });
        self.numbers.extend((handle != 0).then_some((handle, self.latest)));
        self.changed.ring();
        self.latest
    }

    /// Gives a module's recipe one for a kernel's preferences, in place of any earlier one.
    pub fn add_preferences(&mut self, name: &str, mut recipe: Recipe) {
        recipe.variable = Some(name.into());
        let (module, ordinal) = (recipe.needs[0], self.all[&recipe.needs[0]].ordinal);
        let earlier = self.values_in(module).find(|(_, other)| other.variable == recipe.variable);
        if let Some((earlier, _)) = earlier {
            self.all.remove(&earlier);
        }
        self.add(ordinal, 0, recipe);
    }

    /// Has a recorder's recipe, if it has one, keep that of another handle alive.
    pub fn add_need(&mut self, recorder: u64, id: u64) {
        if let (Some(need), Some(recipe)) = (self.number_of(id), self.of_handle(recorder)) {
            recipe.needs.push(need);
            self.all.get_mut(&need).expect("an open handle's recipe is there").needed_by += 1;
        }
    }

    /// Passes the recipe of a call's result, if it has one, to the object that the call has made.
    pub fn pass_on(&mut self, result: u64, object: u64) {
        let Some(recipe) = self.of_handle(result) else { return };
        recipe.handle = object;
        let number = self.numbers.remove(&result);
        self.numbers.extend(number.map(|number| (object, number)));
        self.latest += 1;
        self.changed.ring();
    }

    /// For a handle that is closed or stale. Its recipe goes once no other needs it.
    #[inline(always)]
    pub fn close(&mut self, id: u64) {
        if !self.numbers.is_empty()
            && let Some(recipe) = self.of_handle(id)
        {
            recipe.handle = 0;
            let number = self.numbers.remove(&id);
            self.drop_unneeded(Vec::from_iter(number));
        }
    }

    fn drop_unneeded(&mut self, mut suspects: Vec<u64>) {
        while let Some(number) = suspects.pop() {
            let is_unneeded = |it: &Recipe| it.handle == 0 && it.needed_by == 0 && it.variable.is_none();
            if self.all.get(&number).is_some_and(is_unneeded) {
                suspects.extend(self.remove(number));
            }
        }
        self.changed.ring();
    }

    /// Removes it and its variables' values, and gives those that it kept alive.
    fn remove(&mut self, number: u64) -> Vec<u64> {
        let Some(recipe) = self.all.remove(&number) else { return Vec::new() };
        self.numbers.remove(&recipe.handle);
        if recipe.needs.is_empty() && recipe.contents.is_none() {
            for value in Vec::from_iter(self.values_in(number).map(|(value, _)| value)) {
                self.all.remove(&value);
            }
        }
        for need in recipe.holds() {
            if let Some(needed) = self.all.get_mut(need) {
                needed.needed_by -= 1;
            }
        }
        recipe.holds().to_vec()
    }

    /// Forgets one that cannot be made again, and all that need it. Their handles will go stale.
    pub fn abandon(&mut self, number: u64) {
        let Some(recipe) = self.all.get(&number) else { return };
        let first = if recipe.variable.is_some() { recipe.needs[0] } else { number };
        let mut lost = vec![first];
        for (&later, recipe) in self.all.range(first..) {
            if recipe.needs.iter().any(|need| lost.binary_search(need).is_ok()) {
                lost.push(later);
            }
        }
        let freed = lost.into_iter().rev().flat_map(|number| self.remove(number)).collect();
        self.drop_unneeded(freed);
    }
}
