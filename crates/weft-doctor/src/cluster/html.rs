//! A cluster's report as one web page, with no scripts and nothing to fetch.
//!
//! Shades differ in lightness and trouble has a letter, so the page reads without colour.

use std::fmt::{self, Write};

use html_escape::encode_quoted_attribute as escape;

use super::Report;
use super::matrix::{MAX_PATHS, METRICS, Metric};
use crate::finding::{self, Finding};
use crate::words::figure;

/// With more, the cells are too small for figures, and show them when pointed at.
const MAX_HOSTS_IN_FIGURES: usize = 16;

/// How many times worse than the best a figure is, at which each darker shade begins.
const SHADES: [f64; 5] = [1.15, 1.4, 2.0, 4.0, 10.0];

impl Report {
    pub fn html(&self) -> String {
        let mut page = String::new();
        self.write_page(&mut page).expect("a string takes any text");
        page
    }

    fn write_page(&self, page: &mut String) -> fmt::Result {
        writeln!(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(page, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
        writeln!(
            page,
            "<title>Weft doctor</title>\n<style>\n{}</style>",
            include_str!("page.css")
        )?;
        writeln!(
            page,
            "<h1>Weft doctor: {}</h1>\n<p>{}</p>",
            finding::tally(&self.findings),
            self.overview()
        )?;
        let odd = self.hosts.iter().filter_map(|host| {
            Some(format!("<b>{}</b> ({})", escape(&host.name), escape(host.odd.as_ref()?)))
        });
        let odd: Vec<_> = odd.collect();
        if !odd.is_empty() {
            writeln!(page, "<p>Odd: {}</p>", odd.join(", "))?;
        }
        page.push_str("<div class=\"maps\">\n");
        METRICS.into_iter().try_for_each(|metric| self.write_map(page, metric))?;
        page.push_str("</div>\n");
        for pair in self.pairs.iter().filter(|_| self.pairs.len() <= MAX_PATHS) {
            writeln!(
                page,
                "<p>{}: {}</p>",
                escape(&self.names(pair).join(" and ")),
                escape(&pair.way())
            )?;
        }
        self.findings.iter().try_for_each(|finding| write_finding(page, finding))
    }

    fn write_map(&self, page: &mut String, metric: Metric) -> fmt::Result {
        let hosts = 0..self.hosts.len();
        let values = self.pairs.iter().filter_map(|pair| pair.speeds).flatten().map(metric.of);
        let Some(best) = values.reduce(if metric.higher_is_better { f64::max } else { f64::min })
        else {
            return writeln!(page, "<p>{}: no pair could be measured.</p>", metric.title);
        };
        let unit = metric.unit.replace("us", "µs");
        writeln!(page, "<section>\n<h2>{}, in {unit}</h2>", metric.title)?;
        self.write_legend(page, metric, best)?;
        let has_figures = self.hosts.len() <= MAX_HOSTS_IN_FIGURES;
        let size = if has_figures { "figures" } else { "dense" };
        write!(
            page,
            "<div class=\"scroll\"><table class=\"{size}\">\n<tr><td class=\"corner\">from ↓ to →"
        )?;
        hosts.clone().try_for_each(|to| self.write_heading(page, to, "col"))?;
        page.push_str("<th scope=\"col\" class=\"median\"><span>median</span>");
        for from in hosts.clone() {
            page.push_str("\n<tr>");
            self.write_heading(page, from, "row")?;
            for to in hosts.clone() {
                let Some(pair) = self.pair(from, to) else {
                    page.push_str(if from == to {
                        "<td class=\"self\">"
                    } else {
                        "<td class=\"untried\">·"
                    });
                    continue;
                };
                let value = self.value(metric, from, to);
                let class = value.map_or("failed".to_owned(), |value| {
                    let worse = (value / best).max(best / value);
                    format!("s{}", SHADES.iter().filter(|&&step| worse >= step).count())
                });
                let result =
                    value.map_or("failed".to_owned(), |value| format!("{} {unit}", figure(value)));
                let path = pair.way();
                let title = format!(
                    "{} → {}: {result}\n{path}",
                    self.hosts[from].name, self.hosts[to].name
                );
                let shown = value.filter(|_| has_figures).map(figure).unwrap_or_default();
                write!(page, "<td class=\"{class}\" title=\"{}\">{shown}", escape(&title))?;
                let mark = pair.mark(&metric, value);
                if !mark.is_empty() {
                    write!(page, "<b>{mark}</b>")?;
                }
            }
            write!(
                page,
                "<td class=\"median\">{}",
                self.median(metric, from).map(figure).unwrap_or_default()
            )?;
        }
        writeln!(page, "\n</table></div>\n</section>")
    }

    fn write_heading(&self, page: &mut String, host: usize, scope: &str) -> fmt::Result {
        let name = escape(&self.hosts[host].name);
        match &self.hosts[host].odd {
            Some(odd) => write!(
                page,
                "<th scope=\"{scope}\" class=\"odd\" title=\"{}\"><span>▶ {name}</span>",
                escape(odd)
            ),
            None => write!(page, "<th scope=\"{scope}\"><span>{name}</span>"),
        }
    }

    fn write_legend(&self, page: &mut String, metric: Metric, best: f64) -> fmt::Result {
        write!(page, "<p class=\"legend\"><span class=\"s0\">best {}</span>", figure(best))?;
        for (shade, step) in (1..).zip(SHADES) {
            let (sign, bound) =
                if metric.higher_is_better { ('≤', best / step) } else { ('≥', best * step) };
            write!(page, "<span class=\"s{shade}\">{sign} {}</span>", figure(bound))?;
        }
        let marks =
            self.legend().map(|(quality, meaning)| format!("<b>{}</b> {meaning}", quality.mark()));
        let is_partial = 2 * self.pairs.len() < self.hosts.len() * (self.hosts.len() - 1);
        let marks: Vec<_> =
            marks.chain(is_partial.then(|| "<b>·</b> not tried".to_owned())).collect();
        writeln!(page, "</p>\n<p class=\"marks\">{}</p>", marks.join(" &emsp; "))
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
