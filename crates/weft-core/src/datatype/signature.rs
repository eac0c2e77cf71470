//! The type map entry by entry: counting basic elements, and visiting them with their types.

use super::handle::{Datatype, Shape, index_offset};
use super::predefined::{Class, Element, Predefined};
use super::walk::step;

/// Bytes, and the basic elements in them.
#[derive(Clone, Copy)]
struct Amount {
    bytes: usize,
    scalars: usize,
}

/// A scalar type, or a pair's two.
pub(super) fn members(element: Element) -> (Predefined, Option<Predefined>) {
    match (element, element.class()) {
        (Element::Pair { value, index }, _) | (_, Class::Pair(value, index)) => {
            (value, Some(index))
        }
        (Element::Named(named), _) => (named, None),
    }
}

/// One level of a type signature.
pub enum Signature<'a> {
    /// A scalar type, or a pair's two.
    Scalars(Predefined, Option<Predefined>),
    /// So many copies of each type, in order.
    Sequence(Vec<(usize, &'a Datatype)>),
}

impl Datatype {
    pub fn signature(&self) -> Signature<'_> {
        match &self.node().shape {
            Shape::Element(element) => {
                let (value, index) = members(*element);
                Signature::Scalars(value, index)
            }
            Shape::Strided { old, .. } | Shape::Blocks { old, .. } => {
                Signature::Sequence(vec![(self.size().checked_div(old.size()).unwrap_or(0), old)])
            }
            Shape::Fields(fields) => {
                Signature::Sequence(fields.iter().map(|(block, old)| (block.length, old)).collect())
            }
        }
    }

    /// How many copies `bytes` packed bytes make, if it is a whole number.
    #[inline]
    pub fn count_in(&self, bytes: usize) -> Option<usize> {
        match self.size() {
            0 => (bytes == 0).then_some(0),
            size => bytes.is_multiple_of(size).then(|| bytes / size),
        }
    }

    /// How many basic elements `bytes` packed bytes make, if they end between two. A pair is two.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.prefix(bytes, |amount| amount.bytes).map(|amount| amount.scalars)
    }

    /// The packed bytes of the first `elements` basic elements, unless there cannot be so many.
    pub fn bytes_in(&self, elements: usize) -> Option<usize> {
        self.prefix(elements, |amount| amount.scalars).map(|amount| amount.bytes)
    }

    fn amount(&self) -> Amount {
        Amount { bytes: self.size(), scalars: self.node().facts.scalars }
    }

    /// The start of this type, repeated as needed, whose `measure` is `wanted`.
    fn prefix(&self, wanted: usize, measure: fn(Amount) -> usize) -> Option<Amount> {
        let mut total = Amount { bytes: 0, scalars: 0 };
        // Takes as many copies as fit, up to a limit, and says whether it took them all.
        let mut take = |each: Amount, limit: usize| {
            let copies = (wanted - measure(total)).checked_div(measure(each)).unwrap_or(limit);
            let copies = copies.min(limit);
            total.bytes = total.bytes.checked_add(each.bytes.checked_mul(copies)?)?;
            total.scalars += each.scalars * copies;
            Some(copies == limit)
        };
        let mut level = self;
        while level.size() != 0 {
            take(level.amount(), usize::MAX)?;
            level = match &level.node().shape {
                Shape::Strided { old, .. } | Shape::Blocks { old, .. } => old,
                Shape::Fields(fields) => {
                    let mut fields = fields.iter();
                    loop {
                        let (block, old) = fields.next()?;
                        if !take(old.amount(), block.length)? {
                            break old;
                        }
                    }
                }
                Shape::Element(element) => {
                    take(Amount { bytes: members(*element).0.size(), scalars: 1 }, 1)?;
                    break;
                }
            };
        }
        (measure(total) == wanted).then_some(total)
    }

    /// Calls `visit(type, offset, count)` for each array of scalars in `count` copies of this type
    /// at `base`, in order.
    pub fn for_each_array(
        &self,
        base: isize,
        count: usize,
        visit: &mut impl FnMut(Predefined, isize, usize),
    ) {
        let node = self.node();
        let Some(element) = node.facts.element else {
            return self.visit_copies(base, if self.size() == 0 { 0 } else { count }, visit);
        };
        match members(element) {
            _ if count == 0 => {}
            (scalar, None) if count <= node.dense_count => {
                visit(scalar, base.wrapping_add(node.layout.offset), count * node.facts.scalars);
            }
            _ => self.visit_copies(base, count, visit),
        }
    }

    fn visit_copies(
        &self,
        base: isize,
        count: usize,
        visit: &mut impl FnMut(Predefined, isize, usize),
    ) {
        for base in (0..count).map(|copy| step(base, self.extent(), copy)) {
            match &self.node().shape {
                Shape::Element(element) => {
                    let (value, index) = members(*element);
                    visit(value, base, 1);
                    if let Some(index) = index {
                        visit(index, base.wrapping_add_unsigned(index_offset(value, index)), 1);
                    }
                }
                Shape::Strided { count, length, stride, old } => (0..*count).for_each(|index| {
                    old.for_each_array(step(base, *stride, index), *length, visit)
                }),
                Shape::Blocks { blocks, old } => blocks.iter().for_each(|block| {
                    old.for_each_array(base.wrapping_add(block.offset), block.length, visit);
                }),
                Shape::Fields(fields) => fields.iter().for_each(|(block, old)| {
                    old.for_each_array(base.wrapping_add(block.offset), block.length, visit);
                }),
            }
        }
    }
}
