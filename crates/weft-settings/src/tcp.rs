use crate::table::settings;

settings! {
    /// Settings of the TCP transport.
    Tcp {
        /// The only network interface that TCP may use. By default Weft tries them all.
        tcp_interface: Option<String> = None,
    }
}
