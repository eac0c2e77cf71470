//! The bytes of a file that a process sees (MPI 5.0, section 14.3).
//!
//! A *position* counts the view's own bytes. An *offset* counts the file's.

use std::ops::Range;

use super::representation::Representation;
use crate::datatype::{Datatype, Predefined, Progression};
use crate::{Result, error};

pub struct View {
    pub displacement: u64,
    pub etype: Datatype,
    pub filetype: Datatype,
    pub representation: Representation,
    /// The filetype as it lies in the file.
    tile: Datatype,
    /// An etype's bytes in the file.
    unit: usize,
    /// Whether offsets always rise with positions, even from one tile to the next.
    ascending: bool,
}

impl Default for View {
    fn default() -> Self {
        let byte = Datatype::predefined(Predefined::Byte);
        Self::new(0, byte, byte, Representation::Native, true).expect("bytes make a valid view")
    }
}

impl View {
    pub(super) fn new(
        displacement: u64,
        etype: &Datatype,
        filetype: &Datatype,
        representation: Representation,
        writable: bool,
    ) -> Result<Self> {
        let (unit, tile) =
            (representation.in_file(etype)?.size(), representation.in_file(filetype)?);
        if !tile.size().is_multiple_of(unit) {
            return Err(error!(
                Type,
                "filetype is {filetype:?}, which is not made of etype, {etype:?}"
            ));
        }
        let progression = tile.progression();
        let fault = match progression {
            _ if tile.true_lower_bound() < 0 => Some("has a negative displacement"),
            _ if tile.extent() < 0 => Some("has a negative extent"),
            Progression::Backward => Some("has displacements that decrease"),
            Progression::Overlapping if writable => {
                Some("overlaps itself, and the file is writable")
            }
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(error!(Io, "filetype is {filetype:?}, which {fault}"));
        }
        Ok(Self {
            displacement,
            etype: etype.clone(),
            filetype: filetype.clone(),
            representation,
            ascending: progression == Progression::Ascending && tile.extent() >= tile.true_extent(),
            tile,
            unit: unit.max(1),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    pub(super) fn is_ascending(&self) -> bool {
        self.ascending
    }

    /// How many etypes `len` bytes in the file are.
    pub(super) fn etypes_in(&self, len: usize) -> Result<u64> {
        if !len.is_multiple_of(self.unit) {
            let unit = self.unit;
            return Err(error!(
                Type,
                "the buffer's {len} bytes are not whole etypes of {unit} bytes"
            ));
        }
        Ok((len / self.unit) as u64)
    }

    /// The positions of `len` bytes from the etype numbered `first`, if a file can be so long.
    /// The other methods may be given any position that this one has returned.
    pub(super) fn positions(&self, first: u64, len: usize) -> Result<Range<usize>> {
        let positions = || {
            let start = (first as usize).checked_mul(self.unit)?;
            let end = start.checked_add(len)?;
            let reach = self.tile.span(end.div_ceil(self.tile.size().max(1))).ok()?.end;
            reach.checked_add_unsigned(self.displacement as usize).map(|_| start..end)
        };
        positions()
            .ok_or_else(|| error!(Arg, "offset is {first}, which lies beyond any file's end"))
    }

    /// The offset of the etype numbered `etype`.
    pub(super) fn byte_offset(&self, etype: u64) -> Result<u64> {
        let position = self.positions(etype, 1)?.start;
        Ok(if self.is_empty() { self.displacement } else { self.offset_of(position) })
    }

    pub(super) fn offset_of(&self, position: usize) -> u64 {
        self.displacement + self.tile.offset_of(position) as u64
    }

    /// A range of offsets that holds these positions; the least such if the view ascends.
    pub(super) fn bounds(&self, positions: &Range<usize>) -> Range<u64> {
        if positions.is_empty() {
            0..0
        } else if self.ascending {
            self.offset_of(positions.start)..self.offset_of(positions.end - 1) + 1
        } else {
            self.displacement..i64::MAX as u64
        }
    }

    /// The first of `positions` that lies at or after `offset`, or else their end.
    pub(super) fn first_from(&self, offset: u64, positions: Range<usize>) -> usize {
        let Range { start: mut low, end: mut high } = positions;
        while low < high {
            let middle = low + (high - low) / 2;
            if self.offset_of(middle) < offset { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The number of the first etype that starts at or after the end of a file of `size` bytes.
    pub(super) fn end_of_file(&self, size: u64) -> u64 {
        let visible = size.saturating_sub(self.displacement) as usize;
        let tiles = visible.div_ceil(self.tile.extent().max(1) as usize);
        self.first_from(size, 0..tiles.saturating_mul(self.tile.size())).div_ceil(self.unit) as u64
    }

    /// Visits the offset and length of each run of these positions, until `visit` fails.
    pub(super) fn try_for_each_run<E>(
        &self,
        positions: Range<usize>,
        mut visit: impl FnMut(u64, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        self.tile.for_each_run(positions.start, positions.len(), |run| {
            if result.is_ok() {
                result = visit(self.displacement + run.offset as u64, run.len);
            }
        });
        result
    }
}
