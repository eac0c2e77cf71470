//! Which way device memory went, and why, for `--report`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::{lock, options};

static COUNTS: Mutex<BTreeMap<[&str; 3], u64>> = Mutex::new(BTreeMap::new());

/// Counts one use of a `way` to do `what`. `why` is empty for the fastest way.
pub fn count(what: &'static str, way: &'static str, why: &'static str) {
    if options().counts {
        *lock(&COUNTS).entry([what, way, why]).or_default() += 1;
    }
}

pub fn counts() -> Vec<([String; 3], u64)> {
    lock(&COUNTS).iter().map(|(names, &count)| (names.map(str::to_owned), count)).collect()
}
