//! Adds, reaches and removes [`ProgressHook`]s.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::hook_table::{HookId, ProgressHook};
use super::shared::Shared;
use crate::engine::Engine;

pub struct Hooks {
    pub(super) shared: Arc<Shared>,
}

impl Hooks {
    pub fn add(&self, hook: Box<dyn ProgressHook>) -> HookId {
        let id = self.shared.with(|locked| {
            locked.engine.note_event();
            self.shared.has_hooks.store(true, Relaxed);
            locked.hooks.add(hook, &mut locked.engine)
        });
        self.shared.service_wakeup.signal();
        id
    }

    /// Runs `work` on a hook, under the same rules as [`ProgressHook::poll`].
    #[inline]
    pub fn with<H: ProgressHook, R>(
        &self,
        id: HookId,
        work: impl FnOnce(&mut H, &mut Engine) -> R,
    ) -> R {
        self.shared.with(|locked| work(locked.hooks.get(id), &mut locked.engine))
    }

    /// Keeps a hook for life, and no longer hurries the service thread for it.
    pub fn make_dormant(&self, id: HookId) {
        self.shared.with(|locked| {
            locked.hooks.dormant.insert(id.index);
            self.shared.has_hooks.store(locked.hooks.has_active(), Relaxed);
        });
    }

    /// The hook must have no request in flight.
    pub fn remove(&self, id: HookId) -> Box<dyn ProgressHook> {
        self.shared.with(|locked| {
            let hook = locked.hooks.remove(id);
            self.shared.has_hooks.store(locked.hooks.has_active(), Relaxed);
            hook
        })
    }
}
