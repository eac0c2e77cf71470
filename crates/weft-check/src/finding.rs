//! What the checker can find, and the words for it.

use crate::hash;
use crate::site::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    MessageType,
    MessageLength,
    NeedsBuffering,
    CollectiveCall,
    CollectiveRoot,
    CollectiveOperation,
    CollectiveLength,
    CollectiveType,
    BufferChanged,
    BufferOverlap,
    AccessType,
    AccessConflict,
    RequestLeft,
    MessageLeft,
    /// With the word for the handles.
    Leak(&'static str),
}

impl Kind {
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Leak(_))
    }

    pub fn headline(self) -> String {
        let text = match self {
            Self::MessageType => "a message is sent as one type and received as another",
            Self::MessageLength => "a message is longer than its receive",
            Self::NeedsBuffering => "the job goes on only because a send is buffered",
            Self::CollectiveCall => "the ranks of a communicator are in different collective calls",
            Self::CollectiveRoot => "the ranks of a collective call name different roots",
            Self::CollectiveOperation => "the ranks of a reduction name different operations",
            Self::CollectiveLength => "the ranks of a collective call differ in the amount of data",
            Self::CollectiveType => "the ranks of a collective call differ in the type of data",
            Self::BufferChanged => "a buffer is changed before its operation has completed",
            Self::BufferOverlap => "a buffer overlaps one that is being received into",
            Self::AccessType => "a one-sided call has different types at the origin and the target",
            Self::AccessConflict => "one-sided accesses in one epoch conflict",
            Self::RequestLeft => "a request is never completed",
            Self::MessageLeft => "a message is never received",
            Self::Leak(noun) => return format!("{noun} handles are never freed"),
        };
        text.to_owned()
    }

    pub fn fix(self) -> Option<&'static str> {
        Some(match self {
            Self::NeedsBuffering => "post the receive sooner, or use MPI_Isend or MPI_Sendrecv",
            Self::BufferChanged => {
                "leave it alone until the wait, test or synchronisation that completes it"
            }
            Self::AccessConflict => {
                "put a synchronisation between them, or make both accumulates of one type"
            }
            Self::RequestLeft => {
                "wait for it, or test it until it is complete, before MPI_Finalize"
            }
            _ => return None,
        })
    }
}

/// A call that has a part in a finding.
pub struct Party {
    pub rank: u32,
    pub site: SiteId,
    /// What follows the function's name.
    pub detail: String,
}

impl Party {
    pub fn new(rank: u32, site: SiteId, detail: impl Into<String>) -> Self {
        Self { rank, site, detail: detail.into() }
    }
}

pub struct Finding {
    pub kind: Kind,
    pub parties: Vec<Party>,
}

impl Finding {
    pub fn new(kind: Kind, parties: impl Into<Vec<Party>>) -> Self {
        Self { kind, parties: parties.into() }
    }

    /// Findings are the same if they are of one kind and at the same sites, whichever ranks have
    /// them. A job gets one warning for each class of handle.
    pub fn key(&self) -> u64 {
        let parties = self.parties.iter().filter(|_| self.kind.is_error());
        let mut sites = Vec::from_iter(parties.map(|party| party.site));
        sites.sort_unstable();
        hash((self.kind, sites))
    }
}
