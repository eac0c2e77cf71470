//! The address that a rank publishes, as far as the dialling of it, and the name of a port.
#![no_main]

// The core keeps this module to itself.
#[path = "../../crates/weft-core/src/dynamic/port_name.rs"]
mod port_name;

use port_name::PortName;
use weft_fuzz::{Rank, Wires};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rank = Rank::new(0, &Wires::default());
    if rank.introduce(1, bytes) {
        rank.send(1, b"frame");
        (0..4).for_each(|_| rank.serve(20_000));
        assert!(rank.log.frames.is_empty());
    }
    if let Some(name) = PortName::parse(&[b"weft/", bytes].concat()) {
        let again = PortName::parse(name.text().as_bytes()).expect("a name reads back");
        assert_eq!((again.client_key, again.tcp_port), (name.client_key, name.tcp_port));
    }
});
