//! One instruction, and the ops that carry it out.

use std::iter::repeat;

use super::arithmetic::{self, function};
use super::body::{Body, Symbol, UNGUARDED};
use super::lex::{Parsed, Tokens, unsupported};
use super::opcode::Opcode;
use super::operand::{Decoder, Operand, operand, unary};
use super::program::*;
use super::types::Type;
use super::{matrix, warp};

/// Every access is at least as strong as any of these asks.
const ORDERINGS: &[&str] = &["relaxed", "acquire", "release", "acq_rel", "sc", "volatile", "cv"];
const SCOPES: &[&str] = &["cta", "cluster", "gpu", "gl", "sys"];
const CACHE_HINTS: &[&str] = &["weak", "nc", "ca", "cg", "cs", "lu", "wb", "wt"];

/// Decodes the instruction that starts with the token `first`.
pub fn instruction<'a>(first: &'a str, tokens: &mut Tokens<'a>, body: &mut Body<'a, '_>) -> Parsed {
    let mut decoder = Decoder { body, text: first };
    decoder.body.guard = UNGUARDED;
    if first == "@" {
        let skip_if = tokens.eat("!").into();
        decoder.body.guard = (decoder.source(&Operand::Name(tokens.name()?, 0), Type::PREDICATE)?, skip_if);
        decoder.text = tokens.name()?;
    }
    let operands = tokens.list(";", |tokens| operand(tokens, decoder.text))?;
    let mut opcode = Opcode::new(decoder.text);
    decoder.decode(&mut opcode, &operands)?;
    if opcode.understood() { Ok(()) } else { Err(decoder.lacking()) }
}

impl<'a> Decoder<'a, '_, '_> {
    fn decode(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Parsed {
        if opcode.name != "vote" {
            opcode.ignore(&["uni"]);
        }
        let op = match (opcode.name, operands) {
            ("bra", [Operand::Name(label, 0)]) => {
                self.body.branch(label);
                return Ok(());
            }
            ("mov", [to, from]) => return self.ty(opcode).and_then(|ty| self.mov(ty, to, from)),
            ("cvta", [to, from]) => self.cvta(opcode, to, from)?,
            ("ld" | "ldu", [values, at]) | ("st", [at, values]) => self.access(opcode, values, at)?,
            ("atom", [to, at, from @ ..]) => self.atomic(opcode, self.destination(to)?, at, from)?,
            ("red", [at, from @ ..]) => self.atomic(opcode, SINK, at, from)?,
            ("bar" | "barrier", _) => self.barrier(opcode, operands)?,
            ("shfl" | "vote" | "match" | "redux" | "activemask", [to, from @ ..]) => self.warp(opcode, to, from)?,
            ("mma" | "movmatrix", [to, from @ ..]) => self.matrix(opcode, to, from)?,
            ("addc" | "subc" | "madc", [to, from @ ..]) => self.carrying(opcode.has("cc"), opcode, CARRY, to, from)?,
            ("add" | "sub" | "mad", [to, from @ ..]) if opcode.has("cc") => {
                self.carrying(true, opcode, ZERO, to, from)?
            }
            ("membar" | "fence", []) => {
                opcode.ignore(ORDERINGS);
                opcode.ignore(SCOPES);
                Op::Fence
            }
            ("nanosleep", [time]) => Op::Sleep { nanoseconds: self.ty(opcode).and_then(|ty| self.source(time, ty))? },
            ("call", _) => self.call(operands)?,
            ("trap", []) => Op::Trap,
            ("ret", []) => Op::Return,
            ("exit", []) => Op::Exit,
            (_, [to, from @ ..]) => {
                let (types, function) = arithmetic::decode(opcode).ok_or_else(|| self.lacking())?;
                if !opcode.understood() {
                    return Err(self.lacking());
                }
                Op::Compute { to: self.destination(to)?, from: self.sources(from, &types)?, function }
            }
            _ => return Err(self.lacking()),
        };
        self.body.emit(op);
        Ok(())
    }

    /// A move, which may also split a value into parts or join them.
    fn mov(&mut self, ty: Type, to: &Operand, from: &Operand) -> Parsed {
        let part_of = |parts: &[Operand]| Type { bits: ty.bits / parts.len() as u32, ..ty };
        let divides = |parts: &[Operand]| matches!(parts.len(), 2 | 4) && ty.bits >= 16;
        match (to, from) {
            (Operand::List(parts), _) if divides(parts) => {
                let whole = self.source(from, ty)?;
                for (part, shift) in parts.iter().zip((0..).step_by(part_of(parts).bits as usize)) {
                    self.body.emit(unary(self.destination(part)?, whole, move |value| value >> shift));
                }
            }
            (_, Operand::List(parts)) if divides(parts) => {
                let part = part_of(parts);
                let join = move |whole: u64, value| whole << part.bits | part.truncate(value);
                let function = function(move |a, b, c, d| [d, c, b, a].into_iter().fold(0, join));
                let from = self.sources(parts, &vec![part; parts.len()])?;
                self.body.emit(Op::Compute { to: self.destination(to)?, from, function });
            }
            _ => {
                let from = self.source(from, ty)?;
                self.body.emit(Op::Move { to: self.destination(to)?, from });
            }
        }
        Ok(())
    }

    fn cvta(&mut self, opcode: &mut Opcode, to: &Operand, from: &Operand) -> Parsed<Op> {
        let (window, ty) = (opcode.space().window(), self.ty(opcode)?);
        let (to, from) = (self.destination(to)?, self.source(from, ty)?);
        Ok(match (opcode.has("to"), window) {
            (_, 0) => Op::Move { to, from },
            (true, _) => unary(to, from, move |address| address.wrapping_sub(window)),
            (false, _) => unary(to, from, move |address| window + Type::U32.truncate(address)),
        })
    }

    fn access(&mut self, opcode: &mut Opcode, values: &Operand, at: &Operand) -> Parsed<Op> {
        let (at, ty) = (self.address(at, opcode.space())?, self.ty(opcode)?);
        let volatile = opcode.one_of(ORDERINGS).is_some();
        opcode.ignore(SCOPES);
        opcode.ignore(CACHE_HINTS);
        let values = match (opcode.one_of(&["v2", "v4"]), values) {
            (Some("v2"), Operand::List(values)) if values.len() == 2 => &values[..],
            (Some("v4"), Operand::List(values)) if values.len() == 4 => &values[..],
            (None, Operand::List(values)) if values.len() == 1 => &values[..],
            (None, value) => std::slice::from_ref(value),
            _ => return Err(self.mismatch()),
        };
        Ok(if opcode.name == "st" {
            let from = values.iter().map(|value| self.source(value, ty)).collect::<Parsed<_>>()?;
            Op::Store { from, at, ty, volatile }
        } else {
            let to = values.iter().map(|value| self.destination(value)).collect::<Parsed<_>>()?;
            Op::Load { to, at, ty, seen: volatile.then(|| self.body.temporary()) }
        })
    }

    fn atomic(&mut self, opcode: &mut Opcode, to: Reg, at: &Operand, from: &[Operand]) -> Parsed<Op> {
        let (at, ty) = (self.address(at, opcode.space())?, self.ty(opcode)?);
        opcode.ignore(ORDERINGS);
        opcode.ignore(SCOPES);
        opcode.ignore(&["noftz"]);
        let (count, function) = arithmetic::atomic(opcode, ty).ok_or_else(|| self.lacking())?;
        let from = self.sources(from, &vec![ty; count])?;
        Ok(Op::Atomic { to, from, at, ty, function, seen: self.body.temporary() })
    }

    fn carrying(&mut self, out: bool, opcode: &mut Opcode, carry: Reg, to: &Operand, from: &[Operand]) -> Parsed<Op> {
        let (types, [result, carry_out]) = arithmetic::carrying(opcode).ok_or_else(|| self.lacking())?;
        let [a, b, c] = self.sources(from, &types)?;
        let (from, kept) = ([a, b, c, carry], self.body.temporary());
        self.body.emit(Op::Compute { to: kept, from, function: result });
        self.body.emit(Op::Compute { to: if out { CARRY } else { SINK }, from, function: carry_out });
        Ok(Op::Move { to: self.destination(to)?, from: kept })
    }

    /// A block has one barrier, whatever number it is given, and all its threads take part.
    fn barrier(&mut self, opcode: &mut Opcode, operands: &[Operand]) -> Parsed<Op> {
        opcode.ignore(&["cta", "aligned"]);
        opcode.ignore(ORDERINGS);
        let (scope, kind) = (opcode.one_of(&["warp", "cluster"]), opcode.one_of(&["sync", "red", "arrive", "wait"]));
        Ok(match (scope, kind, operands) {
            (None, Some("sync"), [_]) => Op::Barrier { scope: Scope::Block, tally: None },
            (None, Some("red"), [to, _, vote]) => {
                let tally = warp::tally(opcode).ok_or_else(|| self.lacking())?;
                let tally = Some((self.destination(to)?, self.source(vote, Type::PREDICATE)?, tally));
                Op::Barrier { scope: Scope::Block, tally }
            }
            (Some("warp"), Some("sync"), [members]) => {
                let members = Some(self.source(members, Type::U32)?);
                Op::Warp { to: [SINK; 2], from: [ZERO; 3], members, function: warp::synchronize() }
            }
            // A thread counts as having arrived only once it waits.
            (Some("cluster"), Some("arrive"), []) => Op::Fence,
            (Some("cluster"), Some("wait"), []) => Op::Barrier { scope: Scope::Cluster, tally: None },
            _ => return Err(self.lacking()),
        })
    }

    fn warp(&mut self, opcode: &mut Opcode, to: &Operand, from: &[Operand]) -> Parsed<Op> {
        let (types, function) = warp::decode(opcode).ok_or_else(|| self.lacking())?;
        let (from, members) = match from {
            [from @ .., members] => (from, Some(self.source(members, Type::U32)?)),
            [] => (from, None),
        };
        let named = |name| self.destination(&Operand::Name(name, 0));
        let to = match *to {
            Operand::Both(first, second) => [named(first)?, named(second)?],
            _ => [self.destination(to)?, SINK],
        };
        Ok(Op::Warp { to, from: self.sources(from, &types)?, members, function })
    }

    fn matrix(&mut self, opcode: &mut Opcode, to: &Operand, sources: &[Operand]) -> Parsed<Op> {
        let (results, kinds, function) = matrix::decode(opcode).ok_or_else(|| self.lacking())?;
        let counts = sources.iter().map(|source| source.parts().len());
        if to.parts().len() != results || !counts.eq(kinds.iter().map(|&(_, count)| count)) {
            return Err(self.mismatch());
        }
        let parts = sources.iter().zip(kinds).flat_map(|(source, (ty, _))| source.parts().iter().zip(repeat(ty)));
        let from = parts.map(|(part, ty)| self.source(part, ty)).collect::<Parsed<_>>()?;
        let to = to.parts().iter().map(|part| self.destination(part)).collect::<Parsed<_>>()?;
        Ok(Op::Matrix { to, from, function })
    }

    fn call(&mut self, operands: &[Operand]) -> Parsed<Op> {
        let at = operands.iter().position(|operand| matches!(operand, Operand::Name(..))).unwrap_or(0);
        let (result, [Operand::Name(name, _), arguments @ ..]) = operands.split_at(at) else {
            return Err(self.mismatch());
        };
        let lacking = || unsupported(&format!("call {name}"));
        let local = |operand: &Operand| match operand {
            Operand::Name(name, 0) => match self.body.lookup(name)? {
                Symbol::Variable(Space::Local, offset) => Ok(offset as usize),
                _ => Err(lacking()),
            },
            _ => Err(lacking()),
        };
        let locals = |operands: &[Operand]| match operands {
            [] => Ok(Vec::new()),
            [Operand::List(list)] => list.iter().map(local).collect(),
            _ => Err(lacking()),
        };
        let (result, arguments) = (locals(result)?.first().copied().unwrap_or(0), locals(arguments)?);
        match (*name, self.body.lookup(name), &arguments[..]) {
            ("__assertfail", _, &[message, file, line, function, _]) => {
                Ok(Op::AssertFail { arguments: [message, file, line, function] })
            }
            ("vprintf", _, &[format, values]) => Ok(Op::Print { arguments: [format, values], result }),
            (_, Ok(Symbol::Function(callee)), _) => Ok(Op::Call { callee, result, arguments }),
            _ => Err(lacking()),
        }
    }
}
