//! Starting the `cuhold` program, and watching processes that need not be our children.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::clock::Time;
use super::environment::Environment;
use super::fork::Uninherited;
use super::relay::Relay;
use super::stderr;
use crate::model::error::{Error, Result, error};

/// How often a process is looked for, where the kernel has no descriptors for processes.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Starts `cuhold ROLE` with `socket` as its standard input, our standard output, and `errors` as its standard error.
pub fn start(environment: &Environment, role: &str, socket: impl AsFd, errors: OwnedFd) -> Result<Child> {
    let held = environment.program();
    let program = &held.path;
    let start = || loop {
        let name = held.name();
        let mut command = Command::new(&name);
        // Clearing also keeps `std` from reading the host's environment.
        command.arg0(program).arg(role).env_clear().envs(environment.for_child());
        command.stdin(socket.as_fd().try_clone_to_owned()?).stderr(errors.try_clone()?);
        // Merely inherited, Node.js's would be closed by the exec.
        // SAFETY: it is open, or has been plugged.
        command.stdout(unsafe { BorrowedFd::borrow_raw(libc::STDOUT_FILENO) }.try_clone_to_owned()?);
        // Its own process group keeps a Ctrl-C meant for the host from reaching it.
        let started = command.process_group(0).spawn();
        if name != *program || held.name() == name {
            return started;
        }
        // The file was replaced just as it was being started.
        if let Ok(mut child) = started {
            kill_and_reap(&mut child);
        }
    };
    super::plug_standard_streams();
    start().map_err(|why: io::Error| match Errno::from_io_error(&why) {
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => shortage(why),
        _ => {
            let advice = "it must be installed with the library, or named by CUHOLD_PROGRAM";
            error!(Internal, "could not start {program:?}: {why}; {advice}")
        }
    })
}

fn shortage(why: io::Error) -> Error {
    error!(OutOfMemory, "could not start a process: {why}; check the limits on processes, memory and descriptors")
}

/// Waits a while for a process that is about to end.
fn wait_briefly(mut is_running: impl FnMut() -> bool) {
    let start = Time::now();
    let patience = Duration::from_secs(2);
    while is_running() && start.elapsed() < patience {
        std::thread::sleep((start.elapsed() / 4).max(Duration::from_micros(100)));
    }
}

/// For a child that is about to end. There is no status if the host ignores SIGCHLD, or reaped it first.
pub fn reap(child: &mut Child) -> Option<ExitStatus> {
    wait_briefly(|| matches!(child.try_wait(), Ok(None)));
    child.try_wait().ok().flatten()
}

/// Kills a child that `start` gave and whatever it has forked, and reaps those that this process has inherited.
pub fn kill_and_reap(child: &mut Child) -> Option<ExitStatus> {
    let id = Pid::from_child(child);
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    // Only while it is still our child, because after that its id may be another's.
    if process::waitid(WaitId::Pid(id), options | WaitIdOptions::NOWAIT).is_ok() {
        let _ = process::kill_process_group(id, Signal::KILL);
    }
    let status = reap(child);
    wait_briefly(|| process::waitid(WaitId::Pgid(Some(id)), options).is_ok());
    status
}

/// In a helper: closes what the host left open, and gives the socket to the host.
pub fn socket_to_host() -> OwnedFd {
    stderr::write_directly();
    // SAFETY: this is called once, first; nothing in a helper relies on those descriptors or uses standard input
    // otherwise. The name ends with a NUL.
    unsafe {
        // A program that was started through a descriptor has that number for a name.
        libc::prctl(libc::PR_SET_NAME, c"cuhold".as_ptr());
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            let open: Vec<_> = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().collect();
            let numbers: Vec<i32> =
                open.into_iter().filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
            numbers.into_iter().filter(|&number| number > 2).for_each(|number| _ = libc::close(number));
        }
        OwnedFd::from_raw_fd(0)
    }
}

pub fn is_packet_socket(descriptor: impl AsFd) -> bool {
    rustix::net::sockopt::socket_type(descriptor) == Ok(rustix::net::SocketType::SEQPACKET)
}

/// Ends this process without running exit handlers, since a stuck driver's could hang.
pub fn end(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Forks and ends the parent, so that the host has no child to wait for or reap by accident.
///
/// # Safety
/// This process has one thread.
pub unsafe fn detach() -> Result<()> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the caller's contract; the rest have no preconditions. What kernels print must not wait in a buffer.
    unsafe {
        match libc::fork() {
            -1 => return Err(shortage(io::Error::last_os_error())),
            0 => libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0),
            _ => end(0),
        };
    }
    Ok(())
}

/// Leaves the host's terminal, and the reach of `kill_and_reap`.
pub fn start_session() {
    let _ = process::setsid();
}

/// The two ends of a pipe: one for a helper to give to `die_with`, and one for the host to keep open.
pub fn kill_pipe() -> Result<(OwnedFd, Uninherited)> {
    let (theirs, ours) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC).map_err(super::socket::shortage)?;
    Ok((theirs, ours.into()))
}

/// Has the kernel kill this process when the other end of the pipe closes. Where it cannot, watching must do.
pub fn die_with(pipe: OwnedFd) {
    const F_SETSIG: i32 = 10;
    let pipe = pipe.into_raw_fd();
    // SAFETY: the descriptor is open for good, and each command takes an integer.
    unsafe {
        if libc::fcntl(pipe, F_SETSIG, libc::SIGKILL) == 0 && libc::fcntl(pipe, libc::F_SETOWN, libc::getpid()) == 0 {
            libc::fcntl(pipe, libc::F_SETFL, libc::O_ASYNC);
        }
    }
}

/// Waits until a message or end of file can be read.
fn await_input(socket: impl AsFd) {
    while poll(&mut [PollFd::new(&socket, PollFlags::IN)], None) == Err(Errno::INTR) {}
}

pub struct Process {
    id: Pid,
    /// Unlike the id, this never comes to mean another process. Old kernels and some sandboxes have none.
    descriptor: Option<Uninherited>,
}

impl Process {
    pub fn find(id: u32) -> Option<Self> {
        let pid = Pid::from_raw(id.try_into().ok()?)?;
        Self::new(id, process::pidfd_open(pid, PidfdFlags::empty()).ok())
    }

    pub fn new(id: u32, descriptor: Option<OwnedFd>) -> Option<Self> {
        Some(Self { id: Pid::from_raw(id.try_into().ok()?)?, descriptor: descriptor.map(Uninherited::from) })
    }

    pub fn id(&self) -> u32 {
        self.id.as_raw_pid() as u32
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.descriptor.as_ref().map(AsFd::as_fd)
    }

    pub fn kill(&self) {
        let _ = match &self.descriptor {
            Some(descriptor) => process::pidfd_send_signal(descriptor, Signal::KILL),
            None => process::kill_process(self.id, Signal::KILL),
        };
    }

    /// Waits until the process has ended, or either end of the socket has hung up. Keeps `relay` going meanwhile.
    pub fn watch(&self, socket: impl AsFd, relay: Option<&Relay>) {
        let mut watched = vec![PollFd::new(&socket, PollFlags::RDHUP)];
        watched.extend(self.descriptor.iter().map(|descriptor| PollFd::new(descriptor, PollFlags::IN)));
        let interval = Timespec::try_from(LOOK_AGAIN).ok().filter(|_| self.descriptor.is_none());
        let mut is_ready = || match relay {
            Some(relay) => relay.poll(&watched, interval.as_ref()),
            None => matches!(poll(&mut watched, interval.as_ref()), Ok(1..)),
        };
        while !is_ready() && (interval.is_none() || self.is_running()) {}
    }

    /// Waits until it has ended. A host that is process 1 of a container has inherited it, and so must reap it.
    pub fn await_end(&self) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        let start = Time::now();
        if let Some(descriptor) = &self.descriptor {
            await_input(descriptor);
            if process::waitid(WaitId::PidFd(descriptor.as_fd()), options).err() != Some(Errno::INVAL) {
                return;
            }
        }
        while self.descriptor.is_none() && self.is_running() {
            std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), LOOK_AGAIN));
        }
        let _ = process::waitid(WaitId::Pid(self.id), options);
    }

    /// A zombie whose other threads have gone has ended, though signals still find it.
    fn is_running(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap_or_default();
        let is_zombie = status.contains("State:\tZ") && status.contains("Threads:\t1\n");
        !is_zombie && process::test_kill_process(self.id) != Err(Errno::SRCH)
    }
}
