//! Values in first-in, first-out lists that are found by pattern.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use slab::Slab;

use super::Identified;
use crate::engine::message::Pattern;

/// Names a value for as long as it is in the index.
pub type Key = usize;

/// A value that belongs on one list of each kind.
pub trait Listed: Identified {
    fn pattern(&self, kind: usize) -> Pattern;
}

#[derive(Clone, Copy, Default)]
struct Neighbours {
    previous: Option<u32>,
    next: Option<u32>,
}

struct Node<T, const KINDS: usize> {
    value: T,
    age: u64,
    lists: [Neighbours; KINDS],
}

/// The lists of a kind are made when one is first searched, and kept until the index is empty. So
/// a program that uses no wildcards does not pay for theirs. The same goes for `keys`.
pub struct Index<T, const KINDS: usize> {
    nodes: Slab<Node<T, KINDS>>,
    /// For each kind, the first and the last node of every list that has any.
    ends: [HashMap<Pattern, (u32, u32)>; KINDS],
    /// By [`Identified::id`].
    keys: Option<HashMap<u64, u32>>,
    is_kept: [bool; KINDS],
    ever_added: u64,
}

impl<T, const KINDS: usize> Default for Index<T, KINDS> {
    fn default() -> Self {
        Self {
            nodes: Slab::new(),
            ends: std::array::from_fn(|_| HashMap::default()),
            keys: None,
            is_kept: [false; KINDS],
            ever_added: 0,
        }
    }
}

impl<T: Listed, const KINDS: usize> Index<T, KINDS> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn get(&self, key: Key) -> &T {
        &self.nodes[key].value
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.nodes.iter().map(|(key, _)| key)
    }

    /// Smaller for a value that was added earlier.
    pub fn age(&self, key: Key) -> u64 {
        self.nodes[key].age
    }

    pub fn push(&mut self, value: T) {
        let lists = [Neighbours::default(); KINDS];
        let key = self.nodes.insert(Node { value, age: self.ever_added, lists });
        self.ever_added += 1;
        if let Some(keys) = &mut self.keys {
            keys.extend(self.nodes[key].value.id().map(|id| (id, key as u32)));
        }
        for kind in 0..KINDS {
            if self.is_kept[kind] {
                self.append(key, kind);
            }
        }
    }

    fn append(&mut self, key: Key, kind: usize) {
        let previous = match self.ends[kind].entry(self.nodes[key].value.pattern(kind)) {
            Entry::Vacant(list) => {
                list.insert((key as u32, key as u32));
                None
            }
            Entry::Occupied(mut list) => {
                let last = std::mem::replace(&mut list.get_mut().1, key as u32);
                self.nodes[last as usize].lists[kind].next = Some(key as u32);
                Some(last)
            }
        };
        self.nodes[key].lists[kind] = Neighbours { previous, next: None };
    }

    #[cold]
    fn make_lists(&mut self, kind: usize) {
        let mut keys: Vec<_> = self.nodes.iter().map(|(key, node)| (node.age, key)).collect();
        keys.sort_unstable();
        keys.into_iter().for_each(|(_, key)| self.append(key, kind));
        self.is_kept[kind] = true;
    }

    #[inline]
    pub fn first(&mut self, pattern: &Pattern, kind: usize) -> Option<Key> {
        if self.is_empty() {
            return None;
        }
        if !self.is_kept[kind] {
            self.make_lists(kind);
        }
        self.ends[kind].get(pattern).map(|&(first, _)| first as usize)
    }

    pub fn find(&mut self, id: u64) -> Option<Key> {
        if self.is_empty() {
            return None;
        }
        let entry = |(key, node): (Key, &Node<T, KINDS>)| Some((node.value.id()?, key as u32));
        let keys = self.keys.get_or_insert_with(|| self.nodes.iter().filter_map(entry).collect());
        keys.get(&id).map(|&key| key as usize)
    }

    pub fn remove(&mut self, key: Key) -> T {
        let node = self.nodes.remove(key);
        if let (Some(keys), Some(id)) = (&mut self.keys, node.value.id()) {
            keys.remove(&id);
        }
        for kind in (0..KINDS).filter(|&kind| self.is_kept[kind]) {
            let (pattern, Neighbours { previous, next }) =
                (node.value.pattern(kind), node.lists[kind]);
            if let Some(previous) = previous {
                self.nodes[previous as usize].lists[kind].next = next;
            }
            if let Some(next) = next {
                self.nodes[next as usize].lists[kind].previous = previous;
            }
            match (previous, next) {
                (Some(_), Some(_)) => {}
                (None, None) => drop(self.ends[kind].remove(&pattern)),
                (None, Some(first)) => {
                    self.ends[kind].entry(pattern).and_modify(|ends| ends.0 = first);
                }
                (Some(last), None) => {
                    self.ends[kind].entry(pattern).and_modify(|ends| ends.1 = last);
                }
            }
        }
        if self.is_empty() {
            // Making lists walks every slot, so the vacant ones go too.
            self.nodes.clear();
            (self.is_kept, self.keys) = ([false; KINDS], None);
        }
        node.value
    }
}
