//! The threads of one cluster, which is one block unless the launch says otherwise, and how they wait for each other.

use std::array::from_fn;
use std::time::Duration;

use super::program::*;
use super::thread::{Pause, Thread};

pub struct Cluster<'k> {
    /// Each block's shared memory.
    pub shared: Vec<Vec<u8>>,
    /// Each block's threads that have not exited, in order.
    pub blocks: Vec<Vec<Thread<'k>>>,
}

impl<'k> Cluster<'k> {
    pub fn threads(&self) -> impl Iterator<Item = &Thread<'k>> {
        self.blocks.iter().flatten()
    }

    /// How long it can be left alone, if it has nothing to compute. One that is deadlocked hangs, as on a GPU.
    pub fn idle(&self, nap: Duration) -> Option<Duration> {
        let shortest = self.threads().try_fold(Duration::MAX, |least, thread| match thread.pause {
            Pause::Polling => Some(least.min(nap)),
            Pause::Sleeping(time) => Some(least.min(time)),
            Pause::Waiting(_) => Some(least),
            Pause::Ready | Pause::Exited => None,
        })?;
        Some(if shortest == Duration::MAX { nap } else { shortest })
    }

    /// Readies the threads whose wait is over. Nobody waits for a thread that has exited.
    pub fn release(&mut self) {
        if self.threads().all(|thread| thread.pause == Pause::Waiting(Scope::Cluster)) {
            self.blocks.iter_mut().flatten().for_each(|thread| thread.pause = Pause::Ready);
        }
        for block in &mut self.blocks {
            if block.iter().all(|thread| thread.pause == Pause::Waiting(Scope::Block)) {
                pass_barrier(block);
            } else {
                for warp in block.chunk_by_mut(|a, b| a.get(WARPID) == b.get(WARPID)) {
                    exchange(warp);
                    use_tensor_core(warp);
                }
            }
        }
    }
}

fn pass_barrier(block: &mut [Thread]) {
    let vote = |thread: &Thread| match *thread.waiting_at() {
        Op::Barrier { tally: Some((_, vote, _)), .. } => thread.get(vote) & 1,
        _ => 0,
    };
    let (yes, all) = (block.iter().map(vote).sum(), block.len() as u64);
    for thread in block {
        if let Op::Barrier { tally: Some((to, _, tally)), .. } = *thread.waiting_at() {
            thread.set(to, &[tally(yes, all)]);
        }
        thread.pause = Pause::Ready;
    }
}

/// The sources of a thread that waits for its warp, and the lanes that it names.
fn offer(thread: &Thread) -> Option<([u64; 3], Option<u32>)> {
    match *(thread.pause == Pause::Waiting(Scope::Warp)).then(|| thread.waiting_at())? {
        Op::Warp { from, members, .. } => {
            Some((from.map(|from| thread.get(from)), members.map(|m| thread.get(m) as u32)))
        }
        _ => None,
    }
}

/// Completes each warp-wide instruction whose members have all arrived. One that names none takes those that are at it.
fn exchange(warp: &mut [Thread]) {
    let lane = |thread: &Thread| thread.get(LANEID) as usize;
    for first in 0..warp.len() {
        let Some((_, members)) = offer(&warp[first]) else { continue };
        let op = warp[first].waiting_at();
        let takes_part = |thread: &Thread| match members {
            Some(members) => members >> lane(thread) & 1 == 1,
            None => offer(thread).is_some() && std::ptr::eq(thread.waiting_at(), op),
        };
        let mut lanes: Lanes = [None; 32];
        let arrived = warp.iter().filter(|thread| takes_part(thread)).all(|thread| {
            lanes[lane(thread)] = offer(thread).filter(|offer| offer.1 == members).map(|offer| offer.0[0]);
            lanes[lane(thread)].is_some()
        });
        for thread in warp.iter_mut().filter(|thread| arrived && lanes[lane(thread)].is_some()) {
            if let (Op::Warp { to, function, .. }, Some((sources, _))) = (thread.waiting_at(), offer(thread)) {
                let results = function(lane(thread), sources, &lanes);
                to.iter().zip(results).for_each(|(&to, result)| thread.set(to, &[result]));
                thread.pause = Pause::Ready;
            }
        }
    }
}

/// Completes a tensor core's instruction once all 32 lanes are at it. A warp that lacks one hangs.
fn use_tensor_core(warp: &mut [Thread]) {
    if warp.len() < 32 || warp.iter().any(|thread| thread.pause != Pause::Waiting(Scope::Warp)) {
        return;
    }
    let op = warp[0].waiting_at();
    let Op::Matrix { to, from, function } = op else { return };
    if !warp.iter().all(|thread| std::ptr::eq(thread.waiting_at(), op)) {
        return;
    }
    let sources: Vec<Fragment> = from.iter().map(|&from| from_fn(|lane| warp[lane].get(from) as u32)).collect();
    let results = function(&sources);
    for (lane, thread) in warp.iter_mut().enumerate() {
        to.iter().zip(&results).for_each(|(&to, result)| thread.set(to, &[result[lane].into()]));
        thread.pause = Pause::Ready;
    }
}
