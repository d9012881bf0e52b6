//! The worker's own side: the process that `cuhold worker` becomes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::greeting::{Greeting, greeting};
use crate::diagnostics::log::log;
use crate::diagnostics::trace;
use crate::executor::protocol::attachments::Attachments;
use crate::executor::protocol::channel::{Channel, Side};
use crate::executor::server::service;
use crate::model::error::{Result, error};
use crate::os::clock::Time;
use crate::os::process::{self, Process};
use crate::os::socket::{Packets, unwritable};
use crate::os::{Descriptor, environment, thread};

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
    // Only after the fork, which would otherwise close the descriptor in the child.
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
            host.watch(&*socket, None);
        }
        Err(why) => _ = socket.send(greeting(why.message).as_bytes(), None::<Descriptor>),
    }
    process::end(0)
}

/// Does all that can fail before there is a channel to report it through. Gives the host.
fn set_up(socket: &Arc<Packets>) -> Result<Process> {
    let (message, kill_pipe) = socket.receive().unwrap_or_default();
    let host = match Greeting::read(&message) {
        Greeting::Ready(id) => Process::find(id),
        _ => None,
    };
    let host = host.ok_or_else(|| error!(Internal, "the host has another version"))?;
    process::die_with(kill_pipe.ok_or_else(|| error!(OutOfMemory, "a descriptor did not arrive; check `ulimit -n`"))?);
    environment::enter_hosts_directory();
    if let Err(why) = trace::start() {
        log!(Warn, "{}", why.message);
    }
    let channel = Channel::new(Attachments::Process(socket.clone()), Side::Worker)?;
    thread::spawn(c"cuhold-worker", move || {
        while let epoch = channel.service.epoch()
            && channel.is_greeted.load(SeqCst) == 0
        {
            channel.service.sleep(epoch, Time::NEVER);
        }
        match service::start(channel.clone()) {
            Ok(service) => service.join(),
            Err(why) => channel.fail_to_start(why),
        }
        process::end(0)
    })?;
    Ok(host)
}
