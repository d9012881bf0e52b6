//! Failures on the host's side, such as a copy that was abandoned, on their way to the executor.
//!
//! Whoever meets one cannot wait for room in a queue. So it is kept here, and the next command that uses the buffer
//! takes it along. It is filed under the resource that owns the memory: the buffer, or a variable's module.

use rangemap::RangeMap;

use super::Link;
use super::wait::Poll;
use crate::executor::MAX_CAUSE_BYTES;
use crate::model::error::{Error, Status};
use crate::model::text::start_of;
use crate::model::work::command::{Command, Invocation, Launch, Mark};
use crate::model::work::request::Resource;

#[derive(Default)]
pub(super) struct Failed {
    /// The ranges that the executor has not been told of.
    untold: RangeMap<u64, Error>,
    /// What later uses must follow: the places of the failures in their streams, and of the commands that told of them.
    after: Vec<Mark>,
}

impl Link {
    /// Spoils `bytes` bytes at the address `to`, after the work so far in the stream and `written`.
    pub fn spoil(&mut self, stream: u64, written: Option<Mark>, owner: Resource, to: u64, bytes: u64, cause: Error) {
        if bytes == 0 {
            return;
        }
        let mark = self.mark(stream);
        let failed = self.failed.entry(owner).or_default();
        failed.follow(mark);
        if let Some(written) = written {
            failed.follow(written);
        }
        let cause =
            Error { status: for_readers(cause.status), message: start_of(&cause.message, MAX_CAUSE_BYTES).into() };
        for gap in Vec::from_iter(failed.untold.gaps(&(to..to + bytes))) {
            failed.untold.insert(gap, cause.clone());
        }
    }

    /// What a buffer's free must also wait for, or the next buffer at its address would be spoilt in its place.
    pub fn failure_marks(&self, owner: Resource) -> &[Mark] {
        self.failed.get(&owner).map_or(&[], |failed| &failed.after)
    }

    /// Whether `push_using` needs to be told the owners.
    pub fn has_failed(&self) -> bool {
        !self.failed.is_empty()
    }

    /// Like `push`, for a command that uses the memory of `owners`.
    #[inline(always)]
    pub fn push_using(&mut self, stream: u64, after: &[Mark], owners: &[Resource], command: Command<'_>) -> Poll<()> {
        if self.has_failed() {
            return self.push_behind_failures(stream, after.to_vec(), owners, command);
        }
        self.push(stream, after, Some(command))
    }

    /// Has the stream follow every failure, before a command that does not show the host which memory it reaches.
    pub fn tell_failures(&mut self, stream: u64) -> Poll<()> {
        if !self.has_failed() {
            return Poll::Ready(());
        }
        let owners = Vec::from_iter(self.failed.keys().copied());
        self.push_behind_failures(stream, Vec::new(), &owners, Command::Accept { to: 0, bytes: 0 })
    }

    #[cold]
    fn push_behind_failures(
        &mut self,
        stream: u64,
        mut after: Vec<Mark>,
        owners: &[Resource],
        command: Command<'_>,
    ) -> Poll<()> {
        // The command may also reach memory that it does not name: by an address in a number, or as a stream call.
        let unnamed = self.failed.iter().filter(|(owner, failed)| match command {
            Command::Launch(Launch { parameters, .. }, pointers)
            | Command::Function(Invocation { parameters, pointers, .. }) => {
                pointers.each_in(parameters).any(|(address, _)| failed.holds(**owner, address))
            }
            Command::Call => owners.is_empty(),
            _ => false,
        });
        let unnamed: Vec<Resource> = unnamed.map(|(&owner, _)| owner).collect();
        for owner in owners.iter().chain(&unnamed) {
            let Some(mut failed) = self.failed.remove(owner) else { continue };
            let told = self.tell(stream, *owner, &mut failed);
            failed.after.retain(|&mark| !self.has_finished(mark));
            after.extend(&failed.after);
            if !(failed.untold.is_empty() && failed.after.is_empty()) {
                self.failed.insert(*owner, failed);
            }
            if let Poll::Wait(_) = told {
                return told;
            }
        }
        self.push(stream, &after, Some(command))
    }

    /// Queues a command for each range that the executor has not been told of.
    fn tell(&mut self, stream: u64, owner: Resource, failed: &mut Failed) -> Poll<()> {
        // An executor knows the extent of a durable buffer only once it has been told.
        if let (Resource::Durable { address, bytes }, false) = (owner, failed.untold.is_empty())
            && let Poll::Wait(wait) = self.push(stream, &[], Some(Command::Durable { address, bytes, has_more: false }))
        {
            return Poll::Wait(wait);
        }
        while let Some((range, Error { status, message })) = failed.untold.first_range_value() {
            let command = Command::Spoil { to: range.start, bytes: range.end - range.start, status: *status, message };
            if let Poll::Wait(wait) = self.push(stream, &failed.after, Some(command)) {
                return Poll::Wait(wait);
            }
            failed.untold.remove(range.clone());
            failed.after = vec![self.mark(stream)];
        }
        Poll::Ready(())
    }
}

impl Failed {
    /// Whether an address that a kernel gets as a number may lead to what has failed.
    fn holds(&self, owner: Resource, address: u64) -> bool {
        match owner {
            Resource::Buffer { address: start, bytes } | Resource::Durable { address: start, bytes } => {
                (start..start + bytes).contains(&address)
            }
            _ => self.untold.contains_key(&address),
        }
    }

    fn follow(&mut self, mark: Mark) {
        match self.after.iter_mut().find(|known| known.stream == mark.stream) {
            Some(known) => known.position = known.position.max(mark.position),
            None => self.after.push(mark),
        }
    }
}

/// A later read gives the cause's status, unless that would say something false of the read itself: that it may be
/// tried again, or that its handle or its device is gone.
fn for_readers(status: Status) -> Status {
    use crate::model::error::Status::*;
    match status {
        Timeout | Closed | Stale | DeviceLost | Forked | Exiting | WouldDeadlock => Cancelled,
        _ => status,
    }
}
