//! Asks the hosts how many packages, or other parts, they have, where that decides their slots.

use std::collections::HashMap;
use std::io;

use super::plan::Planner;
use super::routes::Routes;
use super::verdict::interruption;
use crate::system;
use crate::tree::Branch;
use crate::wire::{Notice, Order, Up};

/// No rank has started, so a signal may simply end this process: the agents leave with their links.
pub(super) fn take(planner: &mut Planner, routes: &Routes, branch: &mut Branch) -> io::Result<()> {
    let Some((level, hosts)) = planner.hosts_to_ask() else { return Ok(()) };
    routes.reach(branch, &planner.roster, &hosts);
    branch.send(&hosts, &Order::Count(level));
    let mut parts = HashMap::new();
    while parts.len() < hosts.len() {
        branch.flush();
        system::wait(&mut Vec::from_iter(branch.interests()), branch.deadline())?;
        for news in branch.take_news() {
            match news {
                Up::From(host, Notice::Counted(count)) if branch.reaches(host) => {
                    parts.insert(host, count);
                }
                Up::From(host, Notice::Interrupted(signal)) if branch.reaches(host) => {
                    return Err(io::Error::other(interruption(&planner.roster, host, signal)));
                }
                Up::Lost(message) => return Err(io::Error::other(message)),
                _ => {}
            }
        }
    }
    planner.parts = parts;
    Ok(())
}
