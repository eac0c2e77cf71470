//! The tests of a suite that Weft is not meant to pass: `tests/suites/SUITE-exceptions.txt`.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::places;

/// Reasons, by the first word of a case's name.
#[derive(Default)]
pub struct Exceptions(HashMap<String, String>);

impl Exceptions {
    pub fn extend(&mut self, more: Exceptions) {
        self.0.extend(more.0);
    }

    pub fn reason_for(&self, case: &str) -> Option<&str> {
        self.0.get(case.split(' ').next()?).map(String::as_str)
    }
}

pub fn read(suite: &str, abi: &str) -> Result<Exceptions> {
    let file = places::root().join(format!("tests/suites/{suite}-exceptions.txt"));
    parse(&places::read(&file)?, abi)
}

/// The lines under a heading such as `[abi=standard,openmpi]` hold for those ABIs only.
fn parse(text: &str, abi: &str) -> Result<Exceptions> {
    let (mut reasons, mut applies) = (HashMap::new(), true);
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix("[abi=") {
            applies = heading.trim_end_matches(']').split(',').any(|listed| listed == abi);
            continue;
        }
        let (test, reason) = line.split_once(": ").with_context(|| format!("no reason: {line}"))?;
        if applies {
            reasons.insert(test.to_owned(), reason.to_owned());
        }
    }
    Ok(Exceptions(reasons))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_needs_a_reason_and_covers_one_program() {
        let exceptions = parse("# comment\n\nrma/put: why: because\n[abi=a]\nx/y: z", "b").unwrap();
        assert_eq!(exceptions.reason_for("rma/put n=2"), Some("why: because"));
        assert_eq!(exceptions.reason_for("rma/putfence n=2"), None);
        assert_eq!(exceptions.reason_for("x/y n=2"), None);
        assert_eq!(parse("[abi=a,b]\nx/y: z", "b").unwrap().reason_for("x/y"), Some("z"));
        assert!(parse("rma/put", "b").is_err());
    }
}
