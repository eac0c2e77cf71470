//! Which warnings the launcher merges with which.

use crate::warning::{PathChange, Warning};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Shown at once, and once for the job.
    Job,
    /// Shown once, with a list of the ranks that gave it.
    Senders,
    /// Merged with the warnings that other pairs of hosts give for the same cause.
    HostPair { hosts: [String; 2], cause: Cause },
    /// Merged with all reports of the same outage, the launcher's own included.
    Outage { begins: bool },
    /// Shown as often as it is given.
    Unmerged,
}

/// What is left of a warning about two hosts without their names and addresses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    TcpFallback(String),
    TcpLost,
    TcpBlackHole,
    NoPromotion,
    Path { ports: [(String, u8); 2], change: PathChange, outage: u32 },
}

impl Warning {
    pub fn scope(&self) -> Scope {
        match self {
            Self::NoRdma(_)
            | Self::DeviceExhausted { .. }
            | Self::OnlyDatagrams { .. }
            | Self::ReducedMtu { .. }
            | Self::RdmaCmFailed { .. } => Scope::Senders,
            Self::TcpFallback { hosts, cause, .. } => {
                Scope::HostPair { hosts: hosts.clone(), cause: Cause::TcpFallback(cause.clone()) }
            }
            Self::TcpLost { hosts } => {
                Scope::HostPair { hosts: hosts.clone(), cause: Cause::TcpLost }
            }
            Self::TcpBlackHole { hosts, .. } => {
                Scope::HostPair { hosts: hosts.clone(), cause: Cause::TcpBlackHole }
            }
            Self::NoPromotion { hosts } => {
                Scope::HostPair { hosts: hosts.clone(), cause: Cause::NoPromotion }
            }
            Self::Path { path, change, outage } => Scope::HostPair {
                hosts: path.ports.clone().map(|port| port.host),
                cause: Cause::Path {
                    ports: path.ports.clone().map(|port| (port.device, port.number)),
                    change: change.clone(),
                    outage: *outage,
                },
            },
            Self::OutageBegan { .. } => Scope::Outage { begins: true },
            Self::OutageEnded { .. } => Scope::Outage { begins: false },
            Self::Port { .. }
            | Self::NotAccepting { .. }
            | Self::NotReceiving { .. }
            | Self::FileCallFailed { .. }
            | Self::FileConversionFailed { .. }
            | Self::FileDataLost { .. }
            | Self::StripingRefused { .. }
            | Self::StrippedFortran { .. }
            | Self::NoCrashMonitor { .. } => Scope::Job,
            Self::Unmerged(_) => Scope::Unmerged,
        }
    }

    /// This warning in the name of `sender`, which the launcher merges with no other.
    pub fn unmerged(&self, sender: &str) -> Self {
        let explanation = self.explain(sender);
        let names_sender = self.scope() == Scope::Senders;
        Self::Unmerged(if names_sender { explanation } else { explanation.explaining(sender) })
    }
}

#[test]
fn an_unmerged_warning_names_its_sender_once() {
    let text = |warning: Warning| warning.unmerged("rank 1").explain("others").summary;
    assert_eq!(text(Warning::NoRdma("why".into())), "TCP, not RDMA, is used by rank 1: why");
    assert_eq!(
        text(Warning::OutageEnded { number: 1 }),
        "rank 1: the outage is over, and the job goes on"
    );
}
