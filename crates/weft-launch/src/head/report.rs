//! The texts of `--report` and `--report-bindings`.

use std::collections::BTreeSet;

use crate::placement::{HostId, Roster};

/// The ways in which hosts reached each other: from, to, transport and device.
#[derive(Debug, Default)]
pub(super) struct Paths(BTreeSet<(HostId, HostId, String, String)>);

impl Paths {
    pub fn add(&mut self, from: HostId, to: HostId, transport: String, detail: String) {
        self.0.insert((from, to, transport, detail));
    }

    pub fn table(&self, roster: &Roster) -> String {
        if self.0.is_empty() {
            return "no rank reported a path to another\n".to_owned();
        }
        let mut rows = vec![["from", "to", "transport", "device"]];
        for (from, to, transport, detail) in &self.0 {
            rows.push([roster.name(*from), roster.name(*to), transport, detail]);
        }
        let [a, b, c] =
            [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
        let line = |[from, to, transport, detail]: &[&str; 4]| {
            format!("{from:a$}  {to:b$}  {transport:c$}  {detail}").trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

/// Such as `is bound to CPUs 0-3,8`, in the spelling of `taskset -c`.
pub(super) fn describe_binding(mut cpus: Vec<usize>) -> String {
    cpus.sort_unstable();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let ranges: Vec<_> = cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    match cpus.len() {
        0 => "is not bound".to_owned(),
        1 => format!("is bound to CPU {}", cpus[0]),
        _ => format!("is bound to CPUs {}", ranges.join(",")),
    }
}
