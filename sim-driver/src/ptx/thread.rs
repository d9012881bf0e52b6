//! One GPU thread, run until it ends or should let others run.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use super::memory::{Memory, Place, Shared};
use super::program::*;
use super::types::Type;
use super::{MAX_LOCAL, print};
use crate::region::Access::{Read, Write};
use crate::report;
use crate::status::{ASSERT, Code, ILLEGAL_ADDRESS, LAUNCH_FAILED};

/// Branches that a thread takes before the next has its turn.
const TURN: u32 = 1 << 14;
/// Calls within calls, past which the stack has overflowed.
const MAX_DEPTH: usize = 1024;
/// A thread that has looked at the clock or at unchanged memory this often in a row is waiting.
const PATIENCE: u32 = 32;
/// Shorter sleeps are saved up, since the host cannot sleep so briefly.
const SHORTEST_SLEEP: Duration = Duration::from_micros(500);
/// The most that one `nanosleep` sleeps.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    Exited,
    Waiting(Scope),
    Ready,
    Polling,
    Sleeping(Duration),
}

pub struct Thread<'k> {
    pub pause: Pause,
    frame: Frame<'k>,
    callers: Vec<Frame<'k>>,
    local: Vec<u8>,
    polls: u32,
    sleep: Duration,
}

struct Frame<'k> {
    routine: &'k Routine,
    registers: Vec<u64>,
    pc: usize,
}

impl<'k> Thread<'k> {
    pub fn new(routine: &'k Routine, registers: Vec<u64>) -> Self {
        let (frame, local) = (Frame { routine, registers, pc: 0 }, vec![0xa5; routine.local]);
        Self { pause: Pause::Ready, frame, callers: Vec::new(), local, polls: 0, sleep: Duration::ZERO }
    }

    /// Readies a thread that has exited to be another. Its registers keep their old values, as on a GPU.
    pub fn restart(&mut self) {
        if let Some(kernel) = self.callers.drain(..).next() {
            self.frame = kernel;
            self.local.truncate(self.frame.routine.local);
        }
        (self.frame.pc, self.polls, self.sleep) = (0, 0, Duration::ZERO);
    }

    pub fn get(&self, register: Reg) -> u64 {
        self.frame.registers[register as usize]
    }

    #[inline]
    pub fn set(&mut self, first: Reg, values: &[u64]) {
        self.frame.registers[first as usize..][..values.len()].copy_from_slice(values);
    }

    /// The op that it last began.
    pub fn waiting_at(&self) -> &'k Op {
        &self.frame.routine.code[self.frame.pc - 1].op
    }

    pub fn run(&mut self, callees: &'k [Routine], memory: &mut Memory, (shared, own): Shared) -> Result<(), Code> {
        self.pause = loop {
            if let Some(pause) = self.run_routine(memory, (shared, own))? {
                break pause;
            }
            match *self.waiting_at() {
                Op::Call { callee, ref arguments, .. } => self.call(&callees[callee], arguments)?,
                _ if self.callers.is_empty() => break Pause::Exited,
                _ => self.go_back()?,
            }
        };
        Ok(())
    }

    fn copy_local(&mut self, from: usize, to: usize, len: usize) -> Result<(), Code> {
        (from.max(to) + len <= self.local.len())
            .then(|| self.local.copy_within(from..from + len, to))
            .ok_or(ILLEGAL_ADDRESS)
    }

    fn call(&mut self, routine: &'k Routine, arguments: &[usize]) -> Result<(), Code> {
        let (old, new) = (self.get(FRAME) as usize, self.local.len().next_multiple_of(16));
        if new + routine.local > MAX_LOCAL || self.callers.len() == MAX_DEPTH {
            return Err(ILLEGAL_ADDRESS);
        }
        self.local.resize(new + routine.local, 0xa5);
        for (argument, parameter) in arguments.iter().zip(&routine.parameters) {
            self.copy_local(old + argument, new + parameter.start, parameter.len())?;
        }
        let mut registers = routine.registers.clone();
        registers[..FIXED_REGISTERS].copy_from_slice(&self.frame.registers[..FIXED_REGISTERS]);
        registers[FRAME as usize] = new as u64;
        self.callers.push(std::mem::replace(&mut self.frame, Frame { routine, registers, pc: 0 }));
        Ok(())
    }

    fn go_back(&mut self) -> Result<(), Code> {
        let (old, value) = (self.get(FRAME) as usize, &self.frame.routine.result);
        self.frame = self.callers.pop().expect("a device function has a caller");
        let new = self.get(FRAME) as usize;
        if let Op::Call { result, .. } = self.waiting_at() {
            self.copy_local(old + value.start, new + result, value.len())?;
        }
        self.local.truncate(new + self.frame.routine.local);
        Ok(())
    }

    /// Gives `None` at a call or a return.
    #[inline]
    fn run_routine(&mut self, memory: &mut Memory, (shared, own): Shared) -> Result<Option<Pause>, Code> {
        let code = &self.frame.routine.code[..];
        let (registers, local) = (&mut self.frame.registers[..], &mut self.local[..]);
        let (mut pc, mut turn) = (self.frame.pc, TURN);
        macro_rules! reg {
            ($register:expr) => {
                registers[$register as usize]
            };
        }
        let pause = loop {
            let instruction = &code[pc];
            pc += 1;
            if reg!(instruction.guard) & 1 == instruction.skip_if {
                continue;
            }
            // Ops that look at something which may change give whether it did. The rest go on to the next.
            let changed = match instruction.op {
                Op::Move { to, from } => {
                    reg!(to) = reg!(from);
                    continue;
                }
                Op::Compute { to, from: [a, b, c, d], ref function } => {
                    reg!(to) = function(reg!(a), reg!(b), reg!(c), reg!(d));
                    continue;
                }
                Op::Load { ref to, at, ty, seen } => {
                    let address = reg!(at.base).wrapping_add(at.offset);
                    let place = memory.place((shared, own), local, at.space, address, ty.size() * to.len(), Read)?;
                    for (index, &to) in to.iter().enumerate() {
                        reg!(to) = place.load(index, ty);
                    }
                    let Some(seen) = seen else { continue };
                    let found = fingerprint(address, reg!(to[0]));
                    std::mem::replace(&mut reg!(seen), found) != found
                }
                Op::Store { ref from, at, ty, volatile } => {
                    let address = reg!(at.base).wrapping_add(at.offset);
                    let len = ty.size() * from.len();
                    let mut place = memory.place((shared, own), local, at.space, address, len, Write)?;
                    for (index, &from) in from.iter().enumerate() {
                        place.store(index, ty, reg!(from));
                    }
                    if !volatile {
                        self.polls = 0;
                    }
                    continue;
                }
                Op::Atomic { to, from: [b, c], at, ty, ref function, seen } => {
                    let (address, b, c) = (reg!(at.base).wrapping_add(at.offset), reg!(b), reg!(c));
                    let mut place = memory.place((shared, own), local, at.space, address, ty.size(), Write)?;
                    reg!(to) = place.update(ty, |old| function(old, b, c, 0));
                    let found = fingerprint(address ^ b.rotate_left(16), reg!(to));
                    std::mem::replace(&mut reg!(seen), found) != found
                }
                Op::Clock { to, shift } => {
                    reg!(to) = EPOCH.elapsed().as_nanos() as u64 >> shift;
                    false
                }
                Op::Branch { target } => {
                    (pc, turn) = (target, turn - 1);
                    if turn == 0 { break Some(Pause::Ready) } else { continue }
                }
                Op::Sleep { nanoseconds } => {
                    self.sleep += Duration::from_nanos(Type::U32.truncate(reg!(nanoseconds))).min(LONGEST_SLEEP);
                    if self.sleep < SHORTEST_SLEEP {
                        continue;
                    }
                    break Some(Pause::Sleeping(std::mem::take(&mut self.sleep)));
                }
                Op::Fence => {
                    fence(SeqCst);
                    continue;
                }
                Op::Barrier { scope, .. } => break Some(Pause::Waiting(scope)),
                Op::Warp { .. } | Op::Matrix { .. } => break Some(Pause::Waiting(Scope::Warp)),
                Op::Call { .. } | Op::Return => break None,
                Op::Exit => break Some(Pause::Exited),
                Op::Trap => return Err(LAUNCH_FAILED),
                Op::Print { arguments, result } => {
                    let frame = reg!(FRAME) as usize;
                    let arguments = arguments.map(|at| Place::Private(&mut local[frame + at..]).load(0, Type::U64));
                    let count = print::print(arguments, memory, (shared, own), local)?;
                    Place::Private(&mut local[frame + result..]).store(0, Type::U32, count);
                    continue;
                }
                Op::AssertFail { arguments } => return Err(assertion_failed(arguments, registers, local, memory)),
            };
            self.polls = if changed { 0 } else { self.polls + 1 };
            if self.polls > PATIENCE {
                // Leaves enough for one more time round a loop that watches several things.
                (self.polls, self.sleep) = (PATIENCE - 3, Duration::ZERO);
                break Some(Pause::Polling);
            }
        };
        self.frame.pc = pc;
        Ok(pause)
    }
}

fn fingerprint(address: u64, value: u64) -> u64 {
    address ^ value.rotate_left(32)
}

/// Prints what the real driver prints.
#[cold]
fn assertion_failed(arguments: [usize; 4], registers: &[u64], local: &mut [u8], memory: &mut Memory) -> Code {
    let [message, file, line, function] =
        arguments.map(|at| Place::Private(&mut local[registers[FRAME as usize] as usize + at..]).load(0, Type::U64));
    let [message, file, function] = [message, file, function].map(|address| memory.text(address));
    let [block, thread] = [CTAID, TID].map(|x| format!("{:?}", &registers[x as usize..][..3]).replace(' ', ""));
    let line = line as u32;
    print::deliver();
    report::to_stderr(&format!(
        "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{message}` failed.\n"
    ));
    ASSERT
}
