//! Array sections, such as `a(1:n:2, :)`, as the buffers of `mpi_f08`.
//!
//! A section means what a contiguous copy of it would mean (MPI 5.0, section 19.1.12).

use weft_core::datatype::{Buffer, Constructor, Memory, Pointer, Predefined};

use crate::prelude::*;

const BYTE: &Datatype = Datatype::predefined(Predefined::Byte);

/// How gfortran, since version 8, starts its description of an array. The dimensions follow.
#[repr(C)]
struct Descriptor {
    start: usize,
    offset: isize,
    element_len: usize,
    version: i32,
    rank: i8,
    element_type: i8,
    attribute: i16,
    /// The bytes in one unit of stride.
    span: isize,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// The intrinsic types that have kinds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Logical,
    Real,
    Complex,
}

/// So many repeats of all the levels within, each so many bytes after the last.
#[derive(Clone, Copy)]
struct Level {
    len: usize,
    stride: isize,
}

/// The level of each dimension of an array.
///
/// # Safety
/// `address` must be that of a descriptor.
#[inline(always)]
unsafe fn levels(address: usize) -> impl Iterator<Item = Level> {
    let descriptor = address as *const Descriptor;
    // SAFETY: every descriptor starts with these fields.
    let (rank, element_len) = unsafe { ((*descriptor).rank as usize, (*descriptor).element_len) };
    (0..rank).map(move |index| {
        // SAFETY: an array has a span, and `rank` dimensions after it.
        let (span, dimension) =
            unsafe { ((*descriptor).span, *descriptor.add(1).cast::<Dimension>().add(index)) };
        let span = if span == 0 { element_len as isize } else { span };
        // An array of assumed size ends with a negative length, and is contiguous as an empty one is.
        let len = (dimension.upper - dimension.lower + 1).max(0) as usize;
        Level { len, stride: dimension.stride * span }
    })
}

/// Memory that a Fortran caller has passed, as equal runs of bytes.
pub struct Section {
    start: Pointer,
    element_len: usize,
    run_len: usize,
    /// The innermost first.
    levels: Vec<Level>,
}

impl Section {
    /// The bytes in one element of an array, or in a scalar.
    ///
    /// # Safety
    /// `address` must be that of a descriptor.
    pub unsafe fn element_len(address: usize) -> usize {
        // SAFETY: every descriptor starts with these fields.
        unsafe { (*(address as *const Descriptor)).element_len }
    }

    /// The type and the bytes of an element, if it is of an intrinsic type.
    ///
    /// # Safety
    /// `address` must be that of a descriptor.
    #[inline]
    pub unsafe fn elements(address: usize) -> Option<(Class, usize)> {
        const NUMBERED_FROM_ONE: [Class; 4] =
            [Class::Integer, Class::Logical, Class::Real, Class::Complex];
        // SAFETY: every descriptor starts with these fields.
        let (number, len) =
            unsafe { ((*(address as *const Descriptor)).element_type, Self::element_len(address)) };
        Some((*NUMBERED_FROM_ONE.get((number as usize).wrapping_sub(1))?, len))
    }

    /// The address of an array's first element, if it has no gaps.
    ///
    /// # Safety
    /// `address` must be that of a descriptor.
    #[inline]
    pub unsafe fn contiguous_start(address: usize) -> Option<usize> {
        let descriptor = address as *const Descriptor;
        // SAFETY: every descriptor starts with these fields.
        let (start, mut len, levels) =
            unsafe { ((*descriptor).start, (*descriptor).element_len, levels(address)) };
        let mut has_gaps = false;
        for level in levels {
            has_gaps |= level.len > 1 && level.stride != len as isize;
            len *= level.len;
        }
        (len == 0 || !has_gaps).then_some(start)
    }

    /// # Safety
    /// `address` must be that of the descriptor of an array that is not empty, and that stays valid
    /// for as long as the result is used.
    pub unsafe fn described_at(address: usize) -> Self {
        // SAFETY: the descriptor is valid during the call, and the reference ends with it.
        let (descriptor, all) = unsafe { (&*(address as *const Descriptor), levels(address)) };
        let Descriptor { start, element_len, .. } = *descriptor;
        let start = Memory::classify(start as *mut u8, element_len).start();
        let mut section = Self { start, element_len, run_len: element_len, levels: Vec::new() };
        for level in all.filter(|level| level.len > 1) {
            if section.levels.is_empty() && level.stride == section.run_len as isize {
                section.run_len *= level.len;
            } else {
                section.levels.push(level);
            }
        }
        section
    }

    pub fn start(&self) -> usize {
        self.start.addr()
    }

    fn len(&self) -> usize {
        self.levels.iter().fold(self.run_len, |len, level| len * level.len)
    }

    /// Where byte `position` of a contiguous copy is, from the start.
    fn offset_of(&self, position: usize) -> isize {
        let (mut offset, mut rest) = ((position % self.run_len) as isize, position / self.run_len);
        for level in &self.levels {
            offset += (rest % level.len) as isize * level.stride;
            rest /= level.len;
        }
        offset
    }

    /// Calls `visit` with each run, and its position in a contiguous copy.
    fn for_each_run(&self, mut visit: impl FnMut(Memory, usize)) {
        let row = self.levels.first().copied().unwrap_or(Level { len: 1, stride: 0 });
        for position in (0..self.len()).step_by(row.len * self.run_len) {
            let first = self.start.offset(self.offset_of(position));
            for index in 0..row.len {
                let run = Memory::new(first.offset(index as isize * row.stride), self.run_len);
                visit(run, position + index * self.run_len);
            }
        }
    }

    /// Lends `with` some of the section as one buffer, for a datatype of bytes within it. On a GPU,
    /// a copy for each run would take microseconds, and one buffer takes one kernel.
    fn with_buffer(&self, bytes: Result<Datatype>, with: impl FnOnce(Buffer)) {
        let bytes = bytes.expect("an array that fits in memory has a datatype");
        bytes.commit();
        // SAFETY: one of any datatype has a packed length that fits.
        with(unsafe { Buffer::new(self.start.as_ptr(), 1, &bytes) });
    }

    /// One committed datatype for what `count` of `old` would select from a contiguous copy.
    pub fn datatype(&self, count: usize, old: &Datatype, arg: Arg) -> Result<Datatype> {
        let (span, len) = (old.span(count)?, self.len());
        if span.start < 0 || span.end as usize > len {
            return Err(error!(
                Buffer,
                "{arg} is an array section of {len} bytes, but the message needs bytes {} to {}",
                span.start,
                span.end - 1
            ));
        }
        let (first, extent) = (old.span(1)?, old.extent());
        let fills_runs = !first.is_empty()
            && first.end <= extent
            && self.run_len.is_multiple_of(extent as usize);
        let new = if fills_runs { self.nested(count, old) } else { self.listed(count, old, arg) }?;
        new.commit();
        Ok(new)
    }

    /// For an `old` that no gap divides. The cost does not grow with `count`.
    fn nested(&self, count: usize, old: &Datatype) -> Result<Datatype> {
        let repeat = |count, stride, old: &Datatype| {
            Datatype::new(Constructor::Hvector { count, length: 1, stride, old: old.clone() })
        };
        let run = Level { len: self.run_len / old.extent() as usize, stride: old.extent() };
        let (mut whole, mut rest, mut parts) = (old.clone(), count, Vec::new());
        // `count` is written with the levels' lengths as its bases, and each digit makes one part.
        for level in [run].iter().chain(&self.levels) {
            let digit = rest % level.len;
            if digit > 0 {
                parts.push((repeat(digit, level.stride, &whole)?, digit as isize * level.stride));
            }
            (whole, rest) = (repeat(level.len, level.stride, &whole)?, rest / level.len);
        }
        if rest > 0 {
            return Ok(whole);
        }
        let (mut displacements, mut types, mut next) = (Vec::new(), Vec::new(), 0);
        for (part, reach) in parts.into_iter().rev() {
            displacements.push(next);
            types.push(part);
            next += reach;
        }
        Datatype::new(Constructor::Struct { lengths: vec![1; types.len()], displacements, types })
    }

    /// For any `old`, with an entry for each piece of it.
    fn listed(&self, count: usize, old: &Datatype, arg: Arg) -> Result<Datatype> {
        let (mut lengths, mut displacements, mut types) = (Vec::new(), Vec::new(), Vec::new());
        let mut divided = None;
        old.for_each_array(0, count, &mut |scalar, position, mut left| {
            let mut position = position as usize;
            while left > 0 {
                let len = left.min((self.run_len - position % self.run_len) / scalar.size());
                if len == 0 {
                    divided = Some(scalar);
                    return;
                }
                lengths.push(len);
                displacements.push(self.offset_of(position));
                types.push(Datatype::predefined(scalar).clone());
                (position, left) = (position + len * scalar.size(), left - len);
            }
        });
        if let Some(name) = divided.map(|scalar| scalar.name()) {
            return Err(error!(Type, "{arg} is an array section with a gap inside an {name}"));
        }
        Datatype::new(Constructor::Struct { lengths, displacements, types })
    }
}

/// A contiguous copy of a section.
pub struct Copied {
    section: Section,
    /// Of the most aligned type.
    memory: Vec<u128>,
    is_written: bool,
    /// The bytes before an operation that runs beside the program, which may itself change the
    /// elements that the operation leaves alone.
    before: Option<Vec<u8>>,
}

impl Copied {
    pub fn new(section: Section, is_written: bool) -> Self {
        let memory = vec![0; section.len().div_ceil(size_of::<u128>())];
        let mut copy = Self { section, memory, is_written, before: None };
        copy.refresh();
        copy
    }

    pub fn address(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().cast()
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the memory is at least that long, and no operation is writing it.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.section.len()) }
    }

    /// Reads the section again.
    pub fn refresh(&mut self) {
        let copy = Memory::host(self.address(), self.section.len());
        if !self.section.start.is_host() {
            let whole = self.section.nested(copy.len(), BYTE);
            // SAFETY: the array stays valid, and the copy is as long as its packed form.
            return self.section.with_buffer(whole, |array| unsafe { array.pack_into(0, copy) });
        }
        // SAFETY: `described_at` requires the array to stay valid, and `slice` checks the copy's range.
        self.section.for_each_run(|run, at| unsafe { copy.slice(at..copy.len()).copy_from(run) });
    }

    /// Makes `write_back` leave out the elements that still have their present values.
    pub fn watch(&mut self) {
        self.before = self.is_written.then(|| self.bytes().to_vec());
    }

    pub fn write_back(&self) {
        if !self.is_written {
            return;
        }
        if !self.section.start.is_host() {
            return self.write_back_to_gpu();
        }
        let Section { run_len, element_len, .. } = self.section;
        let (now, step) = (self.bytes(), if self.before.is_some() { element_len } else { run_len });
        self.section.for_each_run(|run, position| {
            for offset in (0..run_len).step_by(step) {
                let piece = position + offset..position + offset + step;
                let new = &now[piece.clone()];
                if self.before.as_ref().is_none_or(|before| before[piece] != *new) {
                    // SAFETY: `described_at` requires the array to stay valid, and the copy is a
                    // separate allocation.
                    unsafe { run.slice(offset..offset + step).write(new) };
                }
            }
        });
    }

    fn write_back_to_gpu(&self) {
        let (section, now) = (&self.section, self.bytes());
        let unpack = |places, bytes: &[u8]| {
            // SAFETY: the array stays valid, and `places` selects as many of its bytes.
            section.with_buffer(places, |array| unsafe { array.unpack(0, bytes) })
        };
        let length = section.element_len;
        let pairs = self.before.iter().flat_map(|it| now.chunks(length).zip(it.chunks(length)));
        if pairs.clone().all(|(new, old)| new != old) {
            return unpack(section.nested(now.len(), BYTE), now);
        }
        let (mut displacements, mut changed) = (Vec::new(), Vec::new());
        for (index, (new, _)) in pairs.enumerate().filter(|(_, (new, old))| new != old) {
            displacements.push(section.offset_of(index * length));
            changed.extend_from_slice(new);
        }
        let places = Constructor::HindexedBlock { length, displacements, old: BYTE.clone() };
        unpack(Datatype::new(places), &changed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARG: Arg = Arg::new(&"buf", Abi::StandardFortran, Form::Small);
    const INTEGER: &Datatype = Datatype::predefined(Predefined::Integer);

    /// `a(1:2, 1:5:2, 3:1:-2)` of `integer :: a(4, 5, 3)`.
    fn section() -> Section {
        let levels = vec![Level { len: 3, stride: 32 }, Level { len: 2, stride: -160 }];
        Section { start: Memory::EMPTY.start(), element_len: 4, run_len: 8, levels }
    }

    fn offsets(datatype: &Datatype, count: usize) -> Vec<isize> {
        let mut all = Vec::new();
        datatype.for_each_array(0, count, &mut |_, first, len| {
            all.extend((0..len as isize).map(|index| first + 4 * index));
        });
        all
    }

    #[test]
    fn a_datatype_selects_what_it_would_from_a_copy() {
        let elements = [0, 4, 32, 36, 64, 68, -160, -156, -128, -124, -96, -92];
        let vector = |count, length, stride| {
            let old = INTEGER.clone();
            Datatype::new(Constructor::Vector { count, length, stride, old }).unwrap()
        };
        for old in [INTEGER.clone(), vector(1, 2, 1), vector(1, 3, 1), vector(2, 2, 3)] {
            for count in 1..=48 / old.extent() as usize {
                let wanted: Vec<_> =
                    offsets(&old, count).iter().map(|at| elements[*at as usize / 4]).collect();
                assert_eq!(offsets(&section().datatype(count, &old, ARG).unwrap(), 1), wanted);
            }
        }
    }

    #[test]
    fn a_message_must_fit_the_section_and_its_runs() {
        let class = |count, old| section().datatype(count, old, ARG).unwrap_err().class();
        assert_eq!(class(13, INTEGER), ErrorClass::Buffer);
        assert_eq!(class(1, Datatype::predefined(Predefined::Real16)), ErrorClass::Type);
    }
}
