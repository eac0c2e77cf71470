//! What a suite's cases gave when they last ran, so that a long suite can be run in slices.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::places;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record {
    pub passed: bool,
    pub seconds: f64,
    /// If the case is a module of unit tests: how many it held, and how many of those it skipped.
    pub tests: u64,
    pub skips: u64,
}

/// A file that gains one line as each case ends, so a run that is killed loses nothing.
pub struct Results {
    file: File,
    latest: BTreeMap<String, Record>,
}

impl Results {
    pub fn open(path: &Path, resume: bool) -> Result<Results> {
        if !resume {
            fs::write(path, "").with_context(|| format!("cannot write {}", path.display()))?;
        }
        let file = File::options().append(true).create(true).open(path)?;
        let latest = places::read(path)?.lines().filter_map(parse).collect();
        Ok(Results { file, latest })
    }

    pub fn get(&self, name: &str) -> Option<Record> {
        self.latest.get(name).copied()
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, Record)> {
        self.latest.iter().map(|(name, record)| (name.as_str(), *record))
    }

    pub fn add(&mut self, name: &str, record: Record) -> Result<()> {
        let Record { passed, seconds, tests, skips } = record;
        self.latest.insert(name.to_owned(), record);
        let line = format!("{passed}\t{seconds:.2}\t{tests}\t{skips}\t{name}\n");
        Ok(self.file.write_all(line.as_bytes())?)
    }
}

fn parse(line: &str) -> Option<(String, Record)> {
    let mut fields = line.split('\t');
    let record = Record {
        passed: fields.next()?.parse().ok()?,
        seconds: fields.next()?.parse().ok()?,
        tests: fields.next()?.parse().ok()?,
        skips: fields.next()?.parse().ok()?,
    };
    Some((fields.next()?.to_owned(), record))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_outcome_of_a_case_lasts_until_a_fresh_run() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results");
        let pass = Record { passed: true, seconds: 1.5, tests: 7, skips: 2 };
        let mut results = Results::open(&path, true).unwrap();
        results.add("a/b n=2", Record::default()).unwrap();
        results.add("a/b n=2", pass).unwrap();

        assert_eq!(Results::open(&path, true).unwrap().get("a/b n=2"), Some(pass));
        assert_eq!(Results::open(&path, false).unwrap().get("a/b n=2"), None);
    }
}
