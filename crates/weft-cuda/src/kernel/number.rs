//! The numbers that a GPU has, and the PTX that computes with them exactly as the host does.

use std::fmt;

use super::ptx::{Bank, Ptx, Register, define};

/// A kind of number, with its size in bytes: 1, 2, 4 or 8, and at least 2 for a real.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Signed(u8),
    Unsigned(u8),
    Ieee(u8),
    Bfloat,
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self {
            Self::Signed(_) => "s",
            Self::Unsigned(_) => "u",
            Self::Ieee(_) => "f",
            Self::Bfloat => "bf",
        };
        write!(formatter, "{prefix}{}", 8 * self.size())
    }
}

impl Number {
    pub fn size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) | Self::Ieee(size) => size.into(),
            Self::Bfloat => 2,
        }
    }

    fn fraction_bits(self) -> Option<usize> {
        match self {
            Self::Signed(_) | Self::Unsigned(_) => None,
            Self::Bfloat => Some(7),
            Self::Ieee(2) => Some(10),
            Self::Ieee(4) => Some(23),
            Self::Ieee(_) => Some(52),
        }
    }

    pub(super) fn sign(self) -> u64 {
        1 << (8 * self.size() - 1)
    }

    /// The bits of a real's infinity, or of the largest signed integer.
    pub(super) fn top(self) -> u64 {
        self.sign() - (1 << self.fraction_bits().unwrap_or(0))
    }

    /// The bits of 1.
    pub(super) fn one(self) -> u64 {
        self.fraction_bits().map_or(1, |_| (self.top() >> 1) & self.top())
    }

    pub(super) fn is_nan(self, bits: u64) -> bool {
        self.fraction_bits().is_some() && bits & !self.sign() > self.top()
    }

    pub(super) fn bank(self) -> Bank {
        Bank::holding(self.size())
    }

    /// The type in which the GPU computes. Short numbers are widened to it.
    fn working(self) -> Self {
        let size = self.size().max(4) as u8;
        match self {
            Self::Signed(_) => Self::Signed(size),
            Self::Unsigned(_) => Self::Unsigned(size),
            Self::Ieee(_) | Self::Bfloat => Self::Ieee(size),
        }
    }

    fn widen(self, ptx: &mut Ptx, value: Register) -> Register {
        match self {
            Self::Signed(size @ (1 | 2)) => {
                let bits = 8 * size;
                define!(ptx, Bank::B32, "bfe.s32", "{value}, 0, {bits}")
            }
            Self::Ieee(2) => {
                let half = define!(ptx, Bank::B16, "cvt.u16.u32", "{value}");
                define!(ptx, Bank::B32, "cvt.f32.f16", "{half}")
            }
            Self::Bfloat => define!(ptx, Bank::B32, "shl.b32", "{value}, 16"),
            _ => value,
        }
    }

    /// Rounds a real to the nearest. A short integer keeps high bits, which no store writes.
    fn narrow(self, ptx: &mut Ptx, value: Register) -> Register {
        match self {
            Self::Ieee(2) => {
                let half = define!(ptx, Bank::B16, "cvt.rn.f16.f32", "{value}");
                define!(ptx, Bank::B32, "cvt.u32.u16", "{half}")
            }
            // Only GPUs from Ampere on have an instruction for it.
            Self::Bfloat => {
                let odd = define!(ptx, Bank::B32, "bfe.u32", "{value}, 16, 1");
                let bias = define!(ptx, Bank::B32, "add.u32", "{odd}, 0x7fff");
                let biased = define!(ptx, Bank::B32, "add.u32", "{value}, {bias}");
                let nan = define!(ptx, Bank::Predicate, "setp.nan.f32", "{value}, {value}");
                let rounded = define!(ptx, Bank::B32, "selp.b32", "0x7fc00000, {biased}, {nan}");
                define!(ptx, Bank::B32, "shr.u32", "{rounded}, 16")
            }
            _ => value,
        }
    }

    /// `add`, `sub` or `mul`. An explicit rounding keeps the driver from fusing two of them.
    pub(super) fn compute(self, ptx: &mut Ptx, opcode: &str, a: Register, b: Register) -> Register {
        let working = self.working();
        if self.fraction_bits().is_none() {
            let half = if opcode == "mul" { ".lo" } else { "" };
            return define!(ptx, self.bank(), "{opcode}{half}.{working}", "{a}, {b}");
        }
        let (a, b) = (self.widen(ptx, a), self.widen(ptx, b));
        let result = define!(ptx, self.bank(), "{opcode}.rn.{working}", "{a}, {b}");
        self.narrow(ptx, result)
    }

    /// `lt`, `gt` or `eq`, which are all false of a NaN.
    pub(super) fn compare(
        self,
        ptx: &mut Ptx,
        relation: &str,
        a: Register,
        b: Register,
    ) -> Register {
        let (working, a, b) = (self.working(), self.widen(ptx, a), self.widen(ptx, b));
        define!(ptx, Bank::Predicate, "setp.{relation}.{working}", "{a}, {b}")
    }

    /// As C reads a condition: a NaN is true, and a negative zero is false.
    pub(super) fn is_true(self, ptx: &mut Ptx, mut value: Register) -> Register {
        let bits = self.bank().bits();
        if self.fraction_bits().is_some() {
            let magnitude = self.sign() - 1;
            value = define!(ptx, self.bank(), "and.b{bits}", "{value}, {magnitude:#x}");
        }
        define!(ptx, Bank::Predicate, "setp.ne.u{bits}", "{value}, 0")
    }
}
