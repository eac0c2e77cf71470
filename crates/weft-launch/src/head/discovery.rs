//! Topology discovery: asks the hosts to count their packages or other objects, for `--map-by ppr`.

use std::collections::HashMap;
use std::io;

use super::failure::interruption;
use super::plan::Planner;
use super::routes::Routes;
use crate::system;
use crate::tree::Children;
use crate::wire::{AgentEvent, Command, Up};

/// No rank has started, so a signal may simply end this process: an agent exits when its channel
/// closes.
pub(super) fn take(
    planner: &mut Planner,
    routes: &mut Routes,
    children: &mut Children,
) -> io::Result<()> {
    let Some((level, hosts)) = planner.hosts_to_ask() else { return Ok(()) };
    let reached = routes.with_this_host(&planner.host_table, &hosts);
    routes.reach(children, &planner.host_table, &reached);
    children.send(&hosts, &Command::Count(level));
    let mut parts = HashMap::new();
    while parts.len() < hosts.len() {
        children.flush();
        system::wait(&mut Vec::from_iter(children.interests()), children.deadline())?;
        for messages in children.take_messages() {
            match messages {
                Up::From(host, AgentEvent::Counted(count)) if children.reaches(host) => {
                    parts.insert(host, count);
                }
                Up::From(host, AgentEvent::Interrupted(signal)) if children.reaches(host) => {
                    return Err(io::Error::other(interruption(&planner.host_table, host, signal)));
                }
                Up::Lost(message, _) => return Err(io::Error::other(message)),
                _ => {}
            }
        }
    }
    planner.parts = parts;
    Ok(())
}
