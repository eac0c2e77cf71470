//! The launcher's own standard streams.
//!
//! They are shared with the user's shell, so they must stay blocking. A thread for each direction
//! keeps a slow reader or an idle terminal from blocking the event loop.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{EventfdFlags, PollFd, PollFlags};
use rustix::io::Errno;

use super::labels::Labels;
use super::lines::Lines;
use super::output_files::OutputFiles;
use super::pattern_files::PatternFiles;
use super::trace::Trace;
use crate::pattern::Origin;
use crate::placement::{HostId, HostTable};
use crate::request::Output;
use crate::system;
use crate::wire::{RankId, Stream};

const TRACE: &str = "the file of --trace";

pub(super) enum ConsoleEvent {
    /// Empty at the end of the input.
    Input(Vec<u8>),
    Written(HostId, usize),
    /// A write to this destination failed. Later output for it is dropped.
    Broken(&'static str, io::Error),
    Closed,
}

enum Text {
    Rank(HostId, RankId, Stream, Vec<u8>),
    Own(Stream, String),
    /// The hosts of a job that is starting, in its order.
    Hosts(Vec<(HostId, String)>),
    Last(String),
}

#[derive(Clone)]
struct Reporter {
    events: Sender<ConsoleEvent>,
    wakeup: Arc<OwnedFd>,
}

impl Reporter {
    fn report(&self, event: ConsoleEvent) {
        let _ = self.events.send(event);
        let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
    }
}

pub(super) struct Console {
    texts: Sender<Text>,
    input_requests: Sender<()>,
    events: Receiver<ConsoleEvent>,
    wakeup: Arc<OwnedFd>,
    has_patterns: bool,
}

impl Console {
    pub fn open(output: &Output, job_size: usize) -> io::Result<Self> {
        let wakeup =
            Arc::new(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (sender, events) = channel();
        let (texts, text_queue) = channel();
        let (input_requests, request_queue) = channel();
        let reporter = Reporter { events: sender, wakeup: wakeup.clone() };
        let writer = Writer::new(output, job_size, reporter.clone())?;
        let note = writer.output_files.as_ref().and_then(OutputFiles::note_on_earlier_run);
        let no_thread = |error| {
            io::Error::other(format!("cannot start a thread: {}", weft_limits::explain(&error)))
        };
        let thread = std::thread::Builder::new;
        thread().spawn(move || writer.run(&text_queue)).map_err(no_thread)?;
        thread().spawn(move || read_input(&request_queue, &reporter)).map_err(no_thread)?;
        let has_patterns = output.files.iter().chain([&output.label]).any(Option::is_some);
        let console = Self { texts, input_requests, events, wakeup, has_patterns };
        note.into_iter().for_each(|note| console.print(note));
        Ok(console)
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.wakeup, PollFlags::IN)
    }

    pub fn take_events(&self) -> Vec<ConsoleEvent> {
        let _ = rustix::io::read(&self.wakeup, &mut [0; 8]);
        self.events.try_iter().collect()
    }

    /// Asks for one [`ConsoleEvent::Input`].
    pub fn request_input(&self) {
        let _ = self.input_requests.send(());
    }

    pub fn forward(&self, host: HostId, rank: RankId, stream: Stream, bytes: Vec<u8>) {
        let _ = self.texts.send(Text::Rank(host, rank, stream, bytes));
    }

    /// Writes a message to standard error.
    pub fn print(&self, line: String) {
        let _ =
            self.texts.send(Text::Own(Stream::Stderr, weft_pmi::printable_message(&line) + "\n"));
    }

    /// Writes a line to standard output.
    pub fn print_result(&self, line: String) {
        let _ = self.texts.send(Text::Own(Stream::Stdout, line + "\n"));
    }

    /// Must come before any output of these hosts.
    pub fn name_hosts(&self, hosts: &[HostId], host_table: &HostTable) {
        if self.has_patterns {
            let named = hosts.iter().map(|&host| (host, host_table.name(host).to_owned()));
            let _ = self.texts.send(Text::Hosts(named.collect()));
        }
    }

    /// Writes all that is held, then `final_message` to standard error, and reports `Closed`.
    pub fn close(&self, final_message: String) {
        let _ = self.texts.send(Text::Last(final_message));
    }
}

fn read_input(requests: &Receiver<()>, reporter: &Reporter) {
    // A read of the terminal from the background then fails, instead of stopping the process.
    system::change_mask(libc::SIG_BLOCK, &[libc::SIGTTIN]);
    let stdin = io::stdin();
    for () in requests {
        let mut bytes = Vec::with_capacity(1 << 16);
        loop {
            match rustix::io::read(&stdin, spare_capacity(&mut bytes)) {
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => {
                    drop(system::wait(&mut [PollFd::new(&stdin, PollFlags::IN)], None))
                }
                // No signal tells a running job that it has been brought to the foreground.
                Err(Errno::IO) if rustix::termios::tcgetpgrp(&stdin).is_ok() => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                Ok(_) | Err(_) => break,
            }
        }
        reporter.report(ConsoleEvent::Input(bytes));
    }
}

struct Sink {
    stream: Stream,
    /// `None` is the launcher itself.
    lines: Lines<Option<RankId>>,
    broken: bool,
    in_mid_line: bool,
}

struct Writer {
    sinks: [Sink; 2],
    shows_output: bool,
    labels: Option<Labels>,
    output_files: Option<OutputFiles>,
    pattern_files: PatternFiles,
    shows_pattern_files: bool,
    /// The number and the name of each, for patterns.
    hosts: HashMap<HostId, (usize, String)>,
    began: Instant,
    trace: Option<Trace>,
    reporter: Reporter,
}

impl Writer {
    fn new(output: &Output, job_size: usize, reporter: Reporter) -> io::Result<Self> {
        let sink = |stream| Sink { stream, lines: Lines::new(), broken: false, in_mid_line: false };
        let named = |path: &Path, error| {
            io::Error::other(format!("cannot create {}: {error}", path.display()))
        };
        let output_files =
            |path: &Path| OutputFiles::create(path, job_size).map_err(|error| named(path, error));
        let trace = |path: &Path| Trace::create(path).map_err(|error| named(path, error));
        Ok(Self {
            sinks: [Stream::Stdout, Stream::Stderr].map(sink),
            shows_output: !output.only_in_folder,
            labels: output.label.clone().map(Labels::new),
            pattern_files: PatternFiles::new(output.files.clone()),
            shows_pattern_files: output.shows_files,
            hosts: HashMap::new(),
            began: Instant::now(),
            output_files: output.folder.as_deref().map(output_files).transpose()?,
            trace: output.trace.as_deref().map(trace).transpose()?,
            reporter,
        })
    }

    fn take(&mut self, host: HostId, rank: RankId, stream: Stream, bytes: &[u8], now: Duration) {
        if stream == Stream::Timeline {
            if let Some(Err(error)) = self.trace.as_mut().map(|trace| trace.add(rank, bytes)) {
                self.trace = None;
                self.reporter.report(ConsoleEvent::Broken(TRACE, error));
            }
            return;
        }
        if let Some(Err(error)) =
            self.output_files.as_mut().map(|output_files| output_files.add(rank, stream, bytes))
        {
            (self.output_files, self.shows_output) = (None, true);
            self.reporter.report(ConsoleEvent::Broken("the folder of --output-filename", error));
        }
        let host = self.hosts.get(&host).map_or((0, ""), |(number, name)| (*number, name));
        let origin = Origin { id: rank, stream, host, elapsed: self.began.elapsed() };
        let labelled = self.labels.as_mut().map(|labels| labels.apply(origin, bytes));
        let shown = labelled.as_deref().unwrap_or(bytes);
        let is_in_file = self.pattern_files.add(origin, shown).unwrap_or_else(|error| {
            self.pattern_files = PatternFiles::default();
            self.reporter.report(ConsoleEvent::Broken("a file for the ranks' output", error));
            false
        });
        if self.shows_output && (self.shows_pattern_files || !is_in_file) {
            self.sinks[stream as usize].lines.push(Some(rank), shown, bytes.len(), now);
        }
    }

    fn run(mut self, texts: &Receiver<Text>) {
        // This clock stops during writes, so that a slow reader does not make open lines time out.
        let mut now = Duration::ZERO;
        loop {
            let deadline = self.sinks.iter().filter_map(|sink| sink.lines.deadline()).min();
            let before = Instant::now();
            let text =
                texts.recv_timeout(deadline.map_or(Duration::MAX, |due| due.saturating_sub(now)));
            now += before.elapsed();
            let mut taken = None;
            match text {
                Ok(Text::Rank(host, rank, stream, bytes)) => {
                    self.take(host, rank, stream, &bytes, now);
                    taken = (!bytes.is_empty()).then_some(ConsoleEvent::Written(host, bytes.len()));
                }
                Ok(Text::Hosts(hosts)) => {
                    for (host, name) in hosts {
                        let number = self.hosts.len();
                        self.hosts.entry(host).or_insert((number, name));
                    }
                }
                Ok(Text::Own(stream, line)) => {
                    self.sinks[stream as usize].lines.push(None, line.as_bytes(), line.len(), now);
                }
                Ok(Text::Last(words)) => return self.finish(&words, now),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for sink in &mut self.sinks {
                let bytes = sink.lines.release(now);
                sink.write(&bytes, &self.reporter);
            }
            taken.into_iter().for_each(|event| self.reporter.report(event));
        }
    }

    fn finish(mut self, final_message: &str, now: Duration) {
        for sink in &mut self.sinks {
            let bytes = sink.lines.finish(now);
            sink.write(&bytes, &self.reporter);
        }
        if let Some(Err(error)) = self.trace.take().map(Trace::finish) {
            self.reporter.report(ConsoleEvent::Broken(TRACE, error));
        }
        if !final_message.is_empty() {
            let stderr = &mut self.sinks[Stream::Stderr as usize];
            let newline = if stderr.in_mid_line { "\n" } else { "" };
            stderr.write(format!("{newline}{final_message}").as_bytes(), &self.reporter);
        }
        self.reporter.report(ConsoleEvent::Closed);
    }
}

impl Sink {
    fn write(&mut self, bytes: &[u8], reporter: &Reporter) {
        if self.broken || bytes.is_empty() {
            return;
        }
        self.in_mid_line = !bytes.ends_with(b"\n");
        let (name, outcome) = match self.stream {
            Stream::Stdout => ("standard output", write_all(io::stdout().as_fd(), bytes)),
            _ => ("standard error", write_all(io::stderr().as_fd(), bytes)),
        };
        if let Err(error) = outcome {
            self.broken = true;
            reporter.report(ConsoleEvent::Broken(name, error));
        }
    }
}

fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            // Whoever shares the descriptor may have made it non-blocking.
            Err(Errno::AGAIN) => system::wait(&mut [PollFd::new(&fd, PollFlags::OUT)], None)?,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
