use crate::ports::Ports;
use crate::selection::Interfaces;
use crate::table::settings;
use crate::value::Bytes;

settings! {
    /// Settings of the TCP transport.
    Tcp {
        /// The network interfaces that TCP may use, by name or subnet, as in `eth0,10.1.0.0/16`.
        /// A list that starts with `^` names those to leave out.
        tcp_interface: Interfaces = Interfaces::ALL,
        /// The ports that ranks listen on, as in `50000-50999`, for hosts behind a firewall. Each
        /// rank of a host needs one, or two on iWARP, and each `MPI_Open_port` needs one. By default
        /// the kernel chooses.
        tcp_ports: Option<Ports> = None,
        /// Seconds after which a host that does not answer a first connection counts as unreachable,
        /// as behind a firewall. For a network that has worked, see `WEFT_HOST_TIMEOUT`.
        tcp_connect_timeout: u32 = 20,
        /// The largest message that is sent over TCP before its receive is posted. Larger ones
        /// cost a round trip, and save two copies.
        tcp_eager_limit: Bytes = Bytes(128 << 10),
    }
}
