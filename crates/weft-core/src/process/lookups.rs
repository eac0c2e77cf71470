//! Looks up other ranks' contacts, a host's at a time.
//!
//! A contact that is not in the cache takes a round trip to the launcher, which may have to ask
//! another host, and first waits for any other thread's call to it, such as a spawn. So a worker
//! thread does that, and the service thread passes its answers on. Frames for the rank wait in the
//! engine's backlog meanwhile.

use std::sync::{Arc, Mutex};

use weft_pmi::{ContactCache, PmiError};
use weft_transport::{ContactError, Fault, Peer};

use super::launcher::Launcher;
use super::thread::OrderedThread;
use super::wakeup::Wakeup;
use crate::mutex::lock;

pub type Answer = (Peer, Result<Vec<u8>, Fault>);

pub struct Lookups {
    launcher: Arc<Launcher>,
    cache: Mutex<ContactCache>,
    answers: Mutex<Vec<Answer>>,
    thread: OrderedThread,
    service_wakeup: Arc<Wakeup>,
}

impl Lookups {
    pub fn new(launcher: Arc<Launcher>, service_wakeup: Arc<Wakeup>) -> Self {
        let (cache, answers, thread) = Default::default();
        Self { launcher, cache, answers, thread, service_wakeup }
    }

    /// Returns once every rank of the job has published its own.
    pub fn publish(&self, contact: &[u8]) -> Result<(), PmiError> {
        let Some(mut client) = self.launcher.client() else { return Ok(()) };
        let unasked = client.publish_contact(contact)?;
        let mut cache = ContactCache::new(client.layout().cloned());
        unasked.into_iter().for_each(|contacts| cache.insert(contacts));
        *lock(&self.cache) = cache;
        Ok(())
    }

    /// The contact of `peer` if it is at hand. Otherwise it will be among [`Self::take_answers`].
    pub fn request(self: &Arc<Self>, peer: Peer) -> Option<Vec<u8>> {
        let cached = self.cached(peer);
        if cached.is_none() {
            let this = self.clone();
            self.thread.run(Box::new(move || {
                let answer = (peer, this.fetch(peer));
                lock(&this.answers).push(answer);
                this.service_wakeup.signal();
            }));
        }
        cached
    }

    pub fn take_answers(&self) -> Vec<Answer> {
        std::mem::take(&mut lock(&self.answers))
    }

    fn cached(&self, peer: Peer) -> Option<Vec<u8>> {
        lock(&self.cache).get(peer.0)
    }

    /// Waits for the launcher if it must.
    pub fn fetch(&self, peer: Peer) -> Result<Vec<u8>, Fault> {
        if let Some(contact) = self.cached(peer) {
            return Ok(contact);
        }
        let failed = |error: String| ContactError::Lookup { rank: peer.0, error }.into();
        let mut client = self.launcher.client().expect("a job of several ranks has a launcher");
        let contacts = client.look_up_contacts(peer.0).map_err(|it| failed(it.to_string()))?;
        let contact = contacts.get(peer.0);
        lock(&self.cache).insert(contacts);
        contact.ok_or_else(|| failed("it has published none".to_owned()))
    }

    pub fn close(&self) {
        self.thread.finish();
        // Valgrind counts a hash table that outlives the program as possibly lost.
        *lock(&self.cache) = ContactCache::default();
    }
}
