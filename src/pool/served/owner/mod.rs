//! The owner's side: what it has published, its clients, and the thread that serves them.

mod bulk;
mod connection;
mod entrance;
mod standing;
mod thread;
mod wakers;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use self::entrance::Entrance;
use self::thread::Thread;
use super::protocol::area::Area;
use super::protocol::catalog::{self, Catalog, Interface, MAX_NAME_BYTES, replaced_job, unknown_job};
use super::protocol::greeting::Terms;
use crate::model::argument::uses::Use;
use crate::model::error::{Result, fail};
use crate::os::clock::Time;
use crate::os::door::Door;
use crate::os::events::Alarm;
use crate::os::listener::{Listener, Name};
use crate::os::lock::Lock;
use crate::os::peer::Peer;
use crate::pool::data::job::Job;
use crate::pool::data::run::Loss;
use crate::pool::state::OpenPool;
use crate::runtime::ops::extension;

/// Dropping it removes the socket, and ends the connections.
pub struct Serving {
    pub server: Arc<Server>,
    _name: Option<Name>,
    _door: Door,
}

/// What the thread shares with the owner's callers and the pool's members.
pub struct Server {
    register: Lock<Register>,
    ended: Lock<Vec<Ended>>,
    has_ended_runs: AtomicBool,
    is_asleep: AtomicBool,
    is_stopping: AtomicBool,
    alarm: Alarm,
}

struct Register {
    published: Published,
    /// Oldest first, each with the number of catalogs that it has been given.
    clients: Vec<(Arc<Client>, u64)>,
}

pub struct Published {
    /// Each with its interface's stamp.
    jobs: BTreeMap<String, (Arc<Job>, u64)>,
    catalog: Vec<u8>,
}

pub struct Client {
    /// It counts the connections from 1.
    pub number: u64,
    pub peer: Peer,
    pub since: Time,
    pub counts: Lock<Counts>,
    area: Area,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub unfinished: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Of a member, while it had only a run of this client's.
    pub losses: u64,
    /// From each run's arrival to its answer.
    pub waited: Duration,
    pub longest_wait: Duration,
}

/// A client's run that has left the pool, with a result or to be put in again.
struct Ended {
    client: u64,
    slot: u32,
    load: Load,
    losses: Vec<Arc<Loss>>,
}

/// What clients' runs count for while they are in the pool.
#[derive(Clone, Copy, Default)]
struct Load {
    turns: usize,
    bytes: u64,
}

impl Client {
    fn wake(&self) {
        self.area.news().bell.ring_untrusted();
    }
}

impl Published {
    pub fn of(named: Vec<(String, Arc<Job>)>) -> Result<Self> {
        let (mut jobs, mut catalog) = (BTreeMap::new(), Catalog::new());
        for (name, job) in named {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                fail!(InvalidArgument, "a job's name must have 1 to {MAX_NAME_BYTES} bytes, not {}", name.len());
            }
            let takes_address = |&(step, at): &(usize, usize)| Use::new(&job.steps[step].kernel, at).takes_address();
            if let Some(index) = job.scalars.iter().position(|uses| uses.iter().any(takes_address)) {
                fail!(
                    InvalidArgument,
                    "scalar {index} of the job {name:?} is for a pointer, which no client may choose"
                );
            }
            let interface = Interface::of(&job);
            jobs.insert(name.clone(), (job, interface.stamp()));
            if catalog.insert(name.clone(), interface).is_some() {
                fail!(InvalidArgument, "two jobs are named {name:?}");
            }
        }
        Ok(Self { jobs, catalog: catalog::write(&catalog)? })
    }
}

impl Serving {
    /// Forked children find it by `key`.
    pub fn start(
        pool: Arc<OpenPool>,
        key: u64,
        path: Option<&Path>,
        published: Published,
        terms: Terms,
        max_clients: usize,
    ) -> Result<Self> {
        let server = Arc::new(Server {
            register: Register { published, clients: Vec::new() }.into(),
            ended: Lock::default(),
            has_ended_runs: false.into(),
            is_asleep: false.into(),
            is_stopping: false.into(),
            alarm: Alarm::new()?,
        });
        let (_door, knocks) = Door::open(key)?;
        let (listener, _name) = path.map(|path| Listener::at(path, terms.group)).transpose()?.unzip();
        let owner = pool.owner;
        let thread = Thread::new(pool, server.clone(), Entrance::new(listener, knocks, terms, max_clients))?;
        let serve = move || {
            thread.run();
            Ok(())
        };
        extension::spawn(owner, c"cuhold-server", serve, || {})?;
        Ok(Self { server, _name, _door })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.server.is_stopping.store(true, SeqCst);
        self.server.alarm.ring();
    }
}

impl Server {
    pub fn publish(&self, mut published: Published) {
        let Register { published: current, clients } = &mut *self.register.lock();
        std::mem::swap(current, &mut published);
        for (client, count) in clients {
            *count += 1;
            client.area.put_catalog(*count, &current.catalog);
        }
    }

    pub fn clients(&self) -> Vec<Arc<Client>> {
        self.register.lock().clients.iter().map(|(client, _)| client.clone()).collect()
    }

    fn enrol(&self, client: &Arc<Client>) {
        let mut register = self.register.lock();
        client.area.put_catalog(1, &register.published.catalog);
        register.clients.push((client.clone(), 1));
    }

    fn forget(&self, number: u64) {
        self.register.lock().clients.retain(|(client, _)| client.number != number);
    }

    fn job(&self, name: &str, stamp: u64) -> Result<Arc<Job>> {
        let jobs = &self.register.lock().published.jobs;
        match jobs.get(name) {
            Some((job, current)) if *current == stamp => Ok(job.clone()),
            Some(_) => Err(replaced_job(name)),
            None => Err(unknown_job(name, jobs.keys())),
        }
    }

    /// From any thread, under any of the pool's locks.
    fn note_end(&self, ended: Ended) {
        self.ended.lock().push(ended);
        self.has_ended_runs.store(true, SeqCst);
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.alarm.ring();
        }
    }
}
