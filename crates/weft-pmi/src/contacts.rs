//! The contacts of one host's ranks, which travel and are cached together.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::layout::Layout;

/// The most bytes of contacts that a rank keeps: those of some 200 full hosts.
const CACHE_BYTES: usize = 2 << 20;

/// Names the contacts of one host of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContactsId {
    /// The fence that published them, since a script may run one MPI program after another.
    pub fence: u32,
    /// As the job's [`Layout`] numbers it.
    pub host: u32,
}

/// Contacts by rank. Those of one host have most bytes in common, such as its addresses, so each
/// is stored as its differences from the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contacts(#[serde(with = "serde_bytes")] pub(crate) Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    rank: u32,
    #[serde(with = "serde_bytes")]
    bytes: &'a [u8],
}

impl Contacts {
    pub fn new(contacts: impl IntoIterator<Item = (u32, impl AsRef<[u8]>)>) -> Self {
        let append = |all, rank, bytes: &[u8]| {
            postcard::to_extend(&Entry { rank, bytes }, all).expect("an entry is plain data")
        };
        let mut contacts = contacts.into_iter();
        let Some((rank, first)) = contacts.next() else { return Self::default() };
        let all = append(Vec::new(), rank, first.as_ref());
        Self(contacts.fold(all, |all, (rank, contact)| {
            append(all, rank, &differences(first.as_ref(), contact.as_ref()))
        }))
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, rank: u32) -> Option<Vec<u8>> {
        let mut entries = self.entries();
        let first = entries.next()?;
        if first.rank == rank {
            return Some(first.bytes.to_vec());
        }
        restore(first.bytes, entries.find(|entry| entry.rank == rank)?.bytes)
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let entry;
            (entry, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(entry)
        })
    }
}

/// Any number of: how many bytes are those of `base`, how many are not, and those that are not.
fn differences(base: &[u8], contact: &[u8]) -> Vec<u8> {
    const MAX_COUNT: usize = u8::MAX as usize;
    let is_same = |at: usize| base.get(at) == contact.get(at);
    let (mut encoded, mut at) = (Vec::new(), 0);
    while at < contact.len() {
        let same = (at..contact.len()).take(MAX_COUNT).take_while(|&at| is_same(at)).count();
        at += same;
        // Two equal bytes are no cheaper than the counts that would pass over them.
        let differs = |&at: &usize| !(at..at + 3).all(is_same);
        let other = (at..contact.len()).take(MAX_COUNT).take_while(differs).count();
        encoded.extend([same as u8, other as u8]);
        encoded.extend(&contact[at..at + other]);
        at += other;
    }
    encoded
}

fn restore(base: &[u8], mut differences: &[u8]) -> Option<Vec<u8>> {
    let mut contact = Vec::with_capacity(base.len());
    while let [same, other, rest @ ..] = differences {
        if *same > 0 {
            contact.extend(base.get(contact.len()..contact.len() + usize::from(*same))?);
        }
        let own;
        (own, differences) = rest.split_at_checked(usize::from(*other))?;
        contact.extend(own);
    }
    Some(contact)
}

/// The contacts that a rank has fetched. The oldest make room for new ones.
#[derive(Debug, Default)]
pub struct ContactCache {
    /// With none, each rank counts as a host.
    layout: Option<Arc<Layout>>,
    by_host: HashMap<u32, Contacts>,
    oldest_first: VecDeque<u32>,
    bytes: usize,
}

impl ContactCache {
    pub fn new(layout: Option<Arc<Layout>>) -> Self {
        Self { layout, ..Self::default() }
    }

    fn host_of(&self, rank: u32) -> u32 {
        self.layout.as_ref().map_or(rank, |layout| layout.host_of(rank))
    }

    pub fn get(&self, rank: u32) -> Option<Vec<u8>> {
        self.by_host.get(&self.host_of(rank))?.get(rank)
    }

    pub fn insert(&mut self, contacts: Contacts) {
        let Some(host) = contacts.entries().next().map(|it| self.host_of(it.rank)) else { return };
        while self.bytes + contacts.size() > CACHE_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= self.by_host.remove(&oldest).map_or(0, |old| old.size());
        }
        self.bytes += contacts.size();
        match self.by_host.insert(host, contacts) {
            Some(old) => self.bytes -= old.size(),
            None => self.oldest_first.push_back(host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contacts_of_any_length_come_back() {
        let contact = |rank: u32| {
            let len = [300, 0, 1, 299, 301, 900][rank as usize % 6];
            Vec::from_iter(
                (0..len).map(|at: u32| if at.is_multiple_of(rank + 1) { rank } else { at } as u8),
            )
        };
        for first in 0..6 {
            let contacts = Contacts::new((first..400).map(|rank| (rank, contact(rank))));
            (first..400).for_each(|rank| assert_eq!(contacts.get(rank), Some(contact(rank))));
            assert_eq!(contacts.get(400), None);
            let cut = Contacts(contacts.0[..contacts.size() - 1].to_vec());
            assert_eq!(cut.get(399), None);
        }
    }

    #[test]
    fn what_a_host_has_in_common_is_stored_once() {
        let contact = |rank: u32| [&[7; 150][..], &[rank as u8 ^ 255; 40], &[9; 150]].concat();
        assert!(Contacts::new((0..128).map(|rank| (rank, contact(rank)))).size() < 128 * 50);
    }

    #[test]
    fn the_cache_drops_its_oldest_hosts() {
        let mut cache = ContactCache::new(None);
        (0..100).for_each(|rank| cache.insert(Contacts::new([(rank, vec![0; CACHE_BYTES / 11])])));
        assert_eq!(
            Vec::from_iter((0..100).filter(|&it| cache.get(it).is_some())),
            [90, 91, 92, 93, 94, 95, 96, 97, 98, 99]
        );
    }
}
