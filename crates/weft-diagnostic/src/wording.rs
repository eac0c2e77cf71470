//! The text of each warning.

use weft_settings::launch::describe_wait;

use crate::explanation::Explanation;
use crate::explanation::Label::{Cause, Effect, Fix, Tried};
use crate::warning::{PathChange, Warning};

/// The cause of an outage.
pub const NO_NETWORK: &str = "no network between the hosts works, or that host is down";

/// What the doctor knows that warning by.
pub const BLACK_HOLE: &str = "an MTU black hole";

const FAILOVER: &str = "its traffic moves to another rail";

/// Tells a path's later outages from its first.
pub fn outage_suffix(outage: u32) -> String {
    if outage == 1 { String::new() } else { format!(" (outage {outage})") }
}

impl Warning {
    /// `senders` names the ranks that gave it, such as `rank 5 on node1`.
    pub fn explain(&self, senders: &str) -> Explanation {
        let on_tcp = || format!("TCP, not RDMA, is used by {senders}");
        match self {
            Self::NoRdma(reason) => reason.explaining(on_tcp()),
            Self::DeviceExhausted { device, error } => {
                Explanation::new(on_tcp()).with_nested(Tried, &format!("{device}: "), error)
            }
            Self::OnlyDatagrams { device, error } => Explanation::new(format!(
                "RDMA datagrams, which are slower than connections, carry large traffic for {senders}"
            ))
            .with_nested(Tried, &format!("{device}: "), error),
            Self::ReducedMtu { bytes } => Explanation::new(format!(
                "RDMA carries only {bytes} B a packet for {senders}, less than their ports offer"
            ))
            .with(Cause, "something between the hosts drops frames of the hosts' MTU")
            .with(Fix, "raise the MTU of the switches, or lower that of the interfaces"),
            Self::RdmaCmFailed { device, error } => Explanation::new(format!(
                "rdma_cm failed for {senders}, so RDMA was set up without it"
            ))
            .with(Tried, format!("{device}: {error}"))
            .with(
                Fix,
                "give the port an IP address, install librdmacm1 and run `modprobe rdma_ucm`; or \
                 do not ask for rdmacm",
            ),

            Self::TcpFallback { hosts: [first, second], reason, .. } => {
                reason.explaining(format!("{first} and {second} use TCP, not RDMA"))
            }
            Self::TcpLost { hosts: [first, second] } => Explanation::new(format!(
                "{first} and {second} have lost their TCP network; RDMA goes on, but cannot change \
                 rails without it"
            )),
            Self::TcpBlackHole { hosts: [first, second], mtu, safe_mtu } => Explanation::new(format!(
                "TCP between {first} and {second} loses long packets, and carries short ones"
            ))
            .with(Cause, format!("{BLACK_HOLE}: a switch port or a tunnel is below the hosts' MTU of {mtu}"))
            .with(Effect, format!("the job has stalled, and goes on with packets of up to {safe_mtu} B"))
            .with(Fix, "raise the MTU of the switches, or lower that of the interfaces; `ping -M do -s SIZE` shows what passes"),
            Self::NoPromotion { hosts: [first, second] } => Explanation::new(format!(
                "ranks on {first} and {second} cannot connect over TCP; RDMA goes on with datagrams, \
                 which are slower for long messages"
            ))
            .with(Cause, "a firewall blocks the ranks' ports, or the TCP network is down")
            .with(Fix, "let the hosts reach each other's ports, or set WEFT_TCP_PORTS"),
            Self::Path { path, change, outage } => {
                explain_change(&path.description, change, &outage_suffix(*outage))
            }
            Self::Port { port, is_up: false, outage } => {
                format!("{port} is down; {FAILOVER}{}", outage_suffix(*outage)).into()
            }
            Self::Port { port, is_up: true, outage } => {
                format!("{port} is up, and in use again{}", outage_suffix(*outage)).into()
            }

            Self::NotAccepting { peer, seconds } => Explanation::new(format!(
                "{peer} has not answered a connection for {seconds} s, and the job waits for it"
            ))
            .with(Cause, "that rank is stopped, or a proxy takes connections in its place"),
            Self::NotReceiving { peer, seconds } => Explanation::new(format!(
                "{peer} has taken no message for {seconds} s, and its senders wait for it"
            ))
            .with(Cause, "that rank is stopped, or its host is too short of memory to run it")
            .with(Fix, "let it go on; `ps` there shows its state"),

            Self::OutageBegan { from, to, rdma_failure, timeout_seconds, .. } => {
                let over = if rdma_failure.is_some() { " over RDMA" } else { "" };
                let wait = describe_wait(*timeout_seconds);
                Explanation::new(format!("{from} cannot reach {to}{over}; {wait}"))
                    .with(Cause, rdma_failure.as_deref().unwrap_or(NO_NETWORK))
            }
            Self::OutageEnded { .. } => "the outage is over, and the job goes on".into(),

            Self::FileCallFailed { error } => format!("an MPI-IO call failed: {error}").into(),
            Self::FileConversionFailed { error } => Explanation::new(format!(
                "an MPI-IO call wrote nothing, because it could not convert the data to the \
                 file's representation: {error}"
            )),
            Self::FileDataLost { mount_point, error } => Explanation::new(format!(
                "MPI-IO could not store data on the file system at {mount_point:?}: {error}"
            ))
            .with(Effect, "a file there is incomplete, unless the program acts on the error code"),
            Self::StripingRefused { mount_point, error } => Explanation::new(format!(
                "Lustre at {mount_point:?} refused the hints striping_unit and striping_factor: \
                 {error}"
            ))
            .with(Fix, "make striping_unit a multiple of 65536, and try both with `lfs setstripe`"),
            Self::StrippedFortran { file } => Explanation::new(format!(
                "MPI_IN_PLACE and its kin would not be recognised in calls from {file:?}"
            ))
            .with(Cause, "it exports none of MPI's common blocks, and has no symbol table")
            .with(Fix, "do not strip it, or export the blocks in its version script"),
            Self::NoCrashMonitor { error } => Explanation::new(format!(
                "a crash may leave the other ranks waiting, because /bin/sh cannot run: {error}"
            ))
            .with(Fix, "add --kill-on-bad-exit to srun"),

            Self::Unmerged(explanation) => explanation.clone(),
        }
    }
}

fn explain_change(path: &str, change: &PathChange, suffix: &str) -> Explanation {
    let headline = |what: &str| Explanation::new(format!("RDMA from {path} {what}{suffix}"));
    match change {
        PathChange::FailedOver { symptom } => headline(&format!("failed: {symptom}; {FAILOVER}")),
        PathChange::Flapped { symptom } => headline(&format!("failed, and works again: {symptom}"))
            .with(Cause, "the link flapped, or the network loses packets under load")
            .with(
                Fix,
                "check the cable; on Ethernet, turn on PFC or ECN in the switches, and set \
                 WEFT_RDMA_TRAFFIC_CLASS to the class that they keep lossless",
            ),
        PathChange::Restored => headline("is in use again"),
        PathChange::FirstUse => headline("is now in use"),
    }
}
