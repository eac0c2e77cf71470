//! What is left when the program finalizes.

use std::collections::BTreeMap;

use weft_core::collective::Team;
use weft_core::group::Group;
use weft_core::process::Context;
use weft_core::{Peer, Result};

use crate::collective::{self, sum};
use crate::finding::{Finding, Kind, Party};
use crate::site::{SiteId, enter_call};
use crate::{is_disturbed, me, process, report, request, with_mailbox};

/// The most sites in a warning.
const MOST_LEAKS: usize = 3;

/// Collective over the job. `world` is the team of `MPI_COMM_WORLD`, if this is `MPI_Finalize`.
/// `messages` are the matched probes with no receive, and `handles` the others that are not freed.
pub fn finalize(world: Option<&Team>, messages: Vec<SiteId>, handles: Vec<(&'static str, SiteId)>) {
    enter_call("MPI_Finalize");
    world.into_iter().for_each(collective::compare_call);
    let job = Team::new(process().clone(), Context::JOB, Group::range(Peer(0), process().size()));
    // These sums fail only if a rank has died.
    if let Ok([0]) = wait_for_letters(&job).and_then(|()| sum(&job, [is_disturbed().into()])) {
        report_what_is_left(messages, handles);
    }
    report::show_findings();

    // Until all have shown theirs, any rank may be asked for a site.
    let _ = sum(&job, [0]);
    if let errors @ 1.. = with_mailbox(|mailbox, _| mailbox.errors) {
        report::fail_at_exit(errors);
    }
}

fn report_what_is_left(messages: Vec<SiteId>, mut handles: Vec<(&'static str, SiteId)>) {
    with_mailbox(|mailbox, engine| mailbox.matching.report_unreceived(engine));
    for (kind, sites) in [(Kind::MessageLeft, messages), (Kind::RequestLeft, request::live(true))] {
        for site in sites {
            report::queue(Finding::new(kind, [Party::new(me(), site, "")]));
        }
    }
    handles.extend(request::live(false).into_iter().map(|site| ("request", site)));
    report_leaks(handles);
}

/// No letter is on its way once two counts in a row find as many received as sent.
fn wait_for_letters(job: &Team) -> Result<()> {
    let mut earlier = None;
    loop {
        let counts = with_mailbox(|mailbox, _| [mailbox.outbox.sent, mailbox.received]);
        let [sent, received] = sum(job, counts)?;
        if earlier.replace(received) == Some(sent) {
            return Ok(());
        }
        process().progress.poll();
    }
}

fn report_leaks(handles: Vec<(&'static str, SiteId)>) {
    let mut counts = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for (noun, site) in handles {
        *counts.entry(noun).or_default().entry(site).or_default() += 1;
    }
    for (noun, sites) in counts {
        let mut sites = Vec::from_iter(sites);
        sites.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let party = |(site, count)| Party::new(me(), site, format!(" made {count} of them"));
        let parties = Vec::from_iter(sites.into_iter().take(MOST_LEAKS).map(party));
        report::queue(Finding::new(Kind::Leak(noun), parties));
    }
}
