//! Virtual topologies (MPI 5.0, chapter 8).
//!
//! Ranks are never reordered, which the standard allows: a topology of `n` nodes takes the first `n`
//! ranks of its parent, and each of them works out its new group without communication.

mod cartesian;
mod dims;
mod distributed;
mod graph;

use std::sync::Arc;

pub use cartesian::{Cartesian, Dimension};
pub use dims::fill_dims;
pub use distributed::{Adjacency, Edge, Neighbour};
pub use graph::Graph;

use super::Comm;
use super::create::common_context;
use crate::group::Group;
use crate::info::Info;
use crate::{Result, error};

#[derive(Debug)]
pub enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(Adjacency),
}

/// A shape, and this process's neighbours in it.
#[derive(Debug)]
pub struct Topology {
    shape: Shape,
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
}

impl Topology {
    fn new(shape: Shape, rank: usize) -> Arc<Self> {
        let both = |ranks: Vec<Option<usize>>| (ranks.clone(), ranks);
        let ranks = |list: &[Neighbour]| list.iter().map(|found| Some(found.rank)).collect();
        let (sources, destinations) = match &shape {
            Shape::Cartesian(grid) => both(grid.neighbours(rank)),
            Shape::Graph(graph) => both(graph.neighbours(rank).iter().copied().map(Some).collect()),
            Shape::Distributed(edges) => (ranks(&edges.sources), ranks(&edges.destinations)),
        };
        Arc::new(Self { shape, sources, destinations })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn is_cartesian(&self) -> bool {
        matches!(self.shape, Shape::Cartesian(_))
    }

    /// In the order of a neighbourhood collective's receive blocks. `None` lies beyond a grid's edge.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.sources
    }

    /// In the order of a neighbourhood collective's send blocks.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.destinations
    }
}

impl Comm {
    pub fn topology(&self) -> Result<&Arc<Topology>> {
        self.topology.as_ref().ok_or_else(|| error!(Topology, "comm has no topology"))
    }

    pub fn shape(&self) -> Option<&Shape> {
        self.topology.as_deref().map(Topology::shape)
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.shape() {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.shape() {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no graph topology")),
        }
    }

    pub fn adjacency(&self) -> Result<&Adjacency> {
        match self.shape() {
            Some(Shape::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(Topology, "comm has no distributed graph topology")),
        }
    }

    /// This process's rank in a topology of `nodes` nodes, if it has a place there.
    pub fn map(&self, nodes: usize) -> Result<Option<usize>> {
        self.require_intra()?;
        let size = self.size();
        if nodes > size {
            return Err(error!(Arg, "the topology has {nodes} nodes, but comm has {size} ranks"));
        }
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Arc<Comm>>> {
        self.map(grid.nodes())?;
        self.shaped(self.team.local().prefix(grid.nodes()), Shape::Cartesian(grid))
    }

    pub fn with_graph(&self, graph: Graph) -> Result<Option<Arc<Comm>>> {
        self.map(graph.nodes())?;
        self.shaped(self.team.local().prefix(graph.nodes()), Shape::Graph(graph))
    }

    /// The slice of this grid that runs through this process along the dimensions to `keep`.
    ///
    /// With none kept, only rank 0 gets a communicator, as from a new grid of no dimensions.
    pub fn subgrid(&self, keep: &[bool]) -> Result<Option<Arc<Comm>>> {
        let through = if keep.contains(&true) { self.rank() } else { 0 };
        let (grid, ranks) = self.cartesian()?.slice(through, keep);
        let all = self.team.local();
        let group = all.derive(ranks.into_iter().map(|rank| all.peer(rank)));
        self.shaped(group, Shape::Cartesian(grid))
    }

    /// A distributed graph in which each process names its own neighbours.
    pub fn with_adjacency(&self, adjacency: Adjacency, info: &Info) -> Result<Arc<Comm>> {
        self.require_intra()?;
        let (process, exchange) = (self.process(), self.team.begin());
        let context = process.progress.block_on(common_context(
            &self.team,
            &exchange,
            process.new_context(),
        ))?;
        let topology = Some(Topology::new(Shape::Distributed(adjacency), self.rank()));
        Ok(Comm { topology, ..self.child(context, self.team.local().clone(), None) }
            .with_info(info))
    }

    /// A distributed graph in which any process may name any edge.
    pub fn with_edges(&self, edges: &[Edge], weighted: bool, info: &Info) -> Result<Arc<Comm>> {
        self.require_intra()?;
        let adjacency =
            self.process().progress.block_on(Adjacency::gather(&self.team, edges, weighted))?;
        self.with_adjacency(adjacency, info)
    }

    fn shaped(&self, group: Group, shape: Shape) -> Result<Option<Arc<Comm>>> {
        Ok(self.subgroup(group)?.map(|comm| {
            Arc::new(Comm { topology: Some(Topology::new(shape, comm.rank())), ..comm })
        }))
    }
}
