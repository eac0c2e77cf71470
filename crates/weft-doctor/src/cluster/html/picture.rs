//! The map of many hosts, as a picture that fits the window however many they are.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use super::{Cell, Map, escape};
use crate::cluster::matrix::Role;

/// Lengths are in CSS pixels, before the browser shrinks the picture to fit.
const SIDE: f64 = 560.0;
const MAX_CELL: f64 = 22.0;
const STRIP: f64 = 18.0;
const GAP: f64 = 6.0;
/// The height of a label, and about the width of its letters.
const LINE: f64 = 11.0;
const LETTER: f64 = 6.5;
/// From a label to the map, for the line that joins it to its row or column.
const LEADER: f64 = 12.0;
/// How far a label may be moved to make room for its neighbours'.
const MAX_SHIFT: f64 = 4.0 * LINE;

/// With more, only unusual cells say their figure when pointed at, which keeps the file small.
const MAX_HOSTS_WITH_TITLES: usize = 64;
const MAX_HOSTS_LISTED: usize = 12;

impl Map<'_> {
    pub(super) fn write_picture(&self, page: &mut String) -> fmt::Result {
        let hosts = &self.report.hosts;
        let step = (SIDE / hosts.len() as f64).min(MAX_CELL);
        let side = step * hosts.len() as f64;
        let longest = hosts.iter().map(|host| host.name.len()).fold("receives".len(), usize::max);
        let margin = longest as f64 * LETTER + LEADER;
        let size = margin + side + GAP + STRIP;
        writeln!(
            page,
            "<svg role=\"img\" aria-label=\"{}\" width=\"{size:.0}\" viewBox=\"-{margin} -{margin} {size} {size}\">",
            self.scale.metric.title
        )?;
        // Within this group a cell's side is 1.
        let ruled = if step >= LINE { " ruled" } else { "" };
        writeln!(page, "<g class=\"cells{ruled}\" transform=\"scale({step})\">")?;
        self.write_cells(page, step >= LINE)?;
        let (strip, depth) = ((side + GAP) / step, STRIP / step);
        for (at, host) in (0..hosts.len()).map(|host| (host as f64, host)) {
            if let Some(cell) = self.median(host, Role::Sender) {
                cell.draw(page, [strip, at, depth, 1.0])?;
            }
            if let Some(cell) = self.median(host, Role::Receiver) {
                cell.draw(page, [at, strip, 1.0, depth])?;
            }
        }
        page.push_str("</g>\n");
        for (host, at) in self.labels(step) {
            let (name, class) =
                (escape(&hosts[host].name), hosts[host].odd.as_ref().map_or("", |_| "odd"));
            write_labels(page, at, class, [&name, &name])?;
            let (end, own) = (LEADER - 2.0, (host as f64 + 0.5) * step);
            writeln!(
                page,
                "<path class=\"leader {class}\" d=\"M-{end} {at:.1}L0 {own:.1}M{at:.1} -{end}L{own:.1} 0\"/>"
            )?;
        }
        write_labels(page, side + GAP + STRIP / 2.0, "median", ["receives", "sends"])?;
        page.push_str("</svg>\n");
        self.write_worst(page)
    }

    fn write_cells(&self, page: &mut String, has_marks: bool) -> fmt::Result {
        let mut plain: BTreeMap<&str, Vec<[usize; 2]>> = BTreeMap::new();
        let directions =
            self.report.pairs.iter().flat_map(|pair| [pair.hosts, [pair.hosts[1], pair.hosts[0]]]);
        for [from, to] in directions {
            let Some(cell) = self.cell(from, to) else { continue };
            if cell.is_usual && self.report.hosts.len() > MAX_HOSTS_WITH_TITLES {
                plain.entry(cell.class).or_default().push([from, to]);
                continue;
            }
            cell.draw(page, [to as f64, from as f64, 1.0, 1.0])?;
            if has_marks && !cell.mark.is_empty() {
                write!(
                    page,
                    "<text class=\"{}\" x=\"{to}.5\" y=\"{from}.5\">{}</text>",
                    cell.class, cell.mark
                )?;
            }
        }
        for (class, mut cells) in plain {
            cells.sort_unstable();
            write!(page, "\n<path class=\"{class}\" d=\"")?;
            for run in cells.chunk_by(|left, right| [left[0], left[1] + 1] == *right) {
                let ([from, to], len) = (run[0], run.len());
                write!(page, "M{to} {from}h{len}v1h-{len}z")?;
            }
            page.push_str("\"/>\n");
        }
        Ok(())
    }

    /// The odd hosts, and as many of the others as have room, each with the middle of its label.
    fn labels(&self, step: f64) -> Vec<(usize, f64)> {
        let hosts = &self.report.hosts;
        let middle = |host| (host, (host as f64 + 0.5) * step);
        let mut labels: Vec<(usize, f64)> = Vec::new();
        for (host, own) in (0..hosts.len()).filter(|&host| hosts[host].odd.is_some()).map(middle) {
            let at = labels.last().map_or(own, |&(_, last)| own.max(last + LINE));
            if at <= (own + MAX_SHIFT).min(step * hosts.len() as f64) {
                labels.push((host, at));
            }
        }
        let every = if step >= LINE { 1 } else { (1.5 * LINE / step).ceil() as usize };
        for (host, own) in (0..hosts.len()).step_by(every).map(middle) {
            if labels.iter().all(|&(_, at)| (at - own).abs() >= LINE) {
                labels.push((host, own));
            }
        }
        labels
    }

    /// The picture has no room for figures, nor for every name.
    fn write_worst(&self, page: &mut String) -> fmt::Result {
        let Self { report, scale } = self;
        let worst = |host| {
            let medians =
                [Role::Sender, Role::Receiver].map(|role| report.median(scale.metric, host, role));
            let unusual = medians.into_iter().flatten().filter(|&value| !scale.is_usual(value));
            Some((
                unusual.map(|value| scale.metric.times_worse(value, 1.0)).reduce(f64::max)?,
                host,
            ))
        };
        let mut hosts: Vec<_> = (0..report.hosts.len()).filter_map(worst).collect();
        hosts.sort_by(|a, b| b.0.total_cmp(&a.0));
        if hosts.is_empty() {
            return Ok(());
        }
        page.push_str("<table class=\"worst\">\n<tr><th>Slowest hosts<th>sends<th>receives");
        for &(_, host) in hosts.iter().take(MAX_HOSTS_LISTED) {
            page.push_str("\n<tr>");
            self.write_heading(page, host, "row")?;
            self.write_median(page, host, Role::Sender)?;
            self.write_median(page, host, Role::Receiver)?;
        }
        if hosts.len() > MAX_HOSTS_LISTED {
            write!(page, "\n<tr><th scope=\"row\">and {} more", hosts.len() - MAX_HOSTS_LISTED)?;
        }
        writeln!(page, "\n</table>")
    }
}

/// Of the row and the column whose middles are `at`.
fn write_labels(page: &mut String, at: f64, class: &str, [row, column]: [&str; 2]) -> fmt::Result {
    write!(
        page,
        "<text class=\"{class}\" x=\"-{LEADER}\" y=\"{at:.1}\" text-anchor=\"end\">{row}</text>"
    )?;
    writeln!(
        page,
        "<text class=\"{class}\" x=\"{LEADER}\" y=\"{at:.1}\" transform=\"rotate(-90)\">{column}</text>"
    )
}

impl Cell {
    fn draw(&self, page: &mut String, [x, y, width, height]: [f64; 4]) -> fmt::Result {
        let (class, title) = (self.class, escape(&self.title));
        let [x, y, width, height] = [x, y, width, height].map(|length| length as f32);
        write!(
            page,
            "<rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\"><title>{title}</title></rect>"
        )
    }
}
