//! The host's side of a worker: starting it, noticing its death, and killing it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::greeting::{Greeting, greeting};
use crate::diagnostics::log::log;
use crate::executor::protocol::attachments::Attachments;
use crate::executor::protocol::channel::{Channel, Side};
use crate::executor::protocol::phase::{ExecutorPhase, Intent};
use crate::model::error::{Result, lost};
use crate::os::Descriptor;
use crate::os::environment::Environment;
use crate::os::fork::Uninherited;
use crate::os::process::{self, Process};
use crate::os::relay::Relay;
use crate::os::socket::{Packets, unwritable};
use crate::os::thread::{self, Thread};

/// A worker that has its channel, and has not been started.
pub struct Worker {
    environment: Arc<Environment>,
    socket: Packets,
    /// Its standard error.
    errors: Descriptor,
    /// Closing it, as the host does when it ends, kills even a worker that is stopped.
    kill_pipe: Uninherited,
}

impl Worker {
    pub fn prepare(environment: Arc<Environment>) -> Result<(Arc<Channel>, Self)> {
        let (ours, socket) = Packets::pair()?;
        let (theirs, kill_pipe) = process::kill_pipe()?;
        let sent = ours.send(greeting(std::process::id()).as_bytes(), Some(theirs));
        sent.map_err(unwritable)?;
        let (relay, errors) = Relay::new()?;
        let channel = Channel::new(Attachments::Process(ours.into()), Side::Host(relay))?;
        Ok((channel, Self { environment, socket, errors, kill_pipe }))
    }

    /// The thread ends when the worker has.
    pub fn start(self, channel: Arc<Channel>) -> Result<Thread> {
        thread::spawn(c"cuhold-proxy", move || self.environment.clone().apply(|| self.run_proxy(&channel)))
    }

    fn run_proxy(self, channel: &Channel) {
        let (Attachments::Process(socket), Side::Host(relay)) = (&channel.attachments, &channel.side) else { return };
        let worker = match launch(&self.environment, (self.socket, self.errors), socket, relay) {
            Ok(worker) => worker,
            Err(error) => return channel.fail_to_start(error),
        };
        let (id, _kill_pipe) = (worker.id(), self.kill_pipe);
        channel.worker.store(id, SeqCst);
        channel.is_greeted.store(1, SeqCst);
        channel.service.ring();
        worker.watch(socket, Some(relay));
        if !channel.phases.intends(Intent::End) {
            channel.lose(&lost(format_args!(
                "its worker, process {id}, was killed or crashed{}",
                relay.read_last_words()
            )));
        }
        worker.kill();
        worker.await_end();
        relay.drain();
        log!(Info, "the worker, process {id}, has ended");
        channel.worker.store(0, SeqCst);
        channel.announce_phase(ExecutorPhase::Gone);
    }
}

fn launch(environment: &Environment, theirs: (Packets, Descriptor), ours: &Packets, relay: &Relay) -> Result<Process> {
    let mut starter = process::start(environment, "worker", theirs.0, theirs.1)?;
    relay.until_input(ours);
    let (greeting, descriptor) = ours.receive().unwrap_or_default();
    let greeting = Greeting::read(&greeting);
    if let Greeting::Ready(id) = greeting
        && let Some(worker) = Process::new(id, descriptor)
    {
        process::reap(&mut starter);
        return Ok(worker);
    }
    let status = process::kill_and_reap(&mut starter).filter(|status| !status.success());
    let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
    Err(greeting.into_error(&environment.program().path, &status, &relay.read_last_words()))
}
