//! Where a GPU is in the PCI tree.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::host::Tree;

const NVIDIA: u64 = 0x10de;
const DISPLAY_CLASS: u64 = 0x03;

/// What traffic between two cards has to cross.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distance {
    Switch,
    Processor,
    /// The link between two NUMA nodes.
    Interconnect,
}

#[derive(Default)]
pub struct Nearest {
    pub adapters: Vec<String>,
    pub distance: Option<Distance>,
    pub redirecting_ports: Vec<String>,
}

/// One that is passed through to a virtual machine is not this host's.
pub fn is_nvidia_gpu(card: &Tree) -> bool {
    card.number("vendor") == Some(NVIDIA)
        && card.number("class").is_some_and(|class| class >> 16 == DISPLAY_CLASS)
        && !matches!(card.driver().as_deref(), Some("vfio-pci" | "pci-stub"))
}

pub fn bar1(card: &Tree) -> Option<u64> {
    let resources = card.text("resource")?;
    let words = resources.lines().nth(1)?.split(' ');
    let mut numbers = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (first, last) = (numbers.next()??, numbers.next()??);
    (last > first).then(|| (last - first).saturating_add(1))
}

/// The folders from the root bus down to the card: a root port, and two ports for each switch.
fn branch(card: &Tree) -> Option<Vec<Tree>> {
    let path = card.resolved()?;
    let is_root_bus = |it: &&Path| {
        it.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.starts_with("pci"))
    };
    let depth = path.ancestors().position(|it| is_root_bus(&it))?;
    let mut branch: Vec<_> = path.ancestors().take(depth + 1).map(Tree::new).collect();
    branch.reverse();
    Some(branch)
}

pub fn nearest(card: &Tree, adapters: &[(&str, Tree)]) -> Nearest {
    let Some(ours) = branch(card) else { return Nearest::default() };
    let placed = adapters.iter().filter_map(|(name, adapter)| {
        let theirs = branch(adapter)?;
        let shared = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
        let is_same_node = adapter.text("numa_node") == card.text("numa_node");
        Some(((shared, is_same_node), *name, theirs))
    });
    let mut placed: Vec<_> = placed.collect();
    let Some(best) = placed.iter().map(|(nearness, ..)| *nearness).max() else {
        return Nearest::default();
    };
    placed.retain(|(nearness, ..)| *nearness == best);
    let distance = match best {
        (2.., _) => Distance::Switch,
        (1, _) | (_, true) => Distance::Processor,
        _ => Distance::Interconnect,
    };
    let branches = placed.iter().map(|(.., theirs)| theirs).chain([&ours]);
    let ports = branches.flat_map(|branch| branch[..branch.len() - 1].iter().skip(best.0));
    let redirecting = ports.filter(|port| distance == Distance::Switch && redirects(port));
    Nearest {
        redirecting_ports: Vec::from_iter(BTreeSet::from_iter(redirecting.map(Tree::name))),
        adapters: placed.iter().map(|(_, name, _)| (*name).to_owned()).collect(),
        distance: Some(distance),
    }
}

/// Whether a port's Access Control Services send traffic between its switch's cards upstream.
fn redirects(port: &Tree) -> bool {
    const FIRST_CAPABILITY: usize = 0x100;
    const ACS: u16 = 0x0d;
    const ACS_CONTROL: usize = 6;
    const REDIRECT_REQUESTS_OR_COMPLETIONS: u16 = 0x04 | 0x08;
    let config = port.bytes("config");
    let word = |at: usize| Some(u16::from_le_bytes(*config.get(at..)?.first_chunk()?));
    let next = |&at: &usize| Some(usize::from(word(at + 2)? >> 4 & 0xffc));
    let capabilities = std::iter::successors(Some(FIRST_CAPABILITY), next);
    // A faulty device may link its capabilities in a circle.
    let mut capabilities = capabilities.take_while(|&at| at != 0).take(config.len() / 4);
    let control =
        capabilities.find(|&at| word(at) == Some(ACS)).and_then(|at| word(at + ACS_CONTROL));
    control.is_some_and(|control| control & REDIRECT_REQUESTS_OR_COMPLETIONS != 0)
}
