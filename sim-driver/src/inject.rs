//! Failures, hangs, faults and deaths on request. Nothing here takes a lock, since other processes may share the plan.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};

use crate::counters::PerProcess;
use crate::exports::Entry;
use crate::status::{Code, ILLEGAL_ADDRESS, SUCCESS};
use crate::{config, driver, report, shared};

// The flags of `cuhold_sim.h`.
const ALWAYS: u8 = 1;
const HANG: u8 = 2;
const EVERY: u8 = 4;
const FAULT: u8 = 8;
const KILL: u8 = 16;
const FLAGS: [(&str, u8); 6] =
    [("once", 0), ("always", ALWAYS), ("hang", HANG), ("every", EVERY), ("fault", FAULT), ("kill", KILL)];

const MAX_RULES: usize = 32;
/// A rule's entry when it matches every entry point.
const ANY: u8 = u8::MAX;
const _: () = assert!(Entry::ALL.len() < ANY as usize);
/// A slot that is taken but cannot fire yet, because its `nth` is 0.
const RESERVED: u64 = 1;

/// Fits in a word, which is 0 in a free slot.
#[derive(Clone, Copy)]
struct Rule {
    entry: u8,
    how: u8,
    result: u16,
    /// Which matching call from now it fires at.
    nth: u32,
}

#[repr(C)]
pub struct Plan {
    rules: [AtomicU64; MAX_RULES],
    /// The `nth` that each rule started with.
    periods: [AtomicU32; MAX_RULES],
    /// Hung calls wait for this to change.
    releases: AtomicU32,
    environment_added: AtomicU32,
}

static OWN: Plan = Plan {
    rules: [const { AtomicU64::new(0) }; MAX_RULES],
    periods: [const { AtomicU32::new(0) }; MAX_RULES],
    releases: AtomicU32::new(0),
    environment_added: AtomicU32::new(0),
};
static ENVIRONMENT_READ: AtomicBool = AtomicBool::new(false);

impl Rule {
    fn new(function: &str, nth: u64, result: Code, how: u32) -> Option<Self> {
        let entry = if function == "*" { ANY } else { Entry::named(function)? as u8 };
        let how = u8::try_from(how).ok().filter(|&how| how < 2 * KILL && how & (ALWAYS | EVERY) != ALWAYS | EVERY)?;
        Some(Self { entry, how, result: result.try_into().ok()?, nth: nth.try_into().ok().filter(|&nth| nth > 0)? })
    }

    fn parse(text: &str) -> Option<Self> {
        let [function, nth, result, how] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
        let how = how.split('+').try_fold(0, |how, name| Some(how | FLAGS.iter().find(|flag| flag.0 == name)?.1))?;
        Self::new(function, nth.parse().ok()?, result.parse().ok()?, how.into())
    }

    fn pack(self) -> u64 {
        u64::from(self.nth) << 32 | u64::from(self.result) << 16 | u64::from(self.how) << 8 | u64::from(self.entry)
    }

    fn unpack(word: u64) -> Self {
        Self { entry: word as u8, how: (word >> 8) as u8, result: (word >> 16) as u16, nth: (word >> 32) as u32 }
    }
}

impl Plan {
    fn add(&self, rule: Rule) -> Option<()> {
        let slot = self.rules.iter().position(|slot| slot.compare_exchange(0, RESERVED, SeqCst, SeqCst).is_ok())?;
        self.periods[slot].store(rule.nth, SeqCst);
        self.rules[slot].store(rule.pack(), SeqCst);
        Some(())
    }

    /// Counts a call against the rule in a slot, and gives the rule if it fires.
    fn advance(&self, slot: usize, entry: Entry) -> Option<Rule> {
        let before = self.rules[slot].fetch_update(SeqCst, SeqCst, |word| match Rule::unpack(word) {
            rule if rule.nth == 0 || ![ANY, entry as u8].contains(&rule.entry) => None,
            rule if rule.nth > 1 => Some(Rule { nth: rule.nth - 1, ..rule }.pack()),
            rule if rule.how & EVERY != 0 => Some(Rule { nth: self.periods[slot].load(SeqCst), ..rule }.pack()),
            rule => Some(if rule.how & ALWAYS != 0 { word } else { 0 }),
        });
        before.ok().map(Rule::unpack).filter(|rule| rule.nth == 1)
    }

    /// The limit covers a process that is killed between changing the word and waking its waiters.
    fn futex(&self, operation: i32, value: u32) {
        let limit = libc::timespec { tv_sec: 1, tv_nsec: 0 };
        // SAFETY: the word and the limit outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.releases.as_ptr(), operation, value, &limit) };
    }
}

/// The first process to see `CUHOLD_SIM_INJECT` adds its rules for all that share the plan.
fn plan() -> &'static Plan {
    let plan = shared::get().map_or(&OWN, |shared| &shared.plan);
    if !ENVIRONMENT_READ.swap(true, SeqCst)
        && let Some(text) = config::variable("CUHOLD_SIM_INJECT")
        && plan.environment_added.swap(1, SeqCst) == 0
        && text.split(',').try_for_each(|rule| plan.add(Rule::parse(rule)?)).is_none()
    {
        report::violation(&format!("CUHOLD_SIM_INJECT={text} is not a list of function:nth:result:how"));
    }
    plan
}

/// A rule that could never fire is a violation, because the test that asked for it would prove nothing.
pub fn add(function: &str, nth: u64, result: Code, how: u32) {
    if Rule::new(function, nth, result, how).and_then(|rule| plan().add(rule)).is_none() {
        report::violation(&format!("cuhold_sim_inject({function}, {nth}, {result}, {how}) can never fire"));
    }
}

pub fn release() {
    let plan = plan();
    plan.rules.iter().for_each(|rule| rule.store(0, SeqCst));
    plan.releases.fetch_add(1, SeqCst);
    plan.futex(libc::FUTEX_WAKE, i32::MAX as u32);
}

/// The result that this call must give instead of running, if any. Blocks if the call is to hang.
pub fn intercept(entry: Entry) -> Option<Code> {
    let plan = plan();
    let releases = plan.releases.load(SeqCst);
    let rule = (0..MAX_RULES).filter_map(|slot| plan.advance(slot, entry)).reduce(|first, _| first)?;
    PerProcess::Injected.bump();
    while rule.how & HANG != 0 && plan.releases.load(SeqCst) == releases {
        plan.futex(libc::FUTEX_WAIT, releases);
    }
    if rule.how & KILL != 0 {
        // SAFETY: no precondition.
        unsafe { libc::kill(libc::getpid(), libc::SIGKILL) };
    }
    let result = Some(Code::from(rule.result)).filter(|&result| result != SUCCESS);
    if rule.how & FAULT == 0 {
        return result;
    }
    driver::fault(result.unwrap_or(ILLEGAL_ADDRESS));
    None
}
