//! Type signatures (MPI 5.0, section 5.1), in a few words however long they are.

use std::fmt;

use serde::{Deserialize, Serialize};
use weft_core::datatype::{Buffer, Class, Datatype, Element, Predefined, Signature};

/// A prime, and a number of high order under it.
const MODULUS: u128 = (1 << 61) - 1;
const BASE: u64 = 0x0ab5_4a98_ceb1_f0ad;

const _: () = assert!(Predefined::ALL.len() <= u128::BITS as usize);

/// The hash is a polynomial with a coefficient for each scalar. So it does not depend on how a
/// datatype groups them, and that of many copies takes logarithmic time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Digest {
    pub bytes: u64,
    pub hash: u64,
    /// A bit for each predefined type in it.
    pub types: u128,
}

impl Digest {
    pub fn of(buffer: Buffer) -> Self {
        Self::of_copies(buffer.datatype(), buffer.count())
    }

    pub fn of_copies(datatype: &Datatype, count: usize) -> Self {
        Polynomial::of(datatype).times(count).digest
    }

    /// `MPI_PACKED` matches anything. Programs use `MPI_BYTE` in the same way.
    pub fn is_untyped(&self) -> bool {
        self.types & (1 << Predefined::Byte as u8 | 1 << Predefined::Packed as u8) != 0
    }

    /// So is `MPI_CHAR`, which is taken for raw bytes only where both ends have the same length.
    pub fn is_characters(&self) -> bool {
        self.types == 1 << Predefined::Char as u8
    }

    /// Whether `count` copies of `datatype` are of the right type to receive this.
    pub fn fits(&self, datatype: &Datatype, count: usize) -> bool {
        let is_raw = || self.is_characters() || Self::of_copies(datatype, 1).is_characters();
        self.is_prefix_of(datatype) || (self.bytes == (count * datatype.size()) as u64 && is_raw())
    }

    /// Whether this is how a buffer of `datatype` starts.
    fn is_prefix_of(&self, datatype: &Datatype) -> bool {
        let prefix = Polynomial::prefix(datatype, self.bytes as usize);
        self.is_untyped()
            || prefix.is_some_and(|prefix| prefix.digest.hash == self.hash)
            || Polynomial::of(datatype).digest.is_untyped()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = Predefined::ALL.iter().filter(|&&named| self.types & 1 << named as u8 != 0);
        match Vec::from_iter(types)[..] {
            [] => write!(formatter, "no data"),
            [only] => write!(formatter, "{} {}", self.bytes / only.size() as u64, only.name()),
            ref several => {
                let names = Vec::from_iter(several.iter().map(|named| named.name()));
                write!(formatter, "{} bytes of {}", self.bytes, names.join(" and "))
            }
        }
    }
}

/// Equal for types that the machine represents alike, such as `MPI_INT`, `MPI_INT32_T` and
/// `MPI_INTEGER`.
pub fn representation(class: Class, size: usize) -> u64 {
    let class = match class {
        Class::Integer(format) => 0x10 | format as u64,
        Class::Real(format) => 0x20 | format as u64,
        Class::Complex(format) => 0x30 | format as u64,
        Class::Logical => 0x40,
        Class::Byte | Class::Opaque => 0x50,
        Class::Pair(value, _) => representation(value.class(), value.size()) << 8,
    };
    class << 8 | size as u64
}

#[derive(Clone, Copy)]
struct Polynomial {
    digest: Digest,
    /// `BASE` to the number of scalars.
    shift: u64,
}

impl Polynomial {
    const EMPTY: Self = Self { digest: Digest { bytes: 0, hash: 0, types: 0 }, shift: 1 };

    fn scalar(named: Predefined) -> Self {
        let (bytes, hash) = (named.size() as u64, representation(named.class(), named.size()));
        Self { digest: Digest { bytes, hash, types: 1 << named as u8 }, shift: BASE }
    }

    fn then(self, next: Self) -> Self {
        let shifted = |value: u64, plus: u64| {
            let sum = u128::from(value) * u128::from(self.shift) + u128::from(plus);
            ((sum & MODULUS) + (sum >> 61)) as u64 % MODULUS as u64
        };
        let digest = Digest {
            bytes: self.digest.bytes + next.digest.bytes,
            hash: shifted(next.digest.hash, self.digest.hash),
            types: self.digest.types | next.digest.types,
        };
        Self { digest, shift: shifted(next.shift, 0) }
    }

    fn times(self, copies: usize) -> Self {
        (0..usize::BITS - copies.leading_zeros()).rev().fold(Self::EMPTY, |half, bit| {
            if copies >> bit & 1 == 1 { half.then(half).then(self) } else { half.then(half) }
        })
    }

    fn of(datatype: &Datatype) -> Self {
        match (datatype.element(), datatype.named()) {
            _ if datatype.size() == 0 => Self::EMPTY,
            (Some(Element::Named(named)), None) => {
                Self::of(Datatype::predefined(named)).times(datatype.size() / named.size())
            }
            _ => match datatype.signature() {
                Signature::Scalars(value, index) => {
                    Self::scalar(value).then(index.map_or(Self::EMPTY, Self::scalar))
                }
                Signature::Sequence(parts) => (parts.into_iter())
                    .fold(Self::EMPTY, |all, (copies, part)| {
                        all.then(Self::of(part).times(copies))
                    }),
            },
        }
    }

    /// The first `bytes` of `datatype`, repeated. `None` if they end inside a scalar.
    fn prefix(datatype: &Datatype, bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self::EMPTY);
        }
        let (copies, mut rest) = (bytes.checked_div(datatype.size())?, bytes % datatype.size());
        let mut all = Self::of(datatype).times(copies);
        match datatype.signature() {
            _ if rest == 0 => {}
            Signature::Scalars(value, _) if rest == value.size() => {
                all = all.then(Self::scalar(value))
            }
            Signature::Scalars(..) => return None,
            Signature::Sequence(parts) => {
                for (copies, part) in parts {
                    let taken = rest.min(copies * part.size());
                    all = all.then(Self::prefix(part, taken)?);
                    rest -= taken;
                }
            }
        }
        Some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT: &Datatype = Datatype::predefined(Predefined::Int);
    const FLOAT: &Datatype = Datatype::predefined(Predefined::Float);
    const FLOAT_INT: &Datatype = Datatype::predefined(Predefined::FloatInt);

    #[test]
    fn a_signature_matches_however_it_is_grouped_and_however_long() {
        let pairs = Datatype::predefined(Predefined::TwoInteger);
        assert!(Digest::of_copies(INT, (1 << 40) + 1).is_prefix_of(pairs));
        assert!(Digest::of_copies(FLOAT, 1).is_prefix_of(FLOAT_INT));
        assert!(!Digest::of_copies(FLOAT, 2).is_prefix_of(FLOAT_INT));
        assert!(!Digest::of_copies(INT, 1 << 40).is_prefix_of(FLOAT));
    }

    #[test]
    fn the_order_of_the_scalars_counts() {
        let [int, float] = [INT, FLOAT].map(Polynomial::of);
        assert!(float.then(int).times(3).digest.is_prefix_of(FLOAT_INT));
        assert!(!int.then(float).times(3).digest.is_prefix_of(FLOAT_INT));
    }

    #[test]
    fn bytes_match_anything_and_a_cut_scalar_does_not() {
        let [byte, char] = [Predefined::Byte, Predefined::Char].map(Datatype::predefined);
        assert!(Digest::of_copies(byte, 3).is_prefix_of(INT));
        assert!(Digest::of_copies(INT, 3).is_prefix_of(byte));
        assert!(!Digest::of_copies(char, 3).is_prefix_of(INT));
        assert!(Digest::of_copies(char, 8).fits(INT, 2) && Digest::of_copies(INT, 2).fits(char, 8));
        assert!(!Digest::of_copies(char, 8).fits(INT, 8));
    }
}
