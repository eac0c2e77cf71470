//! The tests of a suite that Weft is not meant to pass: `tests/suites/SUITE-exceptions.txt`.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::places;

/// Reasons, by the first word of a case's name.
#[derive(Default)]
pub struct Exceptions(HashMap<String, String>);

impl Exceptions {
    pub fn reason_for(&self, case: &str) -> Option<&str> {
        self.0.get(case.split(' ').next()?).map(String::as_str)
    }
}

pub fn read(suite: &str) -> Result<Exceptions> {
    parse(&places::read(&places::root().join(format!("tests/suites/{suite}-exceptions.txt")))?)
}

fn parse(text: &str) -> Result<Exceptions> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let entry = |line: &str| {
        let (test, reason) = line.split_once(": ").with_context(|| format!("no reason: {line}"))?;
        Ok((test.to_owned(), reason.to_owned()))
    };
    lines.map(entry).collect::<Result<_>>().map(Exceptions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_needs_a_reason_and_covers_one_program() {
        let exceptions = parse("# comment\n\nrma/put: why: because\n").unwrap();
        assert_eq!(exceptions.reason_for("rma/put n=2"), Some("why: because"));
        assert_eq!(exceptions.reason_for("rma/putfence n=2"), None);
        assert!(parse("rma/put").is_err());
    }
}
