//! What identifies a message, and what a receive reports (MPI 5.0, section 3.2).

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A matching space. Messages of different contexts never match.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Context(pub u64);

impl Context {
    /// Sub-spaces in each context, which keep the library's traffic apart from the user's.
    ///
    /// Lane 0 is the user's, 1 is for collectives, 2 for making communicators, 3 to 6 for windows,
    /// and 7 for matching partitioned calls. A checker has 3 in `JOB`, which is no window's.
    pub const LANES: u64 = 8;
    pub const COLLECTIVES: u64 = 1;
    pub const CONSTRUCTION: u64 = 2;

    pub const WORLD: Context = Context(Self::LANES);
    pub const SELF: Context = Context(2 * Self::LANES);
    /// For traffic that belongs to no communicator, and so outlasts every revocation.
    pub const JOB: Context = Context(3 * Self::LANES);
    /// No message of it is ever received.
    pub(super) const DISCARDED: Context = Context(4 * Self::LANES);

    #[inline]
    pub const fn lane(self, lane: u64) -> Context {
        debug_assert!(lane < Self::LANES);
        Context(self.base().0 | lane)
    }

    #[inline]
    pub const fn is_lane(self, lane: u64) -> bool {
        self.0 % Self::LANES == lane
    }

    #[inline]
    pub const fn base(self) -> Context {
        Context(self.0 & !(Self::LANES - 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in the communicator, so the receiver has nothing to translate.
    pub source: i32,
    pub tag: i32,
}

/// The envelopes that a receive accepts. `None` is the wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub context: Context,
    pub source: Option<i32>,
    pub tag: Option<i32>,
}

/// One word to mix, where the derived form has five.
impl std::hash::Hash for Pattern {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let [source, tag] =
            [self.source, self.tag].map(|part| u128::from(part.unwrap_or(-1) as u32));
        hasher.write_u128(u128::from(self.context.0) << 64 | source << 32 | tag);
    }
}

impl Pattern {
    #[inline(always)]
    pub fn matches(&self, envelope: &Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.source)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

/// Negative sources and tags have the standard ABI's meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Status = Status { source: -1, tag: -2, bytes: 0, cancelled: false };
    pub const PROC_NULL: Status = Status { source: -3, ..Self::EMPTY };
    pub const CANCELLED: Status = Status { cancelled: true, ..Self::EMPTY };

    #[inline(always)]
    pub(super) fn of(envelope: &Envelope, bytes: usize) -> Self {
        Self { source: envelope.source, tag: envelope.tag, bytes, cancelled: false }
    }
}
