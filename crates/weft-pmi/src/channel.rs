//! What both protocols offer: keys, values and fences.

use crate::error::PmiError;
use crate::{pmi1, pmix};

#[derive(Debug)]
pub(crate) enum Channel {
    Pmi1(pmi1::Session),
    Pmix(Box<pmix::Session>),
}

/// Who needs a value. PMI gives every value to all.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Host,
    Job,
}

impl Channel {
    /// The session, if it is with Weft's own launcher.
    pub fn weft(&mut self) -> Option<&mut pmi1::Session> {
        match self {
            Self::Pmi1(session) if session.extensions.is_some() => Some(session),
            _ => None,
        }
    }

    pub fn put(&mut self, key: &str, value: &[u8], scope: Scope) -> Result<(), PmiError> {
        match self {
            Self::Pmi1(session) => session.put(key, value),
            Self::Pmix(session) => session.put(key, value, scope),
        }
    }

    /// Unless it `collects`, PMIx leaves new values on their hosts until they are asked for.
    pub fn fence(&mut self, collects: bool) -> Result<(), PmiError> {
        match self {
            Self::Pmi1(session) => session.fence(),
            Self::Pmix(session) => session.fence(collects),
        }
    }

    pub fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, PmiError> {
        match self {
            Self::Pmi1(session) => session.get(key),
            Self::Pmix(session) => session.get(rank, key),
        }
    }
}
