//! The files of `--output-filename`, laid out as Open MPI 4 has them: `FOLDER/1/rank.07/stdout`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::wire::{RankId, Stream};

pub(super) struct Copies {
    folder: PathBuf,
    /// Of the first job's size, so that a listing has the ranks in order.
    digits: usize,
    begun: HashSet<(RankId, Stream)>,
}

impl Copies {
    pub fn create(folder: &Path, job_size: usize) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            digits: job_size.to_string().len(),
            begun: HashSet::new(),
        })
    }

    /// No file stays open, since a job may have more ranks than the limit on descriptors.
    pub fn add(&mut self, id: RankId, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let width = if id.job == 0 { self.digits } else { 0 };
        let folder = self.folder.join(format!("{}/rank.{:0width$}", id.job + 1, id.rank));
        let path = folder.join(stream.name());
        let mut file = if self.begun.insert((id, stream)) {
            fs::create_dir_all(&folder)?;
            File::create(path)?
        } else {
            File::options().append(true).create(true).open(path)?
        };
        file.write_all(bytes)
    }
}
