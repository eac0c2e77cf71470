//! Makes a device's slow calls off the caller's thread, which holds the engine's lock.
//!
//! Those on queue pairs are firmware commands, for which a host's ranks wait in turn. On RoCE,
//! connecting one or making an address handle also waits for ARP: seconds, if the neighbour is down.
//! So each neighbour has a queue. One thread stays for the life of the device, and others help while
//! it is busy.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::net::Ipv6Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::background::in_background;
use crate::error::{Error, Result};
use crate::seam::{AddressAttributes, Event};

/// So many neighbours must be silent at once to delay another.
const MOST_THREADS: usize = 16;

/// A helper ends once it has had no work for this long.
const LINGER: Duration = Duration::from_secs(1);

/// The local port, our GID's index and the peer's GID, for a call that may wait for ARP.
type Neighbour = Option<(u8, (u8, Ipv6Addr))>;

type Call = Box<dyn FnOnce() -> Result<()> + Send>;
type Report = Box<dyn FnOnce(Result<()>) -> Option<Event> + Send>;

pub struct Connector(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    /// Readable while there are outcomes.
    eventfd: OwnedFd,
}

#[derive(Default)]
struct State {
    /// A neighbour has an entry exactly while it is `unserved` or has a thread.
    queues: HashMap<Neighbour, VecDeque<(Call, Report)>>,
    unserved: VecDeque<Neighbour>,
    outcomes: VecDeque<(Report, Result<()>)>,
    threads: usize,
    is_closed: bool,
}

impl Connector {
    pub fn new() -> Result<Self> {
        let eventfd = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)
            .map_err(|errno| Error { verb: "eventfd", errno: errno.raw_os_error() })?;
        Ok(Self(Arc::new(Shared { state: Mutex::default(), has_work: Condvar::new(), eventfd })))
    }

    /// Queues a call that may wait for the neighbour at `to`. `next_event` later has `report` turn
    /// its outcome into an event.
    pub fn start(
        &self,
        to: Option<&AddressAttributes>,
        call: impl FnOnce() -> Result<()> + Send + 'static,
        report: impl FnOnce(Result<()>) -> Option<Event> + Send + 'static,
    ) -> Result<()> {
        let (neighbour, request) = (
            to.and_then(|to| Some((to.port, to.grh?))),
            (Box::new(call) as _, Box::new(report) as _),
        );
        let State { queues, unserved, threads, .. } = &mut *self.0.state();
        let wants_thread = *threads <= queues.len() && *threads < MOST_THREADS;
        match queues.entry(neighbour) {
            Entry::Occupied(queue) => queue.into_mut().push_back(request),
            Entry::Vacant(vacant) => {
                let shared = self.0.clone();
                match wants_thread.then(|| in_background("weft-connect", move || shared.serve())) {
                    Some(Ok(_)) => *threads += 1,
                    Some(Err(error)) if *threads == 0 => return Err(error),
                    _ => {}
                }
                vacant.insert([request].into());
                unserved.push_back(neighbour);
                self.0.has_work.notify_one();
            }
        }
        Ok(())
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.eventfd.as_fd()
    }

    pub fn next_event(&self) -> Option<Event> {
        let mut state = self.0.state();
        loop {
            let (report, outcome) = state.outcomes.pop_front()?;
            if state.outcomes.is_empty() {
                let _ = rustix::io::read(&self.0.eventfd, &mut [0; 8]);
            }
            if let Some(event) = report(outcome) {
                return Some(event);
            }
        }
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        let mut state = self.0.state();
        // The requests may hold the device's context.
        *state = State { threads: state.threads, is_closed: true, ..State::default() };
        self.0.has_work.notify_all();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        let (mut state, mut has_lingered) = (self.state(), false);
        loop {
            if let Some(neighbour) = state.unserved.pop_front() {
                (state, has_lingered) = (self.serve_neighbour(state, neighbour), false);
            } else if state.threads > 1 && has_lingered || state.is_closed {
                state.threads -= 1;
                return;
            } else if state.threads > 1 {
                let waited = self.has_work.wait_timeout(state, LINGER);
                (state, has_lingered) = (waited.unwrap_or_else(PoisonError::into_inner).0, true);
            } else {
                state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    fn serve_neighbour<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        neighbour: Neighbour,
    ) -> MutexGuard<'a, State> {
        while let Some((call, report)) =
            state.queues.get_mut(&neighbour).and_then(VecDeque::pop_front)
        {
            drop(state);
            let outcome = call();
            state = self.state();
            let State { queues, outcomes, .. } = &mut *state;
            outcomes.push_back((report, outcome));
            // The others have waited for the same answer, and would each wait as long again.
            if outcome.is_err_and(|error| error.errno == libc::ETIMEDOUT)
                && let Some(queue) = queues.get_mut(&neighbour)
            {
                outcomes.extend(queue.drain(..).map(|(_, report)| (report, outcome)));
            }
            let _ = rustix::io::write(&self.eventfd, &1u64.to_ne_bytes());
        }
        state.queues.remove(&neighbour);
        state
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc;

    use rustix::event::{PollFd, PollFlags, poll};

    use super::*;

    const LIMIT: Duration = Duration::from_secs(20);

    fn address(host: u128) -> AddressAttributes {
        let grh = Some((0, host.into()));
        AddressAttributes { port: 1, remote_lid: 0, grh, service_level: 0, traffic_class: 0 }
    }

    /// Starts a call that blocks until the test sends its result.
    fn start(connector: &Connector, number: u32, host: u128) -> mpsc::Sender<Result<()>> {
        let (result, awaited) = mpsc::channel();
        let report = move |outcome| match outcome {
            Ok(()) => Some(Event::Connected(number)),
            Err(error) => Some(Event::ConnectionFailed(number, error)),
        };
        connector
            .start(Some(&address(host)), move || awaited.recv().unwrap_or(Ok(())), report)
            .unwrap();
        result
    }

    fn is_readable(connector: &Connector, limit: Duration) -> bool {
        let (fd, limit) = (connector.fd(), limit.try_into().unwrap());
        poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&limit)) == Ok(1)
    }

    fn await_event(connector: &Connector) -> Option<Event> {
        assert!(is_readable(connector, LIMIT));
        connector.next_event()
    }

    #[test]
    fn a_silent_neighbour_blocks_neither_the_caller_nor_other_neighbours() {
        let connector = Connector::new().unwrap();
        let silent: Vec<_> = (0..128).map(|number| start(&connector, number, 1)).collect();
        let healthy = start(&connector, 200, 2);
        assert_eq!(connector.0.state().threads, 2);
        healthy.send(Ok(())).unwrap();
        assert_eq!(await_event(&connector), Some(Event::Connected(200)));
        assert!(!is_readable(&connector, Duration::ZERO));

        let timeout = Error { verb: "ibv_modify_qp to RTR", errno: libc::ETIMEDOUT };
        silent[0].send(Err(timeout)).unwrap();
        for number in 0..128 {
            assert_eq!(await_event(&connector), Some(Event::ConnectionFailed(number, timeout)));
        }
        assert!(!is_readable(&connector, Duration::ZERO));
    }

    #[test]
    fn calls_in_turn_share_one_thread_and_a_burst_has_few() {
        let connector = Connector::new().unwrap();
        let (seen, threads) = mpsc::channel();
        for host in 0..50 {
            let seen = seen.clone();
            let call = move || {
                seen.send(std::thread::current().id()).unwrap();
                Ok(())
            };
            connector.start(Some(&address(host)), call, |_| None).unwrap();
            assert_eq!(await_event(&connector), None);
        }
        assert_eq!(threads.try_iter().collect::<HashSet<_>>().len(), 1);

        let burst: Vec<_> =
            (0..100).map(|number| start(&connector, number, number.into())).collect();
        assert_eq!(connector.0.state().threads, MOST_THREADS);
        drop(burst);
        assert!((0..100).all(|_| await_event(&connector).is_some()));
    }
}
