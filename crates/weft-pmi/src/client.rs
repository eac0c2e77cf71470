//! A rank's end of the protocol.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::fs::FileType;
use rustix::io::{Errno, FdFlags};
use rustix::net::SendFlags;

use crate::line::{self, Line, escape};
use crate::mapping::{self, Mapping};
use crate::spawn::Spawn;

/// Hydra and Slurm read lines into buffers of this size, whatever they say of values.
const PORTABLE_LINE: usize = 1024;

/// Why a rank could not get what it needed from its launcher.
#[derive(Debug, thiserror::Error)]
pub enum PmiError {
    #[error("the launcher set {name} to `{value}`, which is not usable")]
    Variable { name: &'static str, value: String },
    #[error(
        "{evidence} says that this process is one of several, but it has no channel to its \
         launcher: {fix}"
    )]
    NoChannel { evidence: String, fix: &'static str },
    #[error("lost the connection to the launcher: {0}")]
    Lost(#[from] io::Error),
    #[error("the launcher answered `{answer}` to `{request}`")]
    Unexpected { request: String, answer: String },
    #[error("no rank has published `{0}`")]
    Missing(String),
    #[error("{0}")]
    Refused(String),
}

/// A rank's connection to its launcher.
#[derive(Debug)]
pub struct Client {
    socket: BufReader<UnixStream>,
    rank: u32,
    size: u32,
    appnum: Option<u32>,
    universe_size: Option<u32>,
    job_name: String,
    mapping: Option<Mapping>,
    longest_value: usize,
    launcher_is_weft: bool,
    wants_report: bool,
    stays_on_one_host: bool,
    warned: HashSet<String>,
}

impl Client {
    /// Greets the launcher that started this process. `None` if there is none.
    pub fn from_env() -> Result<Option<Client>, PmiError> {
        let Some(socket) = inherited_socket()? else {
            return refuse_lonely_start().map(|()| None);
        };
        let (rank, size) = (variable("PMI_RANK")?, variable("PMI_SIZE")?);
        if rank >= size {
            return Err(PmiError::Variable { name: "PMI_RANK", value: rank.to_string() });
        }
        Self::over(socket, rank, size).map(Some)
    }

    /// Greets the launcher at the other end of `socket`.
    pub fn over(socket: UnixStream, rank: u32, size: u32) -> Result<Client, PmiError> {
        let mut client = Client {
            socket: BufReader::new(socket),
            rank,
            size,
            appnum: None,
            universe_size: None,
            job_name: String::new(),
            mapping: None,
            longest_value: 0,
            launcher_is_weft: false,
            wants_report: false,
            stays_on_one_host: false,
            warned: HashSet::new(),
        };
        let greeting =
            client.demand("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        client.launcher_is_weft = greeting.field("weft").is_some();
        client.wants_report = greeting.field("weft_report") == Some("1");
        client.stays_on_one_host = greeting.field("weft_one_host") == Some("1");
        client.longest_value =
            client.demand("cmd=get_maxes", "maxes")?.number("vallen_max").unwrap_or(PORTABLE_LINE);
        client.appnum = client.ask("cmd=get_appnum", "appnum")?.number("appnum");
        let universe = client.ask("cmd=get_universe_size", "universe_size")?;
        client.universe_size = universe.number("size").filter(|&size| size > 0);
        let name = client.demand("cmd=get_my_kvsname", "my_kvsname")?;
        client.job_name = name.field("kvsname").unwrap_or_default().to_owned();
        client.mapping = client.get_text(mapping::KEY)?.as_deref().and_then(Mapping::parse);
        Ok(client)
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    /// Which of the job's programs this rank runs.
    pub fn appnum(&self) -> Option<u32> {
        self.appnum
    }

    pub fn universe_size(&self) -> Option<u32> {
        self.universe_size
    }

    pub fn job_name(&self) -> &str {
        &self.job_name
    }

    /// A number that is equal for the ranks which the launcher put on one host.
    pub fn host_of(&self, rank: u32) -> Option<u32> {
        self.mapping.as_ref().filter(|_| rank < self.size)?.host_of(rank)
    }

    pub fn host_count(&self) -> Option<u32> {
        Some(self.mapping.as_ref()?.host_count(self.size))
    }

    /// Publishes `value`, which every rank can get after the next fence. Keys are shared by the
    /// whole job, and other launchers take none longer than about 55 bytes.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<(), PmiError> {
        // The closing dot tells a reader that it has the last piece.
        let text = line::to_hex(value) + ".";
        let mut rest = text.as_str();
        for index in 0.. {
            let start =
                format!("cmd=put kvsname={} key={} value=", self.job_name, piece_key(key, index));
            let room = PORTABLE_LINE.saturating_sub(start.len()).min(self.longest_value);
            let (piece, after) = rest.split_at(room.saturating_sub(8).max(1).min(rest.len()));
            self.demand(&(start + piece), "put_result")?;
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Waits until every rank of the job has called this.
    pub fn fence(&mut self) -> Result<(), PmiError> {
        self.demand("cmd=barrier_in", "barrier_out").map(drop)
    }

    pub fn get(&mut self, key: &str) -> Result<Vec<u8>, PmiError> {
        let (mut text, mut index) = (String::new(), 0);
        while !text.ends_with('.') {
            let piece = self.get_text(&piece_key(key, index))?;
            text += &piece.ok_or_else(|| PmiError::Missing(key.to_owned()))?;
            index += 1;
        }
        line::from_hex(&text[..text.len() - 1]).ok_or_else(|| PmiError::Unexpected {
            request: format!("get {key}"),
            answer: Line(text).excerpt(),
        })
    }

    /// Tells the launcher that this rank's exit will be an orderly one.
    pub fn finalize(&mut self) -> Result<(), PmiError> {
        self.demand("cmd=finalize", "finalize_ack").map(drop)
    }

    /// Asks the launcher to end the job with the exit status `code`. The caller should then exit.
    /// An empty `message` stands for a plain `MPI_Abort`.
    pub fn abort(&mut self, code: i32, message: &str) {
        let request = format!("cmd=abort exitcode={code}");
        if !self.tell_weft(&format!("{request} message={}", escape(message))) {
            if !message.is_empty() {
                print_line(&format!("error: rank {}: {message}", self.rank));
            }
            let _ = self.send(&request);
        }
    }

    /// Shows the user a warning. Weft's launcher shows equal texts once a job.
    pub fn warn(&mut self, text: &str) {
        if self.warned.insert(text.to_owned())
            && !self.tell_weft(&format!("cmd=weft_warn text={}", escape(text)))
        {
            print_line(&format!("warning: {text}"));
        }
    }

    /// Whether the job was started with `mpirun --report`.
    pub fn wants_report(&self) -> bool {
        self.wants_report
    }

    /// Tells `mpirun --report` how this rank reached another.
    pub fn report_path(&mut self, peer_rank: u32, transport: &str, detail: &str) {
        let (transport, detail) = (escape(transport), escape(detail));
        self.tell_weft(&format!(
            "cmd=weft_path peer={peer_rank} transport={transport} detail={detail}"
        ));
    }

    /// Whether the launcher takes [`Client::spawn`].
    pub fn can_spawn(&self) -> bool {
        self.launcher_is_weft
    }

    /// Whether a job that is spawned without naming hosts is sure to be on this one.
    pub fn spawns_on_this_host(&self) -> bool {
        self.stays_on_one_host
    }

    /// Starts a new job, and waits until all its processes exist.
    pub fn spawn(&mut self, spawn: &Spawn) -> Result<(), PmiError> {
        let request = format!("cmd=weft_spawn{}", spawn.encode());
        if !self.can_spawn() {
            return Err(PmiError::Refused("the launcher is not Weft's".to_owned()));
        }
        let answer = self.ask(&request, "spawn_result")?;
        if answer.succeeded() {
            return Ok(());
        }
        Err(PmiError::Refused(answer.text("msg").unwrap_or_default()))
    }

    /// Enters a name in the launcher's table. False if it refuses, as it does for a name in use.
    pub fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<bool, PmiError> {
        let request = format!("cmd=publish_name service={} port={}", escape(service), escape(port));
        Ok(self.ask(&request, "publish_result")?.succeeded())
    }

    /// False if the name is not in the table.
    pub fn unpublish(&mut self, service: &[u8]) -> Result<bool, PmiError> {
        let request = format!("cmd=unpublish_name service={}", escape(service));
        Ok(self.ask(&request, "unpublish_result")?.succeeded())
    }

    pub fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>, PmiError> {
        let answer =
            self.ask(&format!("cmd=lookup_name service={}", escape(service)), "lookup_result")?;
        Ok(answer.field("port").filter(|_| answer.succeeded()).and_then(line::unescape))
    }

    fn get_text(&mut self, key: &str) -> Result<Option<String>, PmiError> {
        let answer =
            self.ask(&format!("cmd=get kvsname={} key={key}", self.job_name), "get_result")?;
        let value = answer.field("value").filter(|value| answer.succeeded() && !value.is_empty());
        Ok(value.map(str::to_owned))
    }

    /// Sends a command that has no answer. False if Weft's launcher did not get it.
    fn tell_weft(&mut self, request: &str) -> bool {
        self.launcher_is_weft && self.send(request).is_ok()
    }

    fn demand(&mut self, request: &str, expected: &str) -> Result<Line, PmiError> {
        let answer = self.ask(request, expected)?;
        if answer.succeeded() { Ok(answer) } else { Err(unexpected(request, &answer)) }
    }

    fn ask(&mut self, request: &str, expected: &str) -> Result<Line, PmiError> {
        let longest = if self.launcher_is_weft { line::LONGEST } else { PORTABLE_LINE };
        if request.len() >= longest {
            return Err(PmiError::Refused(format!(
                "the launcher takes no request over {longest} bytes"
            )));
        }
        self.send(request)?;
        let mut bytes = Vec::new();
        self.socket.by_ref().take(line::LONGEST as u64).read_until(b'\n', &mut bytes)?;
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
    fn send(&mut self, request: &str) -> io::Result<()> {
        let text = format!("{request}\n");
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match rustix::net::send(self.socket.get_ref(), rest, SendFlags::NOSIGNAL) {
                Ok(sent) => rest = &rest[sent..],
                Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}

/// `escape` never leaves a `+`, so no other key can be mistaken for a piece.
fn piece_key(key: &str, index: usize) -> String {
    format!("{}+{index}", escape(key))
}

fn unexpected(request: &str, answer: &Line) -> PmiError {
    PmiError::Unexpected { request: Line(request.to_owned()).excerpt(), answer: answer.excerpt() }
}

/// One write, so that the lines of several ranks do not mix.
fn print_line(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

fn variable(name: &'static str) -> Result<u32, PmiError> {
    let value = std::env::var(name).unwrap_or_default();
    let number = value.parse().ok().filter(|&number| number <= i32::MAX as u32);
    number.ok_or(PmiError::Variable { name, value })
}

/// A copy of the socket that `PMI_FD` names, if it is still open.
fn inherited_socket() -> Result<Option<UnixStream>, PmiError> {
    if std::env::var_os("PMI_FD").is_none_or(|value| value.is_empty()) {
        return Ok(None);
    }
    // SAFETY: the number is not negative, and the launcher gave this descriptor to the MPI
    // library. If a wrapper closed it, `fstat` fails and nothing else is done with it.
    let inherited = unsafe { BorrowedFd::borrow_raw(variable("PMI_FD")? as RawFd) };
    let kind = rustix::fs::fstat(inherited).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if kind != Ok(FileType::Socket) {
        return Ok(None);
    }
    // A program that this rank starts must not speak in its name.
    rustix::io::fcntl_setfd(inherited, FdFlags::CLOEXEC).map_err(io::Error::from)?;
    let socket = UnixStream::from(inherited.try_clone_to_owned()?);
    socket.set_nonblocking(false)?;
    Ok(Some(socket))
}

/// N processes that each believe they are the whole job compute wrong answers without a word.
fn refuse_lonely_start() -> Result<(), PmiError> {
    let signs = [
        ("PMI_SIZE", "whatever started it must keep the descriptor PMI_FD open"),
        ("OMPI_COMM_WORLD_SIZE", "start it with Weft's mpirun"),
        ("SLURM_STEP_NUM_TASKS", "add --mpi=pmi2 to srun"),
    ];
    // The innermost launcher decides: a one-rank mpirun may run inside a wider step.
    match signs.into_iter().find_map(|(name, fix)| Some((name, variable(name).ok()?, fix))) {
        Some((name, size, fix)) if size > 1 => {
            Err(PmiError::NoChannel { evidence: format!("{name}={size}"), fix })
        }
        _ => Ok(()),
    }
}
