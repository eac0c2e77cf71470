use crate::selection::split_list;
use crate::table::settings;
use crate::value::Bytes;

settings! {
    /// Settings of the libfabric transport.
    Ofi {
        /// The providers of libfabric that Weft may use, best first, as in `opx,psm2` or
        /// `udp;ofi_rxd`. A list that starts with `^` names those to leave out. By default it is the
        /// one for the host's adapters. This setting alone never makes Weft load libfabric.
        ofi_provider: Option<String> = None,
        /// The largest message that is sent through libfabric before its receive is posted. Larger
        /// ones are read straight from the sender's memory.
        ofi_eager_limit: Bytes = Bytes(64 << 10),
    }
}

impl Ofi {
    /// Whether the list of providers names those to leave out, and its names.
    pub fn providers(&self) -> (bool, Vec<&str>) {
        self.ofi_provider.as_deref().map_or((true, Vec::new()), split_list)
    }
}
