//! What a rank has learnt of other hosts, so that each further pair with one starts from there.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use weft_verbs::inventory::Inventory;

use super::choice::{self, Host, Ranking};
use super::messages::{PathConfig, Recovery, SetupError};
use crate::fingerprint;

/// So that a rank's memory does not grow with the job. Beyond it, all is learnt again.
const MOST_HOSTS: usize = 512;

/// For this long a path that did not answer is not tried for a new pair. It outlasts a search.
const SILENCE_TIME: Duration = Duration::from_secs(60);

/// An inventory, with a fingerprint that can be sent in its place.
#[derive(Clone)]
pub struct Listing {
    pub inventory: Arc<Inventory>,
    pub fingerprint: u64,
}

/// A path that did not answer.
pub struct Silence {
    config: PathConfig,
    /// The end that said so, and how.
    pub side: usize,
    pub error: SetupError,
    at: Instant,
}

#[derive(Default)]
pub struct HostRecord {
    /// The latest that one of its ranks has sent.
    pub listing: Option<Listing>,
    /// With the fingerprints of the inventories that it was made from.
    ranking: Option<([u64; 2], Arc<Ranking>)>,
    /// The paths that have worked, with their workarounds.
    pub proven: Vec<PathConfig>,
    silences: Vec<Silence>,
}

#[derive(Default)]
pub struct HostRecords(HashMap<String, HostRecord>);

impl Listing {
    pub fn new(inventory: Inventory) -> Self {
        let bytes = serde_json::to_vec(&inventory).expect("an inventory holds only plain data");
        Self { inventory: Arc::new(inventory), fingerprint: fingerprint(&[&bytes]) }
    }
}

impl HostRecords {
    pub fn get(&self, host: &str) -> Option<&HostRecord> {
        self.0.get(host)
    }

    pub fn entry(&mut self, host: &str) -> &mut HostRecord {
        if self.0.len() == MOST_HOSTS && !self.0.contains_key(host) {
            self.0.clear();
        }
        self.0.entry(host.to_owned()).or_default()
    }

    pub fn has_proven_path(&self, host: &str) -> bool {
        self.get(host).is_some_and(|record| !record.proven.is_empty())
    }

    /// For when one of our own ports has changed.
    pub fn forget_silences(&mut self) {
        self.0.values_mut().for_each(HostRecord::forget_silences);
    }
}

impl HostRecord {
    /// Ranks the paths between two hosts, unless their inventories are as they were last time.
    pub fn ranking(&mut self, names: &[String; 2], listings: [&Listing; 2]) -> Arc<Ranking> {
        let fingerprints = listings.map(|listing| listing.fingerprint);
        if self.ranking.take_if(|(known, _)| *known != fingerprints).is_some() {
            self.forget_silences();
        }
        let host = |side: usize| Host { name: &names[side], inventory: &listings[side].inventory };
        let rank = || (fingerprints, Arc::new(choice::rank([0, 1].map(host))));
        self.ranking.get_or_insert_with(rank).1.clone()
    }

    pub fn note_success(&mut self, config: &PathConfig) {
        self.silences.retain(|silence| !silence.config.is_same_path(config));
        self.proven.retain(|proven| !proven.is_same_path(config));
        self.proven.push(config.clone());
    }

    /// Only a failure that had to be waited for is worth remembering.
    pub fn note_failure(
        &mut self,
        config: &PathConfig,
        side: usize,
        error: &SetupError,
        at: Instant,
    ) {
        if error.recovery == Recovery::Unanswered {
            self.silences.retain(|silence| !silence.config.is_same_path(config));
            self.silences.push(Silence { config: config.clone(), side, error: error.clone(), at });
        }
    }

    /// The last try of a path, if that did not answer.
    pub fn silence(&self, config: &PathConfig) -> Option<&Silence> {
        self.silences.iter().find(|silence| silence.config.is_same_path(config))
    }

    pub fn forget_silences(&mut self) {
        self.silences.clear();
    }
}

impl Silence {
    pub fn is_recent(&self, now: Instant) -> bool {
        now < self.at + SILENCE_TIME
    }
}
