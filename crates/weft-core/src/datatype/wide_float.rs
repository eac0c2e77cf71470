//! The 16-byte floating-point formats, for which stable Rust has no types.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

const SIGN: u128 = 1 << 127;
const FRACTION_BITS: u32 = 112;
const INFINITY: u128 = 0x7fff << FRACTION_BITS;
const QUIET: u128 = 1 << (FRACTION_BITS - 1);
const BIAS: i32 = 16383;
/// Bits kept below the last place until rounding.
const GUARD_BITS: u32 = 13;
/// The place of a working significand's leading bit.
const LEADING: u32 = FRACTION_BITS + GUARD_BITS;

/// IEEE 754 binary128, computed in software and rounded to nearest even.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Quad(pub u128);

impl Quad {
    pub const ONE: Self = Self((BIAS as u128) << FRACTION_BITS);
    const NAN: Self = Self(INFINITY | QUIET);

    fn magnitude(self) -> u128 {
        self.0 & !SIGN
    }

    fn negated(self) -> Self {
        Self(self.0 ^ SIGN)
    }

    fn is_nan(self) -> bool {
        self.magnitude() > INFINITY
    }

    /// The biased exponent and the working significand of a finite number.
    fn split(self) -> (i32, u128) {
        let exponent = (self.magnitude() >> FRACTION_BITS) as i32;
        let fraction = self.0 & ((1 << FRACTION_BITS) - 1);
        (exponent.max(1), (fraction | u128::from(exponent != 0) << FRACTION_BITS) << GUARD_BITS)
    }

    /// The reverse of `split`, for a non-zero significand whose leading bit may be anywhere.
    fn join(sign: u128, exponent: i32, significand: u128) -> Self {
        let normal = (exponent + significand.ilog2() as i32 - LEADING as i32).max(1);
        if normal >= 0x7fff {
            return Self(sign | INFINITY);
        }
        let significand = match normal - exponent {
            right @ 0.. => shift_sticky(significand, right as u32),
            left => significand << -left,
        };
        // The leading bit, and any carry from rounding, add to the exponent field.
        let below = ((normal - 1) as u128) << FRACTION_BITS;
        Self(sign | (below + shift_rounding(significand, GUARD_BITS)))
    }

    /// A key that sorts as the numbers do, with both zeros equal.
    fn rank(self) -> Option<i128> {
        let magnitude = self.magnitude() as i128;
        (!self.is_nan()).then_some(if self.0 & SIGN == 0 { magnitude } else { -magnitude })
    }
}

/// Shifts right, setting the lowest bit if any set bit is lost.
fn shift_sticky(bits: u128, by: u32) -> u128 {
    let kept = bits.unbounded_shr(by);
    kept | u128::from(kept.unbounded_shl(by) != bits)
}

/// Shifts right, rounding to nearest even.
fn shift_rounding(bits: u128, by: u32) -> u128 {
    (bits + (1 << (by - 1)) - 1 + (bits >> by & 1)) >> by
}

impl Add for Quad {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) =
            if self.magnitude() >= other.magnitude() { (self, other) } else { (other, self) };
        let opposite = (self.0 ^ other.0) & SIGN != 0;
        if large.is_nan() || (small.magnitude() == INFINITY && opposite) {
            return Self::NAN;
        }
        if large.magnitude() == INFINITY {
            return large;
        }
        let ((exponent, first), (small_exponent, second)) = (large.split(), small.split());
        let second = shift_sticky(second, (exponent - small_exponent) as u32);
        match if opposite { first - second } else { first + second } {
            0 => Self(self.0 & other.0 & SIGN),
            sum => Self::join(large.0 & SIGN, exponent, sum),
        }
    }
}

impl Sub for Quad {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.negated())
    }
}

impl Mul for Quad {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let sign = (self.0 ^ other.0) & SIGN;
        let (first, second) = (self.magnitude(), other.magnitude());
        match (first.min(second), first.max(second)) {
            (0, INFINITY) => return Self::NAN,
            (_, INFINITY) => return Self(sign | INFINITY),
            (_, INFINITY..) => return Self::NAN,
            (0, _) => return Self(sign),
            _ => {}
        }
        let widen = |number: Self| {
            let (exponent, significand) = number.split();
            let room = significand.leading_zeros();
            (exponent - room as i32, significand << room)
        };
        let ((first_exponent, first), (second_exponent, second)) = (widen(self), widen(other));
        let (low, high) = first.carrying_mul(second, 0);
        let exponent = first_exponent + second_exponent - BIAS + 128 - LEADING as i32;
        Self::join(sign, exponent, high | u128::from(low != 0))
    }
}

impl PartialEq for Quad {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Quad {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.rank()?.cmp(&other.rank()?))
    }
}

/// The x87 extended format in the low 80 bits. The other bits are padding.
///
/// It has binary128's sign and exponent, and 63 bits of fraction after an explicit leading bit.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct X87(pub u128);

const X87_FRACTION: u128 = (1 << 63) - 1;
const X87_MISSING_BITS: u32 = FRACTION_BITS - 63;

impl X87 {
    pub const ONE: Self = Self((BIAS as u128) << 64 | 1 << 63);
}

impl From<X87> for Quad {
    fn from(X87(bits): X87) -> Self {
        Self((bits >> 64) << FRACTION_BITS | (bits & X87_FRACTION) << X87_MISSING_BITS)
    }
}

impl From<Quad> for X87 {
    fn from(quad: Quad) -> Self {
        let magnitude = if quad.is_nan() { Quad::NAN.0 } else { quad.magnitude() };
        let rounded = shift_rounding(magnitude, X87_MISSING_BITS);
        let exponent = rounded >> 63;
        let leading = u128::from(exponent != 0) << 63;
        Self((quad.0 >> 127) << 79 | exponent << 64 | leading | rounded & X87_FRACTION)
    }
}

impl PartialEq for X87 {
    fn eq(&self, other: &Self) -> bool {
        Quad::from(*self) == Quad::from(*other)
    }
}

impl PartialOrd for X87 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Quad::from(*self).partial_cmp(&Quad::from(*other))
    }
}

/// Uses the processor's own instruction, so that the result is what C gives.
#[cfg(target_arch = "x86_64")]
macro_rules! x87_operator {
    ($trait:ident $method:ident $instruction:literal) => {
        impl $trait for X87 {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let mut result = 0u128;
                // SAFETY: each operand has ten bytes, and the register stack ends empty.
                unsafe {
                    std::arch::asm!(
                        "fld tbyte ptr [{first}]",
                        "fld tbyte ptr [{second}]",
                        concat!($instruction, " st(1), st"),
                        "fstp tbyte ptr [{result}]",
                        first = in(reg) &self.0,
                        second = in(reg) &other.0,
                        result = in(reg) &mut result,
                        out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                        out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                        options(nostack),
                    );
                }
                Self(result)
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
x87_operator!(Add add "faddp");
#[cfg(target_arch = "x86_64")]
x87_operator!(Sub sub "fsubp");
#[cfg(target_arch = "x86_64")]
x87_operator!(Mul mul "fmulp");
