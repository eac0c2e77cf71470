//! The file of `--trace`, in the JSON array form of the Trace Event format, which Perfetto reads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use weft_pmi::watch::{self, Timeline};

use crate::hosts::MOST_RANKS;
use crate::wire::RankId;

pub(super) struct Trace {
    file: BufWriter<File>,
    /// The nanoseconds since 1970 at which the job began.
    began: u64,
    /// The same for each rank, or earlier if its host's clock is behind.
    origins: HashMap<RankId, u64>,
    /// Viewers take processes and threads to have numbers from one series, as in Linux.
    numbers: HashMap<(RankId, u32), usize>,
}

impl Trace {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(b"[")?;
        let began = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Ok(Self { file, began, origins: HashMap::new(), numbers: HashMap::new() })
    }

    pub fn add(&mut self, id: RankId, packet: &[u8]) -> io::Result<()> {
        let Some(Timeline { names, spans }) = watch::decode(packet) else { return Ok(()) };
        let process = self.number(id, 0);
        if !self.origins.contains_key(&id) {
            let comma = if self.origins.is_empty() { "" } else { "," };
            write!(
                self.file,
                r#"{comma}
{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":"rank {id}"}}}}"#
            )?;
            self.origins.insert(id, spans.iter().map(|span| span.start).fold(self.began, u64::min));
        }
        let origin = self.origins[&id];
        let is_plain =
            |name: &&String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        for span in spans {
            let Some(name) = names.get(usize::from(span.name)).filter(is_plain) else { continue };
            let (start, length) = (Micros(span.start.saturating_sub(origin)), Micros(span.nanos));
            let thread = self.number(id, span.thread);
            write!(
                self.file,
                r#",
{{"ph":"X","name":"{name}","pid":{process},"tid":{thread},"ts":{start},"dur":{length}"#
            )?;
            match span.calls {
                1 => write!(self.file, "}}")?,
                calls => write!(self.file, r#","args":{{"calls":{calls}}}}}"#)?,
            }
        }
        // The format allows the end to be missing, so the file is of use even if this is killed.
        self.file.flush()
    }

    /// The first threads of the first job are numbered in the order of their ranks, from 1.
    fn number(&mut self, id: RankId, thread: u32) -> usize {
        if (id.job, thread) == (0, 0) {
            return id.rank as usize + 1;
        }
        let next = MOST_RANKS as usize + 1 + self.numbers.len();
        *self.numbers.entry((id, thread)).or_insert(next)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.write_all(b"\n]\n")?;
        self.file.flush()
    }
}

struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
