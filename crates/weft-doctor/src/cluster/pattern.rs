//! Data in which a wrong, misplaced or stale byte shows.

use std::sync::LazyLock;

/// A prime, so that no page or packet looks like another.
const PERIOD: usize = 65_521;

/// Two periods, so that one can start anywhere.
static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let scramble = |at: u64| ((at * at + at).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    Vec::from_iter((1..=PERIOD as u64).map(scramble)).repeat(2)
});

fn period(seed: usize) -> &'static [u8] {
    &BYTES[seed % PERIOD * 7919 % PERIOD..][..PERIOD]
}

pub fn fill(bytes: &mut [u8], seed: usize) {
    bytes.chunks_mut(PERIOD).for_each(|part| part.copy_from_slice(&period(seed)[..part.len()]));
}

pub fn of_length(len: usize, seed: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fill(&mut bytes, seed);
    bytes
}

/// Says how `found` differs from the pattern, if it does.
pub fn check(found: &[u8], seed: usize) -> Option<String> {
    let is_right = found.chunks(PERIOD).all(|part| *part == period(seed)[..part.len()]);
    if is_right { None } else { compare(found, &of_length(found.len(), seed)) }
}

/// Such as `1 bit is wrong, first in byte 4100: 0x5b for 0x5a`.
pub fn compare(found: &[u8], expected: &[u8]) -> Option<String> {
    if found == expected {
        return None;
    }
    let pairs = || found.iter().zip(expected);
    let first = pairs().position(|(found, expected)| found != expected)?;
    let extent = match pairs().map(|(a, b)| u64::from((a ^ b).count_ones())).sum() {
        1 => "1 bit is wrong".to_owned(),
        bits => format!("{bits} bits are wrong"),
    };
    Some(format!(
        "{extent}, first in byte {first}: {:#04x} for {:#04x}",
        found[first], expected[first]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_a_moved_page_and_an_earlier_message_all_show() {
        let mut bytes = of_length(200_000, 5);
        assert_eq!(check(&bytes, 5), None);
        assert!((0..5000).all(|seed| check(&of_length(8, seed), seed + 1).is_some()));
        bytes[199_999] ^= 4;
        assert!(check(&bytes, 5).unwrap().starts_with("1 bit is wrong, first in byte 199999: 0x"));
        bytes.copy_within(..4096, 1 << 16);
        assert!(check(&bytes, 5).unwrap().contains(" bits are wrong, first in byte 6553"));
    }
}
