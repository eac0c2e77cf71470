//! The receive buffers of one queue.

use weft_verbs::{Access, Domain, Error, Receive};

use super::memory::buffers::Pinned;

/// These bits of a request's id tell receives from sends, which a failed completion does not.
pub const OWN_RECEIVE: u64 = 1 << 63;
pub const SHARED_RECEIVE: u64 = 1 << 62;

pub struct Receives {
    /// Indexed by the low half of their ids.
    all: Vec<Receive>,
    /// Those that wait to be posted.
    empty: Vec<Receive>,
    refill_after: usize,
    kind: u64,
    buffer_bytes: usize,
    access: Access,
    memory: Vec<Pinned>,
}

impl Receives {
    /// `kind` is [`OWN_RECEIVE`] or [`SHARED_RECEIVE`].
    pub fn new(kind: u64, buffer_bytes: usize, refill_after: u32, access: Access) -> Self {
        let (refill_after, (all, empty, memory)) = (refill_after as usize, Default::default());
        Self { all, empty, refill_after, kind, buffer_bytes, access, memory }
    }

    pub fn len(&self) -> u32 {
        self.all.len() as u32
    }

    /// Adds buffers, which `refill` will post.
    pub fn grow(&mut self, domain: &dyn Domain, count: u32) -> Result<(), Error> {
        self.add(self.pinning(count)(domain)?);
        Ok(())
    }

    /// The slow half of `grow`, which any thread may run.
    pub fn pinning(&self, count: u32) -> impl FnOnce(&dyn Domain) -> Result<Pinned, Error> + use<> {
        let (len, access) = (count as usize * self.buffer_bytes, self.access);
        move |domain| Pinned::new(domain, len, access)
    }

    /// The other half.
    pub fn add(&mut self, memory: Pinned) {
        for index in 0..memory.len() / self.buffer_bytes {
            let buffer = memory.buffer(index * self.buffer_bytes, self.buffer_bytes);
            let receive = Receive { id: self.kind | self.all.len() as u64, buffer };
            self.all.push(receive);
            self.empty.push(receive);
        }
        self.empty.reserve(self.all.len());
        self.memory.push(memory);
    }

    /// How many posted buffers each of so many senders can count on.
    #[inline]
    pub fn share_of(&self, senders: u32) -> u16 {
        ((self.all.len() - self.refill_after) as u32 / senders) as u16
    }

    /// Takes a completed buffer back, and returns where it starts. It keeps its contents until the
    /// next `refill`.
    #[inline]
    pub fn complete(&mut self, id: u64) -> Option<*const u8> {
        let receive = *self.all.get(id as u32 as usize)?;
        self.empty.push(receive);
        Some(receive.buffer.address as *const u8)
    }

    /// Takes all buffers back from a queue that has been reset, and gives them new ids.
    pub fn reclaim(&mut self) {
        for receive in &mut self.all {
            receive.id = self.kind | (receive.id + (1 << 32)) & (SHARED_RECEIVE - 1);
        }
        self.empty.clone_from(&self.all);
    }

    /// False for an id from before `reclaim`.
    #[inline]
    pub fn has(&self, id: u64) -> bool {
        self.all.get(id as u32 as usize).is_some_and(|receive| receive.id == id)
    }

    /// Whether enough buffers are empty to be worth a call.
    #[inline(always)]
    pub fn needs_refill(&self) -> bool {
        self.empty.len() > self.refill_after
    }

    /// Posts the empty buffers, if it needs to.
    pub fn refill(
        &mut self,
        post: impl FnOnce(&[Receive]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.needs_refill() {
            return Ok(());
        }
        let posted = post(&self.empty);
        self.empty.clear();
        posted
    }
}
