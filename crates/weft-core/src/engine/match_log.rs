//! Tells a checker in which order receives have matched messages.

use super::message::Envelope;
use super::request::{HookId, Request, Requests};

pub struct MatchLog {
    hook: HookId,
    pub matches: Vec<(Request, Envelope)>,
}

impl MatchLog {
    pub fn new(hook: HookId) -> Box<Self> {
        Box::new(Self { hook, matches: Vec::new() })
    }

    #[cold]
    #[inline(never)]
    pub fn add(&mut self, receive: Request, envelope: Envelope, requests: &mut Requests) {
        // The other lanes are Weft's own.
        if envelope.context == envelope.context.base() {
            if self.matches.is_empty() {
                requests.due_hooks.push(self.hook);
            }
            self.matches.push((receive, envelope));
        }
    }
}
