//! The records of a TCP connection whose handshake is over, at a rank that has registered memory.
#![no_main]

use weft_fuzz::{Rank, Wires};
use weft_transport::{Access, Memory, Peer};

const GUARD: u8 = 0xa5;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut memory = [GUARD; 600];
    let wires = Wires::default();
    let mut ranks = [0, 1].map(|rank| Rank::new(rank, &wires));
    let address = ranks[1].net.address();
    ranks[0].introduce(1, &address);
    ranks[0].send(1, b"frame");
    (0..8).for_each(|_| ranks.iter_mut().for_each(|rank| rank.serve(1)));
    let [_sender, mut receiver] = ranks;
    assert_eq!(receiver.log.frames, [b"frame"]);

    // SAFETY: `memory` is left alone until the receiver is gone.
    unsafe {
        receiver.net.register(
            Peer(0),
            Memory::from_mut_slice(&mut memory[200..400]),
            Access::ReadWrite,
        )
    }
    .expect("TCP can register any memory");
    for piece in bytes.chunks(61) {
        // A rank ends its job at the first fault.
        if receiver.log.has_fault {
            break;
        }
        wires.change(0, |unread| unread.extend(piece));
        receiver.serve(10);
    }
    drop(receiver);
    assert!(memory[..200].iter().chain(&memory[400..]).all(|&byte| byte == GUARD));
});
