//! What a pool's handle stands for.

use std::sync::Arc;

use crate::model::error::Result;
use crate::model::id::Kind;
use crate::os::lock::Lock;
use crate::pool::served::owner::Serving;
use crate::pool::state::OpenPool;
use crate::runtime::ops::extension;

pub struct PoolHandle {
    /// Unlike the pool, it does not outlive the handle.
    pub serving: Lock<Option<Serving>>,
    pub pool: Arc<OpenPool>,
}

impl OpenPool {
    pub fn of(id: u64) -> Result<Arc<Self>> {
        extension::look(id, Kind::Pool, |handle: &PoolHandle| handle.pool.clone())
    }
}
