//! A verification, for a terminal.

use std::fmt;

use super::{Outcome, Path, Verification};
use crate::cluster::growth;
use crate::finding;
use crate::words::{count, figure, size, table};

/// With more, the table has the worst.
const MOST_ROWS: usize = 40;

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let passed = self.paths.iter().filter(|path| path.result == Outcome::Passed).count();
        writeln!(
            f,
            "Weft {} on {}: {passed} of {} passed, with {} checked in {} transfers",
            self.about.version,
            count(self.hosts.len(), "host"),
            count(self.paths.len(), "path"),
            size(self.paths.iter().map(|path| path.bytes).sum()),
            self.paths.iter().map(|path| path.transfers).sum::<u64>(),
        )?;
        let mut shown: Vec<_> = self.paths.iter().collect();
        if shown.len() > MOST_ROWS {
            let rank = |path: &Path| match path.result {
                Outcome::Passed if !path.route.rails.is_empty() => {
                    path.share_of_link.unwrap_or(2.0)
                }
                Outcome::Passed => 2.0,
                _ => -1.0,
            };
            shown.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
            shown.truncate(MOST_ROWS);
        }
        let rows: Vec<_> = shown.iter().map(|path| self.row(path)).collect();
        if !rows.is_empty() {
            write!(f, "\n{}", table(["ends", "path", "result", "MB/s", "of the link"], &rows))?;
        }
        if let rest @ 1.. = self.paths.len() - rows.len() {
            writeln!(f, "  and {rest} that did no worse, which --json lists")?;
        }
        growth::write(f, &self.hosts)?;
        finding::write_all(f, &self.findings)
    }
}

impl Verification {
    /// Such as `a mlx5_0:1 and b mlx5_0:1`.
    fn ends(&self, Path { route, .. }: &Path) -> String {
        let [first, second] = [0, 1].map(|end| {
            let host = &self.hosts[route.hosts[end]].name;
            match &route.rails[..] {
                [rail] => format!("{host} {}", rail[end]),
                _ => host.clone(),
            }
        });
        if route.hosts[0] == route.hosts[1] && first == second {
            first
        } else {
            format!("{first} and {second}")
        }
    }

    pub(super) fn name_of(&self, path: &Path) -> String {
        format!("{}, {}", self.ends(path), path.route.way.name())
    }

    fn row(&self, path: &Path) -> [String; 5] {
        let result = match path.result {
            Outcome::Passed => "passed",
            Outcome::NotTaken => "not taken",
            Outcome::Failed => "FAILED",
            Outcome::WrongData => "WRONG DATA",
        };
        let share = |(share, megabits): (f64, u32)| {
            format!("{:.0}% of {} Gb/s", 100.0 * share, f64::from(megabits) / 1000.0)
        };
        [
            self.ends(path),
            path.route.way.name().to_owned(),
            result.to_owned(),
            path.megabytes_per_second.map(figure).unwrap_or_default(),
            path.share_of_link.zip(path.route.link_megabits).map(share).unwrap_or_default(),
        ]
    }
}
