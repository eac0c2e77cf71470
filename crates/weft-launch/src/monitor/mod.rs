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

mod first;
mod links;
mod other;
mod ranks;
pub(crate) mod wire;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFd;
use weft_limits::Affinity;
use weft_transport::net::Ticket;

use crate::system;
use crate::wire::VERSION;
use first::First;
use other::Other;
use ranks::Ranks;

/// What a monitor does beyond its own host.
trait Role {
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
    let mut role: Option<Box<dyn Role>> = None;
    loop {
        ranks.serve();
        if let (None, Some(job)) = (&role, &ranks.job) {
            let ticket = Ticket::decode(&job.ticket).ok_or(io::ErrorKind::InvalidData)?;
            role = Some(match is_first {
                true => Box::new(First::new(job, ticket)?),
                false => Box::new(Other::new(ticket)?),
            });
        }
        if !role.as_mut().is_none_or(|role| role.advance(&mut ranks)) || ranks.is_empty() {
            return Ok(());
        }
        let others = role.iter().flat_map(|role| role.interests());
        let mut interests: Vec<_> = ranks.interests().chain(others).collect();
        system::wait(&mut interests, role.as_ref().and_then(|role| role.deadline()))?;
    }
}
