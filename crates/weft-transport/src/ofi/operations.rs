//! What each posted operation is for. The provider names one by the address of its context.

use std::ptr::NonNull;
use std::sync::Arc;

use weft_fabric::{Context, Local};

use crate::peer::Peer;
use crate::rdma::memory::region::MemoryRegion;

pub enum Role {
    Free,
    Receive(Local),
    Send(Peer, Local),
    /// Part of a read or a write, by the transfer's index.
    Part {
        transfer: usize,
        len: usize,
    },
    /// A part whose peer has died, and which may never complete. It keeps what the provider may use.
    Abandoned {
        bounce: Option<Local>,
        _region: Option<Arc<MemoryRegion>>,
    },
}

#[repr(C)]
struct Record {
    context: Context,
    role: Role,
}

/// A record that does not move. Its role is never in the provider's hands.
#[derive(Clone, Copy)]
pub struct Operation(NonNull<Record>);

#[derive(Default)]
pub struct Operations {
    all: Vec<Operation>,
    free: Vec<Operation>,
}

impl Operation {
    /// # Safety
    /// `context` is null, or comes from [`Self::context`] of an [`Operations`] that still lives.
    #[inline]
    pub unsafe fn of(context: *mut Context) -> Option<Self> {
        NonNull::new(context.cast()).map(Self)
    }

    #[inline]
    pub fn context(self) -> *mut Context {
        self.0.as_ptr().cast()
    }
}

impl Operations {
    #[inline]
    pub fn start(&mut self, role: Role) -> Operation {
        let operation = self.free.pop().unwrap_or_else(|| self.add());
        *self.role(operation) = role;
        operation
    }

    #[inline]
    pub fn role(&mut self, operation: Operation) -> &mut Role {
        // SAFETY: the record lives as long as `self`, through which alone its role is reached.
        unsafe { &mut (*operation.0.as_ptr()).role }
    }

    #[inline]
    pub fn end(&mut self, operation: Operation) -> Role {
        let role = std::mem::replace(self.role(operation), Role::Free);
        if !matches!(role, Role::Free) {
            self.free.push(operation);
        }
        role
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&mut Role)) {
        (0..self.all.len()).for_each(|index| visit(self.role(self.all[index])));
    }

    /// For a provider that may go on using the contexts.
    pub fn leak(&mut self) {
        (self.all, self.free) = Default::default();
    }

    #[cold]
    fn add(&mut self) -> Operation {
        let record = Box::new(Record { context: Context::default(), role: Role::Free });
        self.all.push(Operation(Box::leak(record).into()));
        self.all[self.all.len() - 1]
    }
}

impl Drop for Operations {
    fn drop(&mut self) {
        for operation in self.all.drain(..) {
            // SAFETY: `add` made the box, and the link closes its endpoint before it drops this.
            drop(unsafe { Box::from_raw(operation.0.as_ptr()) });
        }
    }
}
