//! Code that answers other processes whether or not the program is inside MPI.

use std::any::Any;

use slab::Slab;

use crate::engine::Engine;

/// Runs with the engine locked, on a thread of the program or on the service thread. So it must
/// not wait, call a user's function, or call into [`Process`](super::Process).
pub trait Agent: Any + Send {
    /// Called again whenever anything has arrived or completed.
    fn poll(&mut self, engine: &mut Engine);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentId(usize);

#[derive(Default)]
pub struct Agents {
    all: Slab<Box<dyn Agent>>,
    polled_at: u64,
}

impl Agents {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn add(&mut self, agent: Box<dyn Agent>) -> AgentId {
        AgentId(self.all.insert(agent))
    }

    pub fn get<A: Agent>(&mut self, id: AgentId) -> &mut A {
        let agent: &mut dyn Any = &mut *self.all[id.0];
        agent.downcast_mut().expect("an agent keeps its type")
    }

    pub fn remove(&mut self, id: AgentId) -> Box<dyn Agent> {
        self.all.remove(id.0)
    }

    #[inline(always)]
    pub fn have_news(&self, engine: &Engine) -> bool {
        !self.is_empty() && self.polled_at != engine.events()
    }

    #[inline(always)]
    pub fn poll(&mut self, engine: &mut Engine) {
        if self.have_news(engine) {
            self.poll_all(engine);
        }
    }

    #[inline(never)]
    fn poll_all(&mut self, engine: &mut Engine) {
        while self.polled_at != engine.events() {
            self.polled_at = engine.events();
            self.all.iter_mut().for_each(|(_, agent)| agent.poll(engine));
        }
    }
}
