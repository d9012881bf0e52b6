//! A member's thread: it opens the device, keeps runs in flight on it, and restarts it when it is lost.

mod area;
mod globals;
mod install;
mod plan;
mod runner;
mod workspace;
mod workspaces;

use std::sync::atomic::Ordering::SeqCst;

use self::runner::Runner;
use super::schedule::member_state::Phase;
use super::state::Pool;
use crate::diagnostics::log::log;
use crate::model::error::Error;
use crate::model::loss::without_advice;
use crate::runtime::ops::sequence::Progress;
use crate::runtime::ops::{self, device, restart};

pub fn run(pool: &Pool, index: usize) {
    let ordinal = pool.lock().members[index].ordinal;
    let why = match ops::open(pool.members[index].instance, ordinal) {
        Ok(device) => work(pool, index, device),
        Err(why) => why,
    };
    pool.update(|schedule| schedule.leave_out(index, why));
}

/// Gives the reason for stopping.
fn work(pool: &Pool, index: usize, device: u64) -> Error {
    let member = &pool.members[index];
    member.device.store(device, SeqCst);
    let info = device::last_known_properties(device).ok();
    pool.lock().members[index].info = info;
    loop {
        let mut runner = Runner::new(pool, index, device);
        let Err(cause) = runner.serve();
        *member.progress.lock() = None;
        runner.hand_back(&cause);
        if pool.is_ending() {
            return cause;
        }
        log!(Warn, "a member of a pool stopped: {}", cause.message);
        // The runner may have stopped for a reason of its own, and only a lost device can be restarted.
        if let Ok(progress) = Progress::of(device) {
            progress.lose(&cause);
        }
        if matches!(pool.lock().members[index].phase, Phase::Out(_)) {
            return cause;
        }
        if let Err(why) = restart::restart(device, u32::MAX) {
            let cause = without_advice(&cause.message);
            return Error { message: format!("{}. Before that, {cause}", why.message), ..why };
        }
    }
}
