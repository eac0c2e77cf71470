//! A table by peer, whose memory follows the peers that are in it and not the size of the job.

use crate::peer::Peer;

/// Neighbouring ranks tend to be used together, and a job of millions has a few thousand pages.
const PAGE_ENTRIES: usize = 256;

/// A look-up is two loads, with no hashing.
#[derive(Debug)]
pub struct PeerMap<T> {
    pages: Vec<Option<Box<[Option<T>; PAGE_ENTRIES]>>>,
}

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T> PeerMap<T> {
    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&T> {
        self.pages.get(peer.index() / PAGE_ENTRIES)?.as_ref()?[peer.index() % PAGE_ENTRIES].as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut T> {
        self.existing_slot(peer)?.as_mut()
    }

    /// The peer's entry, to be filled or emptied.
    pub fn slot(&mut self, peer: Peer) -> &mut Option<T> {
        let page = peer.index() / PAGE_ENTRIES;
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, || None);
        }
        let page = self.pages[page].get_or_insert_with(|| Box::new([const { None }; PAGE_ENTRIES]));
        &mut page[peer.index() % PAGE_ENTRIES]
    }

    pub fn remove(&mut self, peer: Peer) -> Option<T> {
        self.existing_slot(peer)?.take()
    }

    /// In the order of the peers' numbers.
    pub fn iter(&self) -> impl Iterator<Item = (Peer, &T)> {
        let pages = (0..).step_by(PAGE_ENTRIES).zip(&self.pages);
        let slots = pages.filter_map(|(first, page)| Some((first..).zip(page.as_deref()?)));
        slots.flatten().filter_map(|(number, slot)| Some((Peer(number), slot.as_ref()?)))
    }

    #[inline(always)]
    fn existing_slot(&mut self, peer: Peer) -> Option<&mut Option<T>> {
        let page = self.pages.get_mut(peer.index() / PAGE_ENTRIES)?.as_mut()?;
        Some(&mut page[peer.index() % PAGE_ENTRIES])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn far_peers_take_a_page_each() {
        let mut map = PeerMap::default();
        for number in [1_999_999, 3, 255, 256] {
            *map.slot(Peer(number)) = Some(number + 1);
        }
        assert_eq!((map.remove(Peer(255)), map.remove(Peer(9_000_000))), (Some(256), None));
        assert_eq!(
            (map.get(Peer(3)), map.get(Peer(4)), map.get(Peer(999))),
            (Some(&4), None, None)
        );
        let entries: Vec<_> = map.iter().map(|(peer, &value)| (peer.0, value)).collect();
        assert_eq!(entries, [(3, 4), (256, 257), (1_999_999, 2_000_000)]);
        assert_eq!(map.pages.iter().flatten().count(), 3);
    }
}
