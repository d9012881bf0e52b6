//! When to make the calls that need a quiet GPU.
//!
//! Waiting for the streams to fall idle could starve such a call, and pausing them until they do could deadlock a
//! kernel that waits for a later launch. So besides taking any idle moment, we pause the streams for a limited time,
//! and if they have not drained, let them run before trying again. The rests double, so a kernel that never ends costs
//! the others little. For an urgent call the pauses double too, so that streams of long kernels drain in the end.

use std::time::Duration;

use crate::engine::{Context, Pause};
use crate::os::clock::Time;

const FIRST_URGENT_PAUSE: Duration = Duration::from_millis(2);
const PATIENT_PAUSE: Duration = Duration::from_millis(20);
const FIRST_PATIENT_REST: Duration = Duration::from_millis(250);

pub struct QuietWait<'a> {
    context: &'a Context,
    pause: Option<Pause<'a>>,
    /// Whether the present attempt is urgent, or `None` between attempts.
    is_urgent: Option<bool>,
    failed_pauses: u32,
    /// The end of the present pause or rest.
    until: Time,
}

impl<'a> QuietWait<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, pause: None, is_urgent: None, failed_pauses: 0, until: Time(0) }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.context);
    }

    /// Gives a quiet pause, if the moment has come.
    pub fn poll(&mut self, is_urgent: bool) -> Option<Pause<'a>> {
        if self.is_urgent != Some(is_urgent) {
            self.reset();
            self.is_urgent = Some(is_urgent);
            self.until = if is_urgent { Time(0) } else { Time::after(FIRST_PATIENT_REST) };
        }
        if self.until.has_passed() {
            let growth = 1 << self.failed_pauses.min(24);
            let (pause, rest) = if is_urgent {
                (FIRST_URGENT_PAUSE * growth, 2 * FIRST_URGENT_PAUSE * growth)
            } else {
                (PATIENT_PAUSE, FIRST_PATIENT_REST * growth)
            };
            if self.pause.take().is_some() {
                self.failed_pauses += 1;
                self.until = Time::after(rest);
            } else {
                self.pause = Some(self.context.quiet.pause());
                self.until = Time::after(pause);
            }
        }
        let quiet = self.pause.take_if(|pause| pause.is_quiet()).or_else(|| self.context.quiet.pause_if_quiet());
        if quiet.is_some() {
            self.reset();
        }
        quiet
    }

    /// When `poll` is next worth calling.
    pub fn next_poll(&self) -> Time {
        Time::after(Duration::from_micros(if self.pause.is_some() { 200 } else { 2000 }))
    }
}
