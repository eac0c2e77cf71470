//! The suite's lists of cases.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::build::Build;
use crate::places;

/// The suite's own default.
const LIMIT_SECONDS: u64 = 180;
/// `testlist.cvar` is left out: it runs the same programs again with each of MPICH's algorithms.
const LISTS: &[&str] = &["testlist", "testlist.dtp"];

/// A line of a list.
#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    /// From the top of the suite, such as `threads/rma`.
    pub folder: String,
    pub program: String,
    pub ranks: u32,
    pub arguments: Vec<String>,
    pub limit_seconds: u64,
    pub memory_in_gb: f64,
    pub must_fail: bool,
}

impl Entry {
    /// Whether it tries many datatypes in turn, which takes long.
    pub fn is_sweep(&self) -> bool {
        self.arguments.iter().any(|word| word.starts_with("-testsize="))
    }

    pub fn name(&self) -> String {
        let Entry { folder, program, ranks, arguments, .. } = self;
        format!("{folder}/{program} n={ranks} {}", arguments.join(" ")).trim_end().to_owned()
    }
}

/// Adds the entries of a folder, and of the folders that its lists name.
pub fn read(build: &Build, folder: &str, entries: &mut Vec<Entry>) -> Result<()> {
    for list in LISTS {
        // configure writes some of the lists, and the others stay in the source.
        let in_tree = |top: &Path| Some(top.join(folder).join(list)).filter(|path| path.exists());
        let Some(path) = in_tree(&build.folder).or_else(|| in_tree(&build.source)) else {
            continue;
        };
        for line in places::read(&path)?.lines() {
            let line = line.split('#').next().unwrap_or_default().trim();
            let inner = format!("{folder}/{line}");
            if line.is_empty() {
            } else if build.source.join(&inner).is_dir() {
                read(build, &inner, entries)?;
            } else {
                entries.push(parse(folder, line).with_context(|| format!("in `{inner}`"))?);
            }
        }
    }
    Ok(())
}

fn parse(folder: &str, line: &str) -> Result<Entry> {
    let mut words = line.split_whitespace();
    let mut entry = Entry {
        folder: folder.to_owned(),
        program: words.next().context("no program")?.to_owned(),
        ranks: words.next().context("no rank count")?.parse()?,
        limit_seconds: LIMIT_SECONDS,
        ..Entry::default()
    };
    for word in words {
        match word.split_once('=') {
            Some(("arg", argument)) => entry.arguments.push(argument.to_owned()),
            Some(("timeLimit", seconds)) => entry.limit_seconds = seconds.parse()?,
            Some(("mem", gigabytes)) => entry.memory_in_gb = gigabytes.parse()?,
            Some(("resultTest", "TestStatus" | "TestErrFatal")) => entry.must_fail = true,
            // MPICH's own settings, and a flag of its launcher.
            Some(("env", setting)) if setting.starts_with("MPIR_CVAR_") => {}
            Some(("mpiexecarg", "-disable-auto-cleanup")) => {}
            // `xfail` marks MPICH's own faults, and `strict` what was once beyond the standard.
            // Neither is an excuse for Weft.
            Some(("mpiversion" | "strict" | "xfail", _)) => {}
            // One list has a stray word, which the suite's own runner passes over too.
            None => {}
            _ => bail!("unknown option `{word}`"),
        }
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_line_of_a_test_list() {
        let line = "b 4 arg=-n=3 env=MPIR_CVAR_X=1 timeLimit=9 mem=1.5 resultTest=TestErrFatal";
        let entry = parse("a", line).unwrap();
        assert_eq!(entry.name(), "a/b n=4 -n=3");
        assert_eq!((entry.limit_seconds, entry.memory_in_gb, entry.must_fail), (9, 1.5, true));
        assert!(parse("a", "b 4 novel=1").is_err());
    }
}
