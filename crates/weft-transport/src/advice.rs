//! What a transport knows of the cost of reading one buffer in place.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// See [`Transport::advise`](crate::Transport::advise).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    /// The buffer is registered already, or is used often enough for that to pay.
    pub is_reused: bool,
    /// Whether the limit on pinned memory allows the buffer at all.
    pub may_register: bool,
    /// How to register it for this one use, if that beats copying.
    pub pieces: Option<Pieces>,
    /// A read would gain less than its round trip costs.
    pub prefers_eager: bool,
}

impl Advice {
    /// For a path on which registering costs nothing.
    pub const READ: Self =
        Self { is_reused: true, may_register: true, pieces: None, prefers_eager: false };
    /// For memory that a path cannot register.
    pub const COPY: Self = Self { is_reused: false, may_register: false, ..Self::READ };
}

/// A way to cut a message into pieces. They are registered in rounds, whose lengths form a geometric
/// series. It may come off the wire, so every value is safe to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Pieces {
    rounds: u8,
    width: u8,
    /// Each round's length, in percent of that of the one before.
    growth: u16,
}

impl Pieces {
    pub const MOST: usize = 8;

    pub fn new(rounds: usize, width: usize, growth: f64) -> Self {
        Self { rounds: rounds as u8, width: width as u8, growth: (growth * 100.0) as u16 }
    }

    /// The pieces of one round, which are registered at the same time.
    pub fn width(self) -> usize {
        usize::from(self.width).clamp(1, Self::MOST)
    }

    /// Up to [`Self::MOST`] ranges that cover `len` bytes. None is empty. Both ends must cut alike,
    /// so no floating point is used.
    pub fn cut(self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let count = (usize::from(self.rounds) * self.width()).clamp(1, Self::MOST);
        let (mut weight, mut sums) = (1u64 << 20, [0; Self::MOST + 1]);
        for index in 0..count {
            if index > 0 && index.is_multiple_of(self.width()) {
                weight = weight * u64::from(self.growth.clamp(50, 200)) / 100;
            }
            sums[index + 1] = sums[index] + u128::from(weight);
        }
        let end = move |pieces: usize| (len as u128 * sums[pieces] / sums[count]) as usize;
        (0..count).map(move |index| end(index)..end(index + 1)).filter(|piece| !piece.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_pieces_cover_the_message(rounds: u8, width: u8, growth: u16, len in 0..1usize << 48) {
            let pieces: Vec<_> = Pieces { rounds, width, growth }.cut(len).collect();
            prop_assert!(pieces.len() <= Pieces::MOST);
            let end = pieces.iter().try_fold(0, |end, piece| (piece.start == end).then_some(piece.end));
            prop_assert_eq!(end, Some(len));
        }
    }

    #[test]
    fn each_round_is_the_given_multiple_of_the_one_before() {
        assert_eq!(
            Pieces::new(3, 1, 0.5).cut(700).collect::<Vec<_>>(),
            [0..400, 400..600, 600..700]
        );
        assert_eq!(Vec::from_iter(Pieces::new(2, 2, 0.5).cut(6)), [0..2, 2..4, 4..5, 5..6]);
    }
}
