use crate::table::settings;
use crate::value::Bytes;

settings! {
    /// Settings of the RDMA transport.
    Rdma {
        /// The only RDMA device that Weft may use. By default it chooses for each pair of hosts.
        rdma_device: Option<String> = None,
        /// The only entry of a RoCE port's GID table that Weft may use. An index can mean
        /// different addresses on different hosts, so by default Weft chooses by address.
        rdma_gid_index: Option<u8> = None,
        /// The traffic class of RoCE and iWARP packets: four times the DSCP value that the
        /// switches treat as lossless.
        rdma_traffic_class: u8 = 0,
        /// The InfiniBand service level, from 0 to 15. On RoCE it may select the VLAN priority.
        rdma_service_level: u8 = 0,
        /// InfiniBand and RoCE resend a packet after 4.096 microseconds times two to this power,
        /// from 1 to 31, and give up after seven tries. A lower value recovers from loss sooner,
        /// and mistakes congestion for a dead link sooner.
        rdma_ack_timeout: u8 = 18,
        /// Messages up to this size are copied through registered buffers. Larger ones are read
        /// straight from the sender's memory, which costs a registration at each end.
        rdma_eager_limit: Bytes = Bytes(128 << 10),
        /// Let all peers share one set of receive buffers, where the device can. When off, each
        /// peer has its own, which takes more memory.
        rdma_shared_receives: bool = true,
    }
}
