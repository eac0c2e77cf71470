//! The texts of `--report` and `--report-bindings`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use weft_counters::{Reading, Summary};
use weft_pmi::watch::Profile;

use super::columns::{columns, ranges};
use crate::placement::{HostId, HostTable};
use crate::wire::RankId;

/// The most rows in a table of ranks, of calls or of pairs.
const MAX_ROWS: usize = 32;

struct RankTime {
    host: HostId,
    nanos: u64,
    nanos_in_mpi: u64,
    bytes_sent: u64,
}

/// What the ranks have told `--report`.
#[derive(Default)]
pub(super) struct Report {
    /// The paths between hosts: from, to, transport and device.
    paths: BTreeSet<(HostId, HostId, String, String)>,
    unbound: BTreeMap<HostId, String>,
    ranks: BTreeMap<RankId, RankTime>,
    /// The count and the time of each call, over all ranks.
    calls: BTreeMap<String, (u64, u64)>,
    /// How often ranks ran each collective algorithm.
    algorithms: Counts,
    gpu_paths: Counts,
    /// Only the busiest, so that a large job does not need memory for every pair.
    pairs: Vec<(Reverse<u64>, RankId, u32)>,
    has_more_pairs: bool,
    counters: Summary,
}

impl Report {
    pub fn add_path(&mut self, from: HostId, to: HostId, transport: String, detail: String) {
        self.paths.insert((from, to, transport, detail));
    }

    pub fn add_unbound(&mut self, host: HostId, why: String) {
        self.unbound.insert(host, why);
    }

    pub fn add_counter_growth(&mut self, host: &str, growth: &Reading) {
        self.counters.add(host, growth);
    }

    pub fn add_profile(&mut self, id: RankId, host: HostId, profile: Profile) {
        let mut nanos_in_mpi = 0u64;
        for call in profile.calls {
            let (count, nanos) = self.calls.entry(call.name).or_default();
            (*count, *nanos) = (count.saturating_add(call.count), nanos.saturating_add(call.nanos));
            nanos_in_mpi = nanos_in_mpi.saturating_add(call.nanos);
        }
        self.algorithms.add(profile.algorithms);
        self.gpu_paths.add(profile.gpu_paths);
        let (nanos, bytes_sent) = (profile.nanos, profile.sent_in_all);
        self.ranks.insert(id, RankTime { host, nanos, nanos_in_mpi, bytes_sent });
        self.pairs.extend(profile.sent_to.into_iter().map(|(to, bytes)| (Reverse(bytes), id, to)));
        self.pairs.sort_unstable();
        self.has_more_pairs |= self.pairs.len() > MAX_ROWS;
        self.pairs.truncate(MAX_ROWS);
    }

    pub fn text(&self, host_table: &HostTable) -> String {
        let mut text = self.path_table(host_table);
        for (&host, why) in &self.unbound {
            text += &format!(
                "the ranks on {} were not bound: {why}\n",
                weft_pmi::printable(host_table.name(host))
            );
        }
        if !self.ranks.is_empty() {
            text += &format!("\n{}\n{}", self.rank_table(host_table), self.call_table());
        }
        text += &self.algorithms.table(["collective", "algorithm", "among", "count"]);
        text += &self.gpu_paths.table(["GPU memory", "way", "why", "count"]);
        if !self.pairs.is_empty() {
            text += &format!("\n{}", self.pair_table());
        }
        if !self.counters.is_empty() {
            text += &format!("\n{}", self.counter_table());
        }
        text
    }

    fn path_table(&self, host_table: &HostTable) -> String {
        if self.paths.is_empty() {
            return "no rank reported a path to another\n".to_owned();
        }
        let row = |(from, to, transport, detail): &(HostId, HostId, String, String)| {
            [host_table.name(*from), host_table.name(*to), transport, detail].map(str::to_owned)
        };
        let rows: Vec<_> = self.paths.iter().map(row).collect();
        columns("", ["from", "to", "transport", "device"], &rows)
    }

    /// A large job shows its extremes: the ranks that wait least are those that the rest wait for.
    fn rank_table(&self, host_table: &HostTable) -> String {
        let mut ranks: Vec<_> = self.ranks.iter().collect();
        let left_out = ranks.len().saturating_sub(MAX_ROWS);
        ranks.sort_by_key(|(_, time)| time.nanos_in_mpi);
        let middle = ranks.len().min(MAX_ROWS / 2);
        ranks.drain(middle..middle + left_out);
        ranks.sort_by_key(|(id, _)| **id);
        let row = |(id, time): (&RankId, &RankTime)| {
            [
                id.to_string(),
                host_table.name(time.host).to_owned(),
                seconds(time.nanos),
                seconds(time.nanos_in_mpi),
                percent(time.nanos_in_mpi, time.nanos),
                time.bytes_sent.to_string(),
            ]
        };
        let rows: Vec<_> = ranks.into_iter().map(row).collect();
        let table =
            columns("", ["rank", "host", "seconds", "in MPI", "share", "bytes sent"], &rows);
        match left_out {
            0 => table,
            _ => format!("{table}and {left_out} ranks whose time in MPI lies between these\n"),
        }
    }

    fn call_table(&self) -> String {
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by_key(|(_, (_, nanos))| Reverse(*nanos));
        let all = calls.iter().fold(0u64, |sum, (_, (_, nanos))| sum.saturating_add(*nanos));
        let row = |&(name, &(count, nanos)): &(&String, &(u64, u64))| {
            [name.clone(), count.to_string(), seconds(nanos), percent(nanos, all)]
        };
        let rows: Vec<_> = calls.iter().take(MAX_ROWS).map(row).collect();
        let table = columns("", ["call", "count", "seconds", "share"], &rows);
        match calls.len() - rows.len() {
            0 => table,
            rest => format!("{table}and {rest} calls that took less\n"),
        }
    }

    fn counter_table(&self) -> String {
        match &self.counters.rows()[..] {
            [] => "no counter of loss, congestion or link errors grew\n".to_owned(),
            rows => columns("", Summary::HEADINGS, rows),
        }
    }

    fn pair_table(&self) -> String {
        let row = |&(Reverse(bytes), from, rank): &(Reverse<u64>, RankId, u32)| {
            [from.to_string(), RankId { rank, ..from }.to_string(), bytes.to_string()]
        };
        let rows: Vec<_> = self.pairs.iter().map(row).collect();
        let rest =
            if self.has_more_pairs { "and pairs that sent no more than these\n" } else { "" };
        columns("", ["from rank", "to rank", "bytes"], &rows) + rest
    }
}

/// How often the ranks did each thing that three words name.
#[derive(Default)]
struct Counts(BTreeMap<[String; 3], u64>);

impl Counts {
    fn add(&mut self, counts: Vec<([String; 3], u64)>) {
        for (names, more) in counts {
            let count = self.0.entry(names).or_default();
            *count = count.saturating_add(more);
        }
    }

    /// After a blank line, or nothing if there are none.
    fn table(&self, headings: [&str; 4]) -> String {
        let row = |(names, count): (&[String; 3], &u64)| {
            let [first, second, third] = names.clone();
            [first, second, third, count.to_string()]
        };
        let rows: Vec<_> = self.0.iter().map(row).collect();
        if rows.is_empty() { String::new() } else { format!("\n{}", columns("", headings, &rows)) }
    }
}

fn seconds(nanos: u64) -> String {
    format!("{:.6}", nanos as f64 / 1e9)
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Such as `is bound to CPUs 0-3,8`.
pub(super) fn describe_binding(mut cpus: Vec<usize>) -> String {
    cpus.sort_unstable();
    match cpus.len() {
        0 => "is not bound".to_owned(),
        1 => format!("is bound to CPU {}", cpus[0]),
        _ => format!("is bound to CPUs {}", ranges(&cpus)),
    }
}
