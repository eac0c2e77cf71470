//! The launcher's end of the protocol, for the ranks of one job on one host. It does no I/O: bytes
//! go in through [`Server::handle_input`], and what to do comes out of [`Server::poll_event`].

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};
use weft_diagnostic::Warning;

use crate::line::{self, Line, escape};
use crate::mapping;
use crate::spawn::Spawn;

/// What every rank of a job is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobFacts {
    pub name: String,
    /// The host of each rank.
    pub hosts: Vec<u32>,
    pub universe_size: Option<u32>,
    pub wants_report: bool,
    pub wants_trace: bool,
    /// Whether this job, and any that it spawns without naming hosts, is on a single host.
    pub stays_on_one_host: bool,
}

/// How far a rank has come, which decides what its exit means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It has not spoken, and may be no MPI program at all.
    #[default]
    Silent,
    Initialized,
    Finalized,
    Aborted,
}

/// Something that the launcher must do.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// Write `line` to the socket of `rank`.
    Reply { rank: u32, line: String },
    /// Take this to whoever sees the whole job.
    Question { rank: u32, question: Question },
}

/// What one host cannot settle alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// The first rank of this host has entered a fence.
    FenceBegun,
    /// The last one has. Once all hosts say so, each needs [`Answer::Fence`] with all their pairs.
    FenceFull(Vec<(String, String)>),
    Abort {
        code: i32,
        message: String,
    },
    Warning(Warning),
    Path {
        peer: u32,
        transport: String,
        detail: String,
    },
    /// Needs [`Answer::Spawn`].
    Spawn(Spawn),
    /// These three need the [`Answer`] of the same name. Their texts stay as they were on the wire.
    Publish {
        service: String,
        port: String,
    },
    Unpublish {
        service: String,
    },
    Lookup {
        service: String,
    },
    /// The rank sent this, which is not PMI, and will get no answer.
    Garbled(String),
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Fence(Vec<(String, String)>),
    /// No fence can be complete any more, so none holds a rank back.
    OpenFences,
    /// The job has been told to end, and its ranks may be checkpointing.
    GracePeriod,
    Spawn {
        rank: u32,
        outcome: Result<(), String>,
    },
    Publish {
        rank: u32,
        done: bool,
    },
    Unpublish {
        rank: u32,
        done: bool,
    },
    Lookup {
        rank: u32,
        port: Option<String>,
    },
}

#[derive(Debug, Default)]
struct Rank {
    appnum: u32,
    phase: Phase,
    in_fence: bool,
    unfinished_line: Vec<u8>,
}

/// Serves the ranks of one job on one host.
#[derive(Debug)]
pub struct Server {
    facts: JobFacts,
    ranks: BTreeMap<u32, Rank>,
    store: HashMap<String, String>,
    /// What the ranks here have put since the last fence.
    fresh: Vec<(String, String)>,
    ranks_in_fence: usize,
    fences_are_open: bool,
    is_grace_period: bool,
    events: VecDeque<Event>,
}

impl Server {
    /// `ranks` lists the ranks on this host, each with the number of its program.
    pub fn new(facts: JobFacts, ranks: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let new_rank = |(rank, appnum)| (rank, Rank { appnum, ..Rank::default() });
        Self {
            store: HashMap::from([(mapping::KEY.to_owned(), mapping::describe(&facts.hosts))]),
            facts,
            ranks: ranks.into_iter().map(new_rank).collect(),
            fresh: Vec::new(),
            ranks_in_fence: 0,
            fences_are_open: false,
            is_grace_period: false,
            events: VecDeque::new(),
        }
    }

    pub fn phase(&self, rank: u32) -> Phase {
        self.ranks.get(&rank).map_or(Phase::Silent, |rank| rank.phase)
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes bytes from the socket of `rank`, cut anywhere.
    pub fn handle_input(&mut self, rank: u32, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let Some(state) = self.ranks.get_mut(&rank) else { return };
            state.unfinished_line.extend_from_slice(piece);
            let too_long = state.unfinished_line.len() > line::LONGEST;
            if too_long || piece.ends_with(b"\n") {
                let line = Line::from_bytes(&std::mem::take(&mut state.unfinished_line));
                if too_long || self.handle_line(rank, &line).is_none() {
                    self.ask(rank, Question::Garbled(line.excerpt()));
                }
            }
        }
    }

    pub fn handle_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Fence(pairs) => {
                self.store.extend(pairs);
                self.ranks_in_fence = 0;
                for (&rank, state) in &mut self.ranks {
                    if std::mem::take(&mut state.in_fence) {
                        let line = "cmd=barrier_out\n".to_owned();
                        self.events.push_back(Event::Reply { rank, line });
                    }
                }
            }
            Answer::GracePeriod => self.is_grace_period = true,
            Answer::OpenFences => {
                self.fences_are_open = true;
                self.handle_answer(Answer::Fence(Vec::new()));
            }
            Answer::Publish { rank, done } => {
                self.reply(rank, &format!("publish_result {}", verdict(done)))
            }
            Answer::Unpublish { rank, done } => {
                self.reply(rank, &format!("unpublish_result {}", verdict(done)))
            }
            Answer::Lookup { rank, port } => {
                let field = port.as_ref().map(|port| format!("port={port} ")).unwrap_or_default();
                self.reply(rank, &format!("lookup_result {field}{}", verdict(port.is_some())));
            }
            Answer::Spawn { rank, outcome: Ok(()) } => self.reply(rank, "spawn_result rc=0"),
            Answer::Spawn { rank, outcome: Err(reason) } => {
                self.reply(rank, &format!("spawn_result rc=-1 msg={}", escape(reason)));
            }
        }
    }

    /// `None` for a line that is not a request.
    fn handle_line(&mut self, rank: u32, line: &Line) -> Option<()> {
        let state = self.ranks.get_mut(&rank)?;
        let answer = match line.field("cmd")? {
            "init" if line.field("pmi_version") == Some("1") => {
                // A script may run one MPI program after another on the same socket.
                state.phase = Phase::Initialized;
                format!(
                    "response_to_init pmi_version=1 pmi_subversion=1 rc=0 weft=1 weft_report={} \
                     weft_trace={} weft_one_host={}",
                    u8::from(self.facts.wants_report),
                    u8::from(self.facts.wants_trace),
                    u8::from(self.facts.stays_on_one_host)
                )
            }
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=-1".to_owned(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024".to_owned(),
            "get_appnum" => format!("appnum appnum={}", state.appnum),
            "get_universe_size" => {
                format!("universe_size size={}", self.facts.universe_size.map_or(-1, i64::from))
            }
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.facts.name),
            "put" => {
                self.fresh.push((line.field("key")?.to_owned(), line.field("value")?.to_owned()));
                "put_result rc=0 msg=success".to_owned()
            }
            "get" => match self.store.get(line.field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=no_such_key".to_owned(),
            },
            "finalize" => {
                state.phase = Phase::Finalized;
                "finalize_ack".to_owned()
            }
            "weft_grace" => format!("weft_grace_result {}", verdict(self.is_grace_period)),
            // Its meaning is in the descriptors that come with it.
            "weft_watch" => return Some(()),
            "barrier_in" if self.fences_are_open => "barrier_out".to_owned(),
            "barrier_in" if !state.in_fence => {
                state.in_fence = true;
                self.enter_fence(rank);
                return Some(());
            }
            command => {
                let question = question(command, line)?;
                if matches!(question, Question::Abort { .. }) {
                    state.phase = Phase::Aborted;
                }
                self.ask(rank, question);
                return Some(());
            }
        };
        self.reply(rank, &answer);
        Some(())
    }

    fn enter_fence(&mut self, rank: u32) {
        self.ranks_in_fence += 1;
        if self.ranks_in_fence == 1 {
            self.ask(rank, Question::FenceBegun);
        }
        if self.ranks_in_fence == self.ranks.len() {
            let pairs = std::mem::take(&mut self.fresh);
            self.ask(rank, Question::FenceFull(pairs));
        }
    }

    fn reply(&mut self, rank: u32, answer: &str) {
        self.events.push_back(Event::Reply { rank, line: format!("cmd={answer}\n") });
    }

    fn ask(&mut self, rank: u32, question: Question) {
        self.events.push_back(Event::Question { rank, question });
    }
}

fn verdict(done: bool) -> &'static str {
    if done { "info=ok rc=0" } else { "info=fail rc=1" }
}

fn question(command: &str, line: &Line) -> Option<Question> {
    let service = || line.field("service").map(str::to_owned);
    Some(match command {
        "abort" => Question::Abort {
            code: line.number("exitcode").unwrap_or(1),
            message: line.text("message").unwrap_or_default(),
        },
        "publish_name" => {
            Question::Publish { service: service()?, port: line.field("port")?.to_owned() }
        }
        "unpublish_name" => Question::Unpublish { service: service()? },
        "lookup_name" => Question::Lookup { service: service()? },
        "weft_warn" => Question::Warning(serde_json::from_str(&line.text("warning")?).ok()?),
        "weft_path" => Question::Path {
            peer: line.number("peer")?,
            transport: line.text("transport")?,
            detail: line.text("detail")?,
        },
        "weft_spawn" => Question::Spawn(Spawn::from_line(line)?),
        _ => return None,
    })
}
