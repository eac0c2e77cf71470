//! Receives that wait for a message.

use std::collections::VecDeque;

use super::index::{Index, Listed};
use super::{Identified, SCAN, UNINDEXED, pattern_of, shape};
use crate::engine::message::{Context, Envelope, Pattern};

/// The kinds of list.
const BY_PATTERN: usize = 0;
const BY_SOURCE: usize = 1;

impl<T: Identified> Listed for (Pattern, T) {
    fn pattern(&self, kind: usize) -> Pattern {
        Pattern { tag: self.0.tag.filter(|_| kind == BY_PATTERN), ..self.0 }
    }
}

pub struct Posted<T> {
    recent: VecDeque<(Pattern, T)>,
    index: Index<(Pattern, T), 2>,
    indexed_by_shape: [usize; 4],
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), index: Index::default(), indexed_by_shape: [0; 4] }
    }
}

impl<T: Identified> Posted<T> {
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: T) {
        if self.recent.len() == UNINDEXED {
            self.index_oldest();
        }
        self.recent.push_back((pattern, receive));
    }

    /// Whether so few wait that [`Self::surely_lacks`] looks at them all.
    #[inline(always)]
    pub fn is_shallow(&self) -> bool {
        self.recent.len() <= SCAN && self.index.is_empty()
    }

    #[inline(always)]
    pub fn surely_lacks(&self, envelope: &Envelope) -> bool {
        self.is_shallow()
            && (self.recent.is_empty()
                || !self.recent.iter().any(|(pattern, _)| pattern.matches(envelope)))
    }

    /// Removes the oldest receive that matches.
    #[inline(always)]
    pub fn take(&mut self, envelope: &Envelope) -> Option<T> {
        if self.index.is_empty() && self.recent.front()?.0.matches(envelope) {
            return self.recent.pop_front().map(|(_, receive)| receive);
        }
        self.search(envelope)
    }

    #[inline(never)]
    fn search(&mut self, envelope: &Envelope) -> Option<T> {
        let oldest_indexed = (0..4)
            .filter(|&shape| self.indexed_by_shape[shape] > 0)
            .filter_map(|shape| {
                let key = self.index.first(&pattern_of(envelope, shape), BY_PATTERN)?;
                Some((self.index.age(key), shape, key))
            })
            .min();
        if let Some((_, shape, key)) = oldest_indexed {
            self.indexed_by_shape[shape] -= 1;
            return Some(self.index.remove(key).1);
        }
        let found = self.recent.iter().position(|(pattern, _)| pattern.matches(envelope));
        let passed = found.unwrap_or(self.recent.len());
        let receive = found.and_then(|position| self.recent.remove(position));
        if passed > SCAN {
            (0..passed).for_each(|_| self.index_oldest());
        }
        receive.map(|(_, receive)| receive)
    }

    /// Whether a message from `source` could match a receive, given the right tag.
    pub fn awaits(&mut self, context: Context, source: i32) -> bool {
        [Some(source), None].into_iter().any(|source| {
            self.recent.iter().any(|(it, _)| (it.context, it.source) == (context, source))
                || self.index.first(&Pattern { context, source, tag: None }, BY_SOURCE).is_some()
        })
    }

    /// Removes one receive, and says whether it was still waiting.
    pub fn withdraw(&mut self, id: u64) -> bool {
        let Some(key) = self.index.find(id) else {
            let position = self.recent.iter().position(|entry| entry.id() == Some(id));
            return position.and_then(|position| self.recent.remove(position)).is_some();
        };
        self.indexed_by_shape[shape(&self.index.remove(key).0)] -= 1;
        true
    }

    #[cold]
    fn index_oldest(&mut self) {
        if let Some((pattern, receive)) = self.recent.pop_front() {
            self.index.push((pattern, receive));
            self.indexed_by_shape[shape(&pattern)] += 1;
        }
    }
}
