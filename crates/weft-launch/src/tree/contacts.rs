//! The contacts that have passed through the head or a relay, with which it answers the hosts below
//! it. No I/O.
//!
//! A host's contacts go up the tree with its fence. They come down only where they are asked for,
//! and over each channel once. All relays of a Slurm step read one channel, so each keeps whatever
//! it is sent.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use weft_pmi::{Contacts, ContactsId};

use crate::wire::{Down, JobId};

#[derive(Default)]
struct Entry {
    contacts: Option<Contacts>,
    /// The connections that have asked. All have been answered, or none.
    askers: BTreeSet<usize>,
}

#[derive(Default)]
pub(super) struct ContactStore {
    /// The latest fence that published any, and its contacts by host.
    jobs: BTreeMap<JobId, (u32, HashMap<u32, Entry>)>,
    /// What is to be sent, each with its connection.
    pub answers: Vec<(usize, Down)>,
}

impl ContactStore {
    /// `None` if a later fence has replaced it.
    fn entry(&mut self, job: JobId, id: ContactsId) -> Option<&mut Entry> {
        let (fence, hosts) = self.jobs.entry(job).or_default();
        if id.fence > *fence {
            (*fence, *hosts) = (id.fence, HashMap::new());
        }
        (id.fence == *fence).then(|| hosts.entry(id.host).or_default())
    }

    pub fn insert(&mut self, job: JobId, id: ContactsId, contacts: Contacts) {
        let Some(entry) = self.entry(job, id).filter(|it| it.contacts.is_none()) else { return };
        let answer = |&connection| (connection, Down::Contacts(job, id, contacts.clone()));
        let answers = Vec::from_iter(entry.askers.iter().map(answer));
        entry.contacts = Some(contacts);
        self.answers.extend(answers);
    }

    /// True if the request has to go further up.
    pub fn request(&mut self, connection: usize, job: JobId, id: ContactsId) -> bool {
        let Some(entry) = self.entry(job, id) else { return false };
        if !entry.askers.insert(connection) {
            return false;
        }
        let Some(contacts) = entry.contacts.clone() else { return entry.askers.len() == 1 };
        self.answers.push((connection, Down::Contacts(job, id, contacts)));
        false
    }

    pub fn forget(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_requests_go_up_once_and_come_down_each_channel_once() {
        let (mut store, id) = (ContactStore::default(), ContactsId { fence: 1, host: 5 });
        let answered =
            |store: &mut ContactStore| Vec::from_iter(store.answers.drain(..).map(|it| it.0));
        assert_eq!(
            [0, 0, 1].map(|connection| store.request(connection, 0, id)),
            [true, false, false]
        );
        assert_eq!(answered(&mut store), [0; 0]);
        store.insert(0, id, Contacts::new([(9, b"first")]));
        assert_eq!(answered(&mut store), [0, 1]);
        assert_eq!([1, 2].map(|connection| store.request(connection, 0, id)), [false; 2]);
        assert_eq!(answered(&mut store), [2]);

        // Neither another job nor the next program of this one gets them.
        assert!(store.request(0, 1, id) && store.request(0, 0, ContactsId { fence: 3, ..id }));
        assert_eq!(answered(&mut store), [0; 0]);
    }
}
