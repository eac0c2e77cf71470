//! Graphs of which every process holds the whole.

use crate::{Result, error};

#[derive(Clone, Debug)]
pub struct Graph {
    ends: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// `index` and `edges` as in `MPI_Graph_create`. `edges` must be as long as `index` says.
    pub fn new(index: &[i32], edges: &[i32]) -> Result<Self> {
        let nodes = index.len();
        let mut previous = 0;
        for (node, &end) in index.iter().enumerate() {
            if end < previous {
                return Err(error!(Arg, "index[{node}] is {end}, but must be at least {previous}"));
            }
            previous = end;
        }
        let edges = edges.get(..previous as usize).ok_or_else(|| {
            error!(Arg, "index counts {previous} edges, but there are {}", edges.len())
        })?;
        if let Some(bad) = edges.iter().position(|&node| !(0..nodes as i32).contains(&node)) {
            return Err(error!(Arg, "edges[{bad}] is {}, but nnodes is {nodes}", edges[bad]));
        }
        let widen = |values: &[i32]| values.iter().map(|&value| value as usize).collect();
        Ok(Self { ends: widen(index), edges: widen(edges) })
    }

    pub fn nodes(&self) -> usize {
        self.ends.len()
    }

    /// For each node, where its neighbours end in [`Graph::edges`].
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    pub fn neighbours(&self, node: usize) -> &[usize] {
        let start = node.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.edges[start..self.ends[node]]
    }
}
