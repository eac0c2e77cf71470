//! A datatype as bytes, so that the target of a one-sided operation can rebuild it.
//!
//! The encoding lists shapes, old types first, each once however often it is used. It carries no
//! sizes or true bounds: the reader derives them with the constructors' own checks, so whatever
//! bytes arrive, the result's span is where its data really lies. Numbers are 64-bit little-endian.

use foldhash::HashMap;

use super::build::unnamed_pair;
use super::handle::{Block, Datatype, Node, Shape};
use super::predefined::{Element, Predefined};
use super::shape::Bounds;
use crate::{Error, Result, error};

const NAMED: usize = 0;
const PAIR: usize = 1;
const STRIDED: usize = 2;
const BLOCKS: usize = 3;
const FIELDS: usize = 4;

impl Datatype {
    /// Appends the encoding, whose length follows the description and not the amount of data.
    pub fn serialize(&self, out: &mut Vec<u8>) {
        Writer { out, numbers: HashMap::default() }.datatype(self);
    }

    /// A committed type with the type map and bounds of the one that was encoded as `bytes`.
    pub fn deserialize(bytes: &[u8]) -> Result<Datatype> {
        let mut reader = Reader { bytes, types: Vec::new() };
        loop {
            let datatype = reader.datatype()?;
            if reader.bytes.is_empty() {
                if !datatype.is_committed() {
                    datatype.commit();
                }
                return Ok(datatype);
            }
            reader.types.push(datatype);
        }
    }
}

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    numbers: HashMap<*const Node, usize>,
}

impl Writer<'_> {
    fn words<const N: usize>(&mut self, words: [usize; N]) {
        self.out.extend(words.into_iter().flat_map(|word| (word as u64).to_le_bytes()));
    }

    /// Writes a type unless it is there already, and returns its number.
    fn datatype(&mut self, datatype: &Datatype) -> usize {
        let node = datatype.node();
        if let Some(&number) = self.numbers.get(&std::ptr::from_ref(node)) {
            return number;
        }
        match &node.shape {
            Shape::Element(Element::Named(named)) => self.words([NAMED, *named as usize]),
            Shape::Element(Element::Pair { value, index }) => {
                self.words([PAIR, *value as usize, *index as usize]);
            }
            Shape::Strided { count, length, stride, old } => {
                let old = self.datatype(old);
                self.words([STRIDED, *count, *length, *stride as usize, old]);
            }
            Shape::Blocks { blocks, old } => {
                let old = self.datatype(old);
                self.words([BLOCKS, old, blocks.len()]);
                blocks.iter().for_each(|block| self.words([block.offset as usize, block.length]));
            }
            Shape::Fields(fields) => {
                let olds: Vec<_> = fields.iter().map(|(_, old)| self.datatype(old)).collect();
                self.words([FIELDS, fields.len()]);
                for ((block, _), old) in fields.iter().zip(olds) {
                    self.words([block.offset as usize, block.length, old]);
                }
            }
        }
        if !matches!(node.shape, Shape::Element(_)) {
            self.words([datatype.lower_bound() as usize, datatype.extent() as usize]);
        }
        let number = self.numbers.len();
        self.numbers.insert(node, number);
        number
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    types: Vec<Datatype>,
}

fn malformed() -> Error {
    error!(Type, "the description of a datatype from another process is malformed")
}

impl Reader<'_> {
    fn word(&mut self) -> Result<usize> {
        let (word, rest) = self.bytes.split_first_chunk().ok_or_else(malformed)?;
        self.bytes = rest;
        Ok(u64::from_le_bytes(*word) as usize)
    }

    fn named(&mut self) -> Result<Predefined> {
        Predefined::ALL.get(self.word()?).copied().ok_or_else(malformed)
    }

    fn old(&mut self) -> Result<Datatype> {
        let number = self.word()?;
        self.types.get(number).cloned().ok_or_else(malformed)
    }

    fn block(&mut self) -> Result<Block> {
        Ok(Block { offset: self.word()? as isize, length: self.word()? })
    }

    /// The list grows only as items are read, so a false length cannot exhaust memory.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.word()?).map(|_| item(self)).collect()
    }

    fn datatype(&mut self) -> Result<Datatype> {
        let shape = match self.word()? {
            NAMED => return Ok(Datatype::predefined(self.named()?).clone()),
            PAIR => return Ok(Node::element(unnamed_pair(self.named()?, self.named()?)?).into()),
            STRIDED => Shape::Strided {
                count: self.word()?,
                length: self.word()?,
                stride: self.word()? as isize,
                old: self.old()?,
            },
            BLOCKS => Shape::Blocks { old: self.old()?, blocks: self.list(Self::block)? },
            FIELDS => Shape::Fields(self.list(|reader| Ok((reader.block()?, reader.old()?)))?),
            _ => return Err(malformed()),
        };
        let (lower_bound, extent) = (self.word()? as isize, self.word()? as isize);
        Ok(shape.finish(Bounds::Marked { lower_bound, extent })?.into())
    }
}
