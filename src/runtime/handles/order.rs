//! The order in which to destroy several things.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::model::id;

pub fn newest_first<T>(mut items: Vec<(u64, T)>) -> impl Iterator<Item = T> {
    items.sort_unstable_by_key(|&(id, _)| Reverse(id::serial(id)));
    items.into_iter().map(|(_, item)| item)
}

/// Newest first, but each after those that need it. The two differ after a restart: a durable thing that is open keeps
/// its id, and what it needs may have the newer one of a twin.
pub fn dependents_first<T>(mut items: Vec<(u64, T)>, needs_of: impl Fn(&T) -> Vec<u64>) -> Vec<T> {
    let mut dependents = FxHashMap::<u64, usize>::default();
    for need in items.iter().flat_map(|(_, item)| needs_of(item)) {
        *dependents.entry(need).or_default() += 1;
    }
    let mut ordered = Vec::with_capacity(items.len());
    let mut held_back = FxHashMap::default();
    items.sort_unstable_by_key(|&(id, _)| id::serial(id));
    while let Some((id, item)) = items.pop() {
        if dependents.get(&id).is_some_and(|&count| count > 0) {
            held_back.insert(id, item);
            continue;
        }
        for need in needs_of(&item) {
            if *dependents.entry(need).and_modify(|count| *count -= 1).or_default() == 0 {
                items.extend(held_back.remove_entry(&need));
            }
        }
        ordered.push(item);
    }
    debug_assert!(held_back.is_empty(), "a thing is made after what it needs, so there is no circle");
    ordered
}
