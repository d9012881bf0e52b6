//! The types of operands, and how their bits are read.

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
    /// Two floats of 16 bits.
    Pair,
}

/// Untyped bits and predicates count as unsigned.
#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
    /// Whether its floats of 16 bits are `bf16`.
    pub brain: bool,
}

impl Type {
    pub const PREDICATE: Self = Self::unsigned(1);
    pub const U32: Self = Self::unsigned(32);
    pub const U64: Self = Self::unsigned(64);

    const fn unsigned(bits: u32) -> Self {
        Self { class: Class::Unsigned, bits, brain: false }
    }

    pub const fn float_of(bits: u32) -> Self {
        Self { class: Class::Float, bits, brain: false }
    }

    pub fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name.split_at_checked(1)? {
            _ if name == "pred" => return Some(Self::PREDICATE),
            ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => (Class::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Class::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) => (Class::Float, bits),
            ("b", "f16") => (Class::Float, "16"),
            ("f", "16x2") | ("b", "f16x2") => (Class::Pair, "32"),
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok()?, brain: name.starts_with("bf") })
    }

    /// The type of each half of a pair, or else the type itself.
    pub fn part(self) -> Self {
        if self.class == Class::Pair { Self { class: Class::Float, bits: 16, ..self } } else { self }
    }

    #[inline]
    pub fn size(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    #[inline]
    pub fn truncate(self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - self.bits))
    }

    /// Widens a value to 64 bits, with its sign if the type has one.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        if self.class == Class::Signed { ((value << spare) as i64 >> spare) as u64 } else { self.truncate(value) }
    }

    #[inline]
    pub fn integer(self, value: u64) -> i128 {
        let value = self.extend(value);
        if self.class == Class::Signed { (value as i64).into() } else { value.into() }
    }

    #[inline]
    pub fn float(self, value: u64) -> f64 {
        match self.bits {
            16 => self.widen_half(value),
            32 => f32::from_bits(value as u32).into(),
            _ => f64::from_bits(value),
        }
    }

    /// The bits of the nearest value of this floating-point type.
    #[inline]
    pub fn nearest(self, value: f64) -> u64 {
        match self.bits {
            16 => self.nearest_half(value),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// For a float of 16 bits: the bits in its fraction, its least exponent, and its infinity.
    fn half_layout(self) -> (i32, i32, u64) {
        if self.brain { (7, -126, 0x7f80) } else { (10, -14, 0x7c00) }
    }

    fn widen_half(self, value: u64) -> f64 {
        let ((fraction, least, infinity), magnitude) = (self.half_layout(), value & 0x7fff);
        let steps = (magnitude >> fraction).saturating_sub(1);
        let size = match magnitude {
            _ if magnitude > infinity => f64::NAN,
            _ if magnitude == infinity => f64::INFINITY,
            _ => (magnitude - (steps << fraction)) as f64 * two_to_the(least + steps as i32 - fraction),
        };
        if value & 0x8000 == 0 { size } else { -size }
    }

    fn nearest_half(self, value: f64) -> u64 {
        if value.is_nan() {
            return 0x7fff;
        }
        let ((fraction, least, infinity), size) = (self.half_layout(), value.abs().min(1e39));
        let exponent = ((size.to_bits() >> 52) as i32 - 1023).max(least);
        // Rounding up to a power of two carries into the exponent, as it should.
        let digits = (size * two_to_the(fraction - exponent)).round_ties_even() as u64;
        ((((exponent - least) as u64) << fraction) + digits).min(infinity) | u64::from(value.is_sign_negative()) << 15
    }
}

/// Much quicker than `powi`. The power is one that a normal `f64` can have.
fn two_to_the(power: i32) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}
