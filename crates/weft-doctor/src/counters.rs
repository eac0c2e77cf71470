//! What the counters of a port or an interface say. No I/O.

use weft_counters::{Counts, Kind};

use crate::finding::{Finding, Level};

/// Loss and congestion below this rate cost no speed.
const PACKETS_PER_EVENT: u64 = 10_000;

/// The time that the counts cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    SinceBoot,
    /// A run in which each host had one peer at a time, so that nothing was congested.
    Run,
    /// A run in which many hosts sent to one.
    Incast,
}

/// `place` names the port or interface in the evidence.
pub fn judge(place: &str, counts: &Counts, span: Span) -> Vec<Finding> {
    let packets = counts.packets();
    let fewest = |kind| match (kind, span) {
        // A healthy port has a few errors from each reboot of a peer.
        (Kind::LinkLosses, Span::SinceBoot) => 10,
        (Kind::SymbolErrors, Span::SinceBoot) => 1000,
        (_, Span::SinceBoot) => (packets / PACKETS_PER_EVENT).max(100),
        (Kind::LinkLosses, _) => 1,
        (Kind::SymbolErrors, _) => 10,
        _ => (packets / PACKETS_PER_EVENT).max(10),
    };
    let when = match span {
        Span::SinceBoot => "since boot",
        Span::Run => "during the run",
        Span::Incast => "during the incast",
    };
    let traffic = if packets > 0 { format!("in {packets} packets ") } else { String::new() };
    let if_high = |(kinds, finding): (&[Kind], Finding)| {
        let high =
            counts.events().filter(|&(kind, _, by)| kinds.contains(&kind) && by >= fewest(kind));
        let high: Vec<_> = high.map(|(_, name, by)| format!("{name} {by}")).collect();
        (!high.is_empty())
            .then(|| finding.seen(format!("{place}: {}, {traffic}{when}", high.join(", "))))
    };
    let mut rules: Vec<(&[Kind], _)> = vec![
        (&[Kind::Retransmissions, Kind::SequenceErrors, Kind::Discards], lost_packets(span)),
        (&[Kind::SymbolErrors, Kind::LinkLosses], unsteady_link()),
        (&[Kind::ReceiverNotReady], receiver_not_ready()),
    ];
    // In an incast, pauses and marks show that flow control works.
    if span != Span::Incast {
        rules.push((&[Kind::Pauses, Kind::CongestionMarks], congestion()));
    }
    rules.into_iter().filter_map(if_high).collect()
}

fn lost_packets(span: Span) -> Finding {
    let (summary, cause, fix) = match span {
        Span::SinceBoot => (
            "the network has been losing packets",
            "on RoCE, the switches have no flow control, or the traffic is outside their lossless class; otherwise a link is bad",
            "see whether the counters grow in `weft doctor --hosts` or `mpirun --report`. Enable PFC or ECN, and set WEFT_RDMA_TRAFFIC_CLASS to the lossless class",
        ),
        Span::Run => (
            "the network loses packets between pairs of hosts",
            "one sender cannot overload a link of its own speed, so a link is bad, or the path is shared or has a slower link",
            "check the error counters of the switch ports on the way. On RoCE with shared or slower links, enable PFC or ECN",
        ),
        Span::Incast => (
            "the network loses packets when many hosts send to one",
            "a switch drops what it cannot queue, so Weft's class is not lossless there. On a fabric that is lossy by design, some loss is normal",
            "on every switch port, trust DSCP, and enable PFC and ECN marking for Weft's priority; or set WEFT_RDMA_TRAFFIC_CLASS to the class that has them",
        ),
    };
    Finding::new(Level::Warning, "lost-packets", summary).cause(cause).fix(fix)
}

fn unsteady_link() -> Finding {
    Finding::new(Level::Warning, "unsteady-link", "a link has been failing or damaging frames").fix(
        "if the counters still grow, seat or replace the cable, or try another port of the switch",
    )
}

fn receiver_not_ready() -> Finding {
    Finding::new(Level::Note, "receiver-not-ready", "senders have had to wait for receive buffers")
        .cause("a program took its messages more slowly than they came. Nothing is lost")
        .fix("if it grows during Weft's jobs, raise the limit on locked memory, or set WEFT_RDMA_SHARED_RECEIVES=off")
}

fn congestion() -> Finding {
    Finding::new(Level::Note, "congestion", "flow control has been slowing senders down")
        .cause("traffic came faster than a link or a host could take it. Nothing is lost")
        .fix("if a host sends pauses while it has only one peer, check its adapter's PCIe slot")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_judged_against_their_span_and_traffic() {
        use Span::*;
        for (listing, span, expected) in [
            ("packet_seq_err 99", SinceBoot, ""),
            ("packet_seq_err 99", Run, "lost-packets"),
            ("packet_seq_err 99 port_rcv_packets 5000000", Run, ""),
            ("rx_discards_phy 9000 rx_packets_phy 5000000", SinceBoot, "lost-packets"),
            ("to_retransmits 700 rx_pkts 5000000", Incast, "lost-packets"),
            ("link_downed 1", SinceBoot, ""),
            ("link_downed 1", Run, "unsteady-link"),
            ("rx_crc_errors.nic 40 rx_unicast.nic 900000000", Run, "unsteady-link"),
            ("tx_prio3_pause 5000 cnpSent 800", Run, "congestion"),
            ("tx_prio3_pause 5000 cnpSent 800", Incast, ""),
            ("port_xmit_wait 900000000", Run, ""),
        ] {
            let words: Vec<_> = listing.split(' ').collect();
            let counts = words.chunks(2).map(|pair| (pair[0].into(), pair[1].parse().unwrap()));
            let findings = judge("eth0", &counts.collect(), span);
            let ids: Vec<_> = findings.iter().map(|finding| &*finding.id).collect();
            assert_eq!(ids.join(" "), expected, "{listing}, {span:?}");
            assert!(findings.iter().all(|it| !it.is_fault() && it.evidence[0].contains(words[0])));
        }
    }
}
