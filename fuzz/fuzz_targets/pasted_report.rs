//! What a user pastes into `weft doctor`.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = weft_doctor::paste::explain(bytes);
});
