//! Virtual topologies. Every `reorder` argument is a permission that Weft does not use.

pub mod cartesian;
pub mod distributed;
pub mod graph;

use weft_core::comm::topology::Shape;

use crate::prelude::*;

pub fn MPI_Topo_test(comm: Ref<Comm>, status: Out<Int>) -> Result<()> {
    status.set(match comm.shape() {
        Some(Shape::Cartesian(_)) => MPI_CART,
        Some(Shape::Graph(_)) => MPI_GRAPH,
        Some(Shape::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}
