//! A datatype as it lies in a file whose numbers have other sizes (MPI 5.0, section 14.5.1).

use foldhash::HashMap;

use super::constructor::Constructor;
use super::handle::{Datatype, Node};
use super::predefined::Predefined;
use super::signature::members;
use crate::Result;

impl Datatype {
    /// Repeats the constructor calls with each scalar replaced by `size_of(scalar)` bytes. So
    /// displacements that count extents scale, those in bytes do not, and nothing is padded.
    pub fn rescaled(&self, size_of: &dyn Fn(Predefined) -> Result<usize>) -> Result<Datatype> {
        self.rescale(size_of, &mut HashMap::default())
    }

    fn rescale(
        &self,
        size_of: &dyn Fn(Predefined) -> Result<usize>,
        done: &mut HashMap<*const Node, Datatype>,
    ) -> Result<Datatype> {
        let key = std::ptr::from_ref(self.node());
        if let Some(rescaled) = done.get(&key) {
            return Ok(rescaled.clone());
        }
        let constructor = match self.constructor() {
            Some(constructor) if !constructor.is_predefined() => {
                let mut constructor = constructor.clone();
                for old in constructor.old_types_mut() {
                    *old = old.rescale(size_of, done)?;
                }
                constructor
            }
            _ => {
                let (value, index) = members(self.element().expect("predefined types have one"));
                let count = size_of(value)?.saturating_add(index.map_or(Ok(0), size_of)?);
                Constructor::Contiguous { count, old: Self::predefined(Predefined::Byte).clone() }
            }
        };
        let rescaled = Self::new(constructor)?;
        done.insert(key, rescaled.clone());
        Ok(rescaled)
    }
}
