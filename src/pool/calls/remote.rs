//! Using a pool that another process serves.

use std::path::Path;
use std::sync::Arc;

use super::job::JobHandle;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::pool::served::client::OpenRemote;
use crate::pool::served::client::connect::{self, Way};
use crate::runtime::ops::{self, extension};

pub fn connect(instance: u64, path: &Path, timeout_ms: u32) -> Result<u64> {
    connect::connect(instance, Way::Path(path), timeout_ms)
}

/// `pool` is as a rule inherited, and so cannot be looked up.
pub fn connect_to_own(instance: u64, pool: u64, timeout_ms: u32) -> Result<u64> {
    if !Kind::Pool.is_of(pool) {
        fail!(InvalidArgument, "a pool is needed, but {pool:#x} is not one");
    }
    connect::connect(instance, Way::Door(pool), timeout_ms)
}

pub fn job(id: u64, name: &str) -> Result<u64> {
    let remote = OpenRemote::of(id)?;
    let job = Arc::new(remote.job(name)?);
    extension::insert(remote.owner, Kind::Job, JobHandle::Remote(remote, job))
}

pub fn job_names(id: u64) -> Result<Vec<String>> {
    Ok(OpenRemote::of(id)?.catalog()?.into_keys().collect())
}

/// For a handle of any kind. A connection and its jobs also fail once the owner has gone.
pub fn check(id: u64) -> Result<()> {
    match Kind::of(id) {
        Some(Kind::Remote) => OpenRemote::of(id)?.check(),
        Some(Kind::Job) => match JobHandle::of(id)? {
            JobHandle::Remote(remote, job) => remote.check_job(&job),
            JobHandle::Local(..) => Ok(()),
        },
        _ => ops::instance::check(id),
    }
}
