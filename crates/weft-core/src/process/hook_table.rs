//! Code that the progress loop runs, whether or not the program is inside MPI.

use std::any::Any;

use foldhash::HashSet;
use slab::Slab;

use crate::engine::Engine;
pub use crate::engine::HookId;

/// Runs with the engine locked, on a thread of the program or on the service thread. So it must
/// not wait, call a user's function, or take the lock again.
pub trait ProgressHook: Any + Send {
    /// Called at the start, and again after each request that it has given to
    /// [`Engine::test_or_poll`] with `id` has completed.
    fn poll(&mut self, engine: &mut Engine, id: HookId);

    /// Called after [`Engine::failed`] has grown.
    fn peers_failed(&mut self, _engine: &mut Engine, _id: HookId) {}

    /// Called after a team has been revoked.
    fn revoked(&mut self) {}
}

#[derive(Default)]
pub struct HookTable {
    all: Slab<Box<dyn ProgressHook>>,
    /// Those of them that only refuse latecomers. They are never removed.
    pub dormant: HashSet<u32>,
    polls: u32,
}

impl HookTable {
    /// Whether a hook has requests to expect, which the service thread should answer soon.
    pub fn has_active(&self) -> bool {
        self.all.len() > self.dormant.len()
    }

    /// Changes whenever a hook has had work.
    pub fn polls(&self) -> u32 {
        self.polls
    }

    pub fn add(&mut self, hook: Box<dyn ProgressHook>, engine: &mut Engine) -> HookId {
        let id = HookId { index: self.all.insert(hook) as u32, key: 0 };
        engine.requests().due_hooks.push(id);
        self.poll(engine);
        id
    }

    pub fn get<H: ProgressHook>(&mut self, id: HookId) -> &mut H {
        let hook: &mut dyn Any = &mut *self.all[id.index as usize];
        hook.downcast_mut().expect("a hook keeps its type")
    }

    pub fn remove(&mut self, id: HookId) -> Box<dyn ProgressHook> {
        self.all.remove(id.index as usize)
    }

    #[inline(always)]
    pub fn poll(&mut self, engine: &mut Engine) {
        if !engine.requests().due_hooks.is_empty() {
            self.poll_due(engine);
        }
    }

    #[inline(never)]
    fn poll_due(&mut self, engine: &mut Engine) {
        self.polls = self.polls.wrapping_add(1);
        while let Some(id) = engine.next_due_hook() {
            if id == HookId::PEERS_FAILED {
                for (index, hook) in &mut self.all {
                    hook.peers_failed(engine, HookId { index: index as u32, key: 0 });
                }
            } else if id == HookId::REVOKED {
                self.all.iter_mut().for_each(|(_, hook)| hook.revoked());
            } else if let Some(hook) = self.all.get_mut(id.index as usize) {
                hook.poll(engine, id);
            }
        }
    }
}
