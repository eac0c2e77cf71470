//! An open device of this host.

use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::{Arc, OnceLock};

use super::connector::Connector;
use super::domain::SystemDomain;
use super::objects::{
    AddressHandle, Channel, CompletionQueue, Context, Owned, RawDomain, RawQueuePair, SharedQueue,
    set_nonblocking,
};
use super::rdma_cm::{CmParameters, ConnectionManager, cm_address};
use super::transitions::{address_vector, make_ready, modify, resolving, start_datagrams};
use crate::error::{Error, Result};
use crate::inventory::Address;
use crate::runtime::Job;
use crate::seam::{
    AddressAttributes, Buffer, Completion, DatagramBinding, Device, DeviceLimits, Domain, Event,
    Operation, PathAttributes, PendingHandle, PortLimits, QueuePairSizes, ReadDepths, Receive,
    RemoteQueuePair, SendRequest, Service,
};
use crate::sys::ibv::*;
use crate::sysfs::global_traffic_class;

#[derive(Clone)]
pub struct SystemDevice {
    poll_cq: PollCq,
    post_send: PostSend,
    post_recv: PostRecv,
    post_srq_recv: Option<PostSrqRecv>,
    req_notify_cq: ReqNotifyCq,
    ibv: &'static Ibv,
    limits: DeviceLimits,
    most_queue_pairs: u32,
    most_regions: u32,
    /// Without them, the reason.
    rdma_cm: Result<Arc<ConnectionManager>>,
    connector: Arc<Connector>,
    channel: Channel,
    raw_domain: RawDomain,
    domain: Arc<dyn Domain>,
    context: Arc<Context>,
}

pub struct QueuePair {
    owned: Arc<RawQueuePair>,
    number: u32,
    /// For rdma_cm on InfiniBand or RoCE.
    path: Option<PathAttributes>,
    rdma_cm: Option<Arc<ConnectionManager>>,
}

impl QueuePair {
    fn parameters(
        &self,
        private_data: [u8; 16],
        depths: ReadDepths,
        traffic_class: u8,
    ) -> CmParameters {
        CmParameters {
            queue_pair: self.number,
            owned: self.owned.clone(),
            path: self.path,
            private_data,
            depths,
            traffic_class,
        }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        if let Some(rdma_cm) = &self.rdma_cm {
            rdma_cm.disconnect(self.number);
        }
    }
}

impl SystemDevice {
    pub(super) fn new(context: Context, rdma_cm: Result<ConnectionManager>) -> Result<Self> {
        let (ibv, raw, context) = (context.ibv, context.raw, Arc::new(context));
        let mut attributes = ibv_device_attr::default();
        // SAFETY: the context is open, and each new object holds it.
        let (table, domain, channel) = unsafe {
            Error::check("ibv_query_device", (ibv.ibv_query_device)(raw, &mut attributes))?;
            let (destroy, parent) = (ibv.ibv_dealloc_pd, context.clone());
            let domain = Owned::new("ibv_alloc_pd", (ibv.ibv_alloc_pd)(raw), destroy, parent)?;
            let (destroy, parent) = (ibv.ibv_destroy_comp_channel, context.clone());
            let channel = (ibv.ibv_create_comp_channel)(raw);
            let channel = Owned::new("ibv_create_comp_channel", channel, destroy, parent)?;
            set_nonblocking((*channel.raw).fd)?;
            set_nonblocking((*raw).async_fd)?;
            (*raw, Arc::new(domain), channel)
        };
        let count = |limit: i32| u32::try_from(limit).unwrap_or(0);
        let depth = |limit: i32| count(limit).min(u8::MAX.into()) as u8;
        let has_shared = attributes.max_srq > 0 && attributes.max_srq_sge > 0;
        let limits = DeviceLimits {
            queue_depth: count(attributes.max_qp_wr),
            completion_entries: count(attributes.max_cqe),
            shared_receives: if has_shared { count(attributes.max_srq_wr) } else { 0 },
            reads: ReadDepths {
                outgoing: depth(attributes.max_qp_init_rd_atom),
                incoming: depth(attributes.max_qp_rd_atom),
            },
        };
        Ok(Self {
            poll_cq: table.poll_cq.ok_or(Error::unsupported("ibv_poll_cq"))?,
            post_send: table.post_send.ok_or(Error::unsupported("ibv_post_send"))?,
            post_recv: table.post_recv.ok_or(Error::unsupported("ibv_post_recv"))?,
            post_srq_recv: table.post_srq_recv,
            req_notify_cq: table.req_notify_cq.ok_or(Error::unsupported("ibv_req_notify_cq"))?,
            ibv,
            limits,
            most_queue_pairs: count(attributes.max_qp),
            most_regions: count(attributes.max_mr),
            rdma_cm: rdma_cm.map(Arc::new),
            connector: Arc::new(Connector::new()?),
            channel: Arc::new(channel),
            domain: Arc::new(SystemDomain::new(ibv, domain.clone())),
            raw_domain: domain,
            context,
        })
    }

    fn rdma_cm(&self) -> Result<&ConnectionManager> {
        self.rdma_cm.as_deref().map_err(|&error| error)
    }

    /// `None` once there are no more.
    fn next_device_event(&self) -> Option<Event> {
        loop {
            let mut raw = ibv_async_event::default();
            // SAFETY: the context is open. An event's object cannot be destroyed until the event
            // is acknowledged, and its type says which member of the union is set.
            let event = unsafe {
                if (self.ibv.ibv_get_async_event)(self.context.raw, &mut raw) != 0 {
                    return None;
                }
                let port = || (&raw const raw.element).cast::<i32>().read() as u8;
                let event = match raw.event_type {
                    IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                        Some(Event::QueuePairFailed((*(raw.element as *const ibv_qp)).qp_num))
                    }
                    IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL => {
                        Some(Event::DeviceFailed)
                    }
                    IBV_EVENT_PORT_ERR => Some(Event::PortDown(port())),
                    IBV_EVENT_PORT_ACTIVE => Some(Event::PortUp(port())),
                    IBV_EVENT_GID_CHANGE
                    | IBV_EVENT_LID_CHANGE
                    | IBV_EVENT_PKEY_CHANGE
                    | IBV_EVENT_SM_CHANGE
                    | IBV_EVENT_CLIENT_REREGISTER => Some(Event::AddressesChanged),
                    _ => None,
                };
                (self.ibv.ibv_ack_async_event)(&mut raw);
                event
            };
            if event.is_some() {
                return event;
            }
        }
    }
}

impl Device for SystemDevice {
    type CompletionQueue = CompletionQueue;
    type SharedQueue = SharedQueue;
    type QueuePair = QueuePair;
    type AddressHandle = AddressHandle;

    fn limits(&self) -> DeviceLimits {
        self.limits
    }

    fn most_queue_pairs(&self) -> Option<u32> {
        Some(self.most_queue_pairs)
    }

    fn most_regions(&self) -> Option<u32> {
        Some(self.most_regions)
    }

    fn port_limits(&self, port: u8) -> Result<PortLimits> {
        // The exported function fills the fields up to `flags`, and old releases leave that zero.
        let mut attributes = ibv_port_attr::default();
        // SAFETY: the context is open.
        Error::check("ibv_query_port", unsafe {
            (self.ibv.ibv_query_port)(self.context.raw, port, &mut attributes)
        })?;
        if attributes.state < IBV_PORT_ACTIVE {
            return Err(Error { verb: "ibv_query_port", errno: libc::ENETDOWN });
        }
        Ok(PortLimits {
            lid: attributes.lid,
            mtu: 128 << attributes.active_mtu.clamp(IBV_MTU_256, IBV_MTU_4096),
            message_bytes: attributes.max_msg_sz,
            needs_grh: attributes.flags & IBV_QPF_GRH_REQUIRED != 0,
            traffic_class: global_traffic_class(&self.context.folder(), port),
        })
    }

    fn domain(&self) -> &Arc<dyn Domain> {
        &self.domain
    }

    fn create_completion_queue(&self, entries: u32) -> Result<CompletionQueue> {
        let (ibv, entries) = (self.ibv, i32::try_from(entries).unwrap_or(i32::MAX));
        // SAFETY: the channel is alive and held, and holds the context.
        let owned = unsafe {
            let raw = (ibv.ibv_create_cq)(
                self.context.raw,
                entries,
                ptr::null_mut(),
                self.channel.raw,
                0,
            );
            Owned::new("ibv_create_cq", raw, ibv.ibv_destroy_cq, self.channel.clone())
        }?;
        Ok(CompletionQueue(Arc::new(owned)))
    }

    fn create_shared_queue(&self, receives: u32) -> Result<SharedQueue> {
        let mut wanted = ibv_srq_init_attr { max_wr: receives, max_sge: 1, ..Default::default() };
        // SAFETY: the domain is alive and held.
        let owned = unsafe {
            let raw = (self.ibv.ibv_create_srq)(self.raw_domain.raw, &mut wanted);
            Owned::new("ibv_create_srq", raw, self.ibv.ibv_destroy_srq, self.raw_domain.clone())
        }?;
        Ok(SharedQueue(Arc::new(owned)))
    }

    fn run_in_background(&self, job: Job, ticket: Option<u32>) -> Result<()> {
        let call = move || {
            job();
            Ok(())
        };
        self.connector.start(None, call, move |_| ticket.map(Event::Finished))
    }

    fn create_queue_pair(
        &self,
        service: Service,
        sizes: QueuePairSizes,
        completions: &CompletionQueue,
        shared: Option<&SharedQueue>,
    ) -> Result<(QueuePair, u32, u32)> {
        let mut wanted = ibv_qp_init_attr {
            send_cq: completions.0.raw,
            recv_cq: completions.0.raw,
            srq: shared.map_or(ptr::null_mut(), |queue| queue.0.raw),
            cap: ibv_qp_cap {
                max_send_wr: sizes.sends,
                max_recv_wr: if shared.is_some() { 0 } else { sizes.receives },
                max_send_sge: 1,
                max_recv_sge: shared.is_none().into(),
                max_inline_data: sizes.inline_bytes,
            },
            qp_type: match service {
                Service::Connection => IBV_QPT_RC,
                Service::Datagram => IBV_QPT_UD,
            },
            ..Default::default()
        };
        let parents = (self.raw_domain.clone(), completions.clone(), shared.cloned());
        // SAFETY: the parents are alive and held.
        let (owned, number) = unsafe {
            let raw = (self.ibv.ibv_create_qp)(self.raw_domain.raw, &mut wanted);
            (Owned::new("ibv_create_qp", raw, self.ibv.ibv_destroy_qp, parents)?, (*raw).qp_num)
        };
        let pair = QueuePair {
            owned: Arc::new(owned),
            number,
            path: None,
            rdma_cm: self.rdma_cm.clone().ok(),
        };
        Ok((pair, number, wanted.cap.max_inline_data))
    }

    fn bind(&self, pair: &mut QueuePair, port: u8, partition_index: Option<u16>) -> Result<()> {
        let init = ibv_qp_attr {
            qp_state: IBV_QPS_INIT,
            port_num: port,
            pkey_index: partition_index.unwrap_or(0),
            qp_access_flags: (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE) as u32,
            ..Default::default()
        };
        let mask =
            IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | partition_index.map_or(0, |_| IBV_QP_PKEY_INDEX);
        modify(self.ibv, "ibv_modify_qp to INIT", &pair.owned, init, mask)
    }

    fn connect(&self, pair: &mut QueuePair, path: &PathAttributes) -> Result<()> {
        let (ibv, number, path) = (self.ibv, pair.number, *path);
        let [called, reported] = [(); 2].map(|()| Arc::downgrade(&pair.owned));
        let call = move || called.upgrade().map_or(Ok(()), |pair| make_ready(ibv, &pair, &path));
        self.connector.start(Some(&path.address), call, move |outcome| match outcome {
            // Once the queue pair is destroyed its number may be reused.
            _ if reported.strong_count() == 0 => None,
            Ok(()) => Some(Event::Connected(number)),
            Err(error) => Some(Event::ConnectionFailed(number, error)),
        })
    }

    fn connect_and_wait(&self, pair: &mut QueuePair, path: &PathAttributes) -> Result<()> {
        make_ready(self.ibv, &pair.owned, path)
    }

    fn start_datagrams(&self, pair: &mut QueuePair, at: DatagramBinding) -> Result<()> {
        start_datagrams(self.ibv, &pair.owned, at)
    }

    fn create_address_handle(&self, to: AddressAttributes) -> PendingHandle<AddressHandle> {
        let (ibv, domain) = (self.ibv, self.raw_domain.clone());
        // SAFETY: the domain is alive and held.
        let create = move || unsafe {
            let raw = (ibv.ibv_create_ah)(domain.raw, &mut address_vector(&to));
            Owned::new("ibv_create_ah", raw, ibv.ibv_destroy_ah, domain.clone()).map(AddressHandle)
        };
        // A LID needs no look-up.
        if to.remote_lid != 0 {
            return Arc::new(OnceLock::from(create()));
        }
        let pending = PendingHandle::default();
        let (made, refused) = (pending.clone(), pending.clone());
        let call = move || resolving(&create).map(|handle| _ = made.set(Ok(handle)));
        let report = move |outcome: Result<()>| {
            let _ = outcome.map_err(|error| refused.set(Err(error)));
            Some(Event::Resolved)
        };
        let _ =
            self.connector.start(Some(&to), call, report).map_err(|error| pending.set(Err(error)));
        pending
    }

    #[inline]
    unsafe fn post_datagram(
        &self,
        pair: &mut QueuePair,
        request: &SendRequest,
        (handle, to): (&AddressHandle, RemoteQueuePair),
    ) -> Result<()> {
        let mut buffer = scatter_entry(request.buffer);
        let mut raw = ibv_datagram_wr {
            wr_id: request.id,
            sg_list: &mut buffer,
            num_sge: 1,
            opcode: IBV_WR_SEND,
            send_flags: send_flags(request),
            ah: handle.0.raw,
            remote_qpn: to.number,
            remote_qkey: to.q_key,
            ..Default::default()
        };
        // SAFETY: the request has the layout of an `ibv_send_wr`, and is only read during the call.
        // This function requires its buffer and its handle to last until it completes.
        Error::check("ibv_post_send", unsafe {
            (self.post_send)(pair.owned.raw, (&raw mut raw).cast(), &mut ptr::null_mut())
        })
    }

    fn cm_address(&self, address: &Address) -> Result<IpAddr> {
        cm_address(address)
    }

    fn cm_prepare(&self, pair: &mut QueuePair, path: &PathAttributes) {
        pair.path = Some(*path);
    }

    fn cm_listen(
        &self,
        pair: &mut QueuePair,
        at: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        traffic_class: u8,
    ) -> Result<u16> {
        self.rdma_cm()?.listen(at, pair.parameters(private_data, depths, traffic_class))
    }

    fn cm_connect(
        &self,
        pair: &mut QueuePair,
        from: IpAddr,
        to: SocketAddr,
        private_data: [u8; 16],
        depths: ReadDepths,
        traffic_class: u8,
    ) -> Result<()> {
        self.rdma_cm()?.connect(from, to, pair.parameters(private_data, depths, traffic_class))
    }

    fn shut(&self, pair: &mut QueuePair) -> Result<()> {
        let error = ibv_qp_attr { qp_state: IBV_QPS_ERR, ..Default::default() };
        let shut = modify(self.ibv, "ibv_modify_qp to ERR", &pair.owned, error, 0);
        if let Ok(rdma_cm) = &self.rdma_cm {
            rdma_cm.disconnect(pair.number);
        }
        shut
    }

    #[inline(always)]
    unsafe fn post_send(&self, pair: &mut QueuePair, request: &SendRequest) -> Result<()> {
        let (opcode, remote_addr, rkey) = match request.operation {
            Operation::Send => (IBV_WR_SEND, 0, 0),
            Operation::Read { address, key } => (IBV_WR_RDMA_READ, address, key),
            Operation::Write { address, key } => (IBV_WR_RDMA_WRITE, address, key),
        };
        let mut buffer = scatter_entry(request.buffer);
        let mut raw = ibv_send_wr {
            wr_id: request.id,
            sg_list: &mut buffer,
            num_sge: 1,
            opcode,
            send_flags: send_flags(request),
            remote_addr,
            rkey,
            ..Default::default()
        };
        // SAFETY: the queue pair is alive, and the request is only read during the call. The device
        // then uses the buffer, which this function requires to stay registered until it completes.
        Error::check("ibv_post_send", unsafe {
            (self.post_send)(pair.owned.raw, &mut raw, &mut ptr::null_mut())
        })
    }

    unsafe fn post_receives(&self, pair: &mut QueuePair, receives: &[Receive]) -> Result<()> {
        // SAFETY: the queue pair and the chain are alive, and this function requires that the buffers
        // are the device's until they complete.
        post_chained("ibv_post_recv", receives, |chain| unsafe {
            (self.post_recv)(pair.owned.raw, chain, &mut ptr::null_mut())
        })
    }

    unsafe fn post_shared_receives(
        &self,
        queue: &mut SharedQueue,
        receives: &[Receive],
    ) -> Result<()> {
        let post = self.post_srq_recv.ok_or(Error::unsupported("ibv_post_srq_recv"))?;
        // SAFETY: the queue and the chain are alive, and this function requires that the buffers are
        // the device's until they complete.
        post_chained("ibv_post_srq_recv", receives, |chain| unsafe {
            post(queue.0.raw, chain, &mut ptr::null_mut())
        })
    }

    #[inline]
    fn poll(&self, queue: &mut CompletionQueue, into: &mut [Completion]) -> Result<usize> {
        let room = i32::try_from(into.len()).unwrap_or(i32::MAX);
        // SAFETY: the queue is alive, and a `Completion` is an `ibv_wc`.
        let count = unsafe { (self.poll_cq)(queue.0.raw, room, into.as_mut_ptr().cast()) };
        usize::try_from(count).map_err(|_| Error { verb: "ibv_poll_cq", errno: libc::EIO })
    }

    fn arm(&self, queue: &mut CompletionQueue) -> Result<()> {
        // SAFETY: the queue is alive.
        Error::check("ibv_req_notify_cq", unsafe { (self.req_notify_cq)(queue.0.raw, 0) })
    }

    fn wakeup_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.raw).fd) }
    }

    fn clear_wakeups(&self) {
        let (mut queue, mut unused) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is alive, and a queue cannot be destroyed before this acknowledgement.
        unsafe {
            while (self.ibv.ibv_get_cq_event)(self.channel.raw, &mut queue, &mut unused) == 0 {
                (self.ibv.ibv_ack_cq_events)(queue, 1);
            }
        }
    }

    fn event_fds(&self) -> Vec<BorrowedFd<'_>> {
        let rdma_cm = self.rdma_cm().map(ConnectionManager::fd);
        // SAFETY: the context and the connection manager keep their descriptors open.
        unsafe {
            let fds = rdma_cm.into_iter().chain([(*self.context.raw).async_fd]);
            fds.map(|fd| BorrowedFd::borrow_raw(fd)).chain([self.connector.fd()]).collect()
        }
    }

    fn next_event(&self) -> Option<Event> {
        let event = self.next_device_event().or_else(|| self.connector.next_event());
        event.or_else(|| self.rdma_cm().ok()?.next_event())
    }
}

#[inline(always)]
fn send_flags(request: &SendRequest) -> u32 {
    let inline = if request.inline { IBV_SEND_INLINE } else { 0 };
    inline | if request.signalled { IBV_SEND_SIGNALED } else { 0 }
}

#[inline]
fn scatter_entry(buffer: Buffer) -> ibv_sge {
    ibv_sge { addr: buffer.address, length: buffer.len, lkey: buffer.key }
}

/// Posts receives in linked lists, so that many share one doorbell.
fn post_chained(
    verb: &'static str,
    receives: &[Receive],
    mut post: impl FnMut(*mut ibv_recv_wr) -> i32,
) -> Result<()> {
    const CHAIN: usize = 32;
    for chunk in receives.chunks(CHAIN) {
        let mut entries = [MaybeUninit::<ibv_sge>::uninit(); CHAIN];
        let mut requests = [MaybeUninit::<ibv_recv_wr>::uninit(); CHAIN];
        let mut next = ptr::null_mut();
        for ((receive, entry), request) in chunk.iter().zip(&mut entries).zip(&mut requests).rev() {
            let sg_list = entry.write(scatter_entry(receive.buffer));
            next = request.write(ibv_recv_wr { wr_id: receive.id, next, sg_list, num_sge: 1 });
        }
        Error::check(verb, post(next))?;
    }
    Ok(())
}
