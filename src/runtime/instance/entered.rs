//! The devices that this thread has entered, innermost last.

use std::cell::Cell;
use std::ptr;

use super::Instance;

pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub struct Entered {
    pub instance: &'static Instance,
    /// That of the process in which it was entered.
    pub generation: u32,
    pub device: u64,
    pub link: u64,
}

thread_local! {
    // Without a destructor, so that exit handlers can still leave.
    static STACK: [Cell<Option<Entered>>; MAX_DEPTH] = const { [const { Cell::new(None) }; MAX_DEPTH] };
}

pub fn depth() -> usize {
    STACK.with(|stack| stack.iter().take_while(|level| level.get().is_some()).count())
}

/// The depth is below `MAX_DEPTH`.
pub fn push(entered: Entered) {
    STACK.with(|stack| stack[depth()].set(Some(entered)));
}

pub fn innermost() -> Option<Entered> {
    STACK.with(|stack| stack[depth().checked_sub(1)?].get())
}

pub fn pop() -> Option<Entered> {
    STACK.with(|stack| stack[depth().checked_sub(1)?].take())
}

/// Whether this thread holds up the instance's shutdown.
pub fn is_inside(instance: &Instance) -> bool {
    STACK.with(|stack| stack.iter().filter_map(Cell::get).any(|entered| ptr::eq(entered.instance, instance)))
}
