//! The program's buffers that operations are using: whether they overlap, and whether they change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use weft_core::datatype::Buffer;

use crate::finding::{Finding, Kind, Party};
use crate::region::Region;
use crate::site::SiteId;
use crate::{lock, me, report, serial};

/// How many buffers of one size and near one address a new one is compared with.
const MOST_COMPARED: usize = 32;

/// The memory that an operation uses in one way.
#[derive(Clone)]
pub struct Use {
    site: SiteId,
    region: Arc<Region>,
    is_written: bool,
    /// Set while this is a receive that has matched nothing, and so has written nothing.
    is_unmatched: Option<Arc<AtomicBool>>,
}

impl Use {
    fn party(&self, address: usize) -> Party {
        let verb = if self.is_written { "writes" } else { "reads" };
        Party::new(me(), self.site, format!(" {verb} {address:#x}"))
    }

    fn compare(&self, later: &Self) {
        if let Some(address) = self.region.overlap(&later.region) {
            let parties = [self.party(address), later.party(address)];
            report::queue(Finding::new(Kind::BufferOverlap, parties));
        }
    }
}

/// The buffers that one call reads, and those that it writes.
#[derive(Clone, Default)]
pub struct Uses(Vec<Use>);

impl Uses {
    pub fn new<'a>(
        site: SiteId,
        read: impl IntoIterator<Item = Buffer<'a>>,
        written: impl IntoIterator<Item = Buffer<'a>>,
    ) -> Self {
        let each = |(region, is_written): (Option<Region>, _)| {
            Some(Use { site, region: Arc::new(region?), is_written, is_unmatched: None })
        };
        Self(
            [(Region::new(read), false), (Region::new(written), true)]
                .into_iter()
                .filter_map(each)
                .collect(),
        )
    }

    pub fn of_receive(
        site: SiteId,
        buffer: Option<Buffer>,
        is_unmatched: &Arc<AtomicBool>,
    ) -> Self {
        let mut uses = Self::new(site, None, buffer);
        uses.0.iter_mut().for_each(|it| it.is_unmatched = Some(is_unmatched.clone()));
        uses
    }

    /// For a call whose own buffers must not overlap either.
    pub fn unaliased(self) -> Self {
        if let [read, written] = &self.0[..] {
            read.compare(written);
        }
        self
    }

    /// Compares them with the buffers that are lent, and lends them. The program cannot change a
    /// buffer during a blocking call, so this serves one of those.
    pub fn lend(&self) -> Loan {
        self.lend_beside(|_| false)
    }

    /// The same for a blocking send. Programs post the receive of an answer, and then send the
    /// question from its buffer. That does no harm unless a message has come already.
    pub fn lend_to_send(&self) -> Loan {
        self.lend_beside(|old| old.is_unmatched.as_ref().is_some_and(|it| it.load(Relaxed)))
    }

    fn lend_beside(&self, is_harmless: impl Fn(&Use) -> bool) -> Loan {
        let (number, mut lent) = (serial(), lock(&LENT));
        for new in &self.0 {
            let [read, written] = &*lent;
            let read = new.is_written.then(|| read.near(&new.region.span));
            written
                .near(&new.region.span)
                .chain(read.into_iter().flatten())
                .filter(|old| !is_harmless(old))
                .for_each(|old| old.compare(new));
        }
        self.0.iter().for_each(|new| lent[usize::from(new.is_written)].insert(number, new));
        Loan { number, uses: self.clone(), checksums: Vec::new() }
    }

    /// Also has [`Loan::end`] look for changes to what is read, and with `all` to what is written.
    ///
    /// # Safety
    /// The buffers must be readable now, and when that is called.
    pub unsafe fn guard(&self, all: bool) -> Loan {
        let mut loan = self.lend();
        // SAFETY: the buffers are readable.
        let checksum = |it: &Use| (all || !it.is_written).then(|| unsafe { it.region.checksum() });
        loan.checksums = self.0.iter().map(checksum).collect();
        loan
    }
}

/// Those that are read, and those that are written.
static LENT: Mutex<[Index; 2]> = Mutex::new([const { Index(BTreeMap::new()) }; 2]);

/// By the number of bits in a span's length, and then by its start and its loan. So a search need
/// only go back as far as a span of each size could reach.
struct Index(BTreeMap<u32, BTreeMap<(usize, u64), Use>>);

impl Index {
    fn bits(span: &Range<usize>) -> u32 {
        usize::BITS - span.len().leading_zeros()
    }

    fn insert(&mut self, number: u64, new: &Use) {
        let span = &new.region.span;
        self.0.entry(Self::bits(span)).or_default().insert((span.start, number), new.clone());
    }

    fn remove(&mut self, number: u64, span: &Range<usize>) {
        self.0.entry(Self::bits(span)).or_default().remove(&(span.start, number));
    }

    fn near(&self, span: &Range<usize>) -> impl Iterator<Item = &Use> {
        self.0.iter().flat_map(move |(&bits, uses)| {
            let lowest = span.start.saturating_sub(1usize.checked_shl(bits).unwrap_or(usize::MAX));
            let near = uses.range((lowest, 0)..(span.end.max(lowest), 0));
            near.rev().take(MOST_COMPARED).map(|(_, found)| found)
        })
    }
}

/// The buffers are the program's again when it is dropped.
pub struct Loan {
    number: u64,
    uses: Uses,
    checksums: Vec<Option<u64>>,
}

impl Loan {
    /// The program is about to learn that the operation is complete.
    pub fn end(self) {
        for (used, checksum) in self.uses.0.iter().zip(&self.checksums) {
            // SAFETY: there is a checksum only where `guard` was promised this.
            if checksum.is_some_and(|before| before != unsafe { used.region.checksum() }) {
                let detail = format!(" of the buffer at {:#x}", used.region.span.start);
                report::queue(Finding::new(
                    Kind::BufferChanged,
                    [Party::new(me(), used.site, detail)],
                ));
            }
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut lent = lock(&LENT);
        for used in &self.uses.0 {
            lent[usize::from(used.is_written)].remove(self.number, &used.region.span);
        }
    }
}
