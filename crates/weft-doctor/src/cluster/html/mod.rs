//! A cluster's report as one web page, with no scripts and nothing to fetch.
//!
//! Shades differ in lightness and trouble has a letter, so the page reads without colour.

mod picture;
mod scale;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::{self, Write};

use html_escape::encode_quoted_attribute as escape;

use super::Report;
use super::matrix::{MAX_PATHS, METRICS, Role};
use crate::about::About;
use crate::finding::{self, Finding};
use crate::words::figure;
use scale::Scale;

/// With more, the cells are too small for figures, and show them when pointed at.
const MAX_HOSTS_IN_FIGURES: usize = 16;

/// One metric, from each host to each.
struct Map<'a> {
    report: &'a Report,
    scale: Scale,
}

struct Cell {
    /// Of the style sheet.
    class: &'static str,
    is_usual: bool,
    figure: String,
    mark: &'static str,
    title: String,
}

impl Report {
    pub fn html(&self, about: &About) -> String {
        let mut page = String::new();
        self.write_page(&mut page, about).expect("a string takes any text");
        page
    }

    fn write_page(&self, page: &mut String, about: &About) -> fmt::Result {
        writeln!(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(page, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
        writeln!(page, "<title>Weft doctor, {}</title>", about.date)?;
        writeln!(page, "<style>\n{}</style>", include_str!("page.css"))?;
        writeln!(page, "<h1>Weft doctor: {}</h1>", finding::tally(&self.findings))?;
        self.write_summary(page, about)?;
        page.push_str("<div class=\"maps\">\n");
        for metric in METRICS.into_iter().rev() {
            match Scale::new(self, metric) {
                Some(scale) => Map { report: self, scale }.write(page)?,
                None => writeln!(page, "<p>{}: no pair could be measured.</p>", metric.title)?,
            }
        }
        page.push_str("</div>\n");
        for pair in self.pairs.iter().filter(|_| self.pairs.len() <= MAX_PATHS) {
            let hosts = self.names(pair).join(" and ");
            writeln!(page, "<p>{}: {}</p>", escape(&hosts), escape(&pair.way()))?;
        }
        self.findings.iter().try_for_each(|finding| write_finding(page, finding))
    }

    fn write_summary(&self, page: &mut String, about: &About) -> fmt::Result {
        let date = about.date.replace('T', " ").replace('Z', " UTC");
        writeln!(page, "<dl>\n<dt>Run<dd>{date}, with Weft {}", about.version)?;
        writeln!(page, "<dt>Cluster<dd>{}", self.overview())?;
        for line in self.gpu_lines() {
            writeln!(page, "<dt>GPUs<dd>{}", escape(&line))?;
        }
        writeln!(page, "<dt>Settings<dd>")?;
        if about.settings.is_empty() {
            page.push_str("the defaults");
        }
        for setting in &about.settings {
            let (source, value) = (escape(&setting.source), escape(&setting.value));
            writeln!(page, "<code title=\"{source}\">{}={value}</code>", setting.name)?;
        }
        let odd = self.hosts.iter().filter_map(|host| {
            let (name, why) = (escape(&host.name), escape(host.odd.as_ref()?));
            Some(format!("<b class=\"odd\">{name}</b> ({why})"))
        });
        let odd: Vec<_> = odd.collect();
        if !odd.is_empty() {
            writeln!(page, "<dt>Odd hosts<dd>{}", odd.join(", "))?;
        }
        let marks = self
            .legend()
            .map(|(quality, meaning)| format!("<br><b>{}</b>&ensp;{meaning}", quality.mark()));
        writeln!(
            page,
            "<dt>Key<dd>A row sends, and a column receives. The edges have each host's medians. A white cell was not tried.{}\n</dl>",
            marks.collect::<String>()
        )
    }
}

impl Map<'_> {
    fn write(&self, page: &mut String) -> fmt::Result {
        writeln!(
            page,
            "<section>\n<h2>{}, in {}</h2>",
            self.scale.metric.title,
            self.scale.unit()
        )?;
        self.scale.write_legend(page)?;
        if self.report.hosts.len() <= MAX_HOSTS_IN_FIGURES {
            self.write_table(page)?;
        } else {
            self.write_picture(page)?;
        }
        writeln!(page, "</section>")
    }

    /// `None` if the pair was not tried.
    fn cell(&self, from: usize, to: usize) -> Option<Cell> {
        let Self { report, scale } = self;
        let (pair, value) = (report.pair(from, to)?, report.value(scale.metric, from, to));
        let subject = format!("{} → {}", report.hosts[from].name, report.hosts[to].name);
        let (cell, mark) = (self.shaded(&subject, value), pair.mark(&scale.metric, value));
        let title = format!("{}\n{}", cell.title, pair.way());
        Some(Cell { mark, title, is_usual: cell.is_usual && mark.is_empty(), ..cell })
    }

    fn median(&self, host: usize, role: Role) -> Option<Cell> {
        let verb = match role {
            Role::Sender => "sends",
            Role::Receiver => "receives",
        };
        let value = self.report.median(self.scale.metric, host, role)?;
        Some(self.shaded(&format!("{} {verb}", self.report.hosts[host].name), Some(value)))
    }

    fn shaded(&self, subject: &str, value: Option<f64>) -> Cell {
        let figure = value.map(figure).unwrap_or_default();
        let result =
            value.map_or("failed".to_owned(), |_| format!("{figure} {}", self.scale.unit()));
        Cell {
            class: value.map_or("failed", |value| self.scale.class(value)),
            is_usual: value.is_some_and(|value| self.scale.is_usual(value)),
            figure,
            mark: "",
            title: format!("{subject}: {result}"),
        }
    }
}

fn write_finding(page: &mut String, finding: &Finding) -> fmt::Result {
    let level = finding.level.name();
    writeln!(
        page,
        "<article class=\"{level}\">\n<h2>{level}: {}</h2>\n<dl>",
        escape(&finding.summary)
    )?;
    for (label, text) in finding.rows() {
        writeln!(page, "<dt>{}<dd>{}", escape(label), escape(text))?;
    }
    writeln!(page, "</dl>\n</article>")
}
