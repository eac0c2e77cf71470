//! What waits in a target's queue.

use crate::datatype::{Buffer, Datatype, Element, KeptBuffer, Predefined};
use crate::window::action::{Action, Operands};
use crate::window::control::LockKind;
use crate::window::wire::{Command, Order};

/// Below this a transfer's set-up costs more than the copies that it saves.
const DIRECT_BYTES: usize = 16 << 10;

pub enum Job {
    Access(Operation),
    /// Later jobs wait for the grant.
    Lock(LockKind),
    /// Done once all earlier jobs are complete at the target, and the lock is given up.
    Unlock(LockKind),
    Retry,
    /// Done once all earlier jobs are complete at the target.
    Flush,
}

pub struct Operation {
    pub action: Action,
    origin: KeptBuffer,
    pub result: KeptBuffer,
    /// Stands in for `origin` in a compare-and-swap.
    operands: Operands,
    /// Its address is a displacement in bytes.
    pub target: KeptBuffer,
    pub len: usize,
    /// The packed bytes for which commands have gone.
    pub sent: usize,
    /// The transport's read or write may be tried.
    pub may_go_direct: bool,
}

impl Operation {
    pub fn new(
        action: Action,
        [origin, result, target]: [Buffer; 3],
        operands: Operands,
        len: usize,
        is_exposable: bool,
    ) -> Self {
        let local = if action.fetches() { result } else { origin };
        let may_go_direct = is_exposable
            && len >= DIRECT_BYTES
            && !action.is_atomic()
            && local.contiguous().is_some()
            && target.contiguous().is_some();
        let target = as_predefined(action, target).unwrap_or(target).keep();
        Self {
            action,
            origin: origin.keep(),
            result: result.keep(),
            operands,
            target,
            len,
            sent: 0,
            may_go_direct,
        }
    }

    /// The command for the next piece.
    pub fn command(&self) -> Command {
        let target = self.target.get();
        let mut command = Command::new(Order::Access(self.action));
        command.datatype =
            target.datatype().named().map_or(Command::DESCRIBED, |named| named as u16);
        command.len = self.action.piece_len(target.datatype()).min(self.len - self.sent) as u32;
        command.displacement = target.address().addr() as u64;
        command.count = target.count() as u64;
        command.offset = self.sent as u64;
        command
    }

    /// Appends the data for the next piece, of `len` bytes.
    pub fn append_data(&self, len: usize, message: &mut Vec<u8>) {
        let len = self.action.data_len(len);
        if self.action == Action::CompareAndSwap {
            message.extend_from_slice(&self.operands[..len]);
        } else if len > 0 {
            message.reserve(len);
            // SAFETY: the origin's memory is lent until the job is done, and the vector has room
            // for the bytes that are written before it is lengthened.
            unsafe {
                self.origin.get().pack_to(
                    self.sent,
                    message.spare_capacity_mut().as_mut_ptr().cast(),
                    len,
                );
                message.set_len(message.len() + len);
            }
        }
    }

    /// The local memory and the displacement of an operation that may go direct.
    pub fn ends(&self) -> (*mut u8, usize) {
        let local = if self.action.fetches() { &self.result } else { &self.origin };
        (local.get().contiguous().expect("it is contiguous"), self.target.get().address().addr())
    }
}

/// The same memory as an array of a type that the target needs no description of.
fn as_predefined(action: Action, target: Buffer) -> Option<Buffer<'static>> {
    let named = match target.datatype().element() {
        _ if !action.is_atomic() => Predefined::Byte,
        Some(Element::Named(named)) => named,
        _ => return None,
    };
    let datatype = Datatype::predefined(named);
    let start = target.contiguous().filter(|_| datatype.extent() as usize == datatype.size())?;
    // SAFETY: it describes the same bytes as `target`.
    Some(unsafe { Buffer::new(start, target.len() / datatype.size(), datatype) })
}
