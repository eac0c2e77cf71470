//! Kinds of adapter.

use weft_verbs::ReadDepths;
use weft_verbs::inventory::Protocol;

use super::costs::{self, Costs};

/// What a host's adapters are like.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub protocol: Protocol,
    pub has_contexts: bool,
    pub has_shared_queues: bool,
    /// iWARP has none in any case.
    pub has_datagrams: bool,
    /// The most that creating a queue pair accepts, and the most that a post does.
    pub inline_bytes: (u32, u32),
    pub queue_depth: u32,
    pub completion_entries: u32,
    /// For all ranks together, on each adapter.
    pub queue_pairs: usize,
    pub reads: ReadDepths,
    pub message_bytes: u32,
    pub mtu: u32,
    /// The members of each port's bond.
    pub links: u8,
    /// Without saying so.
    pub needs_grh: bool,
    pub memlock: Option<u64>,
    /// A send or write completes when it is posted, ahead of earlier reads, as on Soft-iWARP.
    pub completes_early: bool,
    /// The request at which a queue pair fails completes as a success, as it may on Soft-RoCE.
    pub hides_failures: bool,
    /// Whether the kernel reports changes to a process's pages.
    pub has_monitor: bool,
    /// Whether each rank has two cores.
    pub has_spare_core: bool,
    /// Without them, calls take no time and wires only delay.
    pub costs: Option<&'static Costs>,
}

pub const INFINIBAND: Profile = Profile {
    protocol: Protocol::InfiniBand,
    has_contexts: true,
    has_shared_queues: true,
    has_datagrams: true,
    inline_bytes: (988, 988),
    queue_depth: 32768,
    completion_entries: 2048,
    queue_pairs: 1 << 17,
    reads: ReadDepths { outgoing: 16, incoming: 16 },
    message_bytes: 1 << 30,
    mtu: 4096,
    links: 1,
    needs_grh: false,
    memlock: None,
    completes_early: false,
    hides_failures: false,
    has_monitor: true,
    has_spare_core: false,
    costs: None,
};
pub const VIRTUAL_FUNCTION: Profile = Profile { needs_grh: true, ..INFINIBAND };
pub const ROCE: Profile = Profile { protocol: Protocol::RoceV2, ..INFINIBAND };
pub const SOFT_ROCE: Profile = Profile { hides_failures: true, ..ROCE };
pub const BOND: Profile = Profile { links: 2, ..ROCE };
pub const PARAVIRTUAL: Profile = Profile {
    inline_bytes: (0, 0),
    queue_depth: 1024,
    reads: ReadDepths { outgoing: 128, incoming: 16 },
    mtu: 1024,
    ..ROCE
};
pub const MEAGRE: Profile = Profile {
    has_shared_queues: false,
    inline_bytes: (101, 101),
    queue_depth: 16,
    reads: ReadDepths { outgoing: 1, incoming: 2 },
    message_bytes: 16384,
    ..ROCE
};
/// It grants more inline data than it takes.
pub const IWARP: Profile = Profile {
    protocol: Protocol::Iwarp,
    inline_bytes: (1024, 48),
    completes_early: true,
    ..INFINIBAND
};

pub const CONNECTX_6: Profile =
    Profile { completion_entries: (1 << 22) - 1, costs: Some(&costs::CONNECTX_6), ..INFINIBAND };
pub const QEDR: Profile =
    Profile { inline_bytes: (128, 128), queue_pairs: 8568, costs: Some(&costs::QEDR), ..ROCE };
pub const PVRDMA: Profile =
    Profile { queue_pairs: 1 << 15, costs: Some(&costs::PVRDMA), ..PARAVIRTUAL };
pub const OMNI_PATH: Profile = Profile {
    inline_bytes: (0, 0),
    queue_pairs: 1 << 15,
    costs: Some(&costs::OMNI_PATH),
    ..INFINIBAND
};

/// The adapters that have costs.
pub const MODELS: [(&str, Profile); 4] =
    [("ConnectX-6", CONNECTX_6), ("qedr", QEDR), ("PVRDMA", PVRDMA), ("Omni-Path", OMNI_PATH)];

/// Adapters that can talk to each other.
pub const CLUSTERS: [[Profile; 2]; 7] = [
    [INFINIBAND; 2],
    [INFINIBAND, VIRTUAL_FUNCTION],
    [PARAVIRTUAL; 2],
    [SOFT_ROCE, MEAGRE],
    [MEAGRE, PARAVIRTUAL],
    [SOFT_ROCE, BOND],
    [IWARP; 2],
];

pub fn with_memlock(profile: Profile, bytes: u64) -> Profile {
    Profile { memlock: Some(bytes), ..profile }
}
