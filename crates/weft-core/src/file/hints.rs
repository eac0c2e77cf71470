//! The reserved hints that Weft uses (MPI 5.0, section 14.2.8). A value that makes no sense is
//! ignored if the hint is about speed, and an error if it strict data or privacy.

use rustix::fs::Advice;
use weft_settings::Value;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::collective::Exchange;
use crate::info::Info;
use crate::{Result, error};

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
    /// `block` is the file's own unit, such as a stripe. Two hosts that write into one contend for it.
    pub fn new(hosts: usize, block: u64) -> Self {
        let block_size = (1u64 << 20).next_multiple_of(block.clamp(1, LARGEST_BUFFER));
        Self {
            choice: AUTOMATIC,
            buffer_size: block_size.max(16 << 20),
            block_size,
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

/// The hints that guard data or privacy.
#[derive(Clone, Copy)]
pub(super) struct StrictHints {
    /// What every rank's `file_perm` allows, if any gave one.
    pub permissions: Option<u32>,
    pub sync_on_close: Option<bool>,
}

/// One rank's input to [`StrictHints::agree`], or the reduction of several.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Proposal {
    buffering: Buffering,
    /// `u32::MAX` without the hint.
    permissions: u32,
    refusals: u32,
}

impl StrictHints {
    fn parse(info: &Info) -> Result<Self> {
        let permissions = "octal digits, such as 0600, or letters, such as rw-------";
        Ok(Self {
            permissions: strict(info, "file_perm", permissions, parse_permissions)?,
            sync_on_close: strict(info, "sync_on_close", "true or false", bool::parse)?,
        })
    }

    /// Collective, and no rank returns before all have called. Gives all rank 0's `buffering` too.
    pub async fn agree(
        exchange: &Exchange<'_>,
        info: &Info,
        buffering: Buffering,
    ) -> Result<(Self, Buffering)> {
        let own = Self::parse(info);
        let permissions = own.as_ref().ok().and_then(|own| own.permissions).unwrap_or(u32::MAX);
        let proposal = Proposal { buffering, permissions, refusals: own.is_err().into() };
        let combine = |lower: Proposal, higher: Proposal| Proposal {
            buffering: lower.buffering,
            permissions: lower.permissions & higher.permissions,
            refusals: lower.refusals + higher.refusals,
        };
        let all = exchange.allreduce_value(proposal, combine).await?;
        let own = if all.refusals == 0 { own } else { exchange.agree(own).await }?;
        let permissions = Some(all.permissions).filter(|&bits| bits != u32::MAX);
        Ok((Self { permissions, ..own }, all.buffering))
    }
}

fn strict<T>(
    info: &Info,
    key: &str,
    expected: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = info.get_bytes(key) else { return Ok(None) };
    info.get(key).and_then(parse).map(Some).ok_or_else(|| {
        error!(InfoValue, "the hint {key} is \"{}\", but must be {expected}", value.escape_ascii())
    })
}

/// As `chmod` takes them in digits, or as `ls -l` shows them.
fn parse_permissions(text: &str) -> Option<u32> {
    if let Ok(bits) = u32::from_str_radix(text, 8) {
        return (bits <= 0o7777).then_some(bits);
    }
    let (b"" | b"-", letters) = text.as_bytes().split_last_chunk::<9>()? else { return None };
    letters.iter().zip(b"rwxrwxrwx").try_fold(0, |bits, (given, granted)| {
        (given == granted || *given == b'-').then(|| bits << 1 | u32::from(given == granted))
    })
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
