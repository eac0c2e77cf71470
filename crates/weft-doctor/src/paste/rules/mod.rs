//! The causes that a report can point to. Each is one [`Rule`] in one of the tables here.

mod cards;
mod connecting;
mod devices;
mod fabrics;
mod folding;
mod installation;
mod listed;
mod resources;
mod running;
mod sockets;

use super::listing::{Device, Port};
use super::{Paste, Software};
use crate::finding::{Advice, Confidence, Finding, Level};

/// In the order in which a job meets them, which is the order of equally sure findings.
const TABLES: [&[Rule]; 8] = [
    installation::RULES,
    listed::RULES,
    devices::RULES,
    fabrics::RULES,
    resources::RULES,
    sockets::RULES,
    connecting::RULES,
    running::RULES,
];

struct Rule {
    /// Rules with one id are ways to the same finding, of which the first that fits is taken.
    id: &'static str,
    level: Level,
    confidence: Confidence,
    summary: &'static str,
    /// One of these phrases or `statuses` must be in the report, unless there are none.
    /// `…` stands for a few
    /// words. A phrase should lie within one line of its message, since logs prefix each line.
    signs: &'static [&'static str],
    /// Of work completions, which every program words differently.
    statuses: &'static [u32],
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
    statuses: &[],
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

/// `measured` are the findings of counters and flow control, which need no rule.
pub(super) fn apply(paste: &Paste, measured: Vec<Finding>) -> Vec<Finding> {
    let mut causes: Vec<folding::Cause> = Vec::new();
    for rule in rules() {
        if causes.iter().all(|(earlier, _)| earlier.id != rule.id)
            && let Some(evidence) = rule.evidence(paste)
        {
            causes.push((rule.finding(paste).seen_all(evidence), rule.explains));
        }
    }
    for finding in measured {
        let finding = Finding { confidence: Some(Confidence::Likely), ..finding };
        causes.push(match &*finding.id {
            "lossy-class" => (for_any_library(paste, finding), &["lost-packets"]),
            _ => (finding, &[]),
        });
    }
    folding::fold(&causes)
}

/// The judgement of a traffic class speaks of Weft's setting.
fn for_any_library(paste: &Paste, finding: Finding) -> Finding {
    let settings = [(Software::Ucx, "UCX_IB_TRAFFIC_CLASS"), (Software::Nccl, "NCCL_IB_TC")];
    let named = settings.iter().filter(|(software, _)| paste.software.contains(software));
    let advice = named.map(|(software, setting)| Advice {
        software: software.name().to_owned(),
        text: format!("takes its class from {setting}"),
    });
    let summary = "RoCE traffic goes outside the lossless class".to_owned();
    Finding { summary, advice: advice.collect(), ..finding }
}

impl Rule {
    fn evidence(&self, paste: &Paste) -> Option<Vec<String>> {
        let status = paste.statuses.iter().find(|(status, _)| self.statuses.contains(status));
        let sign =
            status.map(|(_, seen)| seen.clone()).or_else(|| paste.text.any(self.signs).map(quote));
        if sign.is_none() && !(self.signs.is_empty() && self.statuses.is_empty()) {
            return None;
        }
        Some(sign.into_iter().chain((self.when)(paste)?).collect())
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

    /// Findings that explained each other, however indirectly, would all be left out.
    #[test]
    fn no_finding_follows_from_itself() {
        for rule in rules() {
            let (mut ids, mut next) = (rule.explains.to_vec(), 0);
            while let Some(&id) = ids.get(next) {
                assert_ne!(id, rule.id);
                for further in rules().filter(|other| other.id == id).flat_map(|it| it.explains) {
                    if !ids.contains(further) {
                        ids.push(further);
                    }
                }
                next += 1;
            }
        }
    }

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
                let is_rule = rules().any(|other| other.id == consequence);
                assert!(is_rule, "{id} explains {consequence}, which is no rule");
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
