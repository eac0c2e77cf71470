//! How the hosts' counters have grown while the doctor sent traffic.

use std::fmt;

use weft_counters::{Reading, Summary};

use super::{Host, Runner, at_once, progress_bar};
use crate::counters::{self, Span};
use crate::finding::Finding;
use crate::words::table;

/// Reads the counters again on each host that has any, and notes their growth since the last time.
pub fn note(runner: &impl Runner, hosts: &mut [Host], span: Span) {
    let read = |host: &Host| {
        let earlier = host.last_counters.as_ref().or(Some(&host.report.as_ref()?.counters))?;
        let now = (!earlier.0.is_empty()).then(|| runner.read_counters(&host.name))??;
        Some((now.since(earlier), now))
    };
    let readings = at_once(hosts, &progress_bar("counters", hosts.len()), read);
    for (host, reading) in hosts.iter_mut().zip(readings) {
        let growth;
        (growth, host.last_counters) = reading.unzip();
        *if span == Span::Incast { &mut host.incast_growth } else { &mut host.growth } = growth;
    }
}

fn during(hosts: &[Host], span: Span) -> impl Iterator<Item = (&str, &Reading)> {
    hosts.iter().filter_map(move |host| {
        let growth = if span == Span::Incast { &host.incast_growth } else { &host.growth };
        Some((&*host.name, growth.as_ref()?))
    })
}

pub fn findings(hosts: &[Host]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for span in [Span::Run, Span::Incast] {
        for (host, growth) in during(hosts, span) {
            for (place, counts) in &growth.0 {
                findings.extend(counters::judge(&format!("{host} {place}"), counts, span));
            }
        }
    }
    findings
}

pub fn write(f: &mut fmt::Formatter, hosts: &[Host]) -> fmt::Result {
    for (span, when) in [(Span::Run, "in the jobs of two ranks"), (Span::Incast, "in the incast")] {
        let mut summary = Summary::default();
        during(hosts, span).for_each(|(host, growth)| summary.add(host, growth));
        match &summary.rows()[..] {
            _ if summary.is_empty() => {}
            [] => writeln!(f, "\nNo counter of loss, congestion or link errors grew {when}")?,
            rows => write!(f, "\nCounters that grew {when}\n{}", table(Summary::HEADINGS, rows))?,
        }
    }
    Ok(())
}
