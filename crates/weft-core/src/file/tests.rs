use std::sync::{Arc, Mutex};

use proptest::prelude::*;

use super::storage::Storage;
use super::*;
use crate::ErrorClass;
use crate::datatype::Predefined::{Byte, Char, Double, Int, Long, Short, ShortInt};
use crate::datatype::reference::{Sample, TypeMap, any_datatype, seeded};
use crate::datatype::{Buffer, Constructor, Datatype, Predefined};

const LEAVES: &[Predefined] = &[Char, Short, Double, ShortInt];

fn storage_with(bytes: &[u8]) -> (tempfile::NamedTempFile, Storage) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let storage = Storage::open(file.path().into(), Access::ReadWrite, None, None).unwrap();
    (file, storage)
}

/// A view through `filetype`, moved to displacements that are not negative, with the offsets of
/// its first tiles.
fn view_of(filetype: Datatype, writable: bool) -> Option<(View, Vec<usize>)> {
    let displacements = vec![-filetype.true_lower_bound()];
    let filetype =
        Datatype::new(Constructor::HindexedBlock { length: 1, displacements, old: filetype })
            .unwrap();
    let view =
        View::new(5, Datatype::predefined(Byte), &filetype, Representation::Native, writable);
    let offsets = TypeMap::of(&filetype).bytes(4).into_iter().map(|at| (at + 5) as usize);
    Some((view.ok().filter(|view| !view.is_empty())?, offsets.collect()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..seeded() })]

    #[test]
    fn a_write_changes_the_views_bytes_and_no_others(
        Sample(filetype) in any_datatype(LEAVES), start: usize, spaced: bool,
    ) {
        let Some((view, offsets)) = view_of(filetype, true) else { return Ok(()) };
        let start = start % offsets.len();
        let data: Vec<u8> = (start..offsets.len()).map(|at| (at % 251) as u8).collect();
        let mut expected = vec![0xff; offsets.iter().max().unwrap() + 9];
        let (file, storage) = storage_with(&expected);
        offsets[start..].iter().zip(&data).for_each(|(&at, &byte)| expected[at] = byte);
        let (mut bytes, datatype) = memory_for(data.len(), spaced);
        // SAFETY: `bytes` covers the buffer.
        unsafe {
            let memory = Buffer::new(bytes.as_mut_ptr(), data.len(), &datatype);
            memory.unpack(0, &data);
            independent::write(&storage, &view, start, memory).unwrap();
        }
        assert!(std::fs::read(&file).unwrap() == expected);
    }

    #[test]
    fn a_read_stops_at_the_end_of_the_file(
        Sample(filetype) in any_datatype(LEAVES), start: usize, size: usize, spaced: bool,
    ) {
        let Some((view, offsets)) = view_of(filetype, false) else { return Ok(()) };
        let (start, size) = (start % offsets.len(), size % (offsets.iter().max().unwrap() * 3 / 2));
        let contents: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
        let (_file, storage) = storage_with(&contents);
        let mut expected: Vec<u8> = offsets[start..].iter().map_while(|&at| contents.get(at).copied()).collect();
        let present = expected.len();
        expected.resize(offsets.len() - start, 0xff);
        let (mut bytes, datatype) = memory_for(expected.len(), spaced);
        // SAFETY: `bytes` covers the buffer.
        unsafe {
            let memory = Buffer::new(bytes.as_mut_ptr(), expected.len(), &datatype);
            memory.unpack(0, &vec![0xff; expected.len()]);
            assert_eq!(independent::read(&storage, &view, start, memory), Ok(present));
            assert!(memory.to_vec() == expected);
        }
        assert_eq!(view.byte_offset(start as u64), Ok(offsets[start] as u64));
        if let Some(end) = offsets.iter().position(|&at| at >= size).filter(|_| view.is_ascending()) {
            assert_eq!(view.end_of_file(size as u64), end as u64);
        }
    }
}

/// Room for `len` bytes of data, and the type of one of them.
fn memory_for(len: usize, spaced: bool) -> (Vec<u8>, Datatype) {
    let old = Datatype::predefined(Byte).clone();
    let extent = if spaced { 3 } else { 1 };
    let datatype = Datatype::new(Constructor::Resized { lower_bound: 0, extent, old }).unwrap();
    (vec![0; len * extent as usize], datatype)
}

#[test]
fn external32_scales_strides_in_extents_but_not_in_bytes() {
    let old = Datatype::predefined(Long).clone();
    let extent = |constructor| {
        Representation::External32.in_file(&Datatype::new(constructor).unwrap()).unwrap().extent()
    };
    assert_eq!(
        extent(Constructor::Vector { count: 2, length: 1, stride: 3, old: old.clone() }),
        16
    );
    assert_eq!(extent(Constructor::Hvector { count: 2, length: 1, stride: 24, old }), 28);
}

#[test]
fn an_offset_beyond_any_file_is_refused() {
    let int = Datatype::predefined(Int);
    let view = View::new(1 << 62, int, int, Representation::Native, true).unwrap();
    assert_eq!(view.positions(1 << 59, 4), Ok(1 << 61..(1 << 61) + 4));
    for first in [1 << 60, 1 << 62] {
        assert_eq!(view.positions(first, 4).unwrap_err().class(), ErrorClass::Arg);
    }
}

#[test]
fn a_user_conversion_gets_whole_elements_in_pieces() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let read: Conversion = Box::new(move |_, position, count, bytes| {
        // SAFETY: a call has at least one element.
        seen.lock().unwrap().push((position, count, unsafe { *bytes }));
        Ok(())
    });
    let representation = Representation::User(Arc::new(UserRepresentation {
        name: "threefold".into(),
        read: Some(read),
        write: None,
        size_in_file: Box::new(|_| Ok(3)),
        max_count: 2,
    }));
    let (mut memory, mut bytes) = ([0; 8], (0..17).collect::<Vec<u8>>());
    let memory = Buffer::from_bytes_mut(&mut memory);
    // SAFETY: the memory is writable.
    unsafe {
        assert_eq!(representation.decode(&mut bytes, memory), Ok(5));
        let refusal = representation.encode(memory, &mut [0; 24]).unwrap_err();
        assert_eq!(refusal.class(), ErrorClass::Conversion);
    }
    assert_eq!(*calls.lock().unwrap(), [(0, 2, 0), (2, 2, 6), (4, 1, 12)]);
}
