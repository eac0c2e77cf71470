//! The files of `-outfile-pattern` and `-errfile-pattern`, which ranks and streams may share.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};

use crate::pattern::{Origin, Pattern};

#[derive(Default)]
pub(super) struct PatternFiles {
    /// For standard output and standard error.
    patterns: [Option<Pattern>; 2],
    begun: HashSet<String>,
}

impl PatternFiles {
    pub fn new(patterns: [Option<Pattern>; 2]) -> Self {
        Self { patterns, begun: HashSet::new() }
    }

    /// False if the stream has no file. None stays open, since a job may have more ranks than the
    /// limit on descriptors.
    pub fn add(&mut self, origin: Origin, bytes: &[u8]) -> io::Result<bool> {
        let Some(pattern) = &self.patterns[origin.stream as usize] else { return Ok(false) };
        let path = pattern.expand(origin);
        let file = match self.begun.insert(path.clone()) {
            true => File::create(&path),
            false => File::options().append(true).create(true).open(&path),
        };
        file.and_then(|mut file| file.write_all(bytes))
            .map_err(|error| io::Error::other(format!("{path}: {error}")))?;
        Ok(true)
    }
}
