//! The file of `--trace`, in the JSON array form of the Trace Event format, which Perfetto reads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use weft_pmi::watch::{self, Timeline};

use crate::hosts::MAX_RANKS;
use crate::wire::RankId;

/// Times are in microseconds.
#[derive(Serialize)]
#[serde(tag = "ph")]
enum Event<'a> {
    #[serde(rename = "M")]
    Metadata { name: &'a str, pid: usize, args: ProcessName },
    #[serde(rename = "X")]
    Complete {
        name: &'a str,
        pid: usize,
        tid: usize,
        ts: f64,
        dur: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<Polls>,
    },
}

#[derive(Serialize)]
struct ProcessName {
    name: String,
}

/// The calls that one event stands for, where a program polled.
#[derive(Serialize)]
struct Polls {
    calls: u32,
}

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
            let args = ProcessName { name: format!("rank {id}") };
            self.write(&Event::Metadata { name: "process_name", pid: process, args })?;
            self.origins.insert(id, spans.iter().map(|span| span.start).fold(self.began, u64::min));
        }
        let origin = self.origins[&id];
        let micros = |nanos: u64| nanos as f64 / 1e3;
        for span in spans {
            let Some(name) = names.get(usize::from(span.name)) else { continue };
            let event = Event::Complete {
                name,
                pid: process,
                tid: self.number(id, span.thread),
                ts: micros(span.start.saturating_sub(origin)),
                dur: micros(span.nanos),
                args: (span.calls != 1).then_some(Polls { calls: span.calls }),
            };
            self.write(&event)?;
        }
        // The format allows the end to be missing, so the file is of use even if this is killed.
        self.file.flush()
    }

    /// One event a line. Until the first is written, no rank has an origin.
    fn write(&mut self, event: &Event) -> io::Result<()> {
        self.file.write_all(if self.origins.is_empty() { b"\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(&mut self.file, event)?)
    }

    /// The first threads of the first job are numbered in the order of their ranks, from 1.
    fn number(&mut self, id: RankId, thread: u32) -> usize {
        if (id.job, thread) == (0, 0) {
            return id.rank as usize + 1;
        }
        let next = MAX_RANKS as usize + 1 + self.numbers.len();
        *self.numbers.entry((id, thread)).or_insert(next)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.write_all(b"\n]\n")?;
        self.file.flush()
    }
}
