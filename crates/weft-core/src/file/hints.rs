//! The reserved hints that Weft uses (MPI 5.0, section 14.2.8). A value that makes no sense is ignored.

use rustix::fs::Advice;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::info::Info;

/// Offsets within an aggregator's buffer travel as 32 bits.
const LARGEST_BUFFER: u64 = 1 << 30;

const AUTOMATIC: u64 = 0;
const ALWAYS: u64 = 1;
const NEVER: u64 = 2;
const BUFFERING_NAMES: [&str; 3] = ["automatic", "true", "false"];

/// The hints that shape collective calls. All ranks take rank 0's, since they must agree.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Buffering {
    choice: u64,
    pub buffer_size: u64,
    /// The boundaries between aggregators fall on multiples of this.
    pub block_size: u64,
    pub aggregators: u64,
}

impl Buffering {
    pub fn new(hosts: usize) -> Self {
        Self {
            choice: AUTOMATIC,
            buffer_size: 16 << 20,
            block_size: 1 << 20,
            aggregators: hosts as u64,
        }
    }

    pub fn update(&mut self, info: &Info, ranks: usize) {
        let positive =
            |key, most: u64| info.parse::<u64>(key).filter(|&n| n > 0).map(|n| n.min(most));
        let named = |name: &&str| info.get("collective_buffering") == Some(name);
        self.choice = BUFFERING_NAMES.iter().position(named).map_or(self.choice, |at| at as u64);
        self.buffer_size = positive("cb_buffer_size", LARGEST_BUFFER).unwrap_or(self.buffer_size);
        self.block_size = positive("cb_block_size", LARGEST_BUFFER)
            .or(positive("striping_unit", LARGEST_BUFFER))
            .unwrap_or(self.block_size);
        self.aggregators = positive("cb_nodes", ranks as u64).unwrap_or(self.aggregators);
    }

    pub fn describe(&self, info: &mut Info) {
        info.set("collective_buffering", BUFFERING_NAMES[self.choice as usize]);
        info.set("cb_buffer_size", self.buffer_size.to_string());
        info.set("cb_block_size", self.block_size.to_string());
        info.set("cb_nodes", self.aggregators.to_string());
    }

    pub fn is_forced(&self) -> bool {
        self.choice == ALWAYS
    }

    pub fn is_forbidden(&self) -> bool {
        self.choice == NEVER
    }
}

/// The permissions of a new file, before the umask.
pub(super) fn permissions(info: &Info) -> u32 {
    let given = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
    given.filter(|&bits| bits <= 0o7777).unwrap_or(0o666)
}

/// What the kernel should expect, from the list in `access_style`.
pub(super) fn advice(access_style: &str) -> Advice {
    let advice = access_style.split(',').find_map(|style| match style.trim() {
        "sequential" => Some(Advice::Sequential),
        "random" | "reverse_sequential" => Some(Advice::Random),
        _ => None,
    });
    advice.unwrap_or(Advice::Normal)
}
