//! Every warning that a rank can give.
//!
//! Equal warnings are shown once. So none holds anything that differs between the ranks which meet
//! the same problem, and one that can recur holds a number.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::explanation::Explanation;

/// The job goes on, but worse than the user would expect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Warning {
    /// The sender's host has no usable RDMA port, so it uses TCP.
    NoRdma(Explanation),
    /// No device has a context, a queue pair or locked memory left for the sender, so it uses TCP.
    DeviceExhausted {
        device: String,
        error: Explanation,
    },
    /// The same for a sender that has datagrams, on which its busy pairs then stay.
    OnlyDatagrams {
        device: String,
        error: Explanation,
    },
    /// The network drops packets of the ports' MTU, and carries smaller ones.
    ReducedMtu {
        bytes: u32,
    },
    /// The settings ask for rdma_cm, and the connection was made without it.
    RdmaCmFailed {
        device: String,
        error: String,
    },

    /// Two hosts have no RDMA path. `cause` is equal for all pairs with the same problem.
    TcpFallback {
        hosts: [String; 2],
        reason: Explanation,
        cause: String,
    },
    /// Two hosts have RDMA, but no TCP connection over which to fail over.
    TcpLost {
        hosts: [String; 2],
    },
    /// TCP's packets of `mtu` bytes are lost between two hosts, and it now keeps to `safe_mtu`.
    TcpBlackHole {
        hosts: [String; 2],
        mtu: u32,
        safe_mtu: u32,
    },
    /// Datagrams pass between two hosts, but a busy pair gets no TCP connection to set up RDMA on.
    NoPromotion {
        hosts: [String; 2],
    },
    /// `outage` counts the failures of this path, from 1.
    Path {
        path: RdmaPath,
        change: PathChange,
        outage: u32,
    },
    /// Traffic has failed over from a port, or back to it. No peer is named, since it affects all.
    Port {
        port: Port,
        is_up: bool,
        outage: u32,
    },

    /// The peer's kernel has accepted a connection, and its process has not.
    NotAccepting {
        peer: RankOnHost,
        seconds: u64,
    },
    /// The peer's kernel or device answers, and its process acknowledges nothing.
    NotReceiving {
        peer: RankOnHost,
        seconds: u64,
    },

    /// No path reaches the host `to`, and the sender waits for one. `number` counts its outages.
    OutageBegan {
        from: String,
        to: String,
        /// Set if TCP works, but is not allowed to carry data.
        rdma_failure: Option<String>,
        /// `WEFT_HOST_TIMEOUT`.
        timeout_seconds: u32,
        number: u32,
    },
    OutageEnded {
        number: u32,
    },

    /// A collective MPI-IO call has failed. File errors return by default, and few programs look.
    FileCallFailed {
        error: String,
    },
    FileConversionFailed {
        error: String,
    },
    FileDataLost {
        mount_point: String,
        error: String,
    },
    StripingRefused {
        mount_point: String,
        error: String,
    },
    /// The addresses of `MPI_IN_PLACE` and the like cannot be found in a Fortran binary.
    StrippedFortran {
        file: String,
    },
    /// Under `srun`, the process that reports a rank's crash could not be started.
    NoCrashMonitor {
        error: String,
    },

    /// With `WEFT_AGGREGATE_WARNINGS=0`: a warning that its sender has worded in its own name.
    Unmerged(Explanation),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RankOnHost {
    pub rank: u64,
    pub host: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Port {
    pub host: String,
    pub device: String,
    pub number: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RdmaPath {
    /// In order of host name.
    pub ports: [Port; 2],
    /// Both ends with their addresses, and the protocol.
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PathChange {
    /// It has failed, and another rail has taken its traffic.
    FailedOver {
        symptom: String,
    },
    /// It has failed, and worked again at the next try.
    Flapped {
        symptom: String,
    },
    Restored,
    /// It works for a pair of ranks that started on TCP.
    FirstUse,
}

impl fmt::Display for RankOnHost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} port {}", self.host, self.device, self.number)
    }
}
