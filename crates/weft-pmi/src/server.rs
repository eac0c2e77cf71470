//! The launcher's end of the protocol, for the ranks of one job on one host. It does no I/O: bytes
//! go in through [`Server::handle_input`], and what to do comes out of [`Server::poll_event`].

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};
use weft_diagnostic::Warning;

use crate::contacts::{Contacts, ContactsId};
use crate::layout::Layout;
use crate::line::{self, Line, escape};
use crate::mapping;
use crate::spawn::Spawn;

/// A job's contacts go to each rank with the end of their fence if they are no more than this, and
/// otherwise only those of its own host.
const MAX_UNASKED_BYTES: usize = 16 << 10;

/// What every rank of a job is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobInfo {
    pub name: String,
    pub layout: Layout,
    pub universe_size: Option<u32>,
    pub wants_report: bool,
    pub wants_trace: bool,
    /// Whether this job, and any that it spawns without naming hosts, is on a single host.
    pub stays_on_one_host: bool,
    /// `WEFT_FAULT_TOLERANCE`.
    pub is_fault_tolerant: bool,
}

/// How far a rank has come, which decides what its exit means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It has not sent `init`, and may be no MPI program at all.
    #[default]
    Uninitialized,
    Initialized,
    Finalized,
    Aborted,
}

/// Something that the launcher must do.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// Write `line`, which may be several, to the socket of `rank`.
    Reply { rank: u32, line: String },
    /// Pass this to the head.
    Upcall { rank: u32, upcall: Upcall },
}

/// A request that one host's server cannot complete, and passes up to the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Upcall {
    /// The first rank of this host has entered a fence.
    FenceEntered,
    /// The last one has. Once all hosts say so, each needs [`Response::Fence`] with all their pairs.
    /// A job's only host needs none, and has gone on.
    FenceLocallyComplete(Vec<(String, String)>),
    /// Comes just before that, if the ranks have published contacts that other hosts may need.
    Contacts(ContactsId, Contacts),
    /// Needs [`Response::Contacts`]. A host asks for each at most once.
    FetchContacts(ContactsId),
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
    /// Needs [`Response::Spawn`].
    Spawn(Spawn),
    /// These three need the [`Response`] of the same name. Their texts stay as they were on the wire.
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
    Malformed(String),
}

/// The answer to a [`Upcall`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Response {
    Fence(Vec<(String, String)>),
    Contacts(Vec<(ContactsId, Contacts)>),
    /// The head is out of reach for good. This implies [`Response::ReleaseFences`].
    Detached,
    /// No fence can complete any more, so every fence returns at once.
    ReleaseFences,
    /// The job has been told to end, and its ranks may be checkpointing.
    GracePeriod,
    Spawn {
        rank: u32,
        /// With the name of the new job.
        outcome: Result<String, String>,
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
    /// No fence waits for it, and it cannot join the job again.
    has_left: bool,
    /// What it has published since the last fence.
    contact: Option<Vec<u8>>,
    unfinished_line: Vec<u8>,
}

/// Serves the ranks of one job on one host.
#[derive(Debug)]
pub struct Server {
    info: JobInfo,
    ranks: BTreeMap<u32, Rank>,
    kvs: HashMap<String, String>,
    /// What the ranks here have put since the last fence.
    uncommitted: Vec<(String, String)>,
    ranks_in_fence: usize,
    ranks_that_left: usize,
    /// All ranks here are in the fence, which waits for other hosts.
    is_fence_complete: bool,
    /// How many fences all ranks here have entered.
    fences: u32,
    /// This host's contacts, once it has any.
    own: Option<ContactsId>,
    /// By host, as they go to a rank. All are from the fence of `own`.
    contacts: HashMap<u32, String>,
    /// The ranks that wait for each host's contacts.
    fetches: HashMap<u32, Vec<u32>>,
    is_detached: bool,
    /// The paths that the head has been told of, by the host at their other end.
    paths: HashSet<(u32, String, String)>,
    fences_are_released: bool,
    is_grace_period: bool,
    events: VecDeque<Event>,
}

impl Server {
    /// `ranks` lists the ranks on this host, each with the number of its program.
    pub fn new(info: JobInfo, ranks: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let new_rank = |(rank, appnum)| (rank, Rank { appnum, ..Rank::default() });
        Self {
            kvs: HashMap::from([(mapping::KEY.to_owned(), info.layout.mapping().to_string())]),
            info,
            ranks: ranks.into_iter().map(new_rank).collect(),
            uncommitted: Vec::new(),
            ranks_in_fence: 0,
            ranks_that_left: 0,
            is_fence_complete: false,
            fences: 0,
            own: None,
            contacts: HashMap::new(),
            fetches: HashMap::new(),
            is_detached: false,
            paths: HashSet::new(),
            fences_are_released: false,
            is_grace_period: false,
            events: VecDeque::new(),
        }
    }

    pub fn phase(&self, rank: u32) -> Phase {
        self.ranks.get(&rank).map_or(Phase::Uninitialized, |rank| rank.phase)
    }

    /// Lets every fence complete without `rank`.
    pub fn leave(&mut self, rank: u32) {
        let Some(state) = self.ranks.get_mut(&rank).filter(|state| !state.has_left) else { return };
        (state.has_left, state.contact) = (true, None);
        self.ranks_in_fence -= usize::from(std::mem::take(&mut state.in_fence));
        self.ranks_that_left += 1;
        self.check_fence(rank);
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes bytes from the socket of `rank`, cut anywhere.
    pub fn handle_input(&mut self, rank: u32, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let Some(state) = self.ranks.get_mut(&rank) else { return };
            state.unfinished_line.extend_from_slice(piece);
            let too_long = state.unfinished_line.len() > line::MAX_LEN;
            if too_long || piece.ends_with(b"\n") {
                let line = Line::from_bytes(&std::mem::take(&mut state.unfinished_line));
                if too_long || self.handle_line(rank, &line).is_none() {
                    self.push_upcall(rank, Upcall::Malformed(line.excerpt()));
                }
            }
        }
    }

    pub fn handle_response(&mut self, answer: Response) {
        match answer {
            Response::Fence(pairs) => {
                self.kvs.extend(pairs);
                (self.ranks_in_fence, self.is_fence_complete) = (0, false);
                let unasked = self.unasked_contacts();
                for (&rank, state) in &mut self.ranks {
                    if std::mem::take(&mut state.in_fence) {
                        let contacts = if state.contact.take().is_some() { &*unasked } else { "" };
                        let line = format!("cmd=barrier_out{contacts}\n");
                        self.events.push_back(Event::Reply { rank, line });
                    }
                }
            }
            Response::Contacts(all) => {
                for (id, contacts) in all {
                    if self.own.is_some_and(|own| own.fence == id.fence) {
                        self.contacts.insert(id.host, line::encode(&contacts.0));
                        self.end_fetch(id.host);
                    }
                }
            }
            Response::Detached => {
                self.is_detached = true;
                Vec::from_iter(self.fetches.keys().copied())
                    .into_iter()
                    .for_each(|host| self.end_fetch(host));
                self.handle_response(Response::ReleaseFences);
            }
            Response::GracePeriod => self.is_grace_period = true,
            Response::ReleaseFences => {
                self.fences_are_released = true;
                self.handle_response(Response::Fence(Vec::new()));
            }
            Response::Publish { rank, done } => {
                self.reply(rank, &format!("publish_result {}", result_fields(done)))
            }
            Response::Unpublish { rank, done } => {
                self.reply(rank, &format!("unpublish_result {}", result_fields(done)))
            }
            Response::Lookup { rank, port } => {
                let field = port.as_ref().map(|port| format!("port={port} ")).unwrap_or_default();
                self.reply(
                    rank,
                    &format!("lookup_result {field}{}", result_fields(port.is_some())),
                );
            }
            Response::Spawn { rank, outcome: Ok(name) } => {
                self.reply(rank, &format!("spawn_result rc=0 kvsname={name}"))
            }
            Response::Spawn { rank, outcome: Err(reason) } => {
                self.reply(rank, &format!("spawn_result rc=-1 msg={}", escape(reason)));
            }
        }
    }

    /// `None` for a line that is not a request.
    fn handle_line(&mut self, rank: u32, line: &Line) -> Option<()> {
        let state = self.ranks.get_mut(&rank)?;
        let answer = match line.field("cmd")? {
            "init" if line.field("pmi_version") == Some("1") && !state.has_left => {
                // A script may run one MPI program after another on the same socket.
                state.phase = Phase::Initialized;
                format!(
                    "response_to_init pmi_version=1 pmi_subversion=1 rc=0 weft=1 weft_report={} \
                     weft_trace={} weft_one_host={} weft_tolerant={}",
                    u8::from(self.info.wants_report),
                    u8::from(self.info.wants_trace),
                    u8::from(self.info.stays_on_one_host),
                    u8::from(self.info.is_fault_tolerant)
                )
            }
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=-1".to_owned(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024".to_owned(),
            "get_appnum" => format!("appnum appnum={}", state.appnum),
            "get_universe_size" => {
                format!("universe_size size={}", self.info.universe_size.map_or(-1, i64::from))
            }
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.info.name),
            "put" => {
                self.uncommitted
                    .push((line.field("key")?.to_owned(), line.field("value")?.to_owned()));
                "put_result rc=0 msg=success".to_owned()
            }
            "get" => match self.kvs.get(line.field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=no_such_key".to_owned(),
            },
            "weft_contact" | "barrier_in" if state.has_left => return Some(()),
            "weft_contact" => {
                state.contact = Some(line::decode(line.field("value")?)?);
                return Some(());
            }
            "weft_contacts" => {
                let wanted = line.number("rank").filter(|&it| it < self.info.layout.size())?;
                self.look_up(rank, self.info.layout.host_of(wanted));
                return Some(());
            }
            "finalize" => {
                state.phase = Phase::Finalized;
                "finalize_ack".to_owned()
            }
            "weft_grace" => format!("weft_grace_result {}", result_fields(self.is_grace_period)),
            // Its meaning is in the descriptors that come with it.
            "weft_watch" => return Some(()),
            "barrier_in" if self.fences_are_released => "barrier_out".to_owned(),
            "barrier_in" if !state.in_fence => {
                state.in_fence = true;
                self.enter_fence(rank);
                return Some(());
            }
            command => {
                let upcall = parse_upcall(command, line)?;
                match &upcall {
                    Upcall::Abort { .. } => state.phase = Phase::Aborted,
                    Upcall::Path { peer, transport, detail } => {
                        let host = self.info.layout.host_of(*peer);
                        if !self.paths.insert((host, transport.clone(), detail.clone())) {
                            return Some(());
                        }
                    }
                    _ => {}
                }
                self.push_upcall(rank, upcall);
                return Some(());
            }
        };
        self.reply(rank, &answer);
        Some(())
    }

    fn enter_fence(&mut self, rank: u32) {
        self.ranks_in_fence += 1;
        if self.ranks_in_fence == 1 {
            self.push_upcall(rank, Upcall::FenceEntered);
        }
        self.check_fence(rank);
    }

    /// `rank` is any rank of this host.
    fn check_fence(&mut self, rank: u32) {
        let are_all_in = self.ranks_in_fence + self.ranks_that_left == self.ranks.len();
        if are_all_in && self.ranks_in_fence > 0 && !self.is_fence_complete {
            self.is_fence_complete = true;
            self.fences = self.fences.wrapping_add(1);
            self.gather_contacts(rank);
            let pairs = std::mem::take(&mut self.uncommitted);
            if self.info.layout.hosts() == 1 {
                self.push_upcall(rank, Upcall::FenceLocallyComplete(Vec::new()));
                self.handle_response(Response::Fence(pairs));
            } else {
                self.push_upcall(rank, Upcall::FenceLocallyComplete(pairs));
            }
        }
    }

    /// New contacts replace all earlier ones. `rank` is any rank of this host.
    fn gather_contacts(&mut self, rank: u32) {
        let published =
            self.ranks.iter().filter_map(|(&rank, it)| Some((rank, it.contact.as_ref()?)));
        let contacts = Contacts::new(published);
        if contacts.size() == 0 {
            return;
        }
        let id = ContactsId { fence: self.fences, host: self.info.layout.host_of(rank) };
        self.own = Some(id);
        self.contacts = HashMap::from([(id.host, line::encode(&contacts.0))]);
        self.fetches.clear();
        if self.info.layout.hosts() > 1 {
            self.push_upcall(rank, Upcall::Contacts(id, contacts));
        }
    }

    /// The fields that spare a rank its first look-ups.
    fn unasked_contacts(&self) -> String {
        let are_few = self.contacts.values().map(String::len).sum::<usize>() <= MAX_UNASKED_BYTES;
        let is_wanted =
            |&(&host, _): &(&u32, _)| are_few || self.own.is_some_and(|it| it.host == host);
        self.contacts
            .iter()
            .filter(is_wanted)
            .map(|(_, text)| format!(" contacts={text}"))
            .collect()
    }

    /// The first rank to ask for a host's contacts has them fetched for all.
    fn look_up(&mut self, rank: u32, host: u32) {
        let waiting = self.fetches.entry(host).or_default();
        waiting.push(rank);
        let is_first = waiting.len() == 1;
        match self.own.filter(|_| !self.is_detached && !self.contacts.contains_key(&host)) {
            Some(own) if is_first => {
                self.push_upcall(rank, Upcall::FetchContacts(ContactsId { host, ..own }))
            }
            Some(_) => {}
            None => self.end_fetch(host),
        }
    }

    fn end_fetch(&mut self, host: u32) {
        let Some(waiting) = self.fetches.remove(&host) else { return };
        let why = if self.is_detached { "mpirun has gone" } else { "it was never published" };
        let answer = match self.contacts.get(&host) {
            Some(text) => format!("weft_contacts_result rc=0 contacts={text}"),
            None => format!("weft_contacts_result rc=-1 msg={}", escape(why)),
        };
        waiting.into_iter().for_each(|rank| self.reply(rank, &answer));
    }

    /// The answers to pipelined requests share one write, so that the rank wakes once.
    fn reply(&mut self, rank: u32, answer: &str) {
        let line = format!("cmd={answer}\n");
        match self.events.back_mut() {
            Some(Event::Reply { rank: last, line: lines }) if *last == rank => *lines += &line,
            _ => self.events.push_back(Event::Reply { rank, line }),
        }
    }

    fn push_upcall(&mut self, rank: u32, upcall: Upcall) {
        self.events.push_back(Event::Upcall { rank, upcall });
    }
}

fn result_fields(done: bool) -> &'static str {
    if done { "info=ok rc=0" } else { "info=fail rc=1" }
}

fn parse_upcall(command: &str, line: &Line) -> Option<Upcall> {
    let service = || line.field("service").map(str::to_owned);
    Some(match command {
        "abort" => Upcall::Abort {
            code: line.number("exitcode").unwrap_or(1),
            message: line.text("message").unwrap_or_default(),
        },
        "publish_name" => {
            Upcall::Publish { service: service()?, port: line.field("port")?.to_owned() }
        }
        "unpublish_name" => Upcall::Unpublish { service: service()? },
        "lookup_name" => Upcall::Lookup { service: service()? },
        "weft_warn" => Upcall::Warning(serde_json::from_str(&line.text("warning")?).ok()?),
        "weft_path" => Upcall::Path {
            peer: line.number("peer")?,
            transport: line.text("transport")?,
            detail: line.text("detail")?,
        },
        "weft_spawn" => Upcall::Spawn(Spawn::from_line(line)?),
        _ => return None,
    })
}
