//! The info hints that a communicator keeps (MPI 5.0, section 7.4.4).

use super::Comm;
use crate::info::{AssertedKinds, Info};

pub(super) const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

/// Promises that a program may make. Matching costs the same without them, so they are only kept.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

#[derive(Default)]
pub(super) struct Hints {
    assertions: [bool; ASSERTIONS.len()],
    kinds: AssertedKinds,
    /// The kind of hardware that the members share, if that is how they were chosen.
    pub resource: Option<&'static str>,
}

impl Hints {
    pub fn update(&mut self, info: &Info) {
        for (asserted, key) in self.assertions.iter_mut().zip(ASSERTIONS) {
            *asserted = info.parse(key).unwrap_or(*asserted);
        }
        self.kinds.update(info);
    }

    pub fn to_info(&self, comm: &Comm) -> Info {
        let values = self.assertions.map(|asserted| asserted.to_string());
        let mut info: Info = ASSERTIONS.into_iter().zip(values).collect();
        self.kinds.describe(&mut info, comm.process().settings(), comm.session());
        info.extend(self.resource.map(|name| (RESOURCE_TYPE, name)));
        info
    }
}
