use crate::table::settings;
use crate::value::Bytes;

settings! {
    /// Settings of the TCP transport.
    Tcp {
        /// The only network interface that TCP may use. By default Weft tries them all.
        tcp_interface: Option<String> = None,
        /// Seconds after which a rank that does not answer counts as unreachable. Raise it when
        /// ranks are stopped in a debugger.
        tcp_connect_timeout: u32 = 60,
        /// The largest message that is sent over TCP before its receive is posted. Larger ones
        /// cost a round trip, and save two copies.
        tcp_eager_limit: Bytes = Bytes(128 << 10),
    }
}
