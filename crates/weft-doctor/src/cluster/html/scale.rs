//! The colour that a figure gets.
//!
//! Figures near the median are pale blue, and deeper as they leave more of the link unused, so that
//! a cluster which is slow throughout does not look sound. Those that are worse than the median are
//! warm, and darker than any blue.

use std::fmt::{self, Write};

use crate::cluster::matrix::{Metric, median};
use crate::cluster::{Pair, Report};
use crate::host;
use crate::words::figure;

/// Shares of the link's rate, below which each deeper blue begins.
const SHARES: [f64; 2] = [0.75, 0.4];
const NEAR: [&str; 3] = ["n0", "n1", "n2"];
const WORSE: [&str; 4] = ["w0", "w1", "w2", "w3"];

pub struct Scale {
    pub metric: Metric,
    median: f64,
    /// The usual pair's nominal rate in MB/s, for a metric that it bounds.
    link: Option<f64>,
}

impl Scale {
    /// `None` if nothing was measured.
    pub fn new(report: &Report, metric: Metric) -> Option<Self> {
        let values = report.pairs.iter().filter_map(|pair| pair.speeds).flatten().map(metric.of);
        let links = report.pairs.iter().filter_map(|pair| link_rate(report, pair));
        let link = median(links).filter(|_| metric.higher_is_better);
        Some(Self { metric, median: median(values)?, link })
    }

    pub fn unit(&self) -> String {
        self.metric.unit.replace("us", "µs")
    }

    pub fn is_usual(&self, value: f64) -> bool {
        NEAR.contains(&self.class(value))
    }

    pub fn class(&self, value: f64) -> &'static str {
        let worse = self.metric.times_worse(value, self.median);
        let share = self.link.map_or(1.0, |link| value / link);
        match self.metric.shades.iter().rposition(|&step| worse >= step) {
            Some(shade) => WORSE[shade],
            None => NEAR[SHARES.iter().filter(|&&step| share < step).count()],
        }
    }

    pub fn write_legend(&self, page: &mut String) -> fmt::Result {
        write!(page, "<p>Median <b>{} {}</b>", figure(self.median), self.unit())?;
        if let Some(link) = self.link {
            let (percent, gigabits) = (100.0 * self.median / link, link / 125.0);
            write!(page, ", which is <b>{percent:.0}%</b> of the link's {gigabits} Gb/s")?;
        }
        page.push_str("</p>\n<p class=\"legend\"><i>Near the median</i>");
        let [high, low] = SHARES.map(|share| 100.0 * share);
        let near = match self.link {
            Some(_) => {
                vec![format!("≥ {high}% of the link"), format!("≥ {low}%"), "less".to_owned()]
            }
            None => vec!["usual".to_owned()],
        };
        for (class, label) in NEAR.iter().zip(near) {
            write!(page, "<span class=\"{class}\">{label}</span>")?;
        }
        page.push_str("<br><i>Worse</i>");
        for (class, step) in WORSE.iter().zip(self.metric.shades) {
            let (sign, bound) = match self.metric.higher_is_better {
                true => ('≤', self.median / step),
                false => ('≥', self.median * step),
            };
            write!(page, "<span class=\"{class}\">{sign} {}</span>", figure(bound))?;
        }
        writeln!(page, "</p>")
    }
}

/// In MB/s, that of the slower host.
fn link_rate(report: &Report, pair: &Pair) -> Option<f64> {
    let of_host = |host: usize| {
        let host = report.hosts[host].report.as_ref()?;
        match pair.transport.as_deref()? {
            "rdma" => Some(striped_megabits(host)),
            // A rank takes one adapter.
            "ofi" => host.fabric.ready().map(|adapter| adapter.megabits).max(),
            "tcp" => Some(host.tcp_megabits),
            _ => None,
        }
    };
    let megabits = of_host(pair.hosts[0])?.min(of_host(pair.hosts[1])?);
    (megabits > 0).then(|| f64::from(megabits) / 8.0)
}

/// Long messages take every port that has at least half the speed of the fastest.
fn striped_megabits(host: &host::Report) -> u32 {
    let rates =
        || host.devices.iter().flat_map(host::Device::usable_ports).map(|port| port.megabits);
    let fastest = rates().max().unwrap_or(0);
    rates().filter(|&rate| 2 * rate >= fastest).sum()
}
