//! Puts a label, such as its rank, before each line of output.

use std::collections::HashSet;

use crate::pattern::{Origin, Pattern};
use crate::wire::{RankId, Stream};

pub(super) struct Labels {
    pattern: Pattern,
    in_mid_line: HashSet<(RankId, Stream)>,
}

impl Labels {
    pub fn new(pattern: Pattern) -> Self {
        Self { pattern, in_mid_line: HashSet::new() }
    }

    pub fn apply(&mut self, origin: Origin, bytes: &[u8]) -> Vec<u8> {
        let (label, source) = (self.pattern.expand(origin), (origin.id, origin.stream));
        let mut labelled = Vec::with_capacity(bytes.len() + label.len());
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if !self.in_mid_line.remove(&source) {
                labelled.extend(label.bytes());
            }
            labelled.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                self.in_mid_line.insert(source);
            }
        }
        labelled
    }
}
