//! What is left when the program finalizes.

use std::collections::BTreeMap;

use weft_core::collective::Team;
use weft_core::group::Group;
use weft_core::process::Context;
use weft_core::{ErrorClass, Peer, Result};

use crate::collective::{self, sum};
use crate::finding::{Finding, Kind, Party};
use crate::site::{SiteId, enter_call};
use crate::{me, process, report, request, with_mailbox};

/// The most sites in a warning.
const MOST_LEAKS: usize = 3;

/// Collective over the job. `world` is the team of `MPI_COMM_WORLD`, if this is `MPI_Finalize`.
/// `messages` are the matched probes with no receive, and `handles` the others that are not freed.
pub fn finalize(
    world: Option<&Team>,
    messages: Vec<SiteId>,
    handles: Vec<(&'static str, SiteId)>,
) -> Result<()> {
    enter_call("MPI_Finalize");
    world.into_iter().for_each(collective::compare_call);
    match report_leftovers(messages, handles) {
        // A death leaves messages and requests behind in any program.
        Err(error) if error.class() == ErrorClass::ProcFailed => report::show_findings(),
        outcome => outcome?,
    }
    if let errors @ 1.. = with_mailbox(|mailbox, _| mailbox.errors) {
        report::fail_at_exit(errors);
    }
    Ok(())
}

fn report_leftovers(messages: Vec<SiteId>, mut handles: Vec<(&'static str, SiteId)>) -> Result<()> {
    let job = Team::new(process().clone(), Context::JOB, Group::range(Peer(0), process().size()));
    wait_for_letters(&job)?;

    with_mailbox(|mailbox, engine| mailbox.matching.report_unreceived(engine));
    for (kind, sites) in [(Kind::MessageLeft, messages), (Kind::RequestLeft, request::live(true))] {
        for site in sites {
            report::queue(Finding::new(kind, [Party::new(me(), site, "")]));
        }
    }
    handles.extend(request::live(false).into_iter().map(|site| ("request", site)));
    report_leaks(handles);
    report::show_findings();

    // Until all have shown theirs, any rank may be asked for a site.
    sum(&job, [0]).map(drop)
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
