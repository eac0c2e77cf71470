//! What waits in the queue for a target.

use weft_transport::Memory;

use crate::datatype::{Buffer, Datatype, Element, Predefined, RetainedBuffer};
use crate::window::action::{Action, FRAGMENT_BYTES};
use crate::window::control::LockRequest;
use crate::window::operation::Operation;
use crate::window::parts::Location;
use crate::window::state::wire::{Header, Opcode, Wire};

const LONGEST_HOST_COPY: usize = 256 << 20;

pub enum Entry {
    Operation(QueuedOperation),
    /// Later entries wait for the grant.
    Lock(LockRequest),
    /// A flush that also gives up the lock.
    Unlock,
    Released,
    /// Complete once all earlier entries are complete at the target.
    Flush,
    /// Gives up the target's remote key, if one was ever asked for.
    ReturnKey,
    Left,
}

/// An [`Operation`] that holds its datatypes, and so can outlive the call.
pub struct QueuedOperation {
    pub action: Action,
    pub data: RetainedBuffer,
    /// Stands in for `data`, unless it is empty.
    pub copy: Vec<u8>,
    pub result: RetainedBuffer,
    /// The target buffer, as in a [`Location`].
    pub displacement: usize,
    pub count: usize,
    pub datatype: Datatype,
    pub len: usize,
    /// The packed bytes for which active messages have been sent.
    pub sent: usize,
    /// A read or write of the transport can do it, and none has been tried.
    pub is_transferable: bool,
}

impl QueuedOperation {
    pub fn new(
        operation: &Operation,
        target: Location,
        can_register: bool,
        wire: &mut Wire,
    ) -> Self {
        let &Operation { action, data, result, len, .. } = operation;
        let local = if action.fetches() { result } else { data };
        let is_transferable = can_register
            && !action.is_atomic()
            && local.as_contiguous().is_some()
            && target.as_contiguous().is_some();
        let Location { displacement, count, datatype } =
            as_predefined(action, target).unwrap_or(target);
        // An adapter does not wait for the program's kernels.
        local.gpu().inspect(|gpu| gpu.program_fence().wait());
        let mut copy = Vec::new();
        if action == Action::CompareAndSwap {
            copy = wire.buffer();
            copy.extend_from_slice(&operation.operands()[..action.data_len(len)]);
        }
        Self {
            action,
            data: data.retain(),
            copy,
            result: result.retain(),
            displacement,
            count,
            datatype: datatype.clone(),
            len,
            sent: 0,
            is_transferable,
        }
    }

    /// The header of the next fragment.
    pub fn header(&self) -> Header {
        let mut header = Header::new(Opcode::Access(self.action));
        header.datatype = self.datatype.named().map_or(Header::DERIVED, |named| named as u16);
        header.len = self.action.fragment_len(&self.datatype).min(self.len - self.sent) as u32;
        header.displacement = self.displacement as u64;
        header.count = self.count as u64;
        header.offset = self.sent as u64;
        header
    }

    /// Appends the data for the next fragment, of `len` bytes.
    pub fn append_data(&self, len: usize, message: &mut Vec<u8>) {
        let len = self.action.data_len(len);
        message.reserve(len);
        let spare = Memory::host(message.spare_capacity_mut().as_mut_ptr().cast(), len);
        // SAFETY: the data is our copy, or is lent to the operation, which is not complete. The
        // vector has room for the bytes, which are written before it is lengthened.
        unsafe {
            self.data().pack_into(self.sent, spare);
            message.set_len(message.len() + len);
        }
    }

    /// Copies the data of a small put, which makes it complete at the origin. A write that fails
    /// is sent again, so the transport's own copy would not do.
    pub fn copy_if_small(&mut self, wire: &mut Wire) {
        if self.action == Action::Put && self.len <= FRAGMENT_BYTES && self.copy.is_empty() {
            let mut copy = wire.buffer();
            self.append_data(self.len, &mut copy);
            self.copy = copy;
        }
    }

    /// Before fragments are cut from device memory, since each would wait for a copy of its own.
    pub fn copy_if_on_device(&mut self) {
        let len = self.action.data_len(self.len);
        if !self.data().is_host() && (1..=LONGEST_HOST_COPY).contains(&len) {
            let mut copy = vec![0; len];
            // SAFETY: the data is lent to the operation, which is not complete.
            unsafe { self.data().pack(0, &mut copy) };
            self.copy = copy;
        }
    }

    /// The origin's end of a transferable operation.
    pub fn local_memory(&self) -> Memory {
        let local = if self.action.fetches() { self.result.get() } else { self.data() };
        local.as_contiguous().expect("it is transferable").slice(0..self.len)
    }

    fn data(&self) -> Buffer<'_> {
        if self.copy.is_empty() { self.data.get() } else { Buffer::from_bytes(&self.copy) }
    }
}

/// The same bytes as an array of a predefined type, which need not be sent to the target.
fn as_predefined(action: Action, target: Location) -> Option<Location<'static>> {
    let named = match target.datatype.element() {
        _ if !action.is_atomic() => Predefined::Byte,
        Some(Element::Named(named)) => named,
        _ => return None,
    };
    let datatype = Datatype::predefined(named);
    let displacement =
        target.as_contiguous().filter(|_| datatype.extent() as usize == datatype.size())?;
    let count = target.count * target.datatype.size() / datatype.size();
    Some(Location { displacement, count, datatype })
}
