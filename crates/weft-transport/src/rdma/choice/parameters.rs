//! What the two ends of a path agree on once their devices are open.

use serde::{Deserialize, Serialize};
use weft_settings::rdma::Rdma as Settings;
use weft_verbs::ReadDepths;
use weft_verbs::inventory::Protocol;

/// More gain nothing, and cost the device memory for every connection.
const MOST_READS: u8 = 16;

/// Large enough to fill a link, and small enough to let messages pass between the pieces.
const MOST_PIECE_BYTES: u32 = 1 << 20;

/// DSCP 26 with ECN. It is UCX's default, so switches are often lossless only there.
pub const LOSSLESS_CLASS: u8 = 106;

pub fn traffic_class(settings: &Settings, protocol: Protocol, global_class: Option<u8>) -> u8 {
    settings.rdma_traffic_class.unwrap_or(match protocol {
        Protocol::RoceV2 => global_class.unwrap_or(LOSSLESS_CLASS),
        _ => 0,
    })
}

/// RoCE devices report the InfiniBand transport, but have no LIDs to go by.
pub fn needs_grh(protocol: Protocol) -> bool {
    protocol != Protocol::InfiniBand
}

/// What one end's port and device can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortCapabilities {
    pub mtu: u32,
    /// The most bytes in one request.
    pub message_bytes: u32,
    pub needs_grh: bool,
    pub reads: ReadDepths,
}

/// What earlier attempts on the same path have shown to be needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workarounds {
    pub most_mtu: Option<u32>,
    pub force_grh: bool,
    /// The settings ask for rdma_cm, and it has failed.
    pub avoid_rdma_cm: bool,
}

/// One end's view. The other's differs only in having the read depths swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathParameters {
    pub mtu: u32,
    pub piece_bytes: u32,
    pub uses_grh: bool,
    pub reads: ReadDepths,
}

impl PathParameters {
    /// Whatever the peer claims, the result is valid for a device.
    pub fn negotiate(
        protocol: Protocol,
        workarounds: Workarounds,
        ours: PortCapabilities,
        theirs: PortCapabilities,
    ) -> Self {
        let mtu = ours.mtu.min(theirs.mtu).min(workarounds.most_mtu.unwrap_or(u32::MAX));
        // Some iWARP devices leave the limit at 0.
        let most_bytes = |end: PortCapabilities| {
            if end.message_bytes == 0 { u32::MAX } else { end.message_bytes }
        };
        Self {
            mtu: 1 << mtu.clamp(256, 4096).ilog2(),
            piece_bytes: most_bytes(ours).min(most_bytes(theirs)).min(MOST_PIECE_BYTES),
            uses_grh: needs_grh(protocol)
                || workarounds.force_grh
                || ours.needs_grh
                || theirs.needs_grh,
            reads: ReadDepths {
                outgoing: ours.reads.outgoing.min(theirs.reads.incoming).min(MOST_READS),
                incoming: ours.reads.incoming.min(theirs.reads.outgoing).min(MOST_READS),
            },
        }
    }
}
