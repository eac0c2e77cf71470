use crate::selection::Devices;
use crate::table::settings;
use crate::value::{Bytes, Value};

settings! {
    /// Settings of the RDMA transport.
    Rdma {
        /// The RDMA devices or ports that Weft may choose from, as in `mlx5_0,mlx5_1:2`. A list
        /// that starts with `^` names those to leave out.
        rdma_device: Devices = Devices::ALL,
        /// The only entry of a RoCE port's GID table that Weft may use. An index can mean
        /// different addresses on different hosts, so by default Weft chooses by address.
        rdma_gid_index: Option<u8> = None,
        /// The only InfiniBand partition that Weft may use, as in `0x8005`. The membership bit
        /// makes no difference. By default it is the first that two hosts share.
        rdma_pkey: Option<PartitionKey> = None,
        /// How InfiniBand and RoCE connect: `exchange` passes the details over TCP, and `rdmacm`
        /// goes through the kernel's connection manager, which needs an IP address on the port.
        /// iWARP always uses `rdmacm`.
        rdma_connect: Connect = Connect::Exchange,
        /// The traffic class of RoCE and iWARP packets: four times the DSCP value that the
        /// switches treat as lossless. By default RoCE v2 takes the port's global class, or else 106.
        rdma_traffic_class: Option<u8> = None,
        /// The InfiniBand service level, from 0 to 15. On RoCE it may select the VLAN priority.
        rdma_service_level: u8 = 0; 0..=15,
        /// InfiniBand and RoCE resend a packet after 4.096 microseconds times two to this power,
        /// from 1 to 31, and give up after seven tries. A lower value recovers from loss sooner,
        /// and mistakes congestion for a dead link sooner.
        rdma_ack_timeout: u8 = 18; 1..=31,
        /// Messages up to this size are copied through registered buffers. Larger ones are read
        /// straight from the sender's memory, which has to be registered at each end. By default
        /// Weft copies up to 128K, and above that takes whichever way it measures as faster.
        rdma_eager_limit: Option<Bytes> = None,
        /// Keep buffers registered between messages, where the kernel reports their unmapping
        /// through `userfaultfd`. Turn it off if the program needs that call for the same memory.
        rdma_registration_cache: bool = true,
        /// Let the adapter write a message's parts in any order, which many processors need for the
        /// link's full rate. Windows always keep strict ordering.
        rdma_relaxed_ordering: bool = true,
        /// Let all peers share one set of receive buffers, where the device can. When off, each
        /// peer has its own, which takes more memory.
        rdma_shared_receives: bool = true,
        /// The sends that one peer may have under way to a rank, from 2 to 1024. Without a shared
        /// queue, each takes a buffer of 8,448 B. By default it is 32, or what memlock allows.
        rdma_peer_buffers: Option<u32> = None; 2..=1024,
        /// The buffers of 8,448 B in a rank's shared receive queue, from 2 to 16384. By default
        /// they grow with the number of peers, up to 512.
        rdma_shared_buffers: Option<u32> = None; 2..=16384,
    }
}

/// How two queue pairs learn of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connect {
    Exchange,
    Rdmacm,
}

impl Value for Connect {
    const EXPECTED: &'static str = "exchange or rdmacm";

    fn parse(text: &str) -> Option<Self> {
        [Self::Exchange, Self::Rdmacm].into_iter().find(|way| way.show().eq_ignore_ascii_case(text))
    }

    fn show(&self) -> String {
        match self {
            Self::Exchange => "exchange",
            Self::Rdmacm => "rdmacm",
        }
        .to_owned()
    }
}

/// An InfiniBand P_Key without its membership bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionKey(pub u16);

impl Value for PartitionKey {
    const EXPECTED: &'static str = "a partition key from 0x0001 to 0xffff, other than 0x8000";

    fn parse(text: &str) -> Option<Self> {
        let key = match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16),
            None => text.parse(),
        };
        Some(Self(key.ok()? & 0x7fff)).filter(|key| key.0 != 0)
    }

    fn show(&self) -> String {
        format!("{:#06x}", self.0)
    }
}
