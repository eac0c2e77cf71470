use proptest::prelude::*;

use super::Predefined::*;
use super::reference::{Sample, TypeMap, any_datatype, seeded};
use super::*;
use crate::ErrorClass;

const LEAVES: &[Predefined] = &[Char, Short, Int, Double, ShortInt, DoubleInt, CDoubleComplex];

fn named(named: Predefined) -> Datatype {
    Datatype::predefined(named).clone()
}

fn vector(count: usize, length: usize, stride: isize, old: Datatype) -> crate::Result<Datatype> {
    Datatype::new(Constructor::Vector { count, length, stride, old })
}

/// Patterned memory that covers some offsets, with a margin.
#[derive(Clone, PartialEq, Debug)]
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
}

impl Memory {
    fn covering(offsets: &[isize], seed: usize) -> Self {
        let origin = 16 - offsets.iter().min().unwrap_or(&0);
        let len = (origin + offsets.iter().max().unwrap_or(&0) + 16) as usize;
        Self { bytes: (0..len).map(|at| (at * 7 + at / 251 + seed) as u8).collect(), origin }
    }

    fn at(&mut self, offset: isize) -> &mut u8 {
        &mut self.bytes[(self.origin + offset) as usize]
    }

    fn buffer<'a>(&mut self, count: usize, datatype: &'a Datatype) -> Buffer<'a> {
        // SAFETY: each test covers the offsets of the buffers that it makes.
        unsafe {
            Buffer::new(self.bytes.as_mut_ptr().wrapping_offset(self.origin), count, datatype)
        }
    }
}

fn range(len: usize, (first, second): (usize, usize)) -> std::ops::Range<usize> {
    let (first, second) = (first % (len + 1), second % (len + 1));
    first.min(second)..first.max(second)
}

fn bytes_of(runs: impl IntoIterator<Item = Run>) -> Vec<isize> {
    runs.into_iter().flat_map(|run| run.offset..run.end()).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn sizes_and_bounds_match_the_type_map(Sample(datatype) in any_datatype(LEAVES)) {
        let map = TypeMap::of(&datatype);
        let bytes = map.bytes(1);
        let first = bytes.iter().min().copied().unwrap_or(0);
        let end = bytes.iter().max().map_or(0, |last| last + 1);
        assert_eq!(datatype.size(), bytes.len());
        assert_eq!((datatype.lower_bound(), datatype.extent()), (map.lower_bound, map.extent()));
        assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (first, end - first));
        for count in 1..3 {
            let bytes = map.bytes(count);
            let dense = bytes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            let mut memory = Memory::covering(&bytes, 0);
            assert_eq!(memory.buffer(count, &datatype).as_contiguous().is_some(), dense);
        }
    }

    #[test]
    fn any_range_packs_and_unpacks(
        Sample(datatype) in any_datatype(LEAVES), count in 0..4usize, ends: (usize, usize),
    ) {
        let offsets = TypeMap::of(&datatype).bytes(count);
        for range in [0..offsets.len(), range(offsets.len(), ends)] {
            let mut memory = Memory::covering(&offsets, 0);
            let expected: Vec<_> = offsets[range.clone()].iter().map(|&at| *memory.at(at)).collect();
            let mut packed = vec![0; range.len()];
            // SAFETY: the memory covers the buffer.
            unsafe { memory.buffer(count, &datatype).pack(range.start, &mut packed) };
            assert_eq!(packed, expected);

            let mut target = Memory::covering(&offsets, 99);
            let mut expected = target.clone();
            offsets[range.clone()].iter().zip(&packed).for_each(|(&at, &byte)| *expected.at(at) = byte);
            // SAFETY: the memory covers the buffer.
            unsafe { target.buffer(count, &datatype).unpack(range.start, &packed) };
            assert_eq!(target, expected);
        }
    }

    #[test]
    fn copies_go_between_any_two_layouts(
        Sample(from) in any_datatype(LEAVES), Sample(to) in any_datatype(LEAVES), count in 1..9usize,
    ) {
        let (reads, writes) = (TypeMap::of(&from).bytes(count), TypeMap::of(&to).bytes(count));
        let (mut source, mut target) = (Memory::covering(&reads, 0), Memory::covering(&writes, 99));
        let mut expected = target.clone();
        reads.iter().zip(&writes).for_each(|(&read, &write)| *expected.at(write) = *source.at(read));
        // SAFETY: the memories cover the buffers.
        unsafe { target.buffer(count, &to).copy_from(source.buffer(count, &from)) };
        assert_eq!(target, expected);
    }

    #[test]
    fn runs_are_maximal_from_any_position(Sample(datatype) in any_datatype(LEAVES), ends: (usize, usize)) {
        let offsets = TypeMap::of(&datatype).bytes(3);
        let range = range(offsets.len(), ends);
        let runs: Vec<_> = datatype.runs(range.start, range.len()).collect();
        let mut visited = Vec::new();
        datatype.for_each_run(range.start, range.len(), |run| visited.push(run));
        assert_eq!(runs, visited);
        assert!(runs.windows(2).all(|pair| pair[0].end() != pair[1].offset));
        assert_eq!(bytes_of(runs), offsets[range]);
    }

    #[test]
    fn elements_are_counted_and_visited(Sample(datatype) in any_datatype(LEAVES)) {
        let map = TypeMap::of(&datatype);
        let mut bytes = 0;
        for (elements, (scalar, _)) in map.entries.iter().chain(&map.entries).enumerate() {
            assert_eq!(datatype.elements_in(bytes), Some(elements));
            assert_eq!(datatype.bytes_in(elements), Some(bytes));
            assert_eq!(datatype.elements_in(bytes + 1).is_some(), scalar.size() == 1);
            bytes += scalar.size();
        }
        let mut visited = Vec::new();
        datatype.for_each_array(0, 1, &mut |scalar, at, count| {
            visited.extend((0..count).map(|index| (scalar, at + (index * scalar.size()) as isize)));
        });
        assert_eq!(visited, map.entries);
    }

    #[test]
    fn ascending_means_that_every_byte_follows_the_last(Sample(datatype) in any_datatype(LEAVES)) {
        let map = TypeMap::of(&datatype);
        let ascending = map.bytes(1).is_sorted_by(|first, second| first < second);
        assert_eq!(datatype.progression() == Progression::Ascending, ascending);
        if map.entries.is_sorted_by_key(|entry| entry.1) {
            assert_ne!(datatype.progression(), Progression::Backward);
        }
    }

    #[test]
    fn the_span_and_the_footprint_cover_the_data(Sample(datatype) in any_datatype(LEAVES), count in 0..4usize) {
        let offsets = TypeMap::of(&datatype).bytes(count);
        let (span, footprint) = (datatype.span(count).unwrap(), datatype.footprint(count).unwrap());
        assert!(offsets.iter().all(|at| span.contains(at) && footprint.contains(at)));
    }

    #[test]
    fn serialized_types_rebuild_and_damage_is_contained(
        Sample(datatype) in any_datatype(LEAVES), at: usize, damage: u8,
    ) {
        let mut bytes = Vec::new();
        datatype.serialize(&mut bytes);
        let rebuilt = Datatype::deserialize(&bytes).unwrap();
        assert_eq!(bytes_of(rebuilt.runs(0, 2 * rebuilt.size())), TypeMap::of(&datatype).bytes(2));
        assert_eq!(rebuilt.element(), datatype.element());
        assert!(Datatype::deserialize(&bytes[..bytes.len() - 1]).is_err());

        let at = at % bytes.len();
        bytes[at] = damage;
        if let Ok(damaged) = Datatype::deserialize(&bytes) {
            let span = damaged.span(1).unwrap();
            for run in damaged.runs(0, damaged.size().min(10_000)) {
                assert!(span.start <= run.offset && run.end() <= span.end);
            }
        }
    }

    #[test]
    fn external32_reverses_each_number(Sample(datatype) in any_datatype(&LEAVES[..6])) {
        let map = TypeMap::of(&datatype);
        let (mut source, mut target) =
            (Memory::covering(&map.bytes(1), 0), Memory::covering(&map.bytes(1), 99));
        let reversed = map.entries.iter().flat_map(|&(s, at)| (at..at + s.size() as isize).rev());
        let expected: Vec<_> = reversed.map(|at| *source.at(at)).collect();
        let mut external = vec![0; datatype.external_len(1).unwrap()];
        let (source, target) = (source.buffer(1, &datatype), target.buffer(1, &datatype));
        // SAFETY: the memories cover the buffers.
        unsafe {
            source.pack_external(&mut external).unwrap();
            assert_eq!(external, expected);
            assert_eq!(target.unpack_external(&external).unwrap(), datatype.size());
            assert_eq!(target.to_vec(), source.to_vec());
        }
    }
}

#[test]
fn named_types_are_indexed_by_their_number() {
    for (index, &each) in Predefined::ALL.iter().enumerate() {
        assert_eq!((each as usize, named(each).named()), (index, Some(each)));
        assert_eq!(named(each).extent(), TypeMap::of(&named(each)).extent());
        assert!(each.external_size() <= each.size());
    }
}

#[test]
fn a_vast_type_is_small_and_seeks_at_once() {
    let rows = vector(1 << 28, 1, 2, named(Double)).unwrap();
    let vast = vector(1 << 28, 1, -3, rows.clone()).unwrap();
    let last_row = -3 * ((1 << 28) - 1) * rows.extent();
    assert_eq!(vast.size(), 1 << 59);
    assert_eq!(vast.offset_of(vast.size() - 1), last_row + rows.extent() - 1);
    assert_eq!(vast.elements_in(vast.size() - 8), Some((1 << 56) - 1));
    let mut bytes = Vec::new();
    vast.serialize(&mut bytes);
    assert!(bytes.len() < 200);
}

#[test]
fn overflow_is_an_error() {
    let too_large = [
        vector(usize::MAX, 1, 1, named(Byte)),
        vector(1 << 31, 1 << 31, 0, named(Int)),
        vector(2, 1, isize::MAX / 2, named(Int)),
        vector(3, 1, isize::MIN / 2, named(Byte)),
        Datatype::new(Constructor::Resized { lower_bound: 1, extent: isize::MAX, old: named(Int) }),
    ];
    for result in too_large {
        assert_eq!(result.unwrap_err().class(), ErrorClass::Arg);
    }
    assert_eq!(named(Int).packed_len(1 << 61).unwrap_err().class(), ErrorClass::Count);
}

#[test]
fn the_deepest_type_fits_a_main_threads_stack() {
    let nest = || {
        let mut datatype = named(Byte);
        let refusal = loop {
            let old = vector(2, 1, 2, named(Byte)).unwrap();
            let (lengths, displacements) = (vec![1, 1], vec![1, 0]);
            match Datatype::new(Constructor::Struct {
                lengths,
                displacements,
                types: vec![datatype.clone(), old],
            }) {
                Ok(deeper) => datatype = deeper,
                Err(refusal) => break refusal,
            }
        };
        assert_eq!(refusal.class(), ErrorClass::Type);
        let mut visited = 0;
        datatype.for_each_run(0, datatype.size(), |run| visited += run.len);
        assert_eq!(visited, datatype.size());
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(nest).unwrap().join().unwrap();
}

#[test]
fn external32_narrows_longs_and_refuses_those_that_do_not_fit() {
    let (long, mut external) = (named(Long), [0; 8]);
    let mut values = [-2i64, 0x0102_0304];
    // SAFETY: the buffer is the array, and is made anew after each direct use of it.
    unsafe {
        Buffer::new(values.as_mut_ptr().cast(), 2, &long).pack_external(&mut external).unwrap();
        assert_eq!(external, [255, 255, 255, 254, 1, 2, 3, 4]);
        values = [7, 1 << 31];
        let buffer = Buffer::new(values.as_mut_ptr().cast(), 2, &long);
        assert_eq!(buffer.unpack_external(&external[..7]).unwrap(), 8);
        assert_eq!(
            buffer.pack_external(&mut external).unwrap_err().class(),
            ErrorClass::Conversion
        );
    }
    assert_eq!(values, [-2, 1 << 31]);
}
