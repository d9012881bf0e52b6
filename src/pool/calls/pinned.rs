//! The host's pinned memory for a pool's runs.

use std::sync::{Arc, Weak};

use crate::model::error::{Result, error, fail};
use crate::pool::data::claim::Claim;
use crate::pool::data::layout::Sizes;
use crate::pool::data::loan::Places;
use crate::pool::data::region::{Place, Region};
use crate::pool::state::{Member, OpenPool, Pool};
use crate::runtime::ops::{self, pinned};

/// What its handle stands for. It does not keep the pool open.
struct PoolMemory {
    pool: Weak<Pool>,
    region: Arc<Region>,
}

pub fn alloc(pool: u64, bytes: u64) -> Result<u64> {
    let pool = OpenPool::of(pool)?;
    let weak = Arc::downgrade(&pool.pool);
    let wake = move || weak.upgrade().iter().flat_map(|pool| &pool.members).for_each(Member::wake);
    let region = Region::new(bytes, false, Some(Claim(Box::new(wake))))?;
    region.memory.mapping.populate();
    let mapping = region.memory.mapping.clone();
    pinned::insert_shared(pool.owner, mapping, bytes, PoolMemory { pool: Arc::downgrade(&pool.pool), region })
}

/// Finds the pinned inputs and outputs of a run. Each list is empty, or has a handle or 0 for each size.
/// A served pool's runs, which have no `pool`, copy any pool's memory.
pub(super) fn find(pool: Option<&Arc<Pool>>, lists: [&[ops::Place]; 2], sizes: Sizes<'_>) -> Result<Places> {
    let mut places = Places::new();
    if lists.iter().all(|list| list.iter().all(|place| place.id == 0)) {
        return Ok(places);
    }
    for ((noun, list), sizes) in ["input", "output"].into_iter().zip(lists).zip(sizes) {
        for (index, &bytes) in sizes.iter().enumerate() {
            let found = list.get(index).filter(|place| place.id != 0).map(|&place| find_one(pool, place, bytes));
            places.push(found.transpose().map_err(|why| why.after(format_args!("for {noun} {index}, ")))?);
        }
    }
    Ok(places)
}

fn find_one(pool: Option<&Arc<Pool>>, place: ops::Place, bytes: u64) -> Result<Place> {
    let is_its = |memory: &PoolMemory| pool.is_none_or(|pool| memory.pool.as_ptr() == Arc::as_ptr(pool));
    let found = pinned::look_at_shared(place.id, |memory: &PoolMemory| (is_its(memory), memory.region.clone()))?;
    let (is_its, region) = found.ok_or_else(|| {
        error!(InvalidArgument, "the pinned buffer is a device's; make one with cuhold_pool_pinned_alloc")
    })?;
    if !is_its {
        fail!(InvalidArgument, "the pinned buffer is another pool's");
    }
    Ok(Place { offset: place.within("pinned buffer", 0, region.bytes, bytes)?, region })
}
