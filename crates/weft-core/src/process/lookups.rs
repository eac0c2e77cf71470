//! Looks up other ranks' contacts on the service thread, outside the engine's lock.
//!
//! A look-up is a round trip to the launcher, and first has to wait for any other thread's call to
//! it, such as a spawn. Frames for the rank wait in the engine's backlog meanwhile.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use weft_transport::{Fault, Peer};

use super::launcher::{Launcher, look_up_contact};
use super::wakeup::Wakeup;
use crate::mutex::lock;

/// Look-ups whose answers share one turn at the lock.
const BATCH: usize = 32;

pub type Answer = (Peer, Result<Vec<u8>, Fault>);

pub struct Lookups {
    queue: Mutex<VecDeque<Peer>>,
    service_wakeup: Arc<Wakeup>,
}

impl Lookups {
    pub fn new(service_wakeup: Arc<Wakeup>) -> Self {
        Self { queue: Mutex::default(), service_wakeup }
    }

    pub fn request(&self, peer: Peer) {
        lock(&self.queue).push_back(peer);
        self.service_wakeup.signal();
    }

    /// Runs the oldest look-ups. While another thread talks to the launcher, it leaves them to a
    /// later tick.
    pub fn run(&self, launcher: &Launcher) -> Vec<Answer> {
        if lock(&self.queue).is_empty() {
            return Vec::new();
        }
        let Some(mut client) = launcher.try_client() else { return Vec::new() };
        let peers = std::iter::from_fn(|| lock(&self.queue).pop_front()).take(BATCH);
        let answers = peers.map(|peer| (peer, look_up_contact(&mut client, peer))).collect();
        if !lock(&self.queue).is_empty() {
            self.service_wakeup.signal();
        }
        answers
    }
}
