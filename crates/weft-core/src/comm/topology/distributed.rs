//! Graphs of which each process holds only its own edges.

use std::collections::BTreeMap;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::collective::Team;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub rank: usize,
    pub weight: i32,
}

/// One process's edges. A neighbour appears once for each edge.
#[derive(Clone, Debug, Default)]
pub struct Adjacency {
    pub sources: Vec<Neighbour>,
    pub destinations: Vec<Neighbour>,
    pub weighted: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub source: usize,
    pub destination: Neighbour,
}

/// One end of an edge, on its way to the process at that end.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct End {
    other: u32,
    weight: i32,
    outgoing: u32,
}

impl Adjacency {
    /// Both ends list their edges by who named them, and then in the order named. So several edges
    /// between one pair line up in a neighbourhood collective.
    pub(super) async fn gather(team: &Team, edges: &[Edge], weighted: bool) -> Result<Self> {
        let mut ends = BTreeMap::<usize, Vec<End>>::new();
        for &Edge { source, destination: Neighbour { rank, weight } } in edges {
            ends.entry(source).or_default().push(End { other: rank as u32, weight, outgoing: 1 });
            ends.entry(rank).or_default().push(End { other: source as u32, weight, outgoing: 0 });
        }
        let mut adjacency = Self { weighted, ..Self::default() };
        for end in team.begin().alltoall_sparse(ends).await?.into_iter().flat_map(|(_, ends)| ends)
        {
            let neighbour = Neighbour { rank: end.other as usize, weight: end.weight };
            if neighbour.rank >= team.size() {
                return Err(error!(Intern, "a peer named an edge to rank {}", end.other));
            }
            match end.outgoing {
                0 => adjacency.sources.push(neighbour),
                _ => adjacency.destinations.push(neighbour),
            }
        }
        Ok(adjacency)
    }
}
