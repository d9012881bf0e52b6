//! What each computing instruction does, as a function of its operands' bits.

use super::float;
use super::opcode::Opcode;
use super::program::{Function, RANK_SHIFT};
use super::types::{Class, Type};

/// The types of an instruction's sources, and its function. `None` if the interpreter lacks it.
pub type Decoded = Option<(Vec<Type>, Function)>;

pub fn function(body: impl Fn(u64, u64, u64, u64) -> u64 + Send + Sync + 'static) -> Function {
    Box::new(body)
}

pub fn of(types: &[Type], body: impl Fn(u64, u64, u64, u64) -> u64 + Send + Sync + 'static) -> Decoded {
    Some((types.to_vec(), function(body)))
}

pub fn decode(opcode: &mut Opcode) -> Decoded {
    let ty = opcode.ty()?;
    match opcode.name {
        "cvt" => float::convert(opcode, ty),
        "setp" if ty.class != Class::Pair => float::compare(opcode, ty),
        "set" => float::set(opcode, ty),
        "selp" => of(&[ty, ty, Type::PREDICATE], |a, b, choice, _| if choice & 1 == 1 { a } else { b }),
        _ if ty.part().class == Class::Float => float::compute(opcode, ty),
        "mul" | "mad" => multiply(opcode, ty),
        name => integer(name, ty).or_else(|| bitwise(opcode, ty)),
    }
}

/// How many operands an atomic takes, and the new value as a function of the old one and those.
pub fn atomic(opcode: &mut Opcode, ty: Type) -> Option<(usize, Function)> {
    let name = opcode.one_of(&["add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"])?;
    let cut = move |value| ty.truncate(value);
    let function = match name {
        "cas" => return Some((2, function(move |old, b, c, _| if cut(old) == cut(b) { c } else { old }))),
        "exch" => function(|_, b, _, _| b),
        "inc" => function(move |old, b, _, _| if cut(old) >= cut(b) { 0 } else { cut(old) + 1 }),
        "dec" => function(move |old, b, _, _| if cut(old) == 0 || cut(old) > cut(b) { b } else { cut(old) - 1 }),
        _ if ty.part().class == Class::Float => float::compute(&mut Opcode::new(name), ty)?.1,
        _ => integer(name, ty)?.1,
    };
    Some((1, function))
}

pub fn integer(name: &str, ty: Type) -> Decoded {
    let int = move |value| ty.integer(value);
    match name {
        "add" => of(&[ty, ty], |a, b, _, _| a.wrapping_add(b)),
        "sub" => of(&[ty, ty], |a, b, _, _| a.wrapping_sub(b)),
        // PTX leaves division by zero unspecified, and does not trap.
        "div" => of(&[ty, ty], move |a, b, _, _| int(a).checked_div(int(b)).unwrap_or(-1) as u64),
        "rem" => of(&[ty, ty], move |a, b, _, _| int(a).checked_rem(int(b)).unwrap_or(-1) as u64),
        "min" => of(&[ty, ty], move |a, b, _, _| int(a).min(int(b)) as u64),
        "max" => of(&[ty, ty], move |a, b, _, _| int(a).max(int(b)) as u64),
        "abs" => of(&[ty], move |a, _, _, _| int(a).unsigned_abs() as u64),
        "neg" => of(&[ty], |a, _, _, _| a.wrapping_neg()),
        "and" => of(&[ty, ty], |a, b, _, _| a & b),
        "or" => of(&[ty, ty], |a, b, _, _| a | b),
        "xor" => of(&[ty, ty], |a, b, _, _| a ^ b),
        "sad" => of(&[ty; 3], move |a, b, c, _| c.wrapping_add(int(a).abs_diff(int(b)) as u64)),
        "not" => of(&[ty], |a, _, _, _| !a),
        _ => None,
    }
}

fn multiply(opcode: &mut Opcode, ty: Type) -> Decoded {
    let types = &[ty; 3][..if opcode.name == "mad" { 3 } else { 2 }];
    match opcode.one_of(&["lo", "hi", "wide"])? {
        "lo" => of(types, |a, b, c, _| a.wrapping_mul(b).wrapping_add(c)),
        "wide" => of(types, move |a, b, c, _| ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c)),
        _ => {
            of(types, move |a, b, c, _| ((ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits) as u64).wrapping_add(c))
        }
    }
}

/// For `add`, `sub` and `mad` with a carry as the fourth source: the sources' types, the result, and the carry out.
pub fn carrying(opcode: &mut Opcode) -> Option<(Vec<Type>, [Function; 2])> {
    let (ty, name) = (opcode.ty()?, opcode.name.trim_end_matches('c'));
    let (subtract, high) =
        (name == "sub", if name == "mad" { Some(opcode.one_of(&["lo", "hi"])? == "hi") } else { None });
    let exact = move |a, b, c, carry: u64| {
        let product = |high| (ty.integer(a).wrapping_mul(ty.integer(b)) >> if high { ty.bits } else { 0 }) as u64;
        let [a, b] = high.map_or([a, b], |high| [product(high), c]).map(|value| u128::from(ty.truncate(value)));
        if subtract { a.wrapping_sub(b + u128::from(carry & 1)) } else { a + b + u128::from(carry & 1) }
    };
    let part = |shift: u32| function(move |a, b, c, carry| (exact(a, b, c, carry) >> shift) as u64);
    Some((vec![ty; if high.is_some() { 3 } else { 2 }], [part(0), part(ty.bits)]))
}

fn bitwise(opcode: &mut Opcode, ty: Type) -> Decoded {
    const U32: Type = Type::U32;
    let ones = |count: u32| !u64::MAX.unbounded_shl(count);
    match opcode.name {
        "shl" => of(&[ty, U32], |a, by, _, _| a.unbounded_shl(by as u32)),
        "shr" => of(&[ty, U32], move |a, by, _, _| (ty.integer(a) >> (by as u32).min(64)) as u64),
        "shf" => {
            let (left, clamp) = (opcode.one_of(&["l", "r"])? == "l", opcode.one_of(&["clamp", "wrap"])? == "clamp");
            of(&[ty, ty, U32], move |low, high, by, _| {
                let (both, by) =
                    (high << 32 | U32.truncate(low), if clamp { (by as u32).min(32) } else { by as u32 % 32 });
                if left { both << by >> 32 } else { both >> by }
            })
        }
        "popc" => of(&[ty], move |a, _, _, _| ty.truncate(a).count_ones().into()),
        "clz" => of(&[ty], move |a, _, _, _| (ty.truncate(a).leading_zeros() + ty.bits - 64).into()),
        "bfind" => {
            let as_shift = opcode.has("shiftamt");
            of(&[ty], move |a, _, _, _| match (ty.integer(a).max(!ty.integer(a)) as u64).checked_ilog2() {
                Some(bit) => if as_shift { ty.bits - 1 - bit } else { bit }.into(),
                None => u64::MAX,
            })
        }
        "dp4a" => {
            let (left, right) = (Type { bits: 8, ..ty }, Type { bits: 8, ..opcode.ty()? });
            of(&[ty; 3], move |a, b, c, _| {
                let products = [0, 8, 16, 24].map(|at| left.extend(a >> at).wrapping_mul(right.extend(b >> at)));
                products.into_iter().fold(c, u64::wrapping_add)
            })
        }
        "mapa" => {
            opcode.ignore(&["shared::cluster"]);
            of(&[ty, U32], |address, rank, _, _| address & !(0xff << RANK_SHIFT) | (rank % 128 + 1) << RANK_SHIFT)
        }
        "brev" => of(&[ty], move |a, _, _, _| a.reverse_bits() >> (64 - ty.bits)),
        "bfe" => of(&[ty, U32, U32], move |a, at, len, _| match (len as u8).min(64).into() {
            0 => 0,
            bits => Type { bits, ..ty }.extend((ty.integer(a) >> (at as u8).min(64)) as u64),
        }),
        "bfi" => of(&[ty, ty, U32, U32], move |field, into, at, len| {
            let (at, len) = ((at as u8).into(), (len as u8).into());
            let mask = ones(len).unbounded_shl(at);
            into & !mask | field.unbounded_shl(at) & mask
        }),
        "prmt" => of(&[ty, ty, ty], |low, high, choices, _| {
            let bytes = (high << 32 | U32.truncate(low)).to_le_bytes();
            let pick = |choice: u64| (bytes[choice as usize & 7] as i8 >> if choice & 8 == 0 { 0 } else { 7 }) as u8;
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(choices >> shift))).into()
        }),
        _ => None,
    }
}
