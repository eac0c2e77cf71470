//! The messages of a window. Each kind has a lane of the window's context to itself.
//!
//! A server answers an origin's commands in order, so a reply needs no name, and shows that all
//! earlier commands have been carried out. An empty reply says that one of them was refused.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::action::{Action, PIECE_BYTES};
use super::control::LockKind;
use crate::collective::Team;
use crate::datatype::{Buffer, Predefined};
use crate::op::Builtin;
use crate::process::{Engine, Envelope, Pattern, Request, SendMode};

/// The longest command, with its data.
pub const COMMAND_BYTES: usize = size_of::<Command>() + PIECE_BYTES;

/// The reply to a command that fetches nothing.
pub const DONE: &[u8] = &[1];

#[derive(Clone, Copy)]
pub enum Lane {
    Command = 3,
    Reply = 4,
    /// A target has opened an exposure epoch.
    Posted = 5,
    /// An origin has closed an access epoch.
    Completed = 6,
}

impl Lane {
    /// # Safety
    /// `bytes` stay as they are until the request completes.
    #[inline]
    pub unsafe fn send(self, engine: &mut Engine, team: &Team, to: usize, bytes: &[u8]) -> Request {
        let context = team.context().lane(self as u64);
        let envelope = Envelope { context, source: team.rank() as i32, tag: 0 };
        let peer = team.local().peer(to);
        // SAFETY: the caller's promise.
        unsafe { engine.isend(Buffer::from_bytes(bytes), peer, envelope, SendMode::Standard) }
    }

    /// # Safety
    /// `into` stays valid, and untouched, until the request completes.
    #[inline]
    pub unsafe fn receive(
        self,
        engine: &mut Engine,
        team: &Team,
        from: Option<usize>,
        into: Buffer,
    ) -> Request {
        let context = team.context().lane(self as u64);
        let pattern = Pattern { context, source: from.map(|rank| rank as i32), tag: Some(0) };
        // SAFETY: the caller's promise.
        unsafe { engine.irecv(into, pattern) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// One piece of an operation. Answered if it fetches.
    Access(Action),
    /// A piece, at `offset`, of the datatype that later accesses refer to. Not answered.
    Describe,
    /// Answered once the lock is granted.
    Lock(LockKind),
    Unlock(LockKind),
    /// A holder has let go of the lock through shared memory. Not answered.
    Retry,
    Flush,
    /// Answered with a region for the transport's read and write, or with [`DONE`] if there is none.
    Expose,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Command {
    order: [u8; 2],
    /// An index of a predefined type, or [`Self::DESCRIBED`].
    pub datatype: u16,
    pub len: u32,
    /// In bytes.
    pub displacement: u64,
    pub count: u64,
    /// Into the packed bytes of the whole operation.
    pub offset: u64,
}

impl Command {
    pub const DESCRIBED: u16 = u16::MAX;

    pub fn new(order: Order) -> Self {
        let order = match order {
            Order::Access(Action::Put) => [0, 0],
            Order::Access(Action::Get) => [1, 0],
            Order::Access(Action::Accumulate(op)) => [2, op as u8],
            Order::Access(Action::GetAccumulate(op)) => [3, op as u8],
            Order::Access(Action::CompareAndSwap) => [4, 0],
            Order::Describe => [5, 0],
            Order::Lock(kind) => [6, kind as u8],
            Order::Unlock(kind) => [7, kind as u8],
            Order::Retry => [8, 0],
            Order::Flush => [9, 0],
            Order::Expose => [10, 0],
        };
        Self { order, ..Self::new_zeroed() }
    }

    pub fn order(&self) -> Option<Order> {
        let detail = usize::from(self.order[1]);
        let op = || Builtin::ALL.get(detail).copied();
        let kind = || [LockKind::Shared, LockKind::Exclusive].get(detail).copied();
        Some(match self.order[0] {
            0 => Order::Access(Action::Put),
            1 => Order::Access(Action::Get),
            2 => Order::Access(Action::Accumulate(op()?)),
            3 => Order::Access(Action::GetAccumulate(op()?)),
            4 => Order::Access(Action::CompareAndSwap),
            5 => Order::Describe,
            6 => Order::Lock(kind()?),
            7 => Order::Unlock(kind()?),
            8 => Order::Retry,
            9 => Order::Flush,
            10 => Order::Expose,
            _ => return None,
        })
    }

    pub fn predefined(&self) -> Option<Predefined> {
        Predefined::ALL.get(usize::from(self.datatype)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_and_type_reads_back_as_itself() {
        let orders = (0..=u16::MAX).filter_map(|bits| {
            Command { order: bits.to_le_bytes(), ..Command::new_zeroed() }.order()
        });
        for order in orders {
            assert_eq!(Command::new(order).order(), Some(order));
        }
        for &named in Predefined::ALL {
            let command = Command { datatype: named as u16, ..Command::new_zeroed() };
            assert_eq!(command.predefined(), Some(named));
        }
    }
}
