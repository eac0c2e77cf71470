//! The methods that collectives and windows still call on [`Process`] itself.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Waker;

use super::*;
use crate::Result;
use crate::datatype::Buffer;

macro_rules! forward {
    ($($name:ident $(<$($generic:ident $(: $bound:path)?),*>)? ($($argument:ident: $type:ty),*) -> $output:ty = $part:ident.$method:ident;)*) => {$(
        #[inline(always)]
        pub fn $name $(<$($generic $(: $bound)?),*>)? (&self, $($argument: $type),*) -> $output {
            self.$part.$method($($argument),*)
        }
    )*};
}

impl Process {
    /// # Safety
    /// As for [`Messages::try_recv`].
    #[inline(always)]
    pub unsafe fn try_recv(&self, data: Buffer, pattern: &Pattern) -> Option<Status> {
        // SAFETY: the contracts are the same.
        unsafe { self.messages.try_recv(data, pattern) }
    }

    forward! {
        progress() -> () = progress.poll;
        with_engine<R>(work: impl FnOnce(&mut Engine) -> R) -> R = progress.with_engine;
        wait_for<T>(check: impl FnMut(&mut Engine) -> Option<T>) -> T = progress.wait_for;
        wait_until<T>(check: impl FnMut() -> Option<T>) -> T = progress.wait_until;
        block_on<F: Future>(future: F) -> F::Output = progress.block_on;
        completion(request: Request) -> impl Future<Output = Result<Status>> + Send = requests.completion;
        wait_unnamed(request: Request) -> Completion = requests.wait_internal;
        test_unnamed(request: Request) -> Option<Result<Status>> = requests.test_internal;
        test_or_wake(request: Request, waker: &Waker) -> Option<Result<Status>> = requests.test_or_wake;
        completed(context: Context, outcome: Result<Status>) -> Request = requests.completed;
        spawn_woken(context: Context, future: impl Future<Output = Result<Status>> + Send + 'static) -> Request = requests.spawn;
        add_agent(hook: Box<dyn ProgressHook>) -> HookId = hooks.add;
        with_agent<H: ProgressHook, R>(id: HookId, work: impl FnOnce(&mut H, &mut Engine) -> R) -> R = hooks.with;
        remove_agent(id: HookId) -> Box<dyn ProgressHook> = hooks.remove;
        pass_descriptor(peer: Peer, label: u64, descriptor: BorrowedFd) -> Result<()> = peers.pass_descriptor;
        take_descriptor(label: u64) -> OwnedFd = peers.take_descriptor;
    }

    pub fn is_crowded(&self) -> bool {
        self.locality.is_oversubscribed
    }

    pub fn host_map(&self) -> Option<&Arc<HostMap>> {
        self.locality.host_map.as_ref()
    }

    pub fn host_id(&self) -> u64 {
        self.locality.host_id
    }

    pub fn persistent(
        self: &Arc<Self>,
        context: Context,
        mut starter: impl FnMut(&Process) -> Result<Request> + Send + 'static,
    ) -> Request {
        let process = self.clone();
        self.requests.persistent(context, move |_| starter(&process))
    }

    /// # Safety
    /// As for [`Messages::isend`].
    #[inline(always)]
    pub unsafe fn isend(
        &self,
        data: Buffer,
        to: Peer,
        envelope: Envelope,
        mode: SendMode,
    ) -> Request {
        // SAFETY: the contracts are the same.
        unsafe { self.messages.isend(data, to, envelope, mode) }
    }

    /// # Safety
    /// As for [`Messages::irecv`].
    #[inline(always)]
    pub unsafe fn irecv(&self, data: Buffer, pattern: Pattern) -> Request {
        // SAFETY: the contracts are the same.
        unsafe { self.messages.irecv(data, pattern) }
    }

    /// # Safety
    /// As for [`Messages::recv`].
    #[inline(always)]
    pub unsafe fn recv(&self, data: Buffer, pattern: &Pattern) -> Completion {
        // SAFETY: the contracts are the same.
        unsafe { self.messages.recv(data, pattern) }
    }
}
