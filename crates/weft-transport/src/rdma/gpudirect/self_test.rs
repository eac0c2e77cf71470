//! Moves checked data between an adapter and a GPU, over a queue pair that is connected to itself.
//!
//! A registration that succeeds proves nothing: with PCIe access control or an IOMMU in the way,
//! the adapter may read zeros or write nowhere, and report success.

use std::slice;
use std::time::{Duration, Instant};

use weft_cuda::{DeviceBlock, Gpu};
use weft_verbs::{
    Access, AddressAttributes, Buffer, Completion, Device, Error, Operation, PathAttributes,
    QueuePairSizes, ReadDepths, SendRequest, Service, Status,
};

use super::access::{Route, Way};
use crate::random::random;
use crate::rdma::choice::{End, needs_grh};
use crate::rdma::memory::buffers::Pinned;

/// It spans several of the GPU's pages of 64 KiB.
const BYTES: usize = 256 << 10;

/// The queue pair gives up after about 0.5 s, so this is for a device that reports nothing.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const ACK_TIMEOUT: u8 = 14;

const BOTH_ENDS: Access = Access { local_write: true, remote_read: true, ..Access::LOCAL_READ };

/// From the least telling to the most, which is reported if both ways fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Failure {
    Refused,
    NoLoopback,
    NoTransfer,
    WrongData,
}

impl From<Error> for Failure {
    fn from(_: Error) -> Self {
        Self::NoLoopback
    }
}

pub struct SelfTest<D> {
    pub gpu: &'static Gpu,
    pub device: D,
    /// A port and an address that a connection has worked on.
    pub end: End,
    pub force_grh: bool,
}

impl<D: Device> SelfTest<D> {
    /// It waits for the GPU and for the adapter. The error is why no way works.
    pub fn run(&self) -> Result<Route, &'static str> {
        let support = self.gpu.gpudirect_support()?;
        let block =
            DeviceBlock::new(self.gpu, BYTES).ok_or("the GPU had no room for the self-test")?;
        let mut worst = Failure::Refused;
        for way in support.has_dma_buf.then_some(Way::DmaBuf).into_iter().chain([Way::PeerMemory]) {
            let route = Route { way, needs_flush: support.needs_flush };
            match self.check(route, &block) {
                Ok(()) => return Ok(route),
                Err(failure) => worst = worst.max(failure),
            }
        }
        Err(match worst {
            Failure::Refused => "the adapter takes neither dma-buf nor peer memory",
            Failure::NoLoopback => "the adapter could not connect to itself for the self-test",
            Failure::NoTransfer => "a transfer failed in the self-test",
            Failure::WrongData => "the self-test got wrong data",
        })
    }

    fn check(&self, route: Route, block: &DeviceBlock) -> Result<(), Failure> {
        let (domain, address) = (&**self.device.domain(), block.address());
        // SAFETY: the block outlives the registration.
        let registration = unsafe {
            route.way.register((self.gpu, domain), address..address + BYTES as u64, BOTH_ENDS)
        };
        let registration = registration.map_err(|_| Failure::Refused)?;
        let pinned = Pinned::new(domain, BYTES, BOTH_ENDS)?;
        // It is dropped first, which stops a request that is still under way.
        let mut loopback = self.connect()?;

        let on_gpu = Buffer { address, len: BYTES as u32, key: registration.keys.local };
        let on_host = pinned.buffer(0, BYTES);
        let [outbound, inbound] = [pattern(), pattern()];
        let require = |has_worked: bool| has_worked.then_some(()).ok_or(Failure::NoTransfer);
        let mut found = vec![0; BYTES];
        // SAFETY: both memories are ours and have `BYTES`, and a read has ended before either is touched.
        unsafe {
            let host = || slice::from_raw_parts_mut(on_host.address as *mut u8, BYTES);
            require(self.gpu.try_copy(address, outbound.as_ptr() as u64, BYTES))?;
            loopback.read(on_host, (address, registration.keys.remote))?;
            if *host() != outbound {
                return Err(Failure::WrongData);
            }
            host().copy_from_slice(&inbound);
            loopback.read(on_gpu, (on_host.address, pinned.remote_key()))?;
            require(!route.needs_flush || self.gpu.flush_writes())?;
            require(self.gpu.try_copy(found.as_mut_ptr() as u64, address, BYTES))?;
        }
        if found == inbound { Ok(()) } else { Err(Failure::WrongData) }
    }

    fn connect(&self) -> Result<Loopback<'_, D>, Error> {
        let Self { device, end, force_grh, .. } = self;
        let port = device.port_limits(end.port)?;
        let completions = device.create_completion_queue(4)?;
        let sizes = QueuePairSizes { sends: 2, receives: 1, inline_bytes: 0 };
        let (mut pair, number, _) =
            device.create_queue_pair(Service::Connection, sizes, &completions, None)?;
        device.bind(&mut pair, end.port, end.partition_index())?;
        let uses_grh = *force_grh || port.needs_grh || needs_grh(end.address.protocol);
        let path = PathAttributes {
            address: AddressAttributes {
                port: end.port,
                remote_lid: port.lid,
                grh: uses_grh.then_some((end.address.index, end.address.gid)),
                service_level: 0,
                traffic_class: 0,
            },
            remote_number: number,
            mtu: port.mtu.min(1024),
            send_psn: 0,
            receive_psn: 0,
            depths: ReadDepths { outgoing: 1, incoming: 1 },
            ack_timeout: ACK_TIMEOUT,
        };
        device.connect_and_wait(&mut pair, &path)?;
        Ok(Loopback { device, pair, completions })
    }
}

struct Loopback<'a, D: Device> {
    device: &'a D,
    pair: D::QueuePair,
    completions: D::CompletionQueue,
}

impl<D: Device> Loopback<'_, D> {
    /// # Safety
    /// Both ranges stay registered for as long as `self` lives.
    unsafe fn read(&mut self, buffer: Buffer, (address, key): (u64, u32)) -> Result<(), Failure> {
        let operation = Operation::Read { address, key };
        let request = SendRequest { id: 0, operation, buffer, inline: false, signalled: true };
        // SAFETY: the request ends with the queue pair at the latest.
        unsafe { self.device.post_send(&mut self.pair, &request) }?;
        let (start, mut found) = (Instant::now(), [Completion::default()]);
        loop {
            // Judged before the poll, since the process may be stopped at any time.
            let is_late = start.elapsed() > TIME_LIMIT;
            match self.device.poll(&mut self.completions, &mut found)? {
                0 if !is_late => std::thread::sleep(Duration::from_micros(50)),
                1 if found[0].status() == Status::SUCCESS => return Ok(()),
                _ => return Err(Failure::NoTransfer),
            }
        }
    }
}

/// No word is like another, nor likely to be left from an earlier test.
fn pattern() -> Vec<u8> {
    let seed: u64 = random();
    let word = |index: u64| seed.wrapping_add(index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..BYTES as u64 / 8).flat_map(|index| word(index).to_ne_bytes()).collect()
}
