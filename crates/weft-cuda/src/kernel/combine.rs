//! What a reduction does with one element of each operand.

use std::fmt;

use super::number::Number;
use super::ptx::{Bank, Ptx, Register, define};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Sum,
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extreme {
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Logic {
    And,
    Or,
    Xor,
}

/// An operation on a kind of element. Each has a kernel of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Arithmetic(Arithmetic, Number),
    /// On a real part and an imaginary part.
    Complex(Arithmetic, Number),
    /// The right operand wins a tie, and wherever there is a NaN.
    Extreme(Extreme, Number),
    /// On a value and an index, with no padding. The lower index wins a tie.
    Location(Extreme, Number, Number),
    Bitwise(Logic, Number),
    /// Gives 0 or 1.
    Condition(Logic, Number),
    /// A true result is one of the operands.
    Logical(Logic, Number),
}

impl Extreme {
    fn relation(self) -> &'static str {
        if self == Self::Min { "lt" } else { "gt" }
    }
}

impl Logic {
    fn apply(self, ptx: &mut Ptx, a: Register, b: Register) -> Register {
        let (opcode, bits) = (["and", "or", "xor"][self as usize], a.bank.bits());
        match a.bank {
            Bank::Predicate => define!(ptx, a.bank, "{opcode}.pred", "{a}, {b}"),
            _ => define!(ptx, a.bank, "{opcode}.b{bits}", "{a}, {b}"),
        }
    }
}

/// The kernel's name.
impl fmt::Display for Reduction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Arithmetic(op, number) => format!("{op:?}_{number}"),
            Self::Complex(op, number) => format!("{op:?}_complex_{number}"),
            Self::Extreme(op, number) => format!("{op:?}_{number}"),
            Self::Location(op, value, index) => format!("{op:?}loc_{value}_{index}"),
            Self::Bitwise(op, number) => format!("bitwise_{op:?}_{number}"),
            Self::Condition(op, number) => format!("condition_{op:?}_{number}"),
            Self::Logical(op, number) => format!("logical_{op:?}_{number}"),
        };
        write!(formatter, "weft_{}", name.to_lowercase())
    }
}

impl Reduction {
    /// The numbers in an element.
    pub(super) fn fields(self) -> impl Iterator<Item = Number> + Clone {
        let (first, second) = match self {
            Self::Complex(_, number) => (number, Some(number)),
            Self::Location(_, value, index) => (value, Some(index)),
            Self::Arithmetic(_, number)
            | Self::Extreme(_, number)
            | Self::Bitwise(_, number)
            | Self::Condition(_, number)
            | Self::Logical(_, number) => (number, None),
        };
        std::iter::once(first).chain(second)
    }

    pub(super) fn size(self) -> usize {
        self.fields().map(Number::size).sum()
    }

    /// The size of the smallest field. An element is read and written in units of it, since the
    /// fields of packed pairs are aligned to no more.
    pub(super) fn unit(self) -> usize {
        self.fields().map(Number::size).fold(usize::MAX, usize::min)
    }

    /// From the units of two elements, those of the result.
    pub(super) fn combine(
        self,
        ptx: &mut Ptx,
        left: &[Register],
        right: &[Register],
    ) -> Vec<Register> {
        let (a, b) = (left[0], right[0]);
        match self {
            Self::Arithmetic(Arithmetic::Sum, number) | Self::Complex(Arithmetic::Sum, number) => {
                left.iter().zip(right).map(|(&a, &b)| number.compute(ptx, "add", a, b)).collect()
            }
            Self::Arithmetic(Arithmetic::Product, number) => vec![number.compute(ptx, "mul", a, b)],
            Self::Complex(Arithmetic::Product, number) => {
                let [rr, ii, ri, ir] = [(0, 0), (1, 1), (0, 1), (1, 0)]
                    .map(|(i, j)| number.compute(ptx, "mul", left[i], right[j]));
                vec![number.compute(ptx, "sub", rr, ii), number.compute(ptx, "add", ri, ir)]
            }
            // PTX's own `min` and `max` drop a NaN and order the zeros, which the host does not.
            Self::Extreme(extreme, number) => {
                let left_wins = number.compare(ptx, extreme.relation(), a, b);
                vec![ptx.select(left_wins, a, b)]
            }
            Self::Location(extreme, value, index) => {
                let [(a, i), (b, j)] = [left, right].map(|units| {
                    let (value, index) = units.split_at(value.size() / self.unit());
                    (ptx.join(self.unit(), value), ptx.join(self.unit(), index))
                });
                let (tie, lower) = (value.compare(ptx, "eq", a, b), index.compare(ptx, "lt", i, j));
                let by_index = Logic::And.apply(ptx, tie, lower);
                let by_value = value.compare(ptx, extreme.relation(), a, b);
                let left_wins = Logic::Or.apply(ptx, by_value, by_index);
                left.iter().zip(right).map(|(&a, &b)| ptx.select(left_wins, a, b)).collect()
            }
            Self::Bitwise(logic, _) => vec![logic.apply(ptx, a, b)],
            Self::Condition(logic, number) => {
                let (a, b) = (number.is_true(ptx, a), number.is_true(ptx, b));
                let (truth, one, bank) = (logic.apply(ptx, a, b), number.one(), number.bank());
                let bits = bank.bits();
                vec![define!(ptx, bank, "selp.b{bits}", "{one:#x}, 0, {truth}")]
            }
            Self::Logical(logic, number) => {
                let first = number.is_true(ptx, a);
                vec![match logic {
                    Logic::And => ptx.select(first, b, a),
                    Logic::Or => ptx.select(first, a, b),
                    Logic::Xor => {
                        let (second, bits) = (number.is_true(ptx, b), a.bank.bits());
                        let not_second = define!(ptx, a.bank, "selp.b{bits}", "0, {a}, {second}");
                        ptx.select(first, not_second, b)
                    }
                }]
            }
        }
    }
}
