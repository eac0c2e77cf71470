//! The origin's copy of a target's remote key, and when to ask for a new one.

use weft_transport::{RemoteKey, Rma};

/// The least and the most operations that go as active messages between two failed attempts.
const BACKOFF: (u32, u32) = (16, 4096);

#[derive(Clone, Copy)]
pub enum KeyState {
    Known(RemoteKey),
    Requested,
    /// Ask once this many more operations could have used it.
    Unknown(u32),
}

pub struct KeyCache {
    pub state: KeyState,
    /// 0 while transfers succeed: the first failure only means that the path has changed.
    backoff: u32,
    /// What the path could do at the last operation.
    rma: Rma,
}

impl KeyCache {
    pub fn new() -> Self {
        Self { state: KeyState::Unknown(0), backoff: 0, rma: Rma::None }
    }

    /// A pair gains a connection when it proves busy, and may lose it again at any time. What failed
    /// on the old path says nothing of the new one, so the next operation asks afresh.
    pub fn handle_path(&mut self, rma: Rma) {
        if std::mem::replace(&mut self.rma, rma) != rma {
            self.backoff = 0;
            if let KeyState::Unknown(operations) = &mut self.state {
                *operations = 0;
            }
        }
    }

    /// `None` if the target could not register its part.
    pub fn handle_reply(&mut self, key: Option<RemoteKey>) {
        match key {
            Some(key) => self.state = KeyState::Known(key),
            None => self.back_off(),
        }
    }

    /// A transfer has ended, or was refused.
    pub fn handle_transfer(&mut self, succeeded: bool) {
        match self.state {
            KeyState::Known(_) if succeeded => self.backoff = 0,
            KeyState::Known(_) => self.back_off(),
            KeyState::Requested | KeyState::Unknown(_) => {}
        }
    }

    fn back_off(&mut self) {
        self.state = KeyState::Unknown(self.backoff);
        self.backoff = (self.backoff * 2).clamp(BACKOFF.0, BACKOFF.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_promotion_ends_the_back_off() {
        let mut cache = KeyCache::new();
        (0..20).for_each(|_| cache.handle_reply(None));
        cache.handle_path(Rma::None);
        assert!(matches!(cache.state, KeyState::Unknown(4096)));
        cache.handle_path(Rma::Rdma);
        assert!(matches!(cache.state, KeyState::Unknown(0)));
        // An answer from before the promotion may still be on its way.
        cache.handle_reply(None);
        assert!(matches!(cache.state, KeyState::Unknown(0)));
    }
}
