//! An irregular layout as the packing kernel reads it: nodes in an array of 64-bit words.
//!
//! A node begins with four words: its [`Kind`], then
//!
//! | Kind | Second | Third | Fourth | Arrays that follow |
//! |---|---|---|---|---|
//! | Repeat | Packed size of a copy | Inner node | Stride | |
//! | Scatter | Packed size of a copy | Inner node | | Offsets |
//! | Runs | Number of parts | | | Packed starts, offsets |
//! | Sequence | Number of parts | | | Packed starts, offsets, inner nodes |

pub(super) const WORD: usize = size_of::<u64>();
pub(super) const HEAD: usize = 4 * WORD;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Repeat,
    Scatter,
    Runs,
    Sequence,
}

/// Where a node lies in its table, in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(pub(super) u64);

impl Node {
    /// Contiguous bytes, which need no node.
    pub const RUN: Self = Self(u64::MAX);
}

/// A member of a list.
#[derive(Clone, Copy)]
pub struct Part {
    /// Packed bytes.
    pub size: usize,
    pub offset: isize,
    pub inner: Node,
}

/// Built from the innermost node outwards. Several nodes may share an inner one.
#[derive(Default)]
pub struct Table {
    pub(super) words: Vec<u64>,
    /// Every size and offset, or-ed together. Its lowest bit is their common alignment.
    pub(super) bits: u64,
}

impl Table {
    pub fn repeat(&mut self, size: usize, stride: isize, inner: Node) -> Node {
        self.bits |= size as u64 | stride as u64;
        self.head(Kind::Repeat, [size as u64, inner.0, stride as u64])
    }

    pub fn scatter(
        &mut self,
        size: usize,
        offsets: impl Iterator<Item = isize>,
        inner: Node,
    ) -> Node {
        self.bits |= size as u64;
        let node = self.head(Kind::Scatter, [size as u64, inner.0, 0]);
        self.bytes(offsets.map(|offset| offset as u64));
        node
    }

    /// At least one part, and none empty.
    pub fn list(&mut self, parts: &[Part]) -> Node {
        let flat = parts.iter().all(|part| part.inner == Node::RUN);
        let kind = if flat { Kind::Runs } else { Kind::Sequence };
        let node = self.head(kind, [parts.len() as u64, 0, 0]);
        let mut end = 0;
        self.bytes(parts.iter().map(|part| {
            end += part.size as u64;
            end - part.size as u64
        }));
        self.bits |= end;
        self.bytes(parts.iter().map(|part| part.offset as u64));
        if !flat {
            self.words.extend(parts.iter().map(|part| part.inner.0));
        }
        node
    }

    fn head(&mut self, kind: Kind, rest: [u64; 3]) -> Node {
        let node = Node((self.words.len() * WORD) as u64);
        self.words.push(kind as u64);
        self.words.extend(rest);
        node
    }

    /// Appends numbers that count bytes.
    fn bytes(&mut self, numbers: impl Iterator<Item = u64>) {
        self.words.extend(numbers.inspect(|number| self.bits |= number));
    }
}
