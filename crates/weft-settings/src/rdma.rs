use crate::table::settings;

settings! {
    /// Settings of the RDMA transport.
    Rdma {
        /// The only RDMA device that Weft may use. By default it chooses for each pair of hosts.
        rdma_device: Option<String> = None,
    }
}
