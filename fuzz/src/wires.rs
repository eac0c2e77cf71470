//! Connections in memory, whose bytes a target can change on the way. No packet leaves the process.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use weft_transport::net::{Interface, Key, Os, Reservation, Set, Socket};

/// One direction of a connection, or a listener's queue.
#[derive(Default)]
struct Wire {
    unread: VecDeque<u8>,
    is_cut: bool,
    /// The reading host, and how it is watching.
    watch: Option<(u8, Set, Key, bool)>,
}

#[derive(Default)]
struct State {
    /// A connection is a pair: first towards the listener, then back.
    wires: Vec<Wire>,
    listeners: Vec<Listening>,
    draws: u64,
}

struct Listening {
    host: u8,
    callers: VecDeque<usize>,
}

#[derive(Clone, Default)]
pub struct Wires(Arc<Mutex<State>>);

impl Wires {
    pub(crate) fn host(&self, number: u8) -> impl Os + use<> {
        Handle { wires: self.clone(), host: number, wire: None }
    }

    /// Changes the unread bytes of a wire. Any number names one.
    pub fn change(&self, which: u8, change: impl FnOnce(&mut VecDeque<u8>)) {
        self.with_wire(which, |wire| change(&mut wire.unread));
    }

    pub fn cut(&self, which: u8) {
        self.with_wire(which, |wire| wire.is_cut = true);
    }

    fn with_wire(&self, which: u8, work: impl FnOnce(&mut Wire)) {
        let wires = &mut self.state().wires;
        if let Some(index) = usize::from(which).checked_rem(wires.len()) {
            work(&mut wires[index]);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

/// A host, its listener, or the end of a connection that reads `wire`.
struct Handle {
    wires: Wires,
    host: u8,
    wire: Option<usize>,
}

impl Handle {
    fn socket(&self, wire: Option<usize>) -> Box<dyn Socket> {
        Box::new(Self { wires: self.wires.clone(), host: self.host, wire })
    }

    fn ip(&self) -> IpAddr {
        [192, 0, 2, self.host].into()
    }
}

impl Os for Handle {
    /// Each host has one process, so every name is free.
    fn reserve(&self, _: u64) -> io::Result<Reservation> {
        Ok(Box::new(()))
    }

    fn is_reserved(&self, _: u64) -> bool {
        false
    }

    fn fd(&self, _: Set) -> BorrowedFd<'_> {
        unreachable!("no target sleeps")
    }

    fn add(&self, _: Set, _: BorrowedFd) -> io::Result<()> {
        Ok(())
    }

    fn ready(&self, wanted: Set, keys: &mut Vec<Key>) {
        let state = self.wires.state();
        keys.clear();
        let is_called = |it: &Listening| it.host == self.host && !it.callers.is_empty();
        if wanted == Set::Control && state.listeners.iter().any(is_called) {
            keys.push(Key::Listener(0));
        }
        for wire in &state.wires {
            if let Some((host, set, key, wants_room)) = wire.watch
                && (host, set) == (self.host, wanted)
                && (wants_room || wire.is_cut || !wire.unread.is_empty())
            {
                keys.push(key);
            }
        }
    }

    fn set_timer(&mut self, _: Duration) {}

    fn clear_timer(&mut self) {}

    fn ring_doorbell(&mut self) {}

    fn clear_doorbell(&mut self) {}

    /// A port is a listener's place in the list, from 1.
    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Socket>, u16)> {
        if address.is_ipv6() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let listeners = &mut self.wires.state().listeners;
        listeners.push(Listening { host: self.host, callers: VecDeque::new() });
        Ok((self.socket(None), listeners.len() as u16))
    }

    fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
        let State { wires, listeners, .. } = &mut *self.wires.state();
        let listener = listeners.get_mut(usize::from(address.port()).wrapping_sub(1));
        listener.ok_or(io::ErrorKind::ConnectionRefused)?.callers.push_back(wires.len());
        wires.extend([Wire::default(), Wire::default()]);
        Ok(self.socket(Some(wires.len() - 1)))
    }

    fn spare_files(&self) -> usize {
        usize::MAX
    }

    fn interfaces(&self) -> io::Result<Vec<Interface>> {
        let name = "eth0".to_owned();
        Ok(vec![Interface { name, ip: self.ip(), prefix_len: 24, speed: 0, is_down: false }])
    }

    fn host_name(&self) -> String {
        format!("node{}", self.host)
    }

    /// Never the same twice, and the same in every run.
    fn random(&self) -> io::Result<[u8; 32]> {
        let draws = &mut self.wires.state().draws;
        *draws += 1;
        Ok(std::array::from_fn(|index| draws.to_le_bytes()[index % 8]))
    }
}

impl Socket for Handle {
    fn peer_ip(&self) -> Option<IpAddr> {
        None
    }

    fn accept(&self) -> io::Result<Box<dyn Socket>> {
        let listeners = &mut self.wires.state().listeners;
        let caller = listeners
            .iter_mut()
            .find(|it| it.host == self.host)
            .and_then(|it| it.callers.pop_front());
        Ok(self.socket(Some(caller.ok_or(io::ErrorKind::WouldBlock)?)))
    }

    fn local_ip(&self) -> Option<IpAddr> {
        Some(self.ip())
    }

    fn send(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let wire = &mut self.wires.state().wires[self.wire.unwrap() ^ 1];
        if wire.is_cut {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        io::Write::write_vectored(&mut wire.unread, parts)
    }

    fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        let wire = &mut self.wires.state().wires[self.wire.unwrap()];
        if wire.is_cut && wire.unread.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        wire.unread.read(into)
    }

    fn shutdown(&self) {
        for wire in self.wire.into_iter().flat_map(|wire| [wire, wire ^ 1]) {
            self.wires.state().wires[wire].is_cut = true;
        }
    }

    fn watch(&mut self, set: Set, key: Key, output: bool) -> io::Result<()> {
        if let Some(wire) = self.wire {
            self.wires.state().wires[wire].watch = Some((self.host, set, key, output));
        }
        Ok(())
    }

    fn unwatch(&mut self) {
        if let Some(wire) = self.wire {
            self.wires.state().wires[wire].watch = None;
        }
    }

    fn set_keepalive(&self, _: bool) {}

    fn segments_received(&self) -> Option<u32> {
        None
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shutdown();
        if let Some(wire) = self.wire {
            self.wires.state().wires[wire].watch = None;
        }
    }
}
