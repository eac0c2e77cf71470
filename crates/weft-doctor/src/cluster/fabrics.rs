//! Why two hosts that each have a working EFA or Slingshot adapter cannot use it together.

use weft_fabric::Kind;

use super::{Pair, Quality, Report};
use crate::fabrics::{
    ADMIT_THE_GROUP, GET_CREDENTIALS, NO_CREDENTIALS, ONE_STEP, SECURITY_GROUP, UNLIKE_NETWORKS,
};
use crate::finding::{Finding, Level};

/// `who` names the pairs that fared as `pair` did.
pub fn explain(report: &Report, pair: &Pair, who: &str) -> Option<Finding> {
    let both_use = |kind| {
        let mut hosts = pair.hosts.iter().map(|&host| report.hosts[host].report.as_ref());
        hosts.all(|host| host.is_some_and(|host| host.fabric.uses(kind)))
    };
    let says = |words: &str| pair.messages.iter().any(|line| line.contains(words));
    let fault = |id, summary: String| Finding::new(Level::Fault, id, summary);
    // Without TCP, the job may have failed before it got as far as the fabric.
    let is_unanswered =
        pair.quality == Quality::Fallback || says("Unreachable remote") || says("Unresponsive");
    Some(match pair.quality {
        Quality::Good | Quality::Slow => return None,
        _ if both_use(Kind::Efa) && is_unanswered => {
            fault("security-group", format!("no EFA packet passes {who}"))
                .cause(SECURITY_GROUP)
                .fix(ADMIT_THE_GROUP)
        }
        _ if !both_use(Kind::Slingshot) => return None,
        _ if says("fi_domain: Function not implemented") => {
            fault("slingshot-credentials", format!("a job has no credentials for Slingshot {who}"))
                .cause(NO_CREDENTIALS)
                .fix(GET_CREDENTIALS)
        }
        _ if says("VNI_NOT_FOUND") => fault(
            "slingshot-networks",
            format!("a job's ranks are in different virtual networks {who}"),
        )
        .cause(UNLIKE_NETWORKS)
        .fix(ONE_STEP),
        _ => return None,
    })
}
