//! Connects queue pairs off the caller's thread, which holds the engine's lock.
//!
//! `ibv_modify_qp` is a firmware command, and on RoCE it also waits for ARP: seconds, if the
//! neighbour is down. So each neighbour has a queue, and a thread for as long as that has work.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::net::Ipv6Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::event::{EventfdFlags, eventfd};

use super::background::in_background;
use crate::error::{Error, Result};
use crate::seam::{Event, PathAttributes};

/// The local port, and the GIDs if the path has a GRH.
type Neighbour = (u8, Option<(u8, Ipv6Addr)>);

/// Takes a queue pair `Q` to RTS.
type MakeReady<Q> = dyn Fn(&Q, &PathAttributes) -> Result<()> + Send + Sync;

pub struct Connector<Q>(Arc<Shared<Q>>);

struct Shared<Q> {
    make_ready: Box<MakeReady<Q>>,
    state: Mutex<State<Q>>,
    /// Readable while there are outcomes.
    eventfd: OwnedFd,
}

struct State<Q> {
    /// A neighbour has an entry exactly while it has a thread.
    queues: HashMap<Neighbour, VecDeque<Request<Q>>>,
    outcomes: VecDeque<(Request<Q>, Result<()>)>,
}

struct Request<Q> {
    /// Once the queue pair is destroyed its number may be reused, so the request is dropped.
    pair: Weak<Q>,
    number: u32,
    path: PathAttributes,
}

impl<Q: Send + Sync + 'static> Connector<Q> {
    pub fn new(make_ready: Box<MakeReady<Q>>) -> Result<Self> {
        let eventfd = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)
            .map_err(|errno| Error { verb: "eventfd", errno: errno.raw_os_error() })?;
        let state = Mutex::new(State { queues: HashMap::new(), outcomes: VecDeque::new() });
        Ok(Self(Arc::new(Shared { make_ready, state, eventfd })))
    }

    /// See [`Device::connect`](crate::Device::connect).
    pub fn connect(&self, pair: &Arc<Q>, number: u32, path: PathAttributes) -> Result<()> {
        let request = Request { pair: Arc::downgrade(pair), number, path };
        let neighbour = (path.port, path.grh);
        match self.0.state().queues.entry(neighbour) {
            Entry::Occupied(queue) => queue.into_mut().push_back(request),
            Entry::Vacant(vacant) => {
                let shared = self.0.clone();
                in_background("weft-connect", move || shared.serve(neighbour))?;
                vacant.insert([request].into());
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
            let (Request { pair, number, .. }, outcome) = state.outcomes.pop_front()?;
            if state.outcomes.is_empty() {
                let _ = rustix::io::read(&self.0.eventfd, &mut [0; 8]);
            }
            match outcome {
                _ if pair.strong_count() == 0 => {}
                Ok(()) => return Some(Event::Connected(number)),
                Err(error) => return Some(Event::ConnectionFailed(number, error)),
            }
        }
    }
}

impl<Q> Shared<Q> {
    fn state(&self) -> MutexGuard<'_, State<Q>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, neighbour: Neighbour) {
        while let Some(request) = self.next_request(neighbour) {
            let Some(pair) = request.pair.upgrade() else { continue };
            let outcome = (self.make_ready)(&pair, &request.path);
            drop(pair);
            let State { queues, outcomes } = &mut *self.state();
            outcomes.push_back((request, outcome));
            // The others have waited for the same answer, and would each wait as long again.
            if outcome.is_err_and(|error| error.errno == libc::ETIMEDOUT)
                && let Some(queue) = queues.get_mut(&neighbour)
            {
                outcomes.extend(queue.drain(..).map(|request| (request, outcome)));
            }
            let _ = rustix::io::write(&self.eventfd, &1u64.to_ne_bytes());
        }
    }

    fn next_request(&self, neighbour: Neighbour) -> Option<Request<Q>> {
        let queues = &mut self.state().queues;
        let request = queues.get_mut(&neighbour)?.pop_front();
        if request.is_none() {
            queues.remove(&neighbour);
        }
        request
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, poll};

    use super::*;
    use crate::seam::ReadDepths;

    /// A queue pair whose `ibv_modify_qp` blocks until the test sends its result.
    type Pair = Mutex<mpsc::Receiver<Result<()>>>;

    const LIMIT: Duration = Duration::from_secs(20);

    fn connector() -> Connector<Pair> {
        Connector::new(Box::new(|pair: &Pair, _: &_| {
            pair.lock().unwrap().recv_timeout(LIMIT).unwrap()
        }))
        .unwrap()
    }

    fn start(
        connector: &Connector<Pair>,
        number: u32,
        host: u128,
    ) -> (Arc<Pair>, mpsc::Sender<Result<()>>) {
        let (result, pair) = mpsc::channel();
        let pair = Arc::new(Mutex::new(pair));
        let path = PathAttributes {
            port: 1,
            remote_lid: 0,
            remote_number: number,
            grh: Some((0, host.into())),
            mtu: 1024,
            send_psn: 0,
            receive_psn: 0,
            depths: ReadDepths { outgoing: 1, incoming: 1 },
            service_level: 0,
            traffic_class: 0,
            ack_timeout: 18,
        };
        connector.connect(&pair, number, path).unwrap();
        (pair, result)
    }

    fn is_readable(connector: &Connector<Pair>, limit: Duration) -> bool {
        let (fd, limit) = (connector.fd(), limit.try_into().unwrap());
        poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&limit)) == Ok(1)
    }

    fn await_event(connector: &Connector<Pair>) -> Option<Event> {
        assert!(is_readable(connector, LIMIT));
        connector.next_event()
    }

    #[test]
    fn a_silent_neighbour_blocks_neither_the_caller_nor_other_neighbours() {
        let connector = connector();
        let silent: Vec<_> = (0..128).map(|number| start(&connector, number, 1)).collect();
        let healthy = start(&connector, 200, 2);
        assert_eq!(connector.0.state().queues.len(), 2, "one thread for each neighbour");
        healthy.1.send(Ok(())).unwrap();
        assert_eq!(await_event(&connector), Some(Event::Connected(200)));
        assert!(!is_readable(&connector, Duration::ZERO));

        let timeout = Error { verb: "ibv_modify_qp to RTR", errno: libc::ETIMEDOUT };
        silent[0].1.send(Err(timeout)).unwrap();
        for number in 0..128 {
            assert_eq!(await_event(&connector), Some(Event::ConnectionFailed(number, timeout)));
        }
        assert!(!is_readable(&connector, Duration::ZERO));
    }

    #[test]
    fn a_destroyed_queue_pair_gives_no_event() {
        let connector = connector();
        let [first, queued, last] = [0, 1, 2].map(|number| start(&connector, number, 1));
        drop(queued);
        first.1.send(Ok(())).unwrap();
        assert!(is_readable(&connector, LIMIT));
        drop(first);
        assert_eq!(connector.next_event(), None);
        last.1.send(Ok(())).unwrap();
        assert_eq!(await_event(&connector), Some(Event::Connected(2)));
    }
}
