//! Compares the accesses that different origins have made to this process in one epoch.
//!
//! Each origin sends its own as it closes the epoch, and nothing waits for them.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::accesses::{Accesses, Segment};
use crate::me;

/// The epochs that are kept, over all windows. A batch for an older one would be very late.
const MOST_EPOCHS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Epoch {
    /// After so many fences.
    Fence(u64),
    /// In a batch, how often its origin has started an epoch on this target. In a table, how often
    /// the target has posted.
    Start(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    /// Its context.
    pub window: u64,
    pub epoch: Epoch,
    pub segments: Vec<Segment>,
}

#[derive(Default)]
struct Posts {
    count: u64,
    /// How many have named each origin, and which was the latest.
    origins: HashMap<u32, (u64, u64)>,
}

#[derive(Default)]
pub struct Exposures {
    posts: HashMap<u64, Posts>,
    /// The latest is last.
    epochs: VecDeque<((u64, Epoch), Accesses)>,
}

impl Exposures {
    pub fn post(&mut self, window: u64, origins: impl Iterator<Item = u32>) {
        let posts = self.posts.entry(window).or_default();
        posts.count += 1;
        for origin in origins {
            let (count, latest) = posts.origins.entry(origin).or_default();
            (*count, *latest) = (*count + 1, posts.count);
        }
    }

    pub fn free(&mut self, window: u64) {
        self.posts.remove(&window);
    }

    pub fn add(&mut self, origin: u32, Batch { window, mut epoch, segments }: Batch) {
        if let Epoch::Start(number) = &mut epoch {
            match self.posts.get(&window).and_then(|posts| posts.origins.get(&origin)) {
                Some(&(count, latest)) if count == *number => *number = latest,
                _ => return,
            }
        }
        let known = self.epochs.iter().position(|(key, _)| *key == (window, epoch));
        let mut accesses =
            known.and_then(|it| self.epochs.remove(it)).map(|it| it.1).unwrap_or_default();
        segments.into_iter().for_each(|segment| accesses.add(segment, me(), true));
        self.epochs.push_back(((window, epoch), accesses));
        if self.epochs.len() > MOST_EPOCHS {
            self.epochs.pop_front();
        }
    }
}
