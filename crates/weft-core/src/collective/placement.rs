//! What a team's choice of algorithms depends on, apart from the arguments of a call.

use std::sync::Arc;

use weft_pmi::Layout;
use weft_settings::collectives::Collectives;

use super::hierarchy::Hierarchy;
use crate::group::Group;
use crate::process::{Observer, Process};

/// Where a team's ranks are, and what the user has asked for. All its ranks agree on both.
pub struct Placement {
    /// By the launcher's word. The ranks may still be unable to share memory.
    pub(super) is_on_one_host: bool,
    /// The job is on one host, and has more ranks than that has cores.
    pub(super) is_oversubscribed: bool,
    /// Absent where two levels would gain nothing: on one host, or with one rank on each.
    pub(super) hierarchy: Option<Box<Hierarchy>>,
    pub(super) forced: Collectives,
    /// Present if a report is due.
    pub(super) observer: Option<Arc<Observer>>,
    /// None of the last four is set, so a short call can choose after one look.
    pub(super) is_plain: bool,
}

impl Placement {
    /// Of member `rank`. With no `layout`, nothing is known of hosts.
    pub fn new(layout: Option<Layout>, rank: usize, forced: Collectives) -> Self {
        let is_on_one_host = layout.as_ref().is_some_and(|it| it.hosts() == 1);
        let layout = layout.filter(|it| (2..it.size()).contains(&it.hosts()));
        Self {
            is_on_one_host,
            is_oversubscribed: false,
            is_plain: layout.is_none() && forced == Collectives::default(),
            hierarchy: layout.map(|it| Box::new(Hierarchy::new(it, rank))),
            forced,
            observer: None,
        }
    }

    #[cold]
    pub(super) fn of(process: &Process, group: &Group, rank: usize) -> Self {
        let (locality, forced) = (&process.locality, process.settings().general.collectives);
        // All members agree: if the group spans two jobs, each sees a process of another job in it.
        let is_of_one_job = group.is_within(process.size());
        let map = locality.host_map.as_ref().filter(|_| is_of_one_job);
        let mut placement = Self::new(map.map(|map| map.layout(group)), rank, forced);
        placement.is_on_one_host |= is_of_one_job && locality.is_on_one_host;
        placement.is_oversubscribed = is_of_one_job && locality.is_oversubscribed;
        placement.observer = process.observer.times_calls().then(|| process.observer.clone());
        placement.is_plain &= !placement.is_oversubscribed && placement.observer.is_none();
        placement
    }
}
