//! Ordering a stream with another library's, and exchanging memory with it.
//!
//! The contract of each unsafe function here is that the foreign stream or event that it is given is alive.

mod lent;

pub use self::lent::{Lent, lend};
use super::enter::{hold, release};
use super::stream::submit;
use crate::executor::Local;
use crate::model::error::{Result, fail};
use crate::model::foreign::Foreign;
use crate::model::id::Kind;
use crate::model::kernel::element::Element;
use crate::model::work::command::{Command, Mark};
use crate::model::work::request::Resource;
use crate::os::thread;
use crate::runtime::deadline::Deadline;
pub use crate::runtime::handles::object::Destructor;
use crate::runtime::handles::object::{Adopted, Buffer, Object};
use crate::runtime::instance::Instance;
use crate::runtime::instance::entered::Entered;
use crate::runtime::instance::scope::Scope;
use crate::runtime::lifecycle::guest_thread;
use crate::runtime::link::wait::{Poll, Wait};

/// A call on the host's thread that has a stream's context current.
struct Visit {
    stream: u64,
    level: Entered,
    local: Local,
}

impl Visit {
    fn begin(stream: u64) -> Result<Self> {
        let (level, local) = hold(Instance::of(stream, Kind::Stream)?, stream)?;
        local.enter().inspect_err(|_| release(level))?;
        Ok(Self { stream, level, local })
    }

    /// As `submit`. A durable stream may have moved to another link since the visit began.
    fn submit(&self, mut attempt: impl FnMut(&mut Scope<'_>, u64) -> Result<Poll<()>>) -> Result<()> {
        submit(self.stream, |scope, number| {
            if scope.link.key != self.level.link {
                fail!(DeviceLost, "the device was lost and restarted during this call; call again");
            }
            attempt(scope, number)
        })
    }

    /// Has the stream wait for the foreign work so far, and gives the end of that wait.
    unsafe fn follow(&self, foreign: Foreign) -> Result<Mark> {
        let (stamp, mut end) = (self.level.instance.ids.serial()?, Mark::START);
        // SAFETY: the caller's contract.
        unsafe { self.local.record_stamp(stamp, foreign) }?;
        let queued = self.submit(|scope, number| {
            if scope.link.requests.is_backlogged() {
                return Ok(Poll::Wait(Wait::Retry));
            }
            let pushed = scope.link.push(number, &[], Some(Command::AfterStamp(stamp)));
            if let Poll::Ready(()) = pushed {
                end = scope.link.mark(number);
                scope.link.requests.live.add(Resource::Stamp(stamp));
                scope.link.free_after(Resource::Stamp(stamp), &[end]);
            }
            Ok(pushed)
        });
        // SAFETY: no command names the stamp.
        queued.map(|()| end).inspect_err(|_| unsafe { self.local.destroy_stamp(stamp) })
    }

    /// Waits until the driver has the stream's work so far, and the latest copy into `buffer`. Gives the end of that.
    fn issue(&self, buffer: Option<u64>, deadline: &Deadline) -> Result<Mark> {
        let mut work = None;
        self.submit(|scope, number| {
            let buffer = buffer.map(|id| scope.look_at_buffer(id)).transpose()?;
            let (written, owner) = (buffer.and_then(Buffer::written), buffer.map(Buffer::resource));
            let nothing = Command::Accept { to: 0, bytes: 0 };
            let pushed = scope.link.push_using(number, written.as_slice(), owner.as_slice(), nothing);
            work = Some(scope.link.cover(number));
            Ok(pushed)
        })?;
        let work = work.expect("it was queued");
        let is_issued = || self.local.has_issued(work.mark);
        let _hurry = self.local.hurry();
        thread::spin(thread::spin_time(), is_issued);
        while !is_issued() {
            let blocker = self.level.instance.lock().link_scope(self.level.link)?.link.blocker(Wait::Retry);
            blocker.wait(deadline, "the stream's earlier work to be given to the driver")?;
        }
        let log = work.log.lock();
        match log.between(log.reported, work.mark.position) {
            Some(why) => Err(why.after(format_args!("a command queued earlier failed, and no wait has said so: "))),
            None => Ok(work.mark),
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        Local::leave();
        release(self.level);
    }
}

/// # Safety
/// See the module's contract.
pub unsafe fn follow(stream: u64, foreign: Foreign) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { Visit::begin(stream)?.follow(foreign) }.map(drop)
}

/// # Safety
/// See the module's contract.
pub unsafe fn precede(stream: u64, foreign: Foreign, timeout_ms: u32) -> Result<()> {
    let (deadline, visit) = (Deadline::new(timeout_ms)?, Visit::begin(stream)?);
    // SAFETY: the caller's contract.
    unsafe { visit.local.precede(visit.issue(None, &deadline)?, foreign) }
}

/// Another library's memory.
pub struct Loan {
    pub address: u64,
    pub bytes: u64,
    pub element: Element,
    /// What may still be writing it.
    pub after: Foreign,
    /// It is called once if the borrowing succeeds, and otherwise never.
    pub release: Option<Destructor>,
}

/// # Safety
/// See the module's contract.
pub unsafe fn borrow(stream: u64, Loan { address, bytes, element, after, release }: Loan) -> Result<u64> {
    let visit = Visit::begin(stream)?;
    // As anywhere, a buffer of no bytes is a null pointer.
    let address = if bytes == 0 { 0 } else { address };
    let Some(end) = address.checked_add(bytes) else { fail!(InvalidArgument, "no memory has {bytes} bytes") };
    if bytes > 0 {
        visit.local.check_memory(address..end)?;
    }
    // SAFETY: the caller's contract.
    let written = unsafe { visit.follow(after) }?;
    let mut state = visit.level.instance.lock();
    let mut scope = state.link_scope(visit.level.link)?;
    if release.is_some() {
        guest_thread::start(visit.level.instance, scope.link, None)?;
    }
    let id = scope.insert(Object::Buffer(Buffer::new(address, bytes, None)))?;
    scope.link.guest.adopted += u64::from(release.is_some());
    let number = scope.link.add_foreign(release.map(|destructor| Adopted { destructor, needs: Vec::new() }));
    visit.local.add_memory(number, address..end);
    let buffer = scope.buffer(id)?;
    buffer.set_written(written);
    buffer.uses.expose();
    (buffer.foreign, buffer.element) = (number, element);
    Ok(id)
}
