//! Two ranks connect, while the bytes between them are changed, cut and delayed. The input is a
//! list of four-byte moves.
#![no_main]

use weft_fuzz::{Rank, Wires};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [knows_secret, moves @ ..] = bytes else { return };
    let wires = Wires::default();
    let mut ranks = [0, 1].map(|rank| Rank::new(rank, &wires));
    let address = ranks[1].net.address();
    let is_stranger = knows_secret & 1 == 0;
    ranks[0].introduce_with(1, if is_stranger { [0; 32] } else { Rank::secret(1) }, &address);
    ranks[0].send(1, b"frame");
    for &[kind, which, place, value] in moves.as_chunks().0.iter().take(200) {
        let place = usize::from(place) | usize::from(kind >> 7) << 8;
        match kind % 8 {
            0 => wires.change(which, |bytes| {
                bytes.iter_mut().skip(place).take(1).for_each(|byte| *byte ^= value)
            }),
            1 => wires.change(which, |bytes| bytes.truncate(place)),
            2 => wires.change(which, |bytes| bytes.extend(vec![value; place])),
            3 => wires.cut(which),
            4 => ranks[usize::from(which & 1)].serve(u64::from(value) * 100),
            _ => ranks.iter_mut().for_each(|rank| rank.serve(1)),
        }
    }
    assert!(!is_stranger || !ranks[1].knows(0), "a caller got in without the secret");
});
