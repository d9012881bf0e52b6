//! How a device is, from what the host already knows.

use std::sync::atomic::Ordering::Relaxed;

use crate::model::error::Result;
use crate::model::id::Kind;
use crate::model::loss::Suspect;
use crate::runtime::instance::Instance;
use crate::runtime::link::Link;
use crate::runtime::link::tally::Tally;

#[derive(Default)]
pub enum Condition {
    #[default]
    Healthy,
    Lost,
    Restarting,
    /// Lost, and the latest restart gave up.
    Failed,
}

#[derive(Default)]
pub struct Health {
    pub condition: Condition,
    pub is_isolated: bool,
    pub worker: u32,
    pub standby: u32,
    pub restarts: u64,
    pub live: Tally,
    pub durable_bytes: u64,
    pub busy_streams: u64,
    pub unfinished_commands: u64,
    pub cause: String,
    pub suspects: Vec<Suspect>,
}

pub fn dropped_writes(device: u64) -> Result<u64> {
    Ok(Instance::of(device, Kind::Device)?.lock().device(device)?.1.dropped_writes)
}

pub fn health(device: u64) -> Result<Health> {
    let mut state = Instance::of(device, Kind::Device)?.lock();
    let (link, gpu) = state.device(device)?;
    link.requests.collect();
    let loss = link.channel.check().err();
    let condition = match (&loss, &gpu.failure) {
        _ if gpu.is_restarting() => Condition::Restarting,
        (None, _) => Condition::Healthy,
        (Some(_), None) => Condition::Lost,
        (Some(_), Some(_)) => Condition::Failed,
    };
    // During and after a restart, the cause to give is that of the link that it replaced.
    let (cause, suspects) = match &gpu.cause {
        Some(earlier) if !matches!(condition, Condition::Lost) => (Some(earlier), gpu.suspects.clone()),
        _ => (loss.as_ref(), link.channel.names.lock().suspects.clone()),
    };
    let unfinished: Vec<u64> = link.unfinished().filter(|_| loss.is_none()).map(|(.., count)| count).collect();
    let mut health = Health {
        condition,
        is_isolated: link.channel.has_worker(),
        worker: link.channel.worker.load(Relaxed),
        standby: 0,
        restarts: gpu.restarts,
        live: link.requests.live,
        durable_bytes: link.durable.bytes,
        busy_streams: unfinished.len() as u64,
        unfinished_commands: unfinished.iter().sum(),
        cause: cause.map(|cause| cause.message.clone()).unwrap_or_default(),
        suspects,
    };
    let standby = gpu.standby;
    let is_behind = |link: &Link| link.twins.is_backstage && link.twins.caught_up_with < state.table.recipes.latest;
    if let Some(standby) =
        state.links.get(&standby).filter(|link| link.has_opened() && !link.channel.is_lost() && !is_behind(link))
    {
        health.standby = standby.channel.worker.load(Relaxed);
    }
    Ok(health)
}
