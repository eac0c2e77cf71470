//! A cluster's report, for a terminal.

use std::fmt;

use super::matrix::{MAX_PATHS, METRICS, Metric, Role};
use super::{Quality, Report, growth};
use crate::finding;
use crate::words::figure;

/// More do not fit on a line with their figures, and then with one mark each.
const MAX_HOSTS_IN_FIGURES: usize = 10;
const MAX_HOSTS_IN_MARKS: usize = 128;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.overview())?;
        self.gpu_lines().iter().try_for_each(|line| writeln!(f, "GPUs: {line}"))?;
        if !self.pairs.is_empty() {
            if self.hosts.len() <= MAX_HOSTS_IN_FIGURES {
                METRICS.into_iter().try_for_each(|metric| self.write_figures(f, metric))?;
            } else {
                self.write_marks(f)?;
            }
            for (quality, meaning) in self.legend() {
                writeln!(f, "  {}  {meaning}", quality.mark())?;
            }
            self.write_paths(f)?;
            self.write_incast(f)?;
            growth::write(f, &self.hosts)?;
        }
        finding::write_all(f, &self.findings)
    }
}

impl Report {
    fn name_width(&self) -> usize {
        self.hosts.iter().map(|host| host.name.len()).max().unwrap_or(0)
    }

    fn write_row(&self, f: &mut fmt::Formatter, host: usize, cells: &str) -> fmt::Result {
        let (width, name) = (self.name_width(), &self.hosts[host].name);
        let odd = self.hosts[host].odd.as_ref().map(|odd| format!("  <- odd: {odd}"));
        let row = format!("{:4} {name:width$}{cells}{}", host + 1, odd.unwrap_or_default());
        writeln!(f, "{}", row.trim_end())
    }

    fn write_figures(&self, f: &mut fmt::Formatter, metric: Metric) -> fmt::Result {
        let hosts = 0..self.hosts.len();
        writeln!(f, "\n{}, in {}, from row to column", metric.title, metric.unit)?;
        let numbers: String = hosts.clone().map(|host| format!("{:8}", host + 1)).collect();
        writeln!(f, "{:width$}{numbers}", "", width = self.name_width() + 4)?;
        for from in hosts.clone() {
            let cell = |to| {
                let value = self.value(metric, from, to);
                let mark = self.pair(from, to).map_or("", |pair| pair.mark(&metric, value));
                match value {
                    Some(value) => format!("{:>7}{mark:1}", figure(value)),
                    None if from == to => format!("{:8}", ""),
                    None => format!("{:>7} ", if mark.is_empty() { "-" } else { mark }),
                }
            };
            self.write_row(f, from, &hosts.clone().map(cell).collect::<String>())?;
        }
        Ok(())
    }

    fn write_marks(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = if self.hosts.len() <= MAX_HOSTS_IN_MARKS { self.hosts.len() } else { 0 };
        writeln!(
            f,
            "\nEach host's median latency, and bandwidth as sender and receiver; --html and --json have every figure"
        )?;
        let ruler: String =
            (0..columns).step_by(10).map(|host| format!("{:<10}", host + 1)).collect();
        let heading = format!(
            "{:width$}{:>8}{:>9}{:>9}  {ruler}",
            "",
            "us",
            "MB/s out",
            "MB/s in",
            width = self.name_width() + 5
        );
        writeln!(f, "{}", heading.trim_end())?;
        for from in 0..self.hosts.len() {
            let [latency, sent, received] = [
                (METRICS[0], Role::Sender),
                (METRICS[1], Role::Sender),
                (METRICS[1], Role::Receiver),
            ]
            .map(|(metric, role)| self.median(metric, from, role).map_or("-".to_owned(), figure));
            let mark = |to| match self.pair(from, to).map(|pair| pair.quality) {
                None if from == to => "\\",
                None => " ",
                Some(Quality::Good) => ".",
                Some(quality) => quality.mark(),
            };
            let marks: String = (0..columns).map(mark).collect();
            self.write_row(f, from, &format!("{latency:>8}{sent:>9}{received:>9}  {marks}"))?;
        }
        Ok(())
    }

    fn write_incast(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let turns = self.incast_turns();
        let Some(worst) = turns.first() else { return Ok(()) };
        writeln!(f, "\nIncast, at each of {} hosts in turn", turns.len())?;
        writeln!(f, "  median  {}", turns[turns.len() / 2].describe())?;
        writeln!(f, "  worst   {}", worst.describe())
    }

    /// For two hosts, also the order in which the transport tries its paths.
    fn write_paths(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.pairs.len() > MAX_PATHS {
            return Ok(());
        }
        writeln!(f, "\nPaths")?;
        for pair in &self.pairs {
            writeln!(f, "  {}: {}", self.names(pair).join(" and "), pair.way())?;
        }
        if let [only] = &self.pairs[..] {
            for (place, candidate) in only.candidates.iter().enumerate() {
                writeln!(f, "  choice {:<2} {candidate}", place + 1)?;
            }
            only.rejections.iter().try_for_each(|line| writeln!(f, "  skipped   {line}"))?;
        }
        Ok(())
    }
}
