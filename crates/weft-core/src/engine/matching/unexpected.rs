//! Messages that wait for a receive.

use std::collections::VecDeque;

use super::index::{Index, Key, Listed};
use super::{Identified, SCAN, UNINDEXED, pattern_of, shape};
use crate::engine::message::{Envelope, Pattern};

enum Position {
    Recent(usize),
    Indexed(Key),
}

impl<T: Identified> Listed for (Envelope, T) {
    fn pattern(&self, shape: usize) -> Pattern {
        pattern_of(&self.0, shape)
    }
}

pub struct Unexpected<T> {
    recent: VecDeque<(Envelope, T)>,
    /// Each under all four patterns that match it.
    index: Index<(Envelope, T), 4>,
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), index: Index::default() }
    }
}

impl<T: Identified> Unexpected<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.index.is_empty()
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: T) {
        if self.recent.len() == UNINDEXED {
            self.index_oldest();
        }
        self.recent.push_back((envelope, message));
    }

    /// The oldest message that matches.
    pub fn peek(&mut self, pattern: &Pattern) -> Option<&(Envelope, T)> {
        Some(match self.search(pattern)? {
            Position::Recent(position) => &self.recent[position],
            Position::Indexed(key) => self.index.get(key),
        })
    }

    /// Removes the oldest message that matches.
    #[inline]
    pub fn take(&mut self, pattern: &Pattern) -> Option<(Envelope, T)> {
        match self.search(pattern)? {
            Position::Recent(0) => self.recent.pop_front(),
            Position::Recent(position) => self.recent.remove(position),
            Position::Indexed(key) => Some(self.index.remove(key)),
        }
    }

    /// Removes one message, if it is still waiting.
    pub fn withdraw(&mut self, id: u64) -> Option<T> {
        let Some(key) = self.index.find(id) else {
            let position = self.recent.iter().position(|entry| entry.id() == Some(id))?;
            return self.recent.remove(position).map(|(_, message)| message);
        };
        Some(self.index.remove(key).1)
    }

    pub fn remove_if(&mut self, unwanted: impl Fn(&Envelope, &T) -> bool) -> Vec<T> {
        (0..self.recent.len()).for_each(|_| self.index_oldest());
        let is_unwanted = |(envelope, message): &(Envelope, T)| unwanted(envelope, message);
        let keys: Vec<_> =
            self.index.keys().filter(|&key| is_unwanted(self.index.get(key))).collect();
        keys.into_iter().map(|key| self.index.remove(key).1).collect()
    }

    #[inline]
    fn search(&mut self, pattern: &Pattern) -> Option<Position> {
        if let Some(key) = self.index.first(pattern, shape(pattern)) {
            return Some(Position::Indexed(key));
        }
        let found = self.recent.iter().position(|(envelope, _)| pattern.matches(envelope));
        let passed = found.unwrap_or(self.recent.len());
        if passed <= SCAN {
            return found.map(Position::Recent);
        }
        (0..passed).for_each(|_| self.index_oldest());
        found.map(|_| Position::Recent(0))
    }

    fn index_oldest(&mut self) {
        if let Some(entry) = self.recent.pop_front() {
            self.index.push(entry);
        }
    }
}
