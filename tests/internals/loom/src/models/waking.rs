//! The bell, and those of its users that need no executor.

use std::memory::Pair;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::queue::channel;
use super::{both, spawn};
use crate::engine::quiet::Quiet;
use crate::executor::Channel;
use crate::executor::protocol::channel::Side;
use crate::model::error::{Result, lost};
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::events::Alarm;
use crate::pool::served::owner::{Ended, Published, Register, Server};
use crate::pool::state::Member;
use crate::runtime::deadline::Deadline;
use crate::runtime::link::copier::Copier;
use crate::runtime::link::wait::{Blocker, Goal};
use crate::runtime::ops::sequence::Progress;

pub fn a_ring_wakes_every_sleeper() {
    wake_two(Bell::ring);
}

/// A pool's owner rings so.
pub fn an_untrusting_ring_wakes_every_sleeper() {
    wake_two(Bell::ring_untrusted);
}

/// The condition is relaxed, so only the bell orders it.
fn wake_two(ring: fn(&Bell)) {
    let shared = Arc::new((Bell::default(), AtomicU32::new(0)));
    for (goal, shared) in [(1, shared.clone()), (2, shared.clone())] {
        spawn(move || {
            while let epoch = shared.0.epoch()
                && shared.1.load(Relaxed) < goal
            {
                shared.0.sleep(epoch, Time::NEVER);
            }
        });
    }
    for value in 1..=2 {
        shared.1.store(value, Relaxed);
        ring(&shared.0);
    }
}

fn wait(channel: Arc<Channel>, position: u64) -> Result<()> {
    Blocker { goal: Goal::Done(channel.zeroing.clone(), position), channel }.wait(&Deadline::new(u32::MAX)?, "")
}

/// The later position comes only once the earlier one's waiter has woken.
pub fn each_waiter_wakes_at_its_own_position() {
    let (channel, results) = (channel(), [Pair::zeroed(), Pair::zeroed()]);
    let waiters = [1, 2].map(|position| {
        let channel = channel.clone();
        spawn(move || {
            wait(channel, position).unwrap();
            assert_eq!(results[position as usize - 1].get(), [1, 1]);
        })
    });
    for ((position, result), waiter) in (1..).zip(results).zip(waiters) {
        result.set([1, 1]);
        channel.zeroing.done.publish(position, &channel.progress);
        waiter.join();
    }
}

pub fn a_loss_wakes_a_waiter_with_the_first_cause() {
    let channel = channel();
    let lose = |why| {
        let channel = channel.clone();
        spawn(move || channel.lose(&lost(why)))
    };
    let losers = [lose("one"), lose("another")];
    // Loom's first thread has too small a stack to read a cause.
    spawn(move || {
        let seen = wait(channel.clone(), 1);
        losers.into_iter().for_each(|thread| thread.join());
        assert!(seen.is_err() && seen == channel.check());
    });
}

/// The host's `check` goes by the board alone.
pub fn a_worker_acts_on_no_loss_that_its_host_cannot_see() {
    let mut channel = channel();
    Arc::get_mut(&mut channel).unwrap().side = Side::Worker;
    for (why, channel) in [("one", channel.clone()), ("another", channel)] {
        spawn(move || {
            channel.lose(&lost(why));
            assert!(channel.loss.is_full());
        });
    }
}

/// A piece is one byte here. The second copy reuses the place of the first.
pub fn copies_are_whole_when_they_return() {
    let copier = Copier::start();
    for (value, from, to) in [1, 2].map(|value| (value, Pair::zeroed(), Pair::zeroed())) {
        from.set([value, value + 2]);
        // SAFETY: both have two bytes.
        unsafe { copier.helpers.copy(from.0 as *const u8, to.0 as *mut u8, 2, false) };
        assert_eq!(to.get(), [value, value + 2]);
        from.set([0, 0]);
    }
    copier.stop();
    copier.join();
}

/// A whole pool has more threads than loom allows, so this is the loop of `Runner::serve` with a count for a schedule.
pub fn a_member_sleeps_through_no_wake_up() {
    let (channel, shared) = (channel(), Arc::new((Member::new(0), AtomicU32::new(0))));
    *shared.0.progress.lock() = Some(Progress(channel.clone()));
    let ((member, runs), theirs) = (&*shared, shared.clone());
    let submit = move || {
        for run in 1..=2 {
            theirs.1.store(run, Relaxed);
            theirs.0.wake();
        }
    };
    both(submit, || {
        while let epoch = channel.progress.epoch()
            && !(member.take_wake_up() && runs.load(Relaxed) == 2)
        {
            member.sleep(&channel.progress, epoch, Time::NEVER, || false);
        }
    });
}

/// Its sleep is in `epoll`, which loom cannot follow. So it only decides to sleep, and must then have been alarmed.
pub fn a_server_sleeps_through_no_result() {
    let server = Arc::new(Server {
        register: Register { published: Published::of(Vec::new()).unwrap(), clients: Vec::new() }.into(),
        ended: <_>::default(),
        has_ended_runs: false.into(),
        is_asleep: false.into(),
        is_stopping: false.into(),
        alarm: Alarm::new().unwrap(),
    });
    let theirs = server.clone();
    let end_run = move || theirs.note_end(Ended { client: 1, slot: 0, load: <_>::default(), losses: Vec::new() });
    let ((), sleeps) = both(end_run, || {
        server.is_asleep.store(true, SeqCst);
        !server.has_ended_runs.load(SeqCst)
    });
    assert!(!sleeps || rustix::io::read(&server.alarm.0, &mut [0; 8]).is_ok());
}

pub fn no_one_is_busy_in_a_quiet_pause() {
    let (quiet, gpu) = (Arc::new(Quiet::default()), Pair::zeroed());
    let theirs = quiet.clone();
    let feed = move || (0..2).for_each(|_| theirs.enter().into_iter().for_each(|_busy| gpu.set([1, 1])));
    both(feed, || (0..2).for_each(|_| quiet.pause_if_quiet().into_iter().for_each(|_pause| gpu.set([2, 2]))));
}
