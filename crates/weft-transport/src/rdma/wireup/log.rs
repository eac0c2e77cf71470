//! The record of a search for a path, which explains to the user why it found none.

use std::collections::BTreeSet;

use weft_diagnostic::{Explanation, Label};

use super::path::Hosts;
use crate::link::LinkFailure;
use crate::rdma::choice::Rejection;
use crate::rdma::messages::{PathConfig, Recovery, SetupError};

/// Hosts with many ports have many pairs of them.
const MOST_REJECTIONS_SHOWN: usize = 8;

pub struct SearchLog {
    /// The path of each failed attempt, with its error.
    tried: Vec<(String, SetupError)>,
    skipped: Vec<Rejection>,
}

impl SearchLog {
    pub fn new(skipped: Vec<Rejection>) -> Self {
        Self { tried: Vec::new(), skipped }
    }

    pub fn failures(&self) -> usize {
        self.tried.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tried.is_empty() && self.skipped.is_empty()
    }

    /// `side` is the end at which the attempt failed.
    pub fn add(&mut self, hosts: &Hosts, config: &PathConfig, side: usize, error: SetupError) {
        self.tried.push((format!("{}: on {}", hosts.describe(config), hosts.names[side]), error));
    }

    /// `untried` candidates were left when the search had gone on for long enough.
    pub fn failure(&self, hosts: &Hosts, untried: usize, is_unexpected: bool) -> LinkFailure {
        let [first, second] = &hosts.names;
        let mut reason = Explanation::new(format!("no path between {first} and {second} works"));
        for (path, error) in &self.tried {
            reason = reason.with_nested(Label::Tried, &format!("{path}, "), &error.reason);
        }
        let untried = (untried > 0).then(|| format!("{untried} less likely, for lack of time"));
        let rejections = self.skipped.iter().take(MOST_REJECTIONS_SHOWN).map(Rejection::to_string);
        reason = reason.with_each(Label::Skipped, untried.into_iter().chain(rejections));
        let doctor = format!("`weft doctor --hosts {first},{second}` examines both ends");
        if self.tried.iter().any(|(_, error)| error.recovery == Recovery::Unanswered) {
            let fix =
                format!("see that the ports' networks meet and no firewall parts them; {doctor}");
            reason = reason.with(Label::Fix, fix);
        } else if !reason.has(Label::Fix) {
            reason = reason.with(Label::Fix, format!("{doctor}, and says what to change"));
        }
        // An error with a fix of its own, such as a full port range, is not transient either.
        let is_lasting = |(_, error): &(_, SetupError)| match error.recovery {
            Recovery::AvoidDevice | Recovery::Shortage => true,
            Recovery::NextPath => error.reason.has(Label::Fix),
            Recovery::Unanswered | Recovery::RetryWith(_) => false,
        };
        let is_transient = !self.tried.iter().any(is_lasting);
        LinkFailure { reason, cause: self.cause(), is_unexpected, is_transient }
    }

    /// The words of the reasons, in no order, since two pairs may have a bad host at opposite ends.
    fn cause(&self) -> String {
        let tried = self.tried.iter().map(|(_, error)| match error.recovery {
            Recovery::Unanswered => "unanswered",
            _ => &error.reason.summary,
        });
        let skipped = self.skipped.iter().map(|rejection| &*rejection.reason);
        let words = tried.chain(skipped).flat_map(|why| why.split(|c: char| !c.is_alphanumeric()));
        Vec::from_iter(words.collect::<BTreeSet<_>>()).join(" ")
    }
}
