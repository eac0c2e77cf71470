//! What a team's choice of algorithms depends on, apart from the arguments of a call.

use std::sync::Arc;

use weft_pmi::Layout;
use weft_settings::collectives::Collectives;

use super::hierarchy::Hierarchy;
use crate::group::Group;
use crate::process::{Observer, Process};

/// Where a team's ranks are, and what the user has asked for. All its ranks agree on both.
#[derive(Default)]
pub struct Placement {
    /// By the launcher's word. The ranks may still be unable to share memory.
    pub(super) is_on_one_host: bool,
    /// The job is on one host, and has more ranks than that has cores.
    pub(super) is_oversubscribed: bool,
    /// Absent where two levels would gain nothing: on one host, or with one rank on each.
    pub(super) hierarchy: Option<Box<Hierarchy>>,
    /// Absent unless an algorithm is forced or a report is due, so that a call checks one word.
    pub(super) requests: Option<Box<UserRequests>>,
}

pub struct UserRequests {
    pub forced: Collectives,
    pub observer: Option<Arc<Observer>>,
}

impl Placement {
    /// Of member `rank`. With no `layout`, nothing is known of hosts.
    pub fn new(layout: Option<Layout>, rank: usize, forced: Collectives) -> Self {
        let is_on_one_host = layout.as_ref().is_some_and(|it| it.hosts() == 1);
        let layout = layout.filter(|it| (2..it.size()).contains(&it.hosts()));
        Self {
            is_on_one_host,
            is_oversubscribed: false,
            hierarchy: layout.map(|it| Box::new(Hierarchy::new(it, rank))),
            requests: (forced != Collectives::default())
                .then(|| Box::new(UserRequests { forced, observer: None })),
        }
    }

    pub(super) fn of(process: &Process, group: &Group, rank: usize) -> Self {
        let (locality, forced) = (&process.locality, process.settings().general.collectives);
        // All members agree: if the group spans two jobs, each sees a process of another job in it.
        let is_of_one_job = group.is_within(process.size());
        let map = locality.host_map.as_ref().filter(|_| is_of_one_job);
        let mut placement = Self::new(map.map(|map| map.layout(group)), rank, forced);
        placement.is_on_one_host |= is_of_one_job && locality.is_on_one_host;
        placement.is_oversubscribed = is_of_one_job && locality.is_oversubscribed;
        if process.observer.times_calls() {
            let observer = Some(process.observer.clone());
            placement.requests = Some(Box::new(UserRequests { forced, observer }));
        }
        placement
    }
}
