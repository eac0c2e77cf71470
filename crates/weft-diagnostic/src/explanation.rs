//! The layout of every message: what happened, and then labelled lines of evidence and advice.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Label {
    Lost,
    Tried,
    Skipped,
    Cause,
    Effect,
    Note,
    Fix,
    Extent,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Explanation {
    pub summary: String,
    pub details: Vec<(Label, String)>,
}

impl Explanation {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), details: Vec::new() }
    }

    pub fn with(self, label: Label, text: impl Into<String>) -> Self {
        self.with_each(label, [text.into()])
    }

    pub fn with_each(mut self, label: Label, texts: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(texts.into_iter().map(|text| (label, text)));
        self
    }

    /// Adds `inner` as a line that starts with `prefix`, followed by its own details.
    pub fn with_nested(self, label: Label, prefix: &str, inner: &Self) -> Self {
        let mut outer = self.with(label, format!("{prefix}{}", inner.summary));
        outer.details.extend_from_slice(&inner.details);
        outer
    }

    /// Makes this the reason for `consequence`.
    pub fn explaining(&self, consequence: impl fmt::Display) -> Self {
        Self { summary: format!("{consequence}: {}", self.summary), details: self.details.clone() }
    }

    pub fn has(&self, label: Label) -> bool {
        self.details.iter().any(|(other, _)| *other == label)
    }
}

impl<T: Into<String>> From<T> for Explanation {
    fn from(summary: T) -> Self {
        Self::new(summary)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.summary)?;
        self.details.iter().try_for_each(|(label, text)| {
            write!(f, "\n  {:<8} {text}", format!("{label:?}").to_lowercase())
        })
    }
}

#[test]
fn details_line_up_and_survive_nesting() {
    let refusal = Explanation::new("no memory").with(Label::Fix, "raise the limit");
    let search = Explanation::new("no path works").with_nested(Label::Tried, "card0: ", &refusal);
    assert_eq!(
        search.explaining("TCP is used").to_string(),
        "TCP is used: no path works\n  tried    card0: no memory\n  fix      raise the limit"
    );
}
