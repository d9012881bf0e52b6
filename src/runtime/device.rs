//! Opening a GPU, and asking about it.

use super::instance::{Instance, with};
use super::requests::{Question, unexpected};
use super::restart::{keep_standby, restart_gpu};
use super::state::State;
use super::table::Object;
use super::wait::Poll;
use super::{keeper, staging, stream};
use crate::gate::{self, Moment};
use crate::model::command::{Reply, Request};
use crate::model::device::DeviceInfo;
use crate::model::error::Result;
use crate::model::id::Kind;

pub struct Memory {
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub buffer_bytes: u64,
    pub pinned_bytes: u64,
    pub staging_bytes: u64,
}

pub fn open(id: u64, ordinal: u32) -> Result<u64> {
    let instance = Instance::of(id, Kind::Instance)?;
    let deadline = instance.deadline()?;
    gate::watch_main_thread();
    let (mut awaited, mut must_move, mut has_restarted) = (None, false, false);
    loop {
        let ticket = instance.changed.ticket();
        let mut state = instance.lock();
        state.check_open(id)?;
        let key = match awaited.filter(|key| state.links.get(key).is_some_and(|link| !link.is_retired)) {
            Some(key) => key,
            None => *awaited.insert(find_or_start(instance, &mut state, ordinal, must_move)?),
        };
        let link = &state.links[&key];
        match &link.opened {
            None => {
                drop(state);
                deadline.sleep(&instance.changed, ticket, "the driver to open the GPU")?;
            }
            Some(Err(why)) if !link.channel.has_worker() && state.settings.moves_after(why) => {
                (awaited, must_move) = (None, true);
            }
            Some(Err(why)) => return Err(why.clone()),
            Some(Ok(())) if has_restarted || link.check().is_ok() || state.table.has_device(key) => {
                let device = state.link_scope(key)?.insert(Object::Device)?;
                keep_standby(instance, &mut state, ordinal);
                drop(state);
                gate::watch_exit(Moment::DeviceOpened);
                return Ok(device);
            }
            Some(Ok(())) => {
                drop(state);
                restart_gpu(instance, id, ordinal, &deadline)?;
                has_restarted = true;
            }
        }
    }
}

/// A link that failed to open is not used again, so each new call tries afresh.
fn find_or_start(instance: &'static Instance, state: &mut State, ordinal: u32, must_move: bool) -> Result<u64> {
    let current = state.gpus.get(&ordinal).and_then(|gpu| state.links.get(&gpu.link));
    if let Some(link) = current.filter(|link| !matches!(link.opened, Some(Err(_)))) {
        return Ok(link.key);
    }
    instance.renew_surroundings(state, state.owner, false)?;
    let in_worker = must_move || state.settings.wants_worker(ordinal);
    let key = keeper::start(instance, state, ordinal, in_worker)?;
    state.gpus.entry(ordinal).or_default().link = key;
    Ok(key)
}

pub fn properties(id: u64) -> Result<DeviceInfo> {
    with(id, Kind::Device, |scope| Ok(scope.link.info.clone()))
}

pub fn memory(id: u64) -> Result<Memory> {
    let instance = Instance::of(id, Kind::Device)?;
    let question =
        Question { instance, id, deadline: &instance.deadline()?, what: "the driver to answer", region: None };
    question.ask(
        |scope| {
            scope.link.requests.free_spares();
            Ok(Poll::Ready(Request::Memory))
        },
        |scope, reply| {
            let Reply::Memory { total, free } = reply else { return Err(unexpected(&reply)) };
            let live = scope.link.requests.live;
            Ok(Memory {
                total_bytes: total,
                free_bytes: free,
                buffer_bytes: live.buffer_bytes,
                pinned_bytes: live.pinned_bytes,
                staging_bytes: staging::BYTES as u64,
            })
        },
    )
}

pub fn wait(id: u64, timeout_ms: u32) -> Result<()> {
    stream::wait_for(id, Kind::Device, timeout_ms)
}
