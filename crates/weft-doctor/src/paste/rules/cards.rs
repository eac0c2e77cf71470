//! Cards that are known by name or number. They only explain another library's behaviour: Weft's
//! own never depends on which card it has.

use crate::paste::listing::Device;

impl Device {
    pub(super) fn is_pvrdma(&self) -> bool {
        self.vendor == Some(0x15ad) || self.name.starts_with("vmw_pvrdma")
    }

    pub(super) fn is_virtual_function(&self) -> bool {
        self.vendor.is_none_or(|vendor| vendor == 0x02c9 || vendor == 0x15b3)
            && self.part.is_some_and(is_virtual_part)
    }
}

/// The PCI device numbers of ConnectX virtual functions.
pub(super) fn is_virtual_part(part: u32) -> bool {
    matches!(part, 4100 | 4114 | 4116 | 4118 | 4120 | 4122 | 4124 | 4126)
}
