//! Makes a finding that only follows from another the evidence for that one.

use crate::finding::{Finding, Level};

const MAX_EVIDENCE: usize = 8;

/// These say only that something else has failed, so any fault accounts for them.
const AFTERMATH: [&str; 3] = ["flushed", "ucx-failed", "nccl-failed"];

/// A finding, with the ids of those that can follow from it.
pub type Cause = (Finding, &'static [&'static str]);

/// The worst come first, and then the surest.
pub fn fold(all: &[Cause]) -> Vec<Finding> {
    let is_explained = |id: &str| all.iter().any(|(_, explains)| explains.contains(&id));
    let roots = all.iter().filter(|(finding, _)| !is_explained(&finding.id));
    let mut findings: Vec<_> = roots.map(|root| with_consequences(root, all)).collect();
    findings.sort_by_key(|finding| (finding.level, finding.confidence));
    let is_aftermath = |finding: &Finding| AFTERMATH.contains(&&*finding.id);
    if findings.iter().any(|finding| finding.is_fault() && !is_aftermath(finding)) {
        for aftermath in Vec::from_iter(findings.extract_if(.., |finding| is_aftermath(finding))) {
            add_evidence(&mut findings[0], &aftermath);
        }
    }
    findings
}

fn with_consequences(root: &Cause, all: &[Cause]) -> Finding {
    let mut folded = Finding { evidence: Vec::new(), ..root.0.clone() };
    let (mut chain, mut next) = (vec![root], 0);
    while let Some(&(finding, explains)) = chain.get(next) {
        add_evidence(&mut folded, finding);
        // What is only a warning by itself is a fault once it has stopped the job.
        if folded.level == Level::Warning {
            folded.level = folded.level.min(finding.level);
        }
        for other in all.iter().filter(|(other, _)| explains.contains(&&*other.id)) {
            if !chain.iter().any(|&known| std::ptr::eq(known, other)) {
                chain.push(other);
            }
        }
        next += 1;
    }
    folded
}

fn add_evidence(to: &mut Finding, from: &Finding) {
    for line in &from.evidence {
        if to.evidence.len() < MAX_EVIDENCE && !to.evidence.contains(line) {
            to.evidence.push(line.clone());
        }
    }
}
