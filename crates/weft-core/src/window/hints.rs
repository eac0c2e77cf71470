//! The hints of a window (MPI 5.0, section 12.2.1).
//!
//! Most are promises by the program. Weft is right with or without them, and reports them back.

use crate::comm::Comm;
use crate::environment::asked_alignment;
use crate::info::{AssertedKinds, Info};

/// Each key, its default, and a test of its values.
type Known = (&'static str, &'static str, fn(&str) -> bool);

const KNOWN: [Known; 7] = [
    ("no_locks", "false", is_flag),
    ("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
    ("same_size", "false", is_flag),
    ("same_disp_unit", "false", is_flag),
    ("alloc_shared_noncontig", "false", is_flag),
];

fn is_flag(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_ordering(value: &str) -> bool {
    value == "none"
        || value.split(',').all(|one| ["rar", "raw", "war", "waw"].contains(&one.trim()))
}

pub struct Hints(Info, AssertedKinds);

impl Hints {
    pub fn new(info: &Info) -> Self {
        let mut hints = Self(Info::new(), AssertedKinds::default());
        KNOWN.iter().for_each(|(key, default, _)| hints.0.set(key, default));
        if let alignment @ 2.. = asked_alignment(info) {
            hints.0.set("mpi_minimum_memory_alignment", alignment.to_string());
        }
        hints.update(info);
        hints
    }

    pub fn update(&mut self, info: &Info) {
        for (key, _, is_valid) in KNOWN {
            if let Some(value) = info.get(key).filter(|value| is_valid(value)) {
                self.0.set(key, value);
            }
        }
        self.1.update(info);
    }

    pub fn to_info(&self, comm: &Comm) -> Info {
        let mut info = self.0.clone();
        self.1.describe(&mut info, comm.process().settings(), comm.session());
        info
    }
}
