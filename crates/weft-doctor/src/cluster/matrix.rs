//! The measurements by sender and receiver, as the terminal and the web page both show them.

use super::{Pair, Quality, Report, Speed};
use crate::words::count;

#[derive(Clone, Copy)]
pub struct Metric {
    pub title: &'static str,
    pub unit: &'static str,
    pub higher_is_better: bool,
    /// How many times worse than usual a figure must be to count as slow.
    slow_factor: f64,
    /// The same, for each darker shade of the heat map.
    pub shades: [f64; 4],
    pub of: fn(Speed) -> f64,
}

pub const METRICS: [Metric; 2] = [
    Metric {
        title: "Latency of 8 B, one way",
        unit: "us",
        higher_is_better: false,
        // Each switch on the way adds to it.
        slow_factor: 3.0,
        shades: [1.5, 3.0, 10.0, 30.0],
        of: |speed| speed.microseconds,
    },
    Metric {
        title: "Bandwidth of 4 MiB",
        unit: "MB/s",
        higher_is_better: true,
        // A slot or a cable of half the width must show.
        slow_factor: 1.0 / 0.6,
        shades: [1.25, 1.0 / 0.6, 3.0, 10.0],
        of: |speed| speed.megabytes_per_second,
    },
];

/// With more pairs, their paths are not listed.
pub const MAX_PATHS: usize = 6;

const MARKS: [(Quality, &str); 3] = [
    (Quality::Slow, "much slower than the other pairs"),
    (Quality::Fallback, "on TCP, not RDMA"),
    (Quality::Failed, "the job failed or stalled"),
];

/// Which of a host's figures are meant.
#[derive(Clone, Copy)]
pub enum Role {
    Sender,
    Receiver,
}

impl Metric {
    pub fn times_worse(&self, value: f64, usual: f64) -> f64 {
        if self.higher_is_better { usual / value } else { value / usual }
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Quality {
    pub(super) fn mark(self) -> &'static str {
        match self {
            Self::Good => "",
            Self::Slow => "!",
            Self::Fallback => "T",
            Self::Failed => "X",
        }
    }
}

impl Pair {
    pub(super) fn is_slow(&self, metric: &Metric, value: f64) -> bool {
        self.usual
            .map(metric.of)
            .is_some_and(|usual| metric.times_worse(value, usual) > metric.slow_factor)
    }

    /// A pair may be slow in only one direction, and by only one metric.
    pub(super) fn mark(&self, metric: &Metric, value: Option<f64>) -> &'static str {
        match value {
            Some(value) if self.quality == Quality::Slow && !self.is_slow(metric, value) => "",
            _ => self.quality.mark(),
        }
    }

    /// Its job has found that TCP loses long packets.
    pub(super) fn has_black_hole(&self) -> bool {
        self.messages.iter().any(|line| line.contains(weft_diagnostic::BLACK_HOLE))
    }

    /// The transport, with the devices and addresses.
    pub(super) fn way(&self) -> String {
        let way = format!(
            "{} {}",
            self.transport.as_deref().unwrap_or("no path"),
            self.path.as_deref().unwrap_or_default()
        );
        way.trim_end().to_owned()
    }
}

impl Report {
    pub(super) fn pair(&self, a: usize, b: usize) -> Option<&Pair> {
        let place = self.pairs.binary_search_by_key(&[a.min(b), a.max(b)], |pair| pair.hosts);
        self.pairs.get(place.ok()?)
    }

    pub(super) fn value(&self, metric: Metric, from: usize, to: usize) -> Option<f64> {
        Some((metric.of)(self.pair(from, to)?.speeds?[usize::from(from > to)]))
    }

    /// Over all of the host's partners.
    pub(super) fn median(&self, metric: Metric, host: usize, role: Role) -> Option<f64> {
        median((0..self.hosts.len()).filter_map(|partner| match role {
            Role::Sender => self.value(metric, host, partner),
            Role::Receiver => self.value(metric, partner, host),
        }))
    }

    /// Such as `4 hosts, 6 of 6 pairs tried: 3 over rdma, 3 over tcp`.
    pub(super) fn overview(&self) -> String {
        let all = self.hosts.len() * self.hosts.len().saturating_sub(1) / 2;
        let mut text = format!(
            "{}, {} of {} tried",
            count(self.hosts.len(), "host"),
            self.pairs.len(),
            count(all, "pair")
        );
        for transport in ["rdma", "ofi", "tcp", "shm"] {
            let is_on = |pair: &&Pair| {
                pair.speeds.is_some() && pair.transport.as_deref() == Some(transport)
            };
            match self.pairs.iter().filter(is_on).count() {
                0 => {}
                pairs => text += &format!(", {pairs} over {transport}"),
            }
        }
        text
    }

    /// The marks that occur, with their meanings.
    pub(super) fn legend(&self) -> impl Iterator<Item = (Quality, &'static str)> {
        MARKS
            .into_iter()
            .filter(|&(quality, _)| self.pairs.iter().any(|pair| pair.quality == quality))
    }
}
