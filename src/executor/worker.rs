//! An executor in a process of its own: the host's side of it, and the worker's.
//!
//! The host starts `cuhold worker` with a socket as its standard input. The program forks, and the parent ends. The
//! child greets the host with its version and then its id, or the reason why it cannot work. Each side then watches the
//! other's process and the socket. A worker that is left alone ends; a host that hangs up kills its worker.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::channel::{Channel, Side};
use super::greeting::{Greeting, greeting};
use super::post::Post;
use super::service;
use crate::model::error::{Result, error, lost};
use crate::os::clock::Time;
use crate::os::fork::Descriptor;
use crate::os::log::log;
use crate::os::process::{self, Process};
use crate::os::relay::Relay;
use crate::os::socket::{Packets, unwritable};
use crate::os::surroundings::{self, Surroundings};
use crate::os::thread::{self, Thread};
use crate::os::trace;

/// A worker that has its channel, and has not been started.
pub struct Worker {
    surroundings: Arc<Surroundings>,
    socket: Packets,
    /// Its standard error.
    errors: OwnedFd,
    /// Closing it, as the host does when it ends, kills even a worker that is stopped.
    leash: Descriptor,
}

impl Worker {
    pub(super) fn prepare(surroundings: Arc<Surroundings>) -> Result<(Arc<Channel>, Self)> {
        let (ours, socket) = Packets::pair()?;
        let (collar, leash) = process::leash()?;
        let sent = ours.send(greeting(std::process::id()).as_bytes(), Some(collar.as_fd()));
        sent.map_err(unwritable)?;
        let (relay, errors) = Relay::new()?;
        let channel = Channel::new(Post::Process(ours.into()), Side::Host)?;
        channel.relay.get_or_init(|| relay);
        Ok((channel, Self { surroundings, socket, errors, leash }))
    }

    /// The thread ends when the worker has.
    pub(super) fn start(self, channel: Arc<Channel>) -> Result<Thread> {
        thread::spawn(c"cuhold-proxy", move || self.surroundings.clone().apply(|| self.supervise(&channel)))
    }

    fn supervise(self, channel: &Channel) {
        let (Post::Process(socket), Some(relay)) = (&channel.post, channel.relay.get()) else { return };
        let worker = match launch(&self.surroundings, (self.socket, self.errors), socket, relay) {
            Ok(worker) => worker,
            Err(error) => return channel.fail_to_start(error),
        };
        let (id, _leash) = (worker.id(), self.leash);
        channel.worker.store(id, SeqCst);
        channel.is_greeted.store(1, SeqCst);
        channel.service.ring();
        worker.watch(socket, Some(relay));
        if !channel.is_closing.load(SeqCst) {
            channel.lose(&lost(format_args!("its worker, process {id}, was killed or crashed{}", relay.last_words())));
        }
        worker.kill();
        worker.await_end();
        relay.drain();
        log!(Info, "the worker, process {id}, has ended");
        channel.worker.store(0, SeqCst);
        channel.give_up();
    }
}

fn launch(surroundings: &Surroundings, theirs: (Packets, OwnedFd), ours: &Packets, relay: &Relay) -> Result<Process> {
    let mut starter = process::start(surroundings, "worker", theirs.0, theirs.1)?;
    relay.until_input(ours);
    // A reset, which comes of the other end closing with our messages unread, is reported once, ahead of its own.
    let (greeting, descriptor) = ours.receive().or_else(|_| ours.receive()).unwrap_or_default();
    let greeting = Greeting::read(&greeting);
    if let Greeting::Ready(id) = greeting
        && let Some(worker) = Process::new(id, descriptor)
    {
        process::reap(&mut starter);
        return Ok(worker);
    }
    let status = process::kill_and_reap(&mut starter).filter(|status| !status.success());
    let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
    Err(greeting.into_error(&surroundings.program().path, &status, &relay.last_words()))
}

/// The whole of `cuhold worker`. It returns only to say that a person, and not the library, started it.
///
/// # Safety
/// This process has one thread.
pub unsafe fn serve_worker() -> String {
    let socket = process::socket_to_host();
    if !process::is_packet_socket(&socket) {
        return "a worker is started by the library, and is of no use otherwise".to_owned();
    }
    // SAFETY: the caller's contract.
    let detached = unsafe { process::detach() };
    // Only now, as a fork closes our descriptors.
    let socket = Arc::new(Packets(socket.into()));
    let greeted = detached.and_then(|()| set_up(&socket)).and_then(|host| {
        let own = Process::find(std::process::id());
        let sent = socket.send(greeting(std::process::id()).as_bytes(), own.as_ref().and_then(Process::descriptor));
        sent.map(|()| host).map_err(unwritable)
    });
    match greeted {
        Ok(host) => {
            process::start_session();
            // This thread never enters the driver, so nothing that goes wrong there keeps the worker from ending.
            host.watch(&socket, None);
        }
        Err(why) => _ = socket.send(greeting(why.message).as_bytes(), None),
    }
    process::end(0)
}

/// Does all that can fail before there is a channel to report it through. Gives the host.
fn set_up(socket: &Arc<Packets>) -> Result<Process> {
    let (message, collar) = socket.receive().unwrap_or_default();
    let host = match Greeting::read(&message) {
        Greeting::Ready(id) => Process::find(id),
        _ => None,
    };
    let host = host.ok_or_else(|| error!(Internal, "the host has another version"))?;
    process::wear(collar.ok_or_else(|| error!(OutOfMemory, "a descriptor did not arrive; check `ulimit -n`"))?);
    surroundings::enter_hosts_directory();
    if let Err(why) = trace::start() {
        log!(Warn, "{}", why.message);
    }
    let channel = Channel::new(Post::Process(socket.clone()), Side::Worker)?;
    thread::spawn(c"cuhold-worker", move || {
        while let ticket = channel.service.ticket()
            && channel.is_greeted.load(SeqCst) == 0
        {
            channel.service.sleep(ticket, Time::NEVER);
        }
        service::start(channel.clone()).map_or_else(|why| channel.fail_to_start(why), Thread::join);
        process::end(0)
    })?;
    Ok(host)
}
