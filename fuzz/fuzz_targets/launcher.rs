//! The messages between `mpirun` and its relays and agents, in both directions.
#![no_main]

use weft_launch::fuzzing::{towards_agent, towards_head};

/// Puts the lengths in, which the fuzzer would rarely keep right: a byte for each message.
fn framed(mut bytes: &[u8]) -> Vec<u8> {
    let mut messages = Vec::new();
    while let [len, rest @ ..] = bytes {
        let message;
        (message, bytes) = rest.split_at(rest.len().min(usize::from(*len)));
        messages.extend((message.len() as u32).to_le_bytes());
        messages.extend(message);
    }
    messages
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [choice, bytes @ ..] = bytes else { return };
    let bytes = if choice & 1 == 0 { framed(bytes) } else { bytes.to_vec() };
    if choice & 2 == 0 { drop(towards_head(&bytes)) } else { towards_agent(&bytes) }
});
