//! What the drivers' counters mean.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Retransmissions,
    SequenceErrors,
    Discards,
    /// With the frames that they have spoilt.
    SymbolErrors,
    LinkLosses,
    Pauses,
    /// ECN marks, and the notifications that answer them.
    CongestionMarks,
    /// InfiniBand's form of a pause, in ticks. Any busy port has many.
    CreditWaits,
    ReceiverNotReady,
    /// What the others are measured against.
    Packets,
}

/// The names in a port's `counters` and `hw_counters`, and in `ethtool -S`. `#` is a priority.
const NAMES: &[(Kind, &[&str])] = &[
    (
        Kind::Retransmissions,
        &[
            // mlx5
            "local_ack_timeout_err",
            "roce_adp_retrans",
            "duplicate_request",
            // mlx4
            "sq_num_to",
            "rq_num_dup",
            // bnxt_re
            "to_retransmits",
            "dup_req",
            // irdma
            "tcpRetransSegs",
            // rxe
            "completer_retry_err",
        ],
    ),
    (
        Kind::SequenceErrors,
        &[
            // mlx5
            "packet_seq_err",
            "out_of_sequence",
            "implied_nak_seq_err",
            // mlx4
            "sq_num_oos",
            "rq_num_oos",
            // bnxt_re
            "seq_err_naks_rcvd",
            "oos_drop_count",
            // rxe
            "rcvd_seq_err",
            "out_of_seq_request",
        ],
    ),
    (
        Kind::Discards,
        &[
            "port_xmit_discards",
            "excessive_buffer_overrun_errors",
            // mlx5
            "rx_discards_phy",
            "tx_discards_phy",
            "rx_prio#_discards",
            "rx_prio#_buf_discard",
            "rx_prio#_cong_discard",
            // bnxt_re and bnxt_en
            "rx_roce_discards",
            "tx_roce_discards",
            "rx_stat_discard",
            "rx_discard_packets_cos#",
            // irdma and ice
            "ip4InDiscards",
            "ip6InDiscards",
            "rx_dropped.nic",
            // qede
            "brb_discards",
            "brb_truncates",
        ],
    ),
    (
        Kind::SymbolErrors,
        &[
            "symbol_error",
            "port_rcv_errors",
            "local_link_integrity_errors",
            // mlx5
            "rx_symbol_err_phy",
            "rx_pcs_symbol_err_phy",
            "rx_crc_errors_phy",
            "rx_icrc_encapsulated",
            // bnxt_en
            "rx_fcs_err_frames",
            "rx_pcs_symbol_err",
            // ice
            "rx_crc_errors.nic",
            "illegal_bytes.nic",
            // qede
            "rx_crc_errors",
        ],
    ),
    (
        Kind::LinkLosses,
        &[
            "link_downed",
            "link_error_recovery",
            // mlx5
            "link_down_events_phy",
            // bnxt_en
            "link_down_events",
        ],
    ),
    (
        Kind::Pauses,
        &[
            // mlx5
            "rx_pause_ctrl_phy",
            "tx_pause_ctrl_phy",
            "rx_prio#_pause",
            "tx_prio#_pause",
            // bnxt_en and qede
            "rx_pause_frames",
            "tx_pause_frames",
            "rx_pfc_frames",
            "tx_pfc_frames",
            // ice
            "link_xoff_rx.nic",
            "link_xoff_tx.nic",
            "rx_priority_#_xoff.nic",
            "tx_priority_#_xoff.nic",
        ],
    ),
    (
        Kind::CongestionMarks,
        &[
            // mlx5
            "np_ecn_marked_roce_packets",
            "np_cnp_sent",
            "rp_cnp_handled",
            "rp_cnp_ignored",
            "rx_prio#_marked",
            // bnxt_re
            "rx_ecn_marked_pkts",
            "rx_cnp_pkts",
            "tx_cnp_pkts",
            // irdma
            "RxECNMrkd",
            "cnpSent",
            "cnpHandled",
            "cnpIgnored",
        ],
    ),
    (Kind::CreditWaits, &["port_xmit_wait"]),
    (
        Kind::ReceiverNotReady,
        &[
            // mlx5
            "out_of_buffer",
            "rnr_nak_retry_err",
            // mlx4
            "sq_num_rnr",
            // bnxt_re
            "rnr_naks_rcvd",
            // rxe
            "rcvd_rnr_err",
        ],
    ),
    (
        Kind::Packets,
        &[
            "port_xmit_packets",
            "port_rcv_packets",
            "rx_packets",
            "tx_packets",
            // mlx5
            "rx_packets_phy",
            "tx_packets_phy",
            // bnxt_re and bnxt_en
            "rx_pkts",
            "tx_pkts",
            "rx_total_frames",
            "tx_total_frames",
            // irdma and ice
            "ip4InPkts",
            "ip4OutPkts",
            "ip6InPkts",
            "ip6OutPkts",
            "rx_unicast.nic",
            "tx_unicast.nic",
            // qede
            "rx_ucast_pkts",
            "tx_ucast_pkts",
            // rxe
            "sent_pkts",
            "rcvd_pkts",
        ],
    ),
];

/// `None` for a counter that does not matter.
pub fn kind(name: &str) -> Option<Kind> {
    let is_like = |pattern: &&str| {
        let fits = |(wanted, byte)| wanted == byte || wanted == b'#' && matches!(byte, b'0'..=b'7');
        pattern.len() == name.len() && pattern.bytes().zip(name.bytes()).all(fits)
    };
    NAMES.iter().find(|(_, names)| names.iter().any(is_like)).map(|&(kind, _)| kind)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Retransmissions => "retransmissions",
            Self::SequenceErrors => "sequence errors",
            Self::Discards => "discards",
            Self::SymbolErrors => "symbol errors",
            Self::LinkLosses => "link losses",
            Self::Pauses => "pauses",
            Self::CongestionMarks => "congestion marks",
            Self::CreditWaits => "waits for credit",
            Self::ReceiverNotReady => "receiver not ready",
            Self::Packets => "packets",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_names_match() {
        assert_eq!(kind("rx_prio3_pause"), Some(Kind::Pauses));
        assert_eq!(kind("tx_priority_7_xoff.nic"), Some(Kind::Pauses));
        // Times, the ends of pauses, errors that FEC has mended, and single Ethernet queues.
        for name in [
            "rx_prio3_pause_duration",
            "tx_priority_7_xon.nic",
            "rx_corrected_bits_phy",
            "rx3_packets",
            "rx_prio8_pause",
            "",
        ] {
            assert_eq!(kind(name), None, "{name}");
        }
    }
}
