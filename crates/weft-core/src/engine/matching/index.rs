//! Values in first-in, first-out lists that are found by pattern.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use slab::Slab;

use crate::engine::message::Pattern;

/// Names a value for as long as it is in the index.
pub type Key = usize;

#[derive(Clone, Copy)]
struct Membership {
    pattern: Pattern,
    previous: Option<u32>,
    next: Option<u32>,
}

struct Node<T, const N: usize> {
    value: T,
    lists: [Membership; N],
}

/// Each value is on `N` lists at once. A pattern always has the same position among the `N`.
pub struct Index<T, const N: usize> {
    nodes: Slab<Node<T, N>>,
    /// The first and the last node of every list that has any.
    ends: HashMap<Pattern, (u32, u32)>,
}

impl<T, const N: usize> Default for Index<T, N> {
    fn default() -> Self {
        Self { nodes: Slab::new(), ends: HashMap::default() }
    }
}

impl<T, const N: usize> Index<T, N> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn get(&self, key: Key) -> &T {
        &self.nodes[key].value
    }

    pub fn push(&mut self, patterns: [Pattern; N], value: T) {
        let key = self.nodes.vacant_key() as u32;
        let lists = std::array::from_fn(|position| {
            let pattern = patterns[position];
            let previous = match self.ends.entry(pattern) {
                Entry::Vacant(list) => {
                    list.insert((key, key));
                    None
                }
                Entry::Occupied(mut list) => {
                    let last = std::mem::replace(&mut list.get_mut().1, key);
                    self.nodes[last as usize].lists[position].next = Some(key);
                    Some(last)
                }
            };
            Membership { pattern, previous, next: None }
        });
        self.nodes.insert(Node { value, lists });
    }

    pub fn first(&self, pattern: &Pattern) -> Option<Key> {
        self.ends.get(pattern).map(|&(first, _)| first as usize)
    }

    /// Walks the list of `pattern`, which must be one that values have in the first position.
    pub fn find(&self, pattern: &Pattern, wanted: impl Fn(&T) -> bool) -> Option<Key> {
        let next = |&key: &Key| self.nodes[key].lists[0].next.map(|next| next as usize);
        std::iter::successors(self.first(pattern), next).find(|&key| wanted(self.get(key)))
    }

    pub fn remove(&mut self, key: Key) -> T {
        let node = self.nodes.remove(key);
        for (position, Membership { pattern, previous, next }) in node.lists.into_iter().enumerate()
        {
            if let Some(previous) = previous {
                self.nodes[previous as usize].lists[position].next = next;
            }
            if let Some(next) = next {
                self.nodes[next as usize].lists[position].previous = previous;
            }
            match (previous, next) {
                (Some(_), Some(_)) => {}
                (None, None) => drop(self.ends.remove(&pattern)),
                (None, Some(first)) => {
                    self.ends.entry(pattern).and_modify(|ends| ends.0 = first);
                }
                (Some(last), None) => {
                    self.ends.entry(pattern).and_modify(|ends| ends.1 = last);
                }
            }
        }
        node.value
    }
}
