//! Making a device's context current on one of the host's threads: the one case in which they call the driver.

use std::cell::Cell;

use super::ids::check_kind;
use super::instance::Instance;
use crate::executor::Local;
use crate::gate;
use crate::model::error::{Result, fail};
use crate::model::id::Kind;
use crate::os::exit::at_thread_end;

const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
struct Entered {
    instance: &'static Instance,
    generation: u32,
    device: u64,
    link: u64,
}

thread_local! {
    // Without a destructor, so that exit handlers can still leave.
    static STACK: [Cell<Option<Entered>>; MAX_DEPTH] = const { [const { Cell::new(None) }; MAX_DEPTH] };
}

fn innermost(stack: &[Cell<Option<Entered>>]) -> Option<&Cell<Option<Entered>>> {
    stack.iter().take_while(|level| level.get().is_some()).last()
}

pub fn enter(device: u64) -> Result<()> {
    let instance = Instance::of(device, Kind::Device)?;
    STACK.with(|stack| {
        let Some(level) = stack.iter().find(|level| level.get().is_none()) else {
            fail!(InvalidArgument, "this thread has entered {MAX_DEPTH} times without leaving, which is the limit");
        };
        let mut state = instance.lock();
        let link = state.scope(device)?.link;
        let (local, entered) =
            (link.channel.local()?, Entered { instance, generation: gate::generation(), device, link: link.key });
        link.guest.entered += 1;
        link.guest.may_have_own_work = true;
        drop(state);
        local.enter().inspect_err(|_| entered.release())?;
        level.set(Some(entered));
        at_thread_end(release_all);
        Ok(())
    })
}

pub fn leave(device: u64) -> Result<()> {
    STACK.with(|stack| {
        let level = innermost(stack);
        let Some(entered) = level.and_then(|level| level.get().filter(|entered| entered.device == device)) else {
            check_kind(device, Kind::Device)?;
            fail!(InvalidArgument, "the device {device:#x} is not the one that this thread entered last");
        };
        level.map(Cell::take);
        if entered.generation == gate::generation() {
            entered.look_for_fault();
            Local::leave();
            entered.release();
        }
        Ok(())
    })
}

/// For a callback that was cut short before it could leave.
pub fn leave_all() {
    while let Some(entered) = STACK.with(|stack| innermost(stack)?.get()) {
        let _ = leave(entered.device);
    }
}

/// Whether this thread holds up the instance's shutdown.
pub(super) fn is_inside(instance: &Instance) -> bool {
    STACK.with(|stack| stack.iter().filter_map(Cell::get).any(|entered| std::ptr::eq(entered.instance, instance)))
}

/// For a thread that ends without leaving. Its current context ends with it, so the driver is not called.
extern "C" fn release_all() {
    STACK.with(|stack| stack.iter().filter_map(Cell::take).for_each(Entered::release));
}

impl Entered {
    fn look_for_fault(self) {
        if !gate::is_exiting() {
            let local = self.instance.lock().link(self.link).channel.local();
            let _ = local.and_then(|local| local.look_for_fault());
        }
    }

    fn release(self) {
        if self.generation == gate::generation() && !gate::is_exiting() {
            let mut state = self.instance.lock();
            let link = state.link(self.link);
            link.guest.entered -= 1;
            if link.leftovers.is_some() {
                link.channel.progress.ring();
            }
        }
    }
}
