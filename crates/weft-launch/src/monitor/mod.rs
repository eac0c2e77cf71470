//! The monitor, which watches the ranks of one host when another launcher has started them.
//!
//! ```text
//! ranks ── monitor ──┐
//! ranks ── monitor ──┼─ TCP ─> first monitor ── ranks, with rank 0
//! ranks ── monitor ──┘
//! ```
//!
//! A monitor does for its ranks what an agent does under `mpirun`, and the first also does the
//! head's part. A rank starts it, with the socket that the ranks connect to as its standard input.
//! The first has its TCP listener as standard output, and rank 0's standard error.
//! With fault tolerance every monitor has both, and they also keep the job's [`membership`].

mod first;
mod links;
mod membership;
mod other;
mod ranks;
mod survival;
pub(crate) mod wire;

use std::ffi::OsString;
use std::io;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFd;
use weft_limits::Affinity;
use weft_transport::net::Ticket;

use crate::system;
use crate::wire::VERSION;
use first::First;
use links::open_door;
use other::Other;
use ranks::Ranks;
use survival::Survival;
use wire::FOR_MEMBERSHIP;

/// What a monitor does beyond its own host.
trait Role {
    /// Takes a connection, with the byte that says what it is for.
    fn admit(&mut self, _client: TcpStream, _purpose: u8) {}

    fn note_deaths(&mut self, _ranks: Vec<u32>) {}

    /// False once the job needs this monitor no more.
    fn advance(&mut self, ranks: &mut Ranks) -> bool;

    fn interests(&self) -> Vec<PollFd<'_>>;

    fn deadline(&self) -> Option<Instant>;
}

/// Takes the arguments after the flag: the library's version, and a word if this is the first
/// monitor. Returns the exit status.
///
/// # Safety
/// The process must own no descriptor but the standard streams, because it closes all others.
pub unsafe fn serve_as_monitor(arguments: &[OsString]) -> u8 {
    let _ = rustix::thread::set_name(c"weft-monitor");
    // A pipe that the program means to close must not stay open here.
    for descriptor in weft_pmi::open_descriptors() {
        // SAFETY: nothing in this process owns it, and a number that is not open does no harm.
        unsafe { libc::close(descriptor) };
    }
    // The job does not depend on a monitor, so one that fails has nothing to say.
    match arguments {
        [version, first @ ..] if version == VERSION => serve(!first.is_empty()).is_err().into(),
        _ => 1,
    }
}

fn serve(is_first: bool) -> io::Result<()> {
    weft_limits::raise_open_files(weft_limits::MANY_FILES);
    // It has inherited the binding of one rank, which should not bear all of its work.
    let _ = Affinity::ANY.apply();
    let mut ranks = Ranks::new(io::stdin().as_fd().try_clone_to_owned()?)?;
    ranks.serve();
    while ranks.job.is_none() && !ranks.is_empty() {
        system::wait(&mut Vec::from_iter(ranks.interests()), None)?;
        ranks.serve();
    }
    let Some(job) = ranks.job.clone() else { return Ok(()) };
    let decode = |ticket| Ticket::decode(ticket).ok_or(io::ErrorKind::InvalidData);
    let own_ticket = ranks.ticket.take().unwrap_or_else(|| job.ticket.clone());
    let mut clients = open_door(&decode(&own_ticket)?)?;
    let mut role: Box<dyn Role> = match is_first {
        true => Box::new(First::new(&job)?),
        false => Box::new(Other::new(decode(&job.ticket)?)?),
    };
    let mut survival = Survival::new(&job, own_ticket, ranks.host_name())?;
    loop {
        for (client, purpose) in clients.take() {
            match &mut survival {
                Some(survival) if purpose == FOR_MEMBERSHIP => survival.admit(client),
                _ => role.admit(client, purpose),
            }
        }
        if let Some(survival) = &mut survival {
            role.note_deaths(survival.advance(&mut ranks));
        }
        if !role.advance(&mut ranks) || ranks.is_empty() {
            return Ok(());
        }
        let others =
            role.interests().into_iter().chain(survival.iter().flat_map(Survival::interests));
        let mut interests: Vec<_> = ranks.interests().chain(others).collect();
        interests.push(clients.interest());
        let deadlines =
            [role.deadline(), ranks.deadline(), survival.as_ref().map(Survival::deadline)];
        system::wait(&mut interests, deadlines.into_iter().flatten().min())?;
        ranks.serve();
    }
}
