//! Puts its rank before each line of output.

use std::collections::HashSet;

use crate::request::Label;
use crate::wire::{RankId, Stream};

pub(super) struct Labels {
    style: Label,
    in_mid_line: HashSet<(RankId, Stream)>,
}

impl Labels {
    pub fn new(style: Label) -> Self {
        Self { style, in_mid_line: HashSet::new() }
    }

    pub fn apply(&mut self, id: RankId, stream: Stream, bytes: &[u8]) -> Vec<u8> {
        let label = match self.style {
            Label::Rank => format!("[{id}] "),
            Label::JobRankAndStream => format!("[{},{}]<{}>:", id.job + 1, id.rank, stream.name()),
        };
        let mut labelled = Vec::with_capacity(bytes.len() + label.len());
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if !self.in_mid_line.remove(&(id, stream)) {
                labelled.extend(label.bytes());
            }
            labelled.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                self.in_mid_line.insert((id, stream));
            }
        }
        labelled
    }
}
