use std::sync::{Arc, Mutex};

use half::{bf16, f16};
use proptest::collection::vec;
use proptest::prelude::*;

use super::Builtin::*;
use super::*;
use crate::ErrorClass;
use crate::datatype::reference::seeded;
use crate::datatype::wide_float::{Quad, X87};
use crate::datatype::{Buffer, Class, Constructor, Datatype, Format, Predefined};

/// A small whole number, or a pair of them, which every type holds exactly.
type Value = (i64, i64);

fn quad(value: i64) -> Quad {
    let bits = (value as f64).to_bits() as u128;
    let magnitude =
        if value == 0 { 0 } else { ((bits & !(1 << 63)) << 60) + ((16383 - 1023) << 112) };
    Quad(bits >> 63 << 127 | magnitude)
}

fn real(format: Format, size: usize, value: i64) -> Vec<u8> {
    match (format, size) {
        (Format::X87, _) => X87::from(quad(value)).0.to_le_bytes().into(),
        (Format::Bfloat, _) => bf16::from_f64(value as f64).to_le_bytes().into(),
        (_, 2) => f16::from_f64(value as f64).to_le_bytes().into(),
        (_, 4) => (value as f32).to_le_bytes().into(),
        (_, 8) => (value as f64).to_le_bytes().into(),
        _ => quad(value).0.to_le_bytes().into(),
    }
}

fn encode(named: Predefined, (first, second): Value) -> Vec<u8> {
    let size = named.size();
    match named.class() {
        Class::Real(format) => real(format, size, first),
        Class::Complex(format) => [first, second].map(|part| real(format, size / 2, part)).concat(),
        Class::Pair(value, index) => {
            [encode(value, (first, 0)), encode(index, (second, 0))].concat()
        }
        _ => i128::from(first).to_le_bytes()[..size].into(),
    }
}

/// What the standard says, or `None` where Weft must refuse.
fn reference(op: Builtin, class: Class, left: Value, right: Value) -> Option<Value> {
    let (a, b) = (left.0, right.0);
    let key = |value: &i64| match class {
        Class::Integer(Format::Unsigned) => *value as u64 as i128,
        _ => *value as i128,
    };
    let number = matches!(class, Class::Integer(_) | Class::Real(_));
    let (bits, truth) =
        (matches!(class, Class::Integer(_) | Class::Byte), number || class == Class::Logical);
    let first = match (op, class) {
        (Sum, Class::Complex(_)) => return Some((a + b, left.1 + right.1)),
        (Prod, Class::Complex(_)) => {
            return Some((a * b - left.1 * right.1, a * right.1 + left.1 * b));
        }
        (MinLoc, Class::Pair(..)) => return Some(left.min(right)),
        (MaxLoc, Class::Pair(..)) => {
            return Some(std::cmp::min_by_key(left, right, |v| (-v.0, v.1)));
        }
        (Sum, _) if number => a + b,
        (Prod, _) if number => a * b,
        (Min, _) if number => std::cmp::min_by_key(a, b, key),
        (Max, _) if number => std::cmp::max_by_key(a, b, key),
        (Band, _) if bits => a & b,
        (Bor, _) if bits => a | b,
        (Bxor, _) if bits => a ^ b,
        (Land, _) if truth => (a != 0 && b != 0).into(),
        (Lor, _) if truth => (a != 0 || b != 0).into(),
        (Lxor, _) if truth => ((a != 0) != (b != 0)).into(),
        _ => return None,
    };
    Some((first, 0))
}

/// Unaligned memory that holds `values` and is filled with a pattern elsewhere.
fn memory(named: Predefined, datatype: &Datatype, values: &[Value]) -> Vec<u8> {
    let mut bytes = vec![0xa5; 1 + values.len() * datatype.extent() as usize];
    let packed: Vec<_> = values.iter().flat_map(|&value| encode(named, value)).collect();
    // SAFETY: the bytes cover the buffer.
    unsafe { buffer(&mut bytes, datatype).unpack(0, &packed) };
    bytes
}

fn buffer<'a>(bytes: &mut [u8], datatype: &'a Datatype) -> Buffer<'a> {
    let count = (bytes.len() - 1) / datatype.extent() as usize;
    // SAFETY: so many elements fit after the first byte.
    unsafe { Buffer::new(bytes[1..].as_mut_ptr(), count, datatype) }
}

fn check(op: Builtin, named: Predefined, datatype: &Datatype, operands: &[(Value, Value)]) {
    let class = named.class();
    if reference(op, class, (0, 0), (0, 0)).is_none() {
        return assert_eq!(Op::builtin(op).check(datatype).unwrap_err().class(), ErrorClass::Op);
    }
    Op::builtin(op).check(datatype).unwrap();
    // Logicals hold only truths, and products avoid zeros, whose sign integers cannot predict.
    let adapt = |(first, second): Value| match (op, class) {
        (_, Class::Logical) => (first & 1, 0),
        (Prod, _) => (first | 1, second | 1),
        _ => (first, second),
    };
    let (left, right): (Vec<_>, Vec<_>) =
        operands.iter().map(|&(a, b)| (adapt(a), adapt(b))).unzip();
    let results = left.iter().zip(&right).map(|(&a, &b)| reference(op, class, a, b).unwrap());
    let expected = memory(named, datatype, &results.collect::<Vec<_>>());
    let operands = [&left, &right, &left].map(|values| memory(named, datatype, values));
    for out in 0..3 {
        let mut memories = operands.clone();
        let buffers = memories.each_mut().map(|bytes| buffer(bytes, datatype));
        // SAFETY: the memories are alive, and `out` is an operand or apart from both.
        unsafe { Op::builtin(op).combine(buffers[0], buffers[1], buffers[out]) };
        assert!(memories[out] == expected, "{op:?} on {named:?} in {datatype:?} into {out}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, max_shrink_iters: 8, ..seeded() })]

    #[test]
    fn every_operation_on_every_type(operands in vec(((-20..20i64, -9..9i64), (-20..20i64, -9..9i64)), 1..150)) {
        for &named in Predefined::ALL {
            let old = Datatype::predefined(named).clone();
            let spaced = Constructor::Resized { lower_bound: 0, extent: old.extent() + 3, old: old.clone() };
            for datatype in [old, Datatype::new(spaced).unwrap()] {
                Builtin::ALL.iter().for_each(|&op| check(op, named, &datatype, &operands));
            }
        }
    }
}

#[test]
fn accumulate_works_on_a_range_of_the_target() {
    let old = Datatype::predefined(Predefined::Int).clone();
    let evens = Datatype::new(Constructor::Vector { count: 3, length: 1, stride: 2, old }).unwrap();
    let bytes = [10i32.to_le_bytes(), 20i32.to_le_bytes()].concat();
    let cases = [(Sum, [1, 2, 13, 4, 25]), (Replace, [1, 2, 10, 4, 20]), (NoOp, [1, 2, 3, 4, 5])];
    for (op, expected) in cases {
        let mut target = [1, 2, 3, 4, 5];
        // SAFETY: the array covers the buffer.
        unsafe { op.accumulate(&bytes, Buffer::new(target.as_mut_ptr().cast(), 1, &evens), 4) };
        assert_eq!(target, expected);
    }
}

#[test]
fn a_user_operation_gets_its_operands_in_order_and_its_count_in_pieces() {
    let counts = Arc::new(Mutex::new(Vec::new()));
    let seen = counts.clone();
    let subtract = move |input: *mut u8, inout: *mut u8, count| {
        seen.lock().unwrap().push(count);
        // SAFETY: both hold `count` bytes.
        (0..count).for_each(|at| unsafe { *inout.add(at) = *input.add(at) - *inout.add(at) });
    };
    let (left, right, mut out) = ([9, 9, 9, 9, 9], [1, 2, 3, 4, 5], [0; 5]);
    let (left, right) = (Buffer::from_bytes(&left), Buffer::from_bytes(&right));
    // SAFETY: only `out` is written.
    unsafe { Op::user(subtract, false, 2).combine(left, right, Buffer::from_bytes_mut(&mut out)) };
    assert_eq!(out, [8, 7, 6, 5, 4]);
    assert_eq!(*counts.lock().unwrap(), [2, 2, 1]);
}
