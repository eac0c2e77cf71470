//! Code that answers other processes whether or not the program is inside MPI.

use std::any::Any;

use slab::Slab;

pub use crate::engine::AgentId;
use crate::engine::Engine;

/// Runs with the engine locked, on a thread of the program or on the service thread. So it must
/// not wait, call a user's function, or call into [`Process`](super::Process).
pub trait Agent: Any + Send {
    /// Called at the start, and again after each request that it has given to
    /// [`Engine::test_or_poll`] with `id` has completed.
    fn poll(&mut self, engine: &mut Engine, id: AgentId);
}

#[derive(Default)]
pub struct Agents {
    all: Slab<Box<dyn Agent>>,
}

impl Agents {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn add(&mut self, agent: Box<dyn Agent>, engine: &mut Engine) -> AgentId {
        let id = AgentId(self.all.insert(agent) as u32);
        engine.requests().due_agents.push(id);
        self.poll(engine);
        id
    }

    pub fn get<A: Agent>(&mut self, id: AgentId) -> &mut A {
        let agent: &mut dyn Any = &mut *self.all[id.0 as usize];
        agent.downcast_mut().expect("an agent keeps its type")
    }

    pub fn remove(&mut self, id: AgentId) -> Box<dyn Agent> {
        self.all.remove(id.0 as usize)
    }

    #[inline(always)]
    pub fn poll(&mut self, engine: &mut Engine) {
        if !engine.requests().due_agents.is_empty() {
            self.poll_due(engine);
        }
    }

    #[inline(never)]
    fn poll_due(&mut self, engine: &mut Engine) {
        while let Some(id) = engine.requests().due_agents.pop() {
            if let Some(agent) = self.all.get_mut(id.0 as usize) {
                agent.poll(engine, id);
            }
        }
    }
}
