//! One thing that the doctor has to say, and how it reads.

use std::fmt;

use console::{Term, style};
use serde::{Deserialize, Serialize};
use weft_pmi::printable;

use crate::words::count;

const MAX_EVIDENCE: usize = 12;

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Jobs fail, or go without the RDMA hardware that is there.
    Fault,
    /// Jobs run, but may be slow, or fail with some peers.
    Warning,
    /// Nothing is wrong.
    Note,
}

/// The surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Certain,
    Likely,
    Possible,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The kind of finding, for scripts.
    pub id: String,
    pub level: Level,
    pub summary: String,
    pub evidence: Vec<String>,
    pub cause: Option<String>,
    pub fix: Option<String>,
    /// For a pasted report: how sure the cause is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
    /// For a pasted report: what to do in each library.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub software: String,
    pub text: String,
}

impl Finding {
    pub(crate) fn new(level: Level, id: &str, summary: impl Into<String>) -> Self {
        Self {
            id: id.to_owned(),
            level,
            summary: summary.into(),
            evidence: Vec::new(),
            cause: None,
            fix: None,
            confidence: None,
            advice: Vec::new(),
        }
    }

    pub(crate) fn seen(self, evidence: impl Into<String>) -> Self {
        self.seen_all([evidence.into()])
    }

    pub(crate) fn seen_all(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(crate) fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    pub(crate) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn is_fault(&self) -> bool {
        self.level == Level::Fault
    }

    /// What stands below the summary, as labels and texts.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&str, &str)> {
        let evidence = self.evidence.iter().take(MAX_EVIDENCE).map(|line| ("seen", line.as_str()));
        let more = (self.evidence.len() > MAX_EVIDENCE)
            .then_some(("seen", "and more, which --json lists"));
        let advice = self.advice.iter().map(|advice| (&*advice.software, &*advice.text));
        evidence
            .chain(more)
            .chain(self.cause.as_deref().map(|cause| ("cause", cause)))
            .chain(self.confidence.map(|confidence| ("how sure", confidence.meaning())))
            .chain(self.fix.as_deref().map(|fix| ("fix", fix)))
            .chain(advice)
    }
}

impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fault => "fault",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl Confidence {
    fn meaning(self) -> &'static str {
        match self {
            Self::Certain => "certain: the report says so itself",
            Self::Likely => "likely: this is the usual cause of these signs",
            Self::Possible => "possible: other causes give the same signs",
        }
    }
}

/// Colours and wraps only for a terminal, so that a script finds each text on one line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = style(self.level.name()).bold();
        let level = match self.level {
            Level::Fault => level.red(),
            Level::Warning => level.yellow(),
            Level::Note => level,
        };
        writeln!(f, "{level}: {}", printable(&self.summary))?;
        let width = Term::stdout().size_checked().map_or(usize::MAX, |size| size.1.max(40).into());
        for (label, text) in self.rows() {
            let first = format!("  {label:9} ");
            let options = textwrap::Options::new(width)
                .initial_indent(&first)
                .subsequent_indent("            ")
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
                .break_words(false);
            let lines: Vec<_> = text.lines().map(printable).collect();
            writeln!(f, "{}", textwrap::fill(&lines.join("\n"), options))?;
        }
        Ok(())
    }
}

/// Joins findings that differ only in their evidence, and puts the worst first.
pub(crate) fn merge(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for new in findings {
        let is_alike = |old: &&mut Finding| {
            (old.level, &old.summary, &old.cause, &old.fix)
                == (new.level, &new.summary, &new.cause, &new.fix)
        };
        match merged.iter_mut().find(is_alike) {
            Some(old) => old.evidence.extend(new.evidence),
            None => merged.push(new),
        }
    }
    merged.sort_by_key(|finding| finding.level);
    merged
}

/// Such as `1 fault, 2 warnings`.
pub(crate) fn tally(findings: &[Finding]) -> String {
    let at = |level| findings.iter().filter(|finding| finding.level == level).count();
    match (at(Level::Fault), at(Level::Warning)) {
        (0, 0) => "no fault found".to_owned(),
        (0, warnings) => format!("no fault found, {}", count(warnings, "warning")),
        (faults, 0) => count(faults, "fault"),
        (faults, warnings) => format!("{}, {}", count(faults, "fault"), count(warnings, "warning")),
    }
}

/// The end of every report.
pub(crate) fn write_all(f: &mut fmt::Formatter, findings: &[Finding]) -> fmt::Result {
    findings.iter().try_for_each(|finding| write!(f, "\n{finding}"))?;
    writeln!(f, "\n{}", tally(findings))
}
