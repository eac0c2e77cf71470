//! One reliable datagram endpoint, with its completion queue and its address vector.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result, describe, text};
use crate::library::Offer;
use crate::objects::Objects;
use crate::region::Domain;
use crate::sys::*;

/// Longer than any provider's name for an endpoint.
const NAME_BYTES: usize = 512;

pub struct Endpoint {
    /// It owns the objects. The pointers here spare the data path its lock.
    domain: Domain,
    fabric: *mut fid_fabric,
    addresses: *mut fid_av,
    queue: *mut fid_cq,
    endpoint: *mut fid_ep,
    wait_fd: Option<RawFd>,
    receive_flags: u64,
}

// SAFETY: under FI_THREAD_DOMAIN any thread may use it, one at a time.
unsafe impl Send for Endpoint {}

/// A peer's place in the address vector.
#[derive(Clone, Copy, Debug)]
pub struct Address(u64);

/// Memory of this process, with its region's descriptor if it has one.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
    pub(crate) descriptor: *mut c_void,
}

/// A place in a peer's region.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

/// What the provider may use from the post of an operation to its completion, which names it.
#[derive(Default)]
#[repr(C)]
pub struct Context {
    /// FI_CONTEXT2.
    scratch: [usize; 8],
    /// FI_ASYNC_IOV.
    vector: Vector,
    descriptor: Option<std::ptr::NonNull<c_void>>,
    remote: fi_rma_iov,
}

struct Vector(libc::iovec);

impl Default for Vector {
    fn default() -> Self {
        Self(libc::iovec { iov_base: null_mut(), iov_len: 0 })
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Completion(fi_cq_data_entry);

/// An operation that has ended in an error.
pub struct Failure {
    /// Null for an injected message, and for what belongs to no operation.
    pub context: *mut Context,
    /// As [`Completion::releases_buffer`].
    pub releases_buffer: bool,
    pub text: String,
}

impl Local {
    #[inline]
    pub fn unregistered(start: *mut u8, len: usize) -> Self {
        Self { start, len, descriptor: null_mut() }
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    /// `len` bytes from `offset` on.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset + len <= self.len);
        Self { start: self.start.wrapping_add(offset), len, ..self }
    }
}

impl Completion {
    #[inline]
    pub fn context(&self) -> *mut Context {
        self.0.op_context.cast()
    }

    /// Where a message lies in a buffer for several, and its length. That is 0 for an entry that
    /// only releases the buffer.
    #[inline]
    pub fn message(&self) -> (*const u8, usize) {
        (self.0.buf.cast(), if self.0.flags & FI_RECV == 0 { 0 } else { self.0.len })
    }

    /// Whether the provider has done with a buffer for several messages.
    #[inline]
    pub fn releases_buffer(&self) -> bool {
        self.0.flags & FI_MULTI_RECV != 0
    }
}

/// False if the provider has no room at present.
#[inline]
fn posted(call: &'static str, result: isize) -> Result<bool> {
    if result == -FI_EAGAIN as isize { Ok(false) } else { Error::check(call, result).map(|_| true) }
}

/// # Safety
/// `context` is valid, and no operation has it.
#[inline]
unsafe fn keep(context: *mut Context, local: Local) -> (*const libc::iovec, *mut *mut c_void) {
    // SAFETY: the caller says so. An optional pointer has the layout of a nullable one.
    unsafe {
        (*context).vector.0 = libc::iovec { iov_base: local.start.cast(), iov_len: local.len };
        (*context).descriptor = std::ptr::NonNull::new(local.descriptor);
        (&raw const (*context).vector.0, (&raw mut (*context).descriptor).cast())
    }
}

impl Endpoint {
    /// No peer sends more than `message_bytes` at once.
    pub fn open(offer: &Offer, message_bytes: usize) -> Result<Self> {
        let mut objects = Objects::new(offer);
        objects.open(offer, message_bytes).inspect_err(|_| _ = objects.close())?;
        let Objects { fabric, addresses, queue, endpoint, wait_fd, .. } = objects;
        let domain = Domain { objects: Arc::new(Mutex::new(objects)), key_bytes: offer.key_bytes };
        let receive_flags = FI_COMPLETION | if offer.has_multi_receive { FI_MULTI_RECV } else { 0 };
        Ok(Self { domain, fabric, addresses, queue, endpoint, wait_fd, receive_flags })
    }

    /// Ends every operation and every region, and reports none of them. False if the provider
    /// refuses, so that it may still touch their memory.
    pub fn close(self) -> bool {
        self.domain.objects().close()
    }

    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// What a peer passes to [`Self::insert`].
    pub fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0u8; NAME_BYTES], NAME_BYTES);
        let (endpoint, start) = (self.endpoint, name.as_mut_ptr().cast());
        // SAFETY: the endpoint is open, and the buffer has `len` bytes.
        let result = unsafe { invoke!(endpoint, cm.getname(endpoint.cast(), start, &mut len)) };
        Error::check("fi_getname", result)?;
        name.truncate(len);
        Ok(name)
    }

    pub fn insert(&mut self, name: &[u8]) -> Result<Address> {
        // The provider goes by its format for the length, and may count on alignment.
        #[repr(align(64))]
        struct Padded([u8; NAME_BYTES + 1]);
        let mut padded = Padded([0; NAME_BYTES + 1]);
        padded.0[..NAME_BYTES].iter_mut().zip(name).for_each(|(to, from)| *to = *from);
        let (table, name, mut address) = (self.addresses, padded.0.as_ptr(), FI_ADDR_NOTAVAIL);
        // SAFETY: the vector is open, and the buffer is longer than any name.
        let result = unsafe {
            invoke!(table, ops.insert(table, name.cast(), 1, &mut address, 0, null_mut()))
        };
        match Error::check("fi_av_insert", result)? {
            1 if address != FI_ADDR_NOTAVAIL => Ok(Address(address)),
            _ => Err(Error::Call { call: "fi_av_insert", code: libc::EADDRNOTAVAIL }),
        }
    }

    /// Sends a copy of up to [`Offer::inject_bytes`], with no completion. Like every post, it gives
    /// false if the provider has no room until it is polled.
    #[inline]
    pub fn inject(&mut self, to: Address, bytes: &[u8]) -> Result<bool> {
        let (endpoint, start) = (self.endpoint, bytes.as_ptr().cast());
        // SAFETY: the endpoint is open, and has done with the bytes when the call returns.
        let result = unsafe { invoke!(endpoint, msg.inject(endpoint, start, bytes.len(), to.0)) };
        posted("fi_inject", result)
    }

    /// # Safety
    /// The memory, its region and the context stay valid, and are left to the provider, until the
    /// operation completes or the endpoint has closed.
    #[inline]
    pub unsafe fn send(&mut self, to: Address, from: Local, context: *mut Context) -> Result<bool> {
        let (endpoint, Local { start, len, descriptor }) = (self.endpoint, from);
        // SAFETY: the endpoint is open, and the caller answers for the rest.
        posted("fi_send", unsafe {
            invoke!(
                endpoint,
                msg.send(endpoint, start.cast(), len, descriptor, to.0, context.cast())
            )
        })
    }

    /// The buffer takes several messages if [`Offer::has_multi_receive`].
    ///
    /// # Safety
    /// As for [`Self::send`].
    #[inline]
    pub unsafe fn receive(&mut self, into: Local, context: *mut Context) -> Result<bool> {
        // SAFETY: the endpoint is open, and the caller answers for the rest.
        posted("fi_recvmsg", unsafe {
            let ((msg_iov, desc), context) = (keep(context, into), context.cast());
            let addr = FI_ADDR_UNSPEC;
            let message = fi_msg { msg_iov, desc, iov_count: 1, addr, context, _data: 0 };
            invoke!(self.endpoint, msg.recvmsg(self.endpoint, &message, self.receive_flags))
        })
    }

    /// Reads a peer's memory, or writes it. A write completes once the data is there.
    ///
    /// # Safety
    /// As for [`Self::send`].
    pub unsafe fn transfer(
        &mut self,
        is_write: bool,
        (peer, remote): (Address, Remote),
        local: Local,
        context: *mut Context,
    ) -> Result<bool> {
        let endpoint = self.endpoint;
        // SAFETY: the endpoint is open, and the caller answers for the rest.
        unsafe {
            let (msg_iov, desc) = keep(context, local);
            (*context).remote =
                fi_rma_iov { addr: remote.address, len: local.len, key: remote.key };
            let message = fi_msg_rma {
                msg_iov,
                desc,
                iov_count: 1,
                addr: peer.0,
                rma_iov: &raw const (*context).remote,
                rma_iov_count: 1,
                context: context.cast(),
                _data: 0,
            };
            if is_write {
                let flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
                posted("fi_writemsg", invoke!(endpoint, rma.writemsg(endpoint, &message, flags)))
            } else {
                let flags = FI_COMPLETION;
                posted("fi_readmsg", invoke!(endpoint, rma.readmsg(endpoint, &message, flags)))
            }
        }
    }

    /// Makes progress, and takes the completions up to the next failure, or else that failure.
    #[inline]
    pub fn poll<'a>(
        &mut self,
        room: &'a mut [MaybeUninit<Completion>],
    ) -> std::result::Result<&'a [Completion], Box<Failure>> {
        let (queue, start) = (self.queue, room.as_mut_ptr());
        // SAFETY: the queue is open, and fills as many entries of its format as it says.
        unsafe {
            match invoke!(queue, ops.read(queue, start.cast(), room.len())) {
                count @ 0.. => Ok(std::slice::from_raw_parts(start.cast(), count as usize)),
                code if code == -FI_EAGAIN as isize => Ok(&[]),
                code => Err(self.take_failure(-code as i32)),
            }
        }
    }

    #[cold]
    fn take_failure(&mut self, code: i32) -> Box<Failure> {
        let (queue, mut entry) = (self.queue, fi_cq_err_entry::default());
        // SAFETY: the queue is open. The entry's data lasts until it is read again.
        unsafe {
            if code != FI_EAVAIL || invoke!(queue, ops.readerr(queue, &mut entry, 0)) != 1 {
                let text = Error::Call { call: "fi_cq_read", code }.to_string();
                return Box::new(Failure { context: null_mut(), releases_buffer: false, text });
            }
            let mut words = describe(entry.err.saturating_abs());
            if let Some(explain) = (*(*queue).ops).strerror.filter(|_| entry.prov_errno != 0) {
                let mut room = [0; 256];
                let (start, len) = (room.as_mut_ptr(), room.len() - 1);
                let detail = text(explain(queue, entry.prov_errno, entry.err_data, start, len));
                if !detail.is_empty() && detail != words {
                    words = format!("{words} ({detail})");
                }
            }
            let releases_buffer = entry.flags & FI_MULTI_RECV != 0;
            Box::new(Failure { context: entry.op_context.cast(), releases_buffer, text: words })
        }
    }

    /// Readable when the provider needs a poll, once [`Self::may_wait`] has returned true.
    pub fn wait_fd(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the queue keeps it open.
        self.wait_fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// Arms the descriptor. False if the provider needs a poll already.
    pub fn may_wait(&mut self) -> bool {
        let (fabric, mut queue) = (self.fabric, self.queue.cast());
        self.wait_fd.is_none()
            // SAFETY: both are open.
            || unsafe { invoke!(fabric, ops.trywait(fabric, &mut queue, 1)) } != -FI_EAGAIN as isize
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let mut objects = self.domain.objects();
        if !objects.endpoint.is_null() {
            objects.close();
        }
    }
}
