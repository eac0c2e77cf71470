//! Device events, time limits, and the end of connections.

use std::time::{Duration, Instant};

use weft_verbs::{Device, Event};

use super::orders::drop_in_background;
use super::{ConnectionEvent, Rail};
use crate::link::Events;
use crate::rdma::connection::{ConnectionError, State};
use crate::rdma::datagram::DatagramPort;
use crate::rdma::timer::Timer;

/// Not every device reports the last completion of a queue pair in the error state.
const LINGER: Duration = Duration::from_secs(1);

/// The same while a new connection waits for the room.
const SHORT_LINGER: Duration = Duration::from_millis(10);

/// Connections outlive a short flap. After a longer one they are failed without waiting for an
/// error, because a device whose own cable is pulled may never report one.
const FLAP_LIMIT: Duration = Duration::from_secs(5);

/// Bounds one call's work while peers keep sending.
const MOST_POLLS: usize = 64;

impl<D: Device> Rail<D> {
    /// Moves a connection to the error state and fails its transfers. No event about it follows.
    pub fn release(&mut self, index: usize, events: &mut impl Events) {
        self.pending_events.retain(|&(_, about, _)| about != index);
        let connection = &mut self.connections[index];
        connection.state = State::Released(Timer::new(LINGER));
        self.waiting.note_freed_place();
        if self.device.shut(&mut connection.queue.pair).is_err() {
            // Destroying the queue pair is the only other way to stop it.
            return self.destroy(index, drop, events);
        }
        connection.release_buffers(&mut self.staging, events);
        if let Some(receives) = connection.receives.take() {
            drop_in_background(&self.device, receives);
        }
    }

    /// Shortens the wait of the connections that have been released. False if there are none.
    pub(super) fn hasten_endings(&mut self) -> bool {
        let lingers =
            self.connections.iter_mut().filter_map(|(_, connection)| match &mut connection.state {
                State::Released(linger) => Some(linger),
                _ => None,
            });
        lingers.map(|linger| linger.shorten_to(SHORT_LINGER)).count() > 0
    }

    fn destroy(
        &mut self,
        index: usize,
        destroy: impl FnOnce(D::QueuePair),
        events: &mut impl Events,
    ) {
        self.refusal = None;
        let connection = self.connections.remove(index);
        self.by_number.remove(&connection.number);
        self.completions.unreserve(connection.reservation);
        self.pages.give_back(connection.end(destroy, &mut self.staging, events));
    }

    /// True if the device's addresses may have changed.
    pub fn service(&mut self, now: Instant, events: &mut impl Events) -> bool {
        let is_drained = (0..MOST_POLLS).any(|_| !self.poll(events));
        for port in self.datagram_ports.iter_mut().filter(|_| !self.has_failed) {
            port.service(now);
            if is_drained {
                port.restart(&self.device);
                port.queue.watch(&self.device, now);
            }
        }
        let mut has_changed = false;
        while let Some(event) = self.device.next_event() {
            has_changed |=
                matches!(event, Event::AddressesChanged | Event::PortUp(_) | Event::PortDown(_));
            self.handle_event(event);
        }
        if has_changed {
            self.forget_port_limits();
        }
        self.refusal.take_if(|(_, pause)| pause.is_up(now));
        self.waiting.service(now);
        self.slabs.service(now);
        self.fail_dead_ports(now);

        let (mut silent, mut expired) = (Vec::new(), Vec::new());
        for (index, connection) in &mut self.connections {
            match &mut connection.state {
                State::Open => {
                    silent.extend(connection.watch(&self.device, now).err().map(|why| (index, why)))
                }
                State::Failed => {}
                State::Released(linger) => {
                    expired.extend((linger.is_up(now) && is_drained).then_some(index))
                }
            }
        }
        for index in expired {
            let device = self.device.clone();
            self.destroy(index, |pair| drop_in_background(&device, pair), events);
        }
        silent.into_iter().for_each(|(index, error)| self.fail(index, error));
        has_changed
    }

    fn handle_event(&mut self, event: Event) {
        let (number, error) = match event {
            Event::Connected(number) => (number, None),
            Event::ConnectionFailed(number, error) => (number, Some(error.into())),
            // Some iWARP devices report a peer that has closed as a fatal error.
            Event::QueuePairFailed(number) if !self.is_iwarp => {
                (number, Some(ConnectionError::Device))
            }
            Event::QueuePairFailed(number) | Event::Disconnected(number) => {
                (number, Some(ConnectionError::Closed))
            }
            Event::PortDown(port) => return self.ports_down.push((port, Timer::new(FLAP_LIMIT))),
            Event::PortUp(port) => return self.ports_down.retain(|&(down, _)| down != port),
            Event::DeviceFailed => return self.fail_device(ConnectionError::Device),
            Event::AddressesChanged => return,
            Event::Finished(ticket) => return self.handle_finished(ticket),
            Event::Resolved => {
                return self.datagram_ports.iter_mut().for_each(DatagramPort::note_refusals);
            }
        };
        if let Some(port) = self.datagram_ports.iter_mut().find(|port| port.queue.number == number)
        {
            port.queue.stop(&self.device);
        }
        let Some(&index) = self.by_number.get(&number) else { return };
        match error {
            Some(error) => self.fail(index, error),
            None if self.connections[index].is_open() => {
                self.notify(index, ConnectionEvent::Connected)
            }
            None => {}
        }
    }

    fn fail_dead_ports(&mut self, now: Instant) {
        let expired: Vec<_> = self.ports_down.extract_if(.., |(_, flap)| flap.is_up(now)).collect();
        for (port, _) in expired {
            if self.device.port_limits(port).is_err() {
                self.fail_where(ConnectionError::PortDown, |connection| connection.port == port);
            }
        }
    }
}
