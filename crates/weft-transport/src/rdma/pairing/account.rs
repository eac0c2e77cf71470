//! What the user is told about a search that has found no path.

use std::collections::BTreeSet;

use super::path::Hosts;
use crate::link::Failure;
use crate::rdma::messages::{Remedy, Setback, Trial};

/// Hosts with many ports have many pairs of them.
const MOST_REJECTIONS_SHOWN: usize = 8;

pub struct Account {
    /// The description of each try that failed, with why.
    tried: Vec<(String, Setback)>,
    /// Each is a port or a pair of ports, a colon, and why it gave no candidate.
    skipped: Vec<String>,
}

impl Account {
    pub fn new(skipped: Vec<String>) -> Self {
        Self { tried: Vec::new(), skipped }
    }

    pub fn failures(&self) -> usize {
        self.tried.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tried.is_empty() && self.skipped.is_empty()
    }

    /// `side` is the end at which the try failed.
    pub fn add(&mut self, hosts: &Hosts, trial: &Trial, side: usize, setback: Setback) {
        self.tried.push((format!("{}: on {}", hosts.describe(trial), hosts.names[side]), setback));
    }

    /// `untried` candidates were left when the search had gone on for long enough.
    pub fn failure(&self, hosts: &Hosts, untried: usize, surprising: bool) -> Failure {
        let [first, second] = &hosts.names;
        let mut reason = format!("no path between {first} and {second} works");
        for (place, setback) in &self.tried {
            reason += &format!("\n  tried    {place}, {}", setback.text);
        }
        if untried > 0 {
            reason += &format!("\n  skipped  {untried} less likely, for lack of time");
        }
        for line in self.skipped.iter().take(MOST_REJECTIONS_SHOWN) {
            reason += &format!("\n  skipped  {line}");
        }
        let doctor = format!("`weft doctor --hosts {first},{second}`");
        if self.tried.iter().any(|(_, setback)| setback.remedy == Remedy::Unanswered) {
            reason += &format!(
                "\n  fix      see that the ports' networks meet and no firewall parts them; \
                 {doctor} examines both ends"
            );
        } else if !reason.contains("\n  fix ") {
            reason += &format!("\n  fix      {doctor} examines both ends, and says what to change");
        }
        // One that has a fix of its own, as too few ports have, is no outage either.
        let is_lasting = |(_, setback): &(_, Setback)| match setback.remedy {
            Remedy::AvoidDevice | Remedy::Shortage => true,
            Remedy::NextPath => setback.text.contains("\n  fix "),
            Remedy::Unanswered | Remedy::Adjust(_) => false,
        };
        let is_transient = !self.tried.iter().any(is_lasting);
        Failure { reason, cause: self.cause(), surprising, is_transient }
    }

    /// The words of the reasons, in no order, since two pairs may have a bad host at opposite ends.
    fn cause(&self) -> String {
        let tried = self.tried.iter().map(|(_, setback)| match setback.remedy {
            Remedy::Unanswered => "unanswered",
            _ => &setback.text,
        });
        let skipped = self.skipped.iter().filter_map(|line| Some(line.split_once(": ")?.1));
        let words = tried.chain(skipped).flat_map(|why| why.split(|c: char| !c.is_alphanumeric()));
        Vec::from_iter(words.collect::<BTreeSet<_>>()).join(" ")
    }
}
