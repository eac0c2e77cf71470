//! The files of `--output-filename`, laid out as Open MPI 4 has them: `FOLDER/1/rank.07/stdout`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::wire::{RankId, Stream};

pub(super) struct OutputFiles {
    folder: PathBuf,
    job_size: usize,
    /// Of the first job's size, so that a listing has the ranks in order.
    digits: usize,
    begun: HashSet<(RankId, Stream)>,
}

impl OutputFiles {
    pub fn create(folder: &Path, job_size: usize) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            job_size,
            digits: job_size.to_string().len(),
            begun: HashSet::new(),
        })
    }

    /// Tells of the ranks' folders that an earlier run has left, and the first job will not replace.
    pub fn note_on_earlier_run(&self) -> Option<String> {
        let entries =
            |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let number = |path: &Path, start: &str| {
            path.file_name()?.to_str()?.strip_prefix(start)?.parse::<u32>().ok()
        };
        let is_stale = |path: &PathBuf| {
            number(path, "rank.").is_some_and(|rank| {
                rank as usize >= self.job_size || *path != self.folder_of(RankId { job: 0, rank })
            })
        };
        let jobs = entries(&self.folder).filter(|job| number(job, "").is_some());
        let stale: Vec<_> = jobs.flat_map(|job| entries(&job)).filter(is_stale).collect();
        let more = match stale.len() {
            0 | 1 => String::new(),
            count => format!(" and {} more such folders", count - 1),
        };
        Some(format!(
            "note: an earlier run's output remains in {}{more}",
            stale.iter().min()?.display()
        ))
    }

    fn folder_of(&self, id: RankId) -> PathBuf {
        let width = if id.job == 0 { self.digits } else { 0 };
        self.folder.join(format!("{}/rank.{:0width$}", id.job + 1, id.rank))
    }

    /// No file stays open, since a job may have more ranks than the limit on descriptors.
    pub fn add(&mut self, id: RankId, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let folder = self.folder_of(id);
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
