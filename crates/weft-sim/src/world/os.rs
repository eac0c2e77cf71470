//! One process's sockets, behind the seam of `weft-transport`.

use std::io::{self, ErrorKind, IoSlice};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use weft_transport::net::{Interface, Key, Os, Reservation, Set, Socket};

use super::{Seat, World, never_readable};
use crate::site::{address_of, owner_of};

struct Handle(Seat, usize);

struct Name(Seat, u64);

impl Os for Seat {
    fn fd(&self, _: Set) -> BorrowedFd<'_> {
        never_readable(0)
    }

    fn add(&self, _: Set, _: BorrowedFd) -> io::Result<()> {
        Ok(())
    }

    fn ready(&self, set: Set, keys: &mut Vec<Key>) {
        let world = self.world();
        keys.clear();
        keys.extend(world.tcp.ready(world.site.now, self.rank, set));
    }

    fn set_timer(&mut self, delay: Duration) {
        let World { site, tcp, .. } = &mut *self.world();
        tcp.timers.entry(self.rank).or_insert(site.now + delay);
    }

    fn clear_timer(&mut self) {
        self.world().tcp.timers.remove(&self.rank);
    }

    fn ring_doorbell(&mut self) {}

    fn clear_doorbell(&mut self) {}

    fn listen(&self, address: SocketAddr) -> io::Result<(Box<dyn Socket>, u16)> {
        if address.is_ipv6() {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        let World { site, tcp, .. } = &mut *self.world();
        let port = 1024 + self.rank as u16;
        let index = tcp.listen(site, self.host, port);
        Ok((Box::new(Handle(self.clone(), index)), port))
    }

    fn connect(&self, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
        let World { site, tcp, .. } = &mut *self.world();
        let (host, network) = match address.ip() {
            IpAddr::V4(ip) if ip.is_loopback() => (self.host, site.rails),
            IpAddr::V4(ip) => owner_of(ip),
            IpAddr::V6(_) => return Err(ErrorKind::NetworkUnreachable.into()),
        };
        if !site.is_port_up(self.host, network) {
            return Err(ErrorKind::NetworkUnreachable.into());
        }
        let index = tcp.connect(site, [self.host, host], network, address.port());
        Ok(Box::new(Handle(self.clone(), index)))
    }

    fn reserve(&self, name: u64) -> io::Result<Reservation> {
        if !self.world().tcp.reserved.insert((self.host, name)) {
            return Err(ErrorKind::AddrInUse.into());
        }
        Ok(Box::new(Name(self.clone(), name)))
    }

    fn is_reserved(&self, name: u64) -> bool {
        self.world().tcp.reserved.contains(&(self.host, name))
    }

    fn spare_files(&self) -> usize {
        self.world().tcp.spare_files.unwrap_or(usize::MAX)
    }

    /// The rails are faster than the last network, so TCP prefers them.
    fn interfaces(&self) -> io::Result<Vec<Interface>> {
        let rails = self.world().site.rails;
        let interface = |network| Interface {
            name: format!("eth{network}"),
            ip: address_of(self.host, network).into(),
            prefix_len: 16,
            speed: if network < rails { 100_000 } else { 1000 },
            is_down: false,
        };
        Ok((0..=rails).map(interface).collect())
    }

    fn host_name(&self) -> String {
        format!("node{}", self.host)
    }

    fn random(&self) -> io::Result<[u8; 32]> {
        Ok([self.world().site.dice.roll(256) as u8; 32])
    }
}

impl Socket for Handle {
    fn accept(&self) -> io::Result<Box<dyn Socket>> {
        let caller = self.0.world().tcp.accept(self.1);
        Ok(Box::new(Handle(self.0.clone(), caller.ok_or(ErrorKind::WouldBlock)?)))
    }

    fn local_ip(&self) -> Option<IpAddr> {
        Some(address_of(self.0.host, self.0.world().tcp.network_of(self.1)).into())
    }

    fn peer_ip(&self) -> Option<IpAddr> {
        let tcp = &self.0.world().tcp;
        Some(address_of(tcp.peer_of(self.1), tcp.network_of(self.1)).into())
    }

    fn send(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let World { site, tcp, .. } = &mut *self.0.world();
        tcp.send(site, self.1, parts)
    }

    fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        self.0.world().tcp.receive(self.1, into)
    }

    fn shutdown(&self) {
        let World { site, tcp, .. } = &mut *self.0.world();
        tcp.shut(site, self.1);
    }

    fn watch(&mut self, set: Set, key: Key, output: bool) -> io::Result<()> {
        self.0.world().tcp.watch((self.0.rank, self.1), (set, key, output));
        Ok(())
    }

    fn unwatch(&mut self) {
        self.0.world().tcp.watched.remove(&(self.0.rank, self.1));
    }

    fn set_keepalive(&self, is_on: bool) {
        self.0.world().tcp.set_keepalive(self.1, is_on);
    }

    fn segments_received(&self) -> Option<u32> {
        let World { site, tcp, .. } = &mut *self.0.world();
        Some(tcp.segments_received(site, self.1))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.0.world().tcp.reserved.remove(&(self.0.host, self.1));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shutdown();
        self.unwatch();
    }
}
