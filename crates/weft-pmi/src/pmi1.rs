//! A rank's end of PMI 1.1, with the commands that Weft's own launcher adds.

use std::io::{self, BufRead, BufReader, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::contacts::Contacts;
use crate::error::PmiError;
use crate::layout::Layout;
use crate::line::{self, Line, escape};
use crate::mapping::{self, Mapping};
use crate::rank_info::RankInfo;
use crate::spawn::Spawn;

/// Hydra and Slurm read lines into buffers of this size, whatever they say of values.
const PORTABLE_LINE: usize = 1024;
/// No value that a rank puts comes near this many pieces.
const MAX_PIECES: usize = 1 << 16;

/// What Weft's launcher says of the job in its first answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extensions {
    pub wants_report: bool,
    pub wants_trace: bool,
    pub stays_on_one_host: bool,
    pub is_fault_tolerant: bool,
}

#[derive(Debug)]
pub(crate) struct Session {
    socket: BufReader<UnixStream>,
    job_name: String,
    max_value_len: usize,
    /// `None` under any other launcher.
    pub extensions: Option<Extensions>,
}

impl Session {
    pub fn open(socket: UnixStream, rank: u32, size: u32) -> Result<(Self, RankInfo), PmiError> {
        let socket = BufReader::new(socket);
        let mut session =
            Self { socket, job_name: String::new(), max_value_len: 0, extensions: None };
        let init_response =
            session.request_ok("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let says = |name| init_response.field(name) == Some("1");
        session.extensions = says("weft").then(|| Extensions {
            wants_report: says("weft_report"),
            wants_trace: says("weft_trace"),
            stays_on_one_host: says("weft_one_host"),
            is_fault_tolerant: says("weft_tolerant"),
        });
        // Weft's launcher has one job on a socket, and needs no name for it.
        let mapping_request = format!("cmd=get key={}", mapping::KEY);
        let requests = [
            ("cmd=get_maxes", "maxes"),
            ("cmd=get_appnum", "appnum"),
            ("cmd=get_universe_size", "universe_size"),
            ("cmd=get_my_kvsname", "my_kvsname"),
            (&*mapping_request, "get_result"),
        ];
        let count = requests.len() - usize::from(session.extensions.is_none());
        let [maxes, appnum, universe, name, mapping] = session.request_all(&requests[..count])?;
        session.max_value_len =
            require_success("cmd=get_maxes", maxes)?.number("vallen_max").unwrap_or(PORTABLE_LINE);
        let name = require_success("cmd=get_my_kvsname", name)?;
        session.job_name = name.field("kvsname").unwrap_or_default().to_owned();
        let mapping = match session.extensions {
            Some(_) => mapping.field("value").and_then(Mapping::parse),
            None => session.get_text(mapping::KEY)?.as_deref().and_then(Mapping::parse),
        };
        let layout = mapping.and_then(|mapping| Layout::new(&mapping, size));
        let rank_info = RankInfo {
            rank,
            size,
            appnum: appnum.number("appnum"),
            universe_size: universe.number("size").filter(|&size| size > 0),
            job_name: session.job_name.clone(),
            local_ranks: layout.as_ref().map(|it| it.ranks_on(it.host_of(rank)).len() as u32),
            layout: layout.map(Arc::new),
        };
        Ok((session, rank_info))
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.get_ref().as_fd()
    }

    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<(), PmiError> {
        // The closing dot tells a reader that it has the last piece.
        let text = line::encode(value) + ".";
        let mut rest = text.as_str();
        for index in 0.. {
            let start =
                format!("cmd=put kvsname={} key={} value=", self.job_name, piece_key(key, index));
            let room = PORTABLE_LINE.saturating_sub(start.len()).min(self.max_value_len);
            let (piece, after) = rest.split_at(room.saturating_sub(8).max(1).min(rest.len()));
            self.request_ok(&(start + piece), "put_result")?;
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        Ok(())
    }

    pub fn fence(&mut self) -> Result<(), PmiError> {
        self.request_ok("cmd=barrier_in", "barrier_out").map(drop)
    }

    pub fn get(&mut self, key: &str) -> Result<Vec<u8>, PmiError> {
        let (mut text, mut index) = (String::new(), 0);
        while !text.ends_with('.') {
            if index == MAX_PIECES || text.len() > line::MAX_LEN {
                return Err(PmiError::Refused(format!("the value of `{key}` has no end")));
            }
            let piece = self.get_text(&piece_key(key, index))?;
            text += &piece.ok_or_else(|| PmiError::Missing(key.to_owned()))?;
            index += 1;
        }
        line::decode(&text[..text.len() - 1]).ok_or_else(|| PmiError::Unexpected {
            request: format!("get {key}"),
            answer: Line(text).excerpt(),
        })
    }

    /// Both requests share one write, and only the fence has an answer.
    pub fn publish_contact(&mut self, contact: &[u8]) -> Result<Vec<Contacts>, PmiError> {
        let request = format!("cmd=weft_contact value={}\ncmd=barrier_in", line::encode(contact));
        self.send(&request, &[])?;
        let answer = self.receive("cmd=barrier_in", "barrier_out")?;
        Ok(contacts_in(&require_success("cmd=barrier_in", answer)?).collect())
    }

    pub fn look_up_contacts(&mut self, rank: u32) -> Result<Contacts, PmiError> {
        let request = format!("cmd=weft_contacts rank={rank}");
        let answer = self.request(&request, "weft_contacts_result")?;
        let contacts = contacts_in(&answer).next();
        contacts.ok_or_else(|| PmiError::Refused(answer.text("msg").unwrap_or_default()))
    }

    pub fn finalize(&mut self) -> Result<(), PmiError> {
        self.request_ok("cmd=finalize", "finalize_ack").map(drop)
    }

    pub fn spawn(&mut self, spawn: &Spawn) -> Result<String, PmiError> {
        let request = format!("cmd=weft_spawn{}", spawn.encode());
        let answer = self.request(&request, "spawn_result")?;
        if answer.succeeded() {
            return Ok(answer.field("kvsname").unwrap_or_default().to_owned());
        }
        Err(PmiError::Refused(answer.text("msg").unwrap_or_default()))
    }

    pub fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<bool, PmiError> {
        let request = format!("cmd=publish_name service={} port={}", escape(service), escape(port));
        Ok(self.request(&request, "publish_result")?.succeeded())
    }

    pub fn unpublish(&mut self, service: &[u8]) -> Result<bool, PmiError> {
        let request = format!("cmd=unpublish_name service={}", escape(service));
        Ok(self.request(&request, "unpublish_result")?.succeeded())
    }

    pub fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>, PmiError> {
        let answer =
            self.request(&format!("cmd=lookup_name service={}", escape(service)), "lookup_result")?;
        Ok(answer.field("port").filter(|_| answer.succeeded()).map(line::unescape))
    }

    pub fn is_grace_period(&mut self) -> bool {
        self.request("cmd=weft_grace", "weft_grace_result").is_ok_and(|answer| answer.succeeded())
    }

    fn get_text(&mut self, key: &str) -> Result<Option<String>, PmiError> {
        let answer =
            self.request(&format!("cmd=get kvsname={} key={key}", self.job_name), "get_result")?;
        let value = answer.field("value").filter(|value| answer.succeeded() && !value.is_empty());
        Ok(value.map(str::to_owned))
    }

    /// Sends one of Weft's commands that have no answer. False if Weft's launcher did not get it.
    pub fn send_extension(&mut self, request: &str, descriptors: &[BorrowedFd]) -> bool {
        self.extensions.is_some() && self.send(request, descriptors).is_ok()
    }

    fn request_ok(&mut self, request: &str, expected: &str) -> Result<Line, PmiError> {
        require_success(request, self.request(request, expected)?)
    }

    /// Takes each request with the command of its answer. Weft's launcher gets them in one write,
    /// which saves round trips to an agent that all the ranks of a host wait for. Slurm's reads one
    /// line at a time. Any answers beyond the requests are empty.
    fn request_all<const N: usize>(
        &mut self,
        requests: &[(&str, &str)],
    ) -> Result<[Line; N], PmiError> {
        let is_pipelined = self.extensions.is_some();
        if is_pipelined {
            self.send(
                &Vec::from_iter(requests.iter().map(|&(request, _)| request)).join("\n"),
                &[],
            )?;
        }
        let mut answers = [const { Line(String::new()) }; N];
        for (answer, (request, expected)) in answers.iter_mut().zip(requests) {
            *answer = match is_pipelined {
                true => self.receive(request, expected)?,
                false => self.request(request, expected)?,
            };
        }
        Ok(answers)
    }

    fn request(&mut self, request: &str, expected: &str) -> Result<Line, PmiError> {
        let max_len = if self.extensions.is_some() { line::MAX_LEN } else { PORTABLE_LINE };
        if request.len() >= max_len {
            return Err(PmiError::Refused(format!(
                "the launcher takes no request over {max_len} bytes"
            )));
        }
        self.send(request, &[])?;
        self.receive(request, expected)
    }

    fn receive(&mut self, request: &str, expected: &str) -> Result<Line, PmiError> {
        let mut bytes = Vec::new();
        self.socket.by_ref().take(line::MAX_LEN as u64).read_until(b'\n', &mut bytes)?;
        if !bytes.ends_with(b"\n") {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let answer = Line::from_bytes(&bytes);
        if answer.field("cmd") == Some(expected) {
            Ok(answer)
        } else {
            Err(unexpected(request, &answer))
        }
    }

    /// One system call for the line, as Slurm needs, and no SIGPIPE for the user's program.
    pub fn send(&mut self, request: &str, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let text = format!("{request}\n");
        let mut rest = text.as_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        while !rest.is_empty() {
            let (socket, data) = (self.socket.get_ref(), [IoSlice::new(rest)]);
            match rustix::net::sendmsg(socket, &data, &mut control, SendFlags::NOSIGNAL) {
                Ok(sent) => {
                    rest = &rest[sent..];
                    control.clear();
                }
                Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}

fn contacts_in(answer: &Line) -> impl Iterator<Item = Contacts> {
    let values = answer.fields().filter(|&(name, _)| name == "contacts");
    values.filter_map(|(_, value)| line::decode(value).map(Contacts))
}

/// `escape` never leaves a `+`, so no other key can be mistaken for a piece.
fn piece_key(key: &str, index: usize) -> String {
    format!("{}+{index}", escape(key))
}

fn require_success(request: &str, answer: Line) -> Result<Line, PmiError> {
    if answer.succeeded() { Ok(answer) } else { Err(unexpected(request, &answer)) }
}

fn unexpected(request: &str, answer: &Line) -> PmiError {
    PmiError::Unexpected { request: Line(request.to_owned()).excerpt(), answer: answer.excerpt() }
}
