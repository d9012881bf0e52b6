//! Asking how a pool is, and for its memory back.

use std::sync::atomic::Ordering::SeqCst;

use crate::model::error::{Result, Status, fail};
use crate::pool::schedule::Counts;
use crate::pool::schedule::member_state::Phase;
use crate::pool::state::OpenPool;
use crate::runtime::ops::health::{self, Condition, Health};

pub fn counts(pool: u64) -> Result<Counts> {
    Ok(OpenPool::of(pool)?.lock().counts())
}

pub fn health(pool: u64, index: u32) -> Result<Health> {
    let pool = OpenPool::of(pool)?;
    let Some(member) = pool.members.get(index as usize) else {
        fail!(InvalidArgument, "the pool has {} members, so none at index {index}", pool.members.len());
    };
    let health = match health::health(member.device.load(SeqCst)) {
        // It never opened.
        Err(error) if error.status == Status::InvalidArgument => Health::default(),
        health => health?,
    };
    Ok(match &pool.lock().members[index as usize].phase {
        Phase::Ready => health,
        Phase::Opening | Phase::Restarting => Health { condition: Condition::Restarting, ..health },
        Phase::Out(why) => Health { condition: Condition::Failed, cause: why.message.clone(), ..health },
    })
}

pub fn trim(pool: u64) -> Result<()> {
    let pool = OpenPool::of(pool)?;
    let deadline = pool.deadline()?;
    let number = pool.update(|schedule| schedule.ask_for_trim());
    pool.wait(&deadline, "the pool's members to free memory", |schedule| schedule.is_trimmed(number).then_some(Ok(())))
}
