//! A table by peer, whose memory follows the peers that are in it and not the size of the job.

use crate::peer::Peer;

/// Neighbouring ranks tend to be used together, and a job of millions has a few thousand pages.
const PAGE_ENTRIES: usize = 256;

type Page<T> = Box<[Option<T>; PAGE_ENTRIES]>;

fn empty_page<T>() -> Page<T> {
    Box::new([const { None }; PAGE_ENTRIES])
}

/// A look-up is two loads, with no hashing.
#[derive(Debug)]
pub struct PeerMap<T> {
    /// Apart, so that a job that fits in it pays no more than for a vector.
    first: Page<T>,
    pages: Vec<Option<Page<T>>>,
}

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self { first: empty_page(), pages: Vec::new() }
    }
}

impl<T> PeerMap<T> {
    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&T> {
        let page = match peer.index() / PAGE_ENTRIES {
            0 => &self.first,
            page => self.pages.get(page - 1)?.as_ref()?,
        };
        page[peer.index() % PAGE_ENTRIES].as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut T> {
        self.existing_slot(peer)?.as_mut()
    }

    /// The peer's entry, to be filled or emptied.
    pub fn slot(&mut self, peer: Peer) -> &mut Option<T> {
        if let Some(page) = (peer.index() / PAGE_ENTRIES).checked_sub(1) {
            if self.pages.len() <= page {
                self.pages.resize_with(page + 1, || None);
            }
            self.pages[page].get_or_insert_with(empty_page);
        }
        self.existing_slot(peer).expect("its page exists")
    }

    pub fn remove(&mut self, peer: Peer) -> Option<T> {
        self.existing_slot(peer)?.take()
    }

    /// In the order of the peers' numbers.
    pub fn iter(&self) -> impl Iterator<Item = (Peer, &T)> {
        let pages = [Some(&self.first)].into_iter().chain(self.pages.iter().map(Option::as_ref));
        let numbered = (0..).step_by(PAGE_ENTRIES).zip(pages);
        let slots = numbered.filter_map(|(first, page)| Some((first..).zip(&**page?)));
        slots.flatten().filter_map(|(number, slot)| Some((Peer(number), slot.as_ref()?)))
    }

    #[inline(always)]
    fn existing_slot(&mut self, peer: Peer) -> Option<&mut Option<T>> {
        let page = match peer.index() / PAGE_ENTRIES {
            0 => &mut self.first,
            page => self.pages.get_mut(page - 1)?.as_mut()?,
        };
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
        assert_eq!(map.pages.iter().flatten().count(), 2);
    }
}
