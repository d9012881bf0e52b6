//! Threads that wake sleeping clients. A wake takes longer than all else that the owner does for a run, so with many
//! clients it would bound their rate.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::Client;
use crate::os::bell::Bell;
use crate::os::clock::Time;
use crate::os::lock::Lock;
use crate::os::thread::{self, Thread};

const CORES_EACH: usize = 8;
const MOST: usize = 2;

/// There are none on a small machine, or if they cannot be started.
pub struct Wakers(Vec<(Arc<Queue>, Thread)>);

#[derive(Default)]
struct Queue {
    clients: Lock<Vec<Arc<Client>>>,
    is_closed: AtomicBool,
    bell: Bell,
}

impl Wakers {
    pub fn start() -> Self {
        let start = |_| {
            let queue = Arc::<Queue>::default();
            let served = queue.clone();
            Some((queue, thread::spawn(c"cuhold-waker", move || served.serve()).ok()?))
        };
        Self((0..MOST.min(thread::cores() / CORES_EACH)).filter_map(start).collect())
    }

    pub fn wake(&self, client: &Arc<Client>) {
        let Some(at) = (client.number as usize).checked_rem(self.0.len()) else { return client.wake() };
        let (queue, _) = &self.0[at];
        queue.clients.lock().push(client.clone());
        queue.bell.ring();
    }
}

impl Drop for Wakers {
    fn drop(&mut self) {
        for (queue, thread) in self.0.drain(..) {
            queue.is_closed.store(true, SeqCst);
            queue.bell.ring();
            thread.join();
        }
    }
}

impl Queue {
    fn serve(&self) {
        let mut clients = Vec::new();
        // Closing a connection wakes its client, so none that is left here needs it.
        while let epoch = self.bell.epoch()
            && !self.is_closed.load(SeqCst)
        {
            std::mem::swap(&mut clients, &mut self.clients.lock());
            clients.drain(..).for_each(|client| client.wake());
            if !thread::spin(thread::spin_time(), || self.bell.epoch() != epoch) {
                self.bell.sleep(epoch, Time::NEVER);
            }
        }
    }
}
