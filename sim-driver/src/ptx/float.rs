//! Floating-point arithmetic, conversions and comparisons.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::arithmetic::{Decoded, function, integer, of};
use super::opcode::Opcode;
use super::program::Function;
use super::types::{Class, Type};

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    /// Takes `rn`, `rz`, `rm` or `rp`, followed by `suffix`.
    fn take(opcode: &mut Opcode, suffix: &str) -> Option<Self> {
        opcode.take_with(|modifier| match modifier.strip_suffix(suffix)? {
            "rn" => Some(Self::Nearest),
            "rz" => Some(Self::Zero),
            "rm" => Some(Self::Down),
            "rp" => Some(Self::Up),
            _ => None,
        })
    }

    fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Corrects the `nearest` value of a type, given on which side of it the exact result lies.
    fn correct(self, ty: Type, nearest: f64, exact: Option<Ordering>) -> f64 {
        let up = match (self, exact) {
            (Self::Up, Some(Greater)) => true,
            (Self::Down, Some(Less)) => false,
            (Self::Zero, Some(Greater)) if nearest < 0.0 => true,
            (Self::Zero, Some(Less)) if nearest > 0.0 => false,
            _ => return nearest,
        };
        // The bits of a float count its distance from zero.
        let bits = ty.nearest(nearest);
        ty.float(if up == nearest.is_sign_positive() { bits + 1 } else { bits - 1 })
    }

    /// `a + b`, rounded once to `ty`.
    fn sum(self, ty: Type, a: f64, b: f64) -> f64 {
        let sum = a + b;
        let b_part = sum - a;
        let lost = if sum.is_finite() { (a - (sum - b_part)) + (b - b_part) } else { 0.0 };
        let nearest = ty.float(ty.nearest(sum));
        self.correct(ty, nearest, ((sum - nearest) + lost).partial_cmp(&0.0))
    }
}

/// The `ftz` and `sat` modifiers: how operands are read and results written.
#[derive(Clone, Copy)]
struct Edges {
    flush: bool,
    saturate: bool,
}

impl Edges {
    fn take(opcode: &mut Opcode) -> Self {
        Self { flush: opcode.has("ftz"), saturate: opcode.has("sat") }
    }

    #[inline]
    fn flushed(self, ty: Type, value: f64) -> f64 {
        if self.flush && ty.bits == 32 && value.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(value) } else { value }
    }

    #[inline]
    fn read(self, ty: Type, bits: u64) -> f64 {
        self.flushed(ty, ty.float(bits))
    }

    #[inline]
    fn write(self, ty: Type, value: f64) -> u64 {
        let value = match self.saturate {
            true if value > 0.0 => value.min(1.0),
            true => 0.0,
            false => value,
        };
        ty.nearest(self.flushed(ty, value))
    }

    /// Single precision is computed in double, which rounds the same for the basic operations.
    fn lift(self, ty: Type, count: usize, body: impl Fn(f64, f64, f64) -> f64 + Send + Sync + 'static) -> Decoded {
        of(&[ty; 3][..count], move |a, b, c, _| {
            self.write(ty, body(self.read(ty, a), self.read(ty, b), self.read(ty, c)))
        })
    }
}

/// Applies a function of halves to both halves of its operands.
fn in_pairs(half: Function) -> Function {
    function(move |a, b, c, _| half(a >> 16, b >> 16, c >> 16, 0) << 16 | half(a, b, c, 0) & 0xffff)
}

pub fn compute(opcode: &mut Opcode, ty: Type) -> Decoded {
    if ty.class == Class::Pair {
        let (types, half) = compute(opcode, ty.part())?;
        return Some((vec![ty; types.len()], in_pairs(half)));
    }
    let edges = Edges::take(opcode);
    opcode.ignore(&["approx", "full"]);
    if let Some(rounding) = Rounding::take(opcode, "").filter(|&rounding| rounding != Rounding::Nearest) {
        // The product of two singles is exact in a double.
        return match (opcode.name, ty.bits) {
            ("add", _) => edges.lift(ty, 2, move |a, b, _| rounding.sum(ty, a, b)),
            ("sub", _) => edges.lift(ty, 2, move |a, b, _| rounding.sum(ty, a, -b)),
            ("mul", 32) => edges.lift(ty, 2, move |a, b, _| rounding.sum(ty, a * b, -0.0)),
            ("fma" | "mad", 32) => edges.lift(ty, 3, move |a, b, c| rounding.sum(ty, a * b, c)),
            _ => None,
        };
    }
    match opcode.name {
        "add" => edges.lift(ty, 2, |a, b, _| a + b),
        "sub" => edges.lift(ty, 2, |a, b, _| a - b),
        "mul" => edges.lift(ty, 2, |a, b, _| a * b),
        "div" => edges.lift(ty, 2, |a, b, _| a / b),
        "fma" | "mad" if ty.bits == 32 => edges.lift(ty, 3, |a, b, c| (a as f32).mul_add(b as f32, c as f32).into()),
        "fma" | "mad" => edges.lift(ty, 3, f64::mul_add),
        "min" => edges.lift(ty, 2, |a, b, _| a.min(b)),
        "max" => edges.lift(ty, 2, |a, b, _| a.max(b)),
        "copysign" => edges.lift(ty, 2, |a, b, _| b.copysign(a)),
        "abs" => edges.lift(ty, 1, |a, _, _| a.abs()),
        "neg" => edges.lift(ty, 1, |a, _, _| -a),
        "rcp" => edges.lift(ty, 1, |a, _, _| a.recip()),
        "sqrt" => edges.lift(ty, 1, |a, _, _| a.sqrt()),
        "rsqrt" => edges.lift(ty, 1, |a, _, _| a.sqrt().recip()),
        "sin" => edges.lift(ty, 1, |a, _, _| a.sin()),
        "cos" => edges.lift(ty, 1, |a, _, _| a.cos()),
        "tanh" => edges.lift(ty, 1, |a, _, _| a.tanh()),
        "ex2" => edges.lift(ty, 1, |a, _, _| a.exp2()),
        "lg2" => edges.lift(ty, 1, |a, _, _| a.log2()),
        _ => None,
    }
}

pub fn convert(opcode: &mut Opcode, to: Type) -> Decoded {
    if to.class == Class::Pair {
        let (types, half) = convert(opcode, to.part())?;
        return of(&[types[0]; 2], move |high, low, _, _| half(high, 0, 0, 0) << 16 | half(low, 0, 0, 0));
    }
    let (from, edges) = (opcode.ty()?, Edges::take(opcode));
    let (whole, rounding) = (Rounding::take(opcode, "i"), Rounding::take(opcode, "").unwrap_or(Rounding::Nearest));
    let least = if to.class == Class::Signed { -1 << (to.bits - 1) } else { 0 };
    let clamp = move |value: i128| value.clamp(least, least + (1 << to.bits) - 1) as u64;
    match (from.class == Class::Float, to.class == Class::Float) {
        (false, false) if edges.saturate => of(&[from], move |a, _, _, _| clamp(from.integer(a))),
        (false, false) => of(&[from], move |a, _, _, _| to.extend(from.extend(a))),
        (true, false) => {
            let whole = whole?;
            of(&[from], move |a, _, _, _| clamp(whole.to_integer(edges.read(from, a)) as i128))
        }
        (false, true) => of(&[from], move |a, _, _, _| {
            let exact = from.integer(a);
            let nearest = if to.bits == 32 { (exact as f32).into() } else { to.float(to.nearest(exact as f64)) };
            edges.write(to, rounding.correct(to, nearest, Some(exact.cmp(&(nearest as i128)))))
        }),
        (true, true) => of(&[from], move |a, _, _, _| {
            let value = edges.read(from, a);
            edges.write(to, rounding.sum(to, whole.map_or(value, |whole| whole.to_integer(value)), -0.0))
        }),
    }
}

/// A comparison whose truth is 1.0 or all ones.
pub fn set(opcode: &mut Opcode, to: Type) -> Decoded {
    let from = opcode.ty()?;
    let (types, test) = compare(opcode, from.part())?;
    let truth = if to.part().class == Class::Float { to.part().nearest(1.0) } else { u64::MAX };
    let one = function(move |a, b, c, _| (test(a, b, c, 0) & 1) * truth);
    if from.class == Class::Pair { (types.len() == 2).then(|| (types, in_pairs(one))) } else { Some((types, one)) }
}

pub fn compare(opcode: &mut Opcode, ty: Type) -> Decoded {
    // One bit for each outcome that makes the comparison true.
    const LESS: u64 = 1;
    const EQUAL: u64 = 2;
    const GREATER: u64 = 4;
    const UNORDERED: u64 = 8;
    let ordered = |name: &str| match name {
        "eq" => Some(EQUAL),
        "ne" => Some(LESS | GREATER),
        "lt" | "lo" => Some(LESS),
        "le" | "ls" => Some(LESS | EQUAL),
        "gt" | "hi" => Some(GREATER),
        "ge" | "hs" => Some(GREATER | EQUAL),
        "num" => Some(LESS | EQUAL | GREATER),
        "nan" => Some(UNORDERED),
        _ => None,
    };
    let wanted =
        opcode.take_with(|name| ordered(name).or_else(|| Some(ordered(name.strip_suffix('u')?)? | UNORDERED)))?;
    let edges = Edges::take(opcode);
    let test = move |a, b| {
        let order = match ty.class {
            Class::Float => edges.read(ty, a).partial_cmp(&edges.read(ty, b)),
            _ => Some(ty.integer(a).cmp(&ty.integer(b))),
        };
        let outcome = match order {
            Some(Less) => LESS,
            Some(Equal) => EQUAL,
            Some(Greater) => GREATER,
            None => UNORDERED,
        };
        u64::from(wanted & outcome != 0)
    };
    match opcode.one_of(&["and", "or", "xor"]) {
        None => of(&[ty, ty], move |a, b, _, _| test(a, b)),
        Some(name) => {
            let (_, combine) = integer(name, Type::PREDICATE)?;
            of(&[ty, ty, Type::PREDICATE], move |a, b, c, _| combine(test(a, b), c, 0, 0))
        }
    }
}
