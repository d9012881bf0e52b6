//! A forked copy of a helper process, for work that its threads could not do at the same time.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, kill_process, waitpid};

use super::process::end;

/// Dropping it kills the copy. So does the end of the thread that made it.
pub struct Twin {
    id: Pid,
    socket: UnixStream,
}

impl Twin {
    /// # Safety
    /// No other thread holds a lock that `work` takes, apart from the C library's own.
    pub unsafe fn start(work: impl FnOnce() -> Vec<u8>) -> io::Result<Self> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let parent = getpid();
        // SAFETY: the caller's contract. The host may have left SIGCHLD ignored, and then the id could be reused.
        let id = unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::fork()
        };
        if id != 0 {
            let id = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error)?;
            return Ok(Self { id, socket });
        }
        if rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).is_err() || getppid() != Some(parent) {
            end(1);
        }
        let sent = catch_unwind(AssertUnwindSafe(work)).map(|answer| theirs.write_all(&answer));
        end((!matches!(sent, Ok(Ok(())))).into())
    }

    /// What the work gave, or a part of that if the copy died. It fails if the copy is silent for `patience`.
    pub fn answer(mut self, patience: Duration) -> io::Result<Vec<u8>> {
        let mut answer = Vec::new();
        self.socket.set_read_timeout(Some(patience))?;
        self.socket.read_to_end(&mut answer)?;
        Ok(answer)
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        let _ = kill_process(self.id, Signal::KILL);
        let _ = waitpid(Some(self.id), WaitOptions::empty());
    }
}
