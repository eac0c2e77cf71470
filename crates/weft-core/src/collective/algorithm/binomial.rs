//! A rank's place in a binomial tree. Each subtree is a run of ranks that starts at its top.

use super::powers_of_two;
use crate::collective::subcomm::Subcomm;

pub struct Node {
    pub parent: Option<usize>,
    /// The number of ranks in this subtree, this one included.
    pub span: usize,
}

pub struct Child {
    /// How many places after its parent it comes.
    pub distance: usize,
    pub span: usize,
}

impl Node {
    #[inline]
    pub fn new(comm: &Subcomm<'_>, root: usize) -> Self {
        match comm.relative_rank(root) {
            0 => Self { parent: None, span: comm.size },
            place => {
                let step = 1 << place.trailing_zeros();
                Self { parent: Some(comm.before(step)), span: step.min(comm.size - place) }
            }
        }
    }

    /// Nearest first.
    #[inline]
    pub fn children(&self) -> impl DoubleEndedIterator<Item = Child> + Send + use<> {
        let span = self.span;
        powers_of_two(span)
            .map(move |distance| Child { distance, span: distance.min(span - distance) })
    }
}
