//! What every rank of a host must hear, such as deaths.
//!
//! A rank that is stopped reads nothing, and one that starts later has missed some. So notices are
//! kept, and each rank has its place among them.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use weft_pmi::watch::Request;

/// How soon a full socket is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// `K` names a rank.
pub(crate) struct Notices<K> {
    all: Vec<Request>,
    /// How many each rank has been sent.
    places: BTreeMap<K, usize>,
    /// `None` while every rank has been sent all.
    due: Option<Instant>,
}

impl<K: Copy + Ord> Notices<K> {
    pub fn new() -> Self {
        Self { all: Vec::new(), places: BTreeMap::new(), due: None }
    }

    pub fn push(&mut self, notice: Request) {
        self.all.push(notice);
        self.due = Some(Instant::now());
    }

    pub fn add_rank(&mut self, rank: K) {
        self.places.insert(rank, 0);
        self.due = (!self.all.is_empty()).then(Instant::now);
    }

    pub fn remove_rank(&mut self, rank: K) {
        self.places.remove(&rank);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn send<'a>(&mut self, socket_of: impl Fn(K) -> Option<&'a OwnedFd>) {
        if self.due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        for (&rank, place) in &mut self.places {
            let Some(socket) = socket_of(rank) else { continue };
            *place += self.all[*place..].iter().take_while(|it| it.try_send(socket)).count();
            if *place < self.all.len() {
                self.due = Some(Instant::now() + RETRY_INTERVAL);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixDatagram;

    use super::*;

    #[test]
    fn a_rank_that_comes_late_and_does_not_read_misses_nothing() {
        let (near, far) = UnixDatagram::pair().unwrap();
        rustix::net::sockopt::set_socket_send_buffer_size(&near, 16 << 10).unwrap();
        far.set_nonblocking(true).unwrap();
        let (near, mut notices) = (OwnedFd::from(near), Notices::new());
        let sent = Vec::from_iter((0..100).map(Request::QueryState));
        sent.iter().for_each(|notice| notices.push(notice.clone()));
        notices.add_rank(0);
        let (mut heard, mut rounds, mut packet) = (Vec::<Request>::new(), 0, [0; 16]);
        while let Some(due) = notices.deadline() {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            notices.send(|_| Some(&near));
            while let Ok(len) = far.recv(&mut packet) {
                heard.extend(weft_pmi::watch::decode(&packet[..len]));
            }
            rounds += 1;
        }
        assert!(heard == sent && rounds > 1);
    }
}
