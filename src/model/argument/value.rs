//! Numbers as arguments, and which parameters can hold them.

use std::fmt;
use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::model::kernel::parameter::Class;

/// A number in the low bytes of `bits`. One of a signed type has its sign in the rest.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub of: Type,
    pub bits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Null,
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// These three become the type that the kernel declares. They are given as an `f64`, an `i64` and a `u64`.
    PlainNumber,
    PlainSigned,
    PlainUnsigned,
}

/// Each with its name and size, in order.
const TYPES: [(Type, &str, u32); 17] = [
    (Type::Null, "a null pointer", 8),
    (Type::Bool, "bool", 1),
    (Type::I8, "i8", 1),
    (Type::U8, "u8", 1),
    (Type::I16, "i16", 2),
    (Type::U16, "u16", 2),
    (Type::I32, "i32", 4),
    (Type::U32, "u32", 4),
    (Type::I64, "i64", 8),
    (Type::U64, "u64", 8),
    (Type::F16, "f16 (half)", 2),
    (Type::BF16, "bf16", 2),
    (Type::F32, "f32 (float)", 4),
    (Type::F64, "f64 (double)", 8),
    (Type::PlainNumber, "the number", 0),
    (Type::PlainSigned, "the integer", 0),
    (Type::PlainUnsigned, "the integer", 0),
];

/// From here on, a double may be an integer that has been rounded.
const INEXACT: f64 = (1_u64 << 53) as f64;

impl Type {
    pub fn from_number(number: u32) -> Option<Self> {
        TYPES.get(number as usize).map(|entry| entry.0)
    }
}

/// The values of an integer of this class and of 1 to 64 bits.
#[inline(always)]
pub fn range(class: Class, bits: u32) -> RangeInclusive<i128> {
    let most = u64::MAX >> (64 - bits);
    let least = i128::from(!(most >> 1) as i64);
    match class {
        Class::Bool => 0..=1,
        Class::Unsigned => 0..=most.into(),
        Class::Signed => least..=(most >> 1).into(),
        _ => least..=most.into(),
    }
}

impl Value {
    /// `None` unless `bits` are those of a value of that type.
    pub fn checked(of: Type, bits: u64) -> Option<Self> {
        use Type::*;
        let value = Self { of, bits };
        let is_valid = match of {
            Null => bits == 0,
            Bool => bits <= 1,
            I8 | I16 | I32 => range(Class::Signed, 8 * value.bytes()).contains(&(bits as i64).into()),
            U8 | U16 | U32 | F16 | BF16 | F32 => bits >> (8 * value.bytes()) == 0,
            I64 | U64 | F64 | PlainNumber | PlainSigned | PlainUnsigned => true,
        };
        is_valid.then_some(value)
    }

    /// An integer for a parameter of any type that holds it, or for a float.
    pub fn plain(integer: i64) -> Self {
        let number = integer as f64;
        if number.abs() < INEXACT {
            Self { of: Type::PlainNumber, bits: number.to_bits() }
        } else {
            Self { of: Type::PlainSigned, bits: integer as u64 }
        }
    }

    /// 0 for a plain number, which has no size of its own.
    pub fn bytes(self) -> u32 {
        TYPES[self.of as usize].2
    }

    /// Its value, if that is exactly an integer and its type is no float or pointer.
    #[inline(always)]
    pub fn integer(self) -> Option<i128> {
        use Type::*;
        match self.of {
            I8 | I16 | I32 | I64 | PlainSigned => Some((self.bits as i64).into()),
            Bool | U8 | U16 | U32 | U64 | PlainUnsigned => Some(self.bits.into()),
            PlainNumber => {
                let number = f64::from_bits(self.bits);
                (number.abs() < INEXACT && number as i64 as f64 == number).then_some((number as i64).into())
            }
            Null | F16 | BF16 | F32 | F64 => None,
        }
    }

    /// For one that is no integer.
    pub fn float(self) -> f64 {
        match self.of {
            Type::F16 => f16::from_bits(self.bits as u16).into(),
            Type::BF16 => bf16::from_bits(self.bits as u16).into(),
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }

    pub fn may_be_rounded(self) -> bool {
        self.of == Type::PlainNumber && (INEXACT..f64::INFINITY).contains(&f64::from_bits(self.bits).abs())
    }

    /// What to store in a parameter, unless the kernel would then see another value than was meant.
    #[inline(always)]
    pub fn bits_for(self, class: Class, bytes: u32) -> Option<u64> {
        use Type::*;
        // The commonest of arguments from JavaScript suits every integer of 32 bits or more.
        if let (PlainNumber, Class::Integer | Class::Signed | Class::Unsigned, 4 | 8) = (self.of, class, bytes) {
            let number = f64::from_bits(self.bits);
            if number >= 0.0 && f64::from(number as i32) == number {
                return Some(number as i32 as u64);
            }
        }
        let own = self.bytes();
        if own != bytes && own != 0 {
            return None;
        }
        let is_meant = match (class, self.of) {
            (Class::Float | Class::BFloat, PlainNumber) => return nearest(f64::from_bits(self.bits), class, bytes),
            (Class::Float, F16 | F32 | F64) | (Class::BFloat, BF16) => true,
            (Class::Signed, I8 | I16 | I32 | I64) | (Class::Unsigned, U8 | U16 | U32 | U64) => true,
            (Class::Integer, I8 | I16 | I32 | I64 | Null) | (Class::Pointer(..), Null | U64) => true,
            // An unsigned integer gives the bits of a type that the host does not have.
            (Class::Float | Class::BFloat, U16) | (Class::Struct, U8 | U16 | U32 | U64) => true,
            (Class::Opaque, _) => own != 0,
            (Class::Integer | Class::Signed | Class::Unsigned | Class::Enum | Class::Bool, _) => {
                (1..=8).contains(&bytes) && range(class, bytes * 8).contains(&self.integer()?)
            }
            _ => false,
        };
        match self.of {
            _ if !is_meant => None,
            PlainNumber => Some(f64::from_bits(self.bits) as i64 as u64),
            _ => Some(self.bits),
        }
    }
}

/// A float may round, but not overflow.
#[inline(always)]
fn nearest(number: f64, class: Class, bytes: u32) -> Option<u64> {
    let (bits, is_finite) = match bytes {
        8 => return Some(number.to_bits()),
        4 => ((number as f32).to_bits(), (number as f32).is_finite()),
        2 => nearest_short(number, class),
        _ => return None,
    };
    (is_finite == number.is_finite()).then_some(bits.into())
}

fn nearest_short(number: f64, class: Class) -> (u32, bool) {
    // An inexact float is made odd, so that the second rounding cannot take it for a tie.
    let mut float = number as f32;
    if float.is_finite() && f64::from(float) != number && float.to_bits() & 1 == 0 {
        float = if f64::from(float) < number { float.next_up() } else { float.next_down() };
    }
    match class {
        Class::BFloat => (bf16::from_f32(float).to_bits().into(), bf16::from_f32(float).is_finite()),
        _ => (f16::from_f32(float).to_bits().into(), f16::from_f32(float).is_finite()),
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = TYPES[self.of as usize].1;
        match (self.of, self.integer()) {
            (Type::PlainSigned | Type::PlainUnsigned | Type::PlainNumber, Some(value)) => write!(f, "{name} {value}"),
            (Type::PlainNumber, None) => write!(f, "{name} {:?}", f64::from_bits(self.bits)),
            (Type::Bool, _) | (_, None) => f.write_str(name),
            (_, Some(value)) => write!(f, "{name}({value})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(number: f64, class: Class, bytes: u32) -> Option<u64> {
        Value { of: Type::PlainNumber, bits: number.to_bits() }.bits_for(class, bytes)
    }

    #[test]
    fn a_plain_number_is_rounded_once() {
        for (number, bits) in [(2049.0, 0x6800), (2049.0000001, 0x6801), (2050.9999999, 0x6801), (-1e-300, 0x8000)] {
            assert_eq!(plain(number, Class::Float, 2), Some(bits), "{number}");
        }
        assert_eq!(
            [257.0, 257.00000001, 3.4e38].map(|n| plain(n, Class::BFloat, 2)),
            [Some(0x4380), Some(0x4381), None]
        );
        assert_eq!([65519.9999, 65520.0, 1e300].map(|n| plain(n, Class::Float, 2)), [Some(0x7bff), None, None]);
    }

    #[test]
    fn each_integer_has_its_range() {
        assert_eq!(range(Class::Signed, 64), i64::MIN.into()..=i64::MAX.into());
        assert_eq!(range(Class::Unsigned, 64), 0..=u64::MAX.into());
        assert_eq!([range(Class::Signed, 1), range(Class::Integer, 8)], [-1..=0, -128..=255]);
        assert_eq!([0.5, f64::NAN, INEXACT].map(|number| plain(number, Class::Signed, 8)), [None; 3]);
    }
}
