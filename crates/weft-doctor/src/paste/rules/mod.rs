//! The causes that a report can point to. Each is one [`Rule`] in one of the tables here.

mod cards;
mod connecting;
mod devices;
mod installation;
mod listed;
mod resources;
mod running;

use super::listing::{Device, Port};
use super::{Paste, Software};
use crate::finding::{Advice, Confidence, Finding, Level};

/// In the order in which a job meets them, which is the order of equally sure findings.
const TABLES: [&[Rule]; 6] = [
    installation::RULES,
    listed::RULES,
    devices::RULES,
    resources::RULES,
    connecting::RULES,
    running::RULES,
];

const MAX_EVIDENCE: usize = 8;

struct Rule {
    /// Rules with one id are ways to the same finding, of which the first that fits is taken.
    id: &'static str,
    level: Level,
    confidence: Confidence,
    summary: &'static str,
    /// One of these phrases must be in the report, unless there are none. `…` stands for a few
    /// words. A phrase should lie within one line of its message, since logs prefix each line.
    signs: &'static [&'static str],
    /// What else must hold. It returns its evidence, or `None` if it does not hold.
    when: fn(&Paste) -> Option<Vec<String>>,
    /// The rules whose signs are only a consequence of this cause.
    explains: &'static [&'static str],
    cause: &'static str,
    /// Whatever the library.
    fix: &'static str,
    advice: &'static [(Software, &'static str)],
    weft: &'static str,
}

/// The fields that most rules leave alone.
const RULE: Rule = Rule {
    id: "",
    level: Level::Fault,
    confidence: Confidence::Likely,
    summary: "",
    signs: &[],
    when: |_| Some(Vec::new()),
    explains: &[],
    cause: "",
    fix: "",
    advice: &[],
    weft: "",
};

fn rules() -> impl Iterator<Item = &'static Rule> {
    TABLES.into_iter().flatten()
}

pub(super) fn apply(paste: &Paste) -> Vec<Finding> {
    let mut fitting: Vec<(&Rule, Vec<String>)> = Vec::new();
    for rule in rules() {
        if fitting.iter().all(|(earlier, _)| earlier.id != rule.id) {
            fitting.extend(rule.evidence(paste).map(|evidence| (rule, evidence)));
        }
    }
    let is_explained = |rule: &Rule| fitting.iter().any(|(by, _)| by.explains.contains(&rule.id));
    let mut findings = Vec::new();
    for (rule, evidence) in fitting.iter().filter(|(rule, _)| !is_explained(rule)) {
        let consequences = fitting.iter().filter(|(other, _)| rule.explains.contains(&other.id));
        // What is only a warning by itself is a fault once it has stopped the job.
        let level = consequences.clone().map(|(other, _)| other.level).fold(rule.level, Level::min);
        let mut lines = Vec::new();
        for line in evidence.iter().chain(consequences.flat_map(|(_, evidence)| evidence)) {
            if lines.len() < MAX_EVIDENCE && !lines.contains(line) {
                lines.push(line.clone());
            }
        }
        findings.push(Finding { level, ..rule.finding(paste) }.seen_all(lines));
    }
    findings.sort_by_key(|finding| (finding.level, finding.confidence));
    findings
}

impl Rule {
    fn evidence(&self, paste: &Paste) -> Option<Vec<String>> {
        let sign = paste.text.any(self.signs);
        if sign.is_none() && !self.signs.is_empty() {
            return None;
        }
        Some(sign.map(quote).into_iter().chain((self.when)(paste)?).collect())
    }

    fn finding(&self, paste: &Paste) -> Finding {
        // With no library named, the reader has to pick.
        let is_wanted = |(software, _): &&(Software, &str)| {
            paste.software.is_empty() || paste.software.contains(software)
        };
        let weft = (Software::Weft, self.weft);
        let advice = self.advice.iter().filter(is_wanted).chain([&weft]).map(|(software, text)| {
            Advice { software: software.name().to_owned(), text: paste.fill_in(text) }
        });
        Finding {
            confidence: Some(self.confidence),
            advice: advice.collect(),
            fix: Some(paste.fill_in(self.fix)).filter(|fix| !fix.is_empty()),
            ..Finding::new(self.level, self.id, self.summary).cause(self.cause)
        }
    }
}

fn quote(phrase: &str) -> String {
    format!("\"{phrase}\"")
}

fn unless_empty(evidence: Vec<String>) -> Option<Vec<String>> {
    (!evidence.is_empty()).then_some(evidence)
}

impl Paste {
    /// Puts in the device, port and GID index, where the listings leave no choice.
    fn fill_in(&self, advice: &str) -> String {
        let active =
            self.ports().filter(|(device, port)| port.is_active() && !device.name.contains(' '));
        let mut choices =
            active.map(|(device, port)| (&device.name, port.number, port.ipv4_gid_index));
        let Some((name, number, index)) =
            choices.next().filter(|&first| choices.all(|other| other == first))
        else {
            return advice.to_owned();
        };
        let fill = |word: &str| {
            let value =
                word.rsplit('=').next().unwrap_or(word).trim_end_matches([',', '.', ';', '`']);
            let filled = match (value, index) {
                ("DEVICE:PORT", _) => format!("{name}:{number}"),
                ("DEVICE", _) => name.clone(),
                ("INDEX", Some(index)) => index.to_string(),
                _ => return word.to_owned(),
            };
            let (before, after) = word.rsplit_once(value).unwrap_or_default();
            format!("{before}{filled}{after}")
        };
        advice.split(' ').map(fill).collect::<Vec<_>>().join(" ")
    }
}

/// Conditions for [`Rule::when`].
impl Paste {
    fn says(&self, phrases: &[&str]) -> Option<Vec<String>> {
        self.text.any(phrases).map(|phrase| vec![quote(phrase)])
    }

    fn device_that(&self, is: &str, test: fn(&Device) -> bool) -> Option<Vec<String>> {
        let devices = self.devices().filter(|device| test(device));
        unless_empty(devices.map(|device| format!("{} {is}", device.name)).collect())
    }

    fn port_that(&self, is: &str, test: impl Fn(&Device, &Port) -> bool) -> Option<Vec<String>> {
        let ports = self.ports().filter(|(device, port)| test(device, port));
        unless_empty(
            ports
                .map(|(device, port)| format!("{} port {} {is}", device.name, port.number))
                .collect(),
        )
    }

    fn has_roce(&self) -> Option<Vec<String>> {
        if self.listings.is_empty() {
            return self.text.mentions_roce().then(|| vec!["the report speaks of RoCE".to_owned()]);
        }
        self.port_that("is active on Ethernet, so it runs RoCE", |device, port| {
            port.is_active_on(super::LinkLayer::Ethernet) && !device.is_iwarp
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_complete() {
        for rule in rules() {
            let id = rule.id;
            assert!(
                [id, rule.summary, rule.cause, rule.weft].iter().all(|text| !text.is_empty()),
                "{id}"
            );
            assert!(
                rule.level == Level::Note || !rule.fix.is_empty() || !rule.advice.is_empty(),
                "{id}"
            );
            for &consequence in rule.explains {
                let mut others = rules().filter(|other| other.id == consequence).peekable();
                assert!(others.peek().is_some(), "{id} explains {consequence}, which is no rule");
                assert!(
                    others.all(|other| !other.explains.contains(&id)),
                    "{id} and {consequence}"
                );
            }
        }
    }

    /// A sign that another rule's sign lies within would name two causes for one message.
    #[test]
    fn no_sign_alone_gives_two_findings() {
        for rule in rules() {
            for sign in rule.signs {
                let findings =
                    super::super::explain(sign.replace('…', "x").as_bytes()).unwrap().findings;
                let ids: Vec<_> = findings.iter().map(|finding| &finding.id).collect();
                assert!(ids.len() <= 1, "{sign} gives {ids:?}");
            }
        }
    }
}
