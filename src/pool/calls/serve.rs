//! Serving a pool to other processes.

use std::ffi::CStr;
use std::path::Path;
use std::sync::Arc;

use super::create::within;
use super::handle::PoolHandle;
use super::job::JobHandle;
use crate::model::error::{Result, error, fail};
use crate::model::id::Kind;
use crate::os::peer::group_named;
use crate::pool::schedule::member_state::Phase;
pub use crate::pool::served::owner::{Client, Counts};
use crate::pool::served::owner::{Published, Server, Serving};
use crate::pool::served::protocol::area::{self, Share};
pub use crate::pool::served::protocol::catalog::MAX_JOBS;
use crate::pool::served::protocol::greeting::Terms;
use crate::pool::state::OpenPool;
use crate::runtime::ops::extension;

const MAX_CLIENTS: u32 = 4096;

/// For each number, 0 is the default.
pub struct Options<'a> {
    pub group: Option<&'a CStr>,
    pub max_clients: u32,
    pub client_runs: u32,
    pub client_bytes: u64,
}

/// Each job is a name and a handle.
pub fn listen(id: u64, path: Option<&Path>, jobs: &[(&str, u64)], options: &Options<'_>) -> Result<()> {
    let pool = OpenPool::of(id)?;
    let already = || error!(InvalidArgument, "the pool listens already; to change its jobs, publish them");
    if server_of(id).is_ok() {
        return Err(already());
    }
    if path.is_none() && options.group.is_some() {
        fail!(InvalidArgument, "a group is named, but there is no path for it to connect to");
    }
    let max_clients = within("max_clients", options.max_clients, 256, MAX_CLIENTS)?;
    let share = Share {
        runs: within("client_runs", options.client_runs, 64, area::MAX_RUNS)?,
        bytes: within("client_bytes", options.client_bytes, 64 << 20, area::MAX_BYTES)?,
    };
    let terms = Terms { share, group: options.group.map(group_named).transpose()? };
    let published = published(&pool, jobs)?;
    prepare(&pool)?;
    let mut serving = Some(Serving::start(pool, id, path, published, terms, max_clients as usize)?);
    extension::look(id, Kind::Pool, |handle: &PoolHandle| {
        let mut current = handle.serving.lock();
        *current = current.take().or_else(|| serving.take());
    })?;
    serving.map_or(Ok(()), |_| Err(already()))
}

/// A workspace takes most of a millisecond to make, and a server's children all come at once.
fn prepare(pool: &OpenPool) -> Result<()> {
    let deadline = pool.deadline()?;
    pool.update(|schedule| {
        schedule.members.iter_mut().for_each(|it| it.must_prepare = matches!(it.phase, Phase::Ready))
    });
    pool.wait(&deadline, "the pool's members to get ready for clients", |schedule| {
        schedule.members.iter().all(|member| !member.must_prepare).then_some(Ok(()))
    })
}

pub fn stop_listening(id: u64) -> Result<()> {
    extension::look(id, Kind::Pool, |handle: &PoolHandle| handle.serving.lock().take()).map(drop)
}

pub fn publish(id: u64, jobs: &[(&str, u64)]) -> Result<()> {
    server_of(id)?.publish(published(&*OpenPool::of(id)?, jobs)?);
    Ok(())
}

/// None, for a pool that does not listen.
pub fn clients(id: u64) -> Result<Vec<Arc<Client>>> {
    OpenPool::of(id)?;
    Ok(server_of(id).map_or(Vec::new(), |server| server.clients()))
}

fn server_of(id: u64) -> Result<Arc<Server>> {
    extension::look(id, Kind::Pool, |handle: &PoolHandle| handle.serving.lock().as_ref().map(|it| it.server.clone()))?
        .ok_or_else(|| error!(InvalidArgument, "the pool does not listen yet"))
}

fn published(pool: &OpenPool, jobs: &[(&str, u64)]) -> Result<Published> {
    let find = |&(name, id): &(&str, u64)| match JobHandle::of(id)
        .map_err(|why| why.after(format_args!("for the job {name:?}, ")))?
    {
        JobHandle::Local(own, job) if Arc::ptr_eq(&own.pool, &pool.pool) => Ok((name.to_owned(), job)),
        _ => fail!(InvalidArgument, "the job {name:?} belongs to another pool"),
    };
    Published::of(jobs.iter().map(find).collect::<Result<_>>()?)
}
