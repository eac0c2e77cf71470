//! Graph topologies. A query fills as much as its caller has room for.

use weft_core::comm::topology::Graph;

use crate::api::comm::create::deliver;
use crate::prelude::*;

fn graph(comm: &Comm, nnodes: Int, index: Array<Int>, edges: Array<Int>) -> Result<Graph> {
    let index = index.ints(nnodes.below(comm.size() + 1, ErrorClass::Arg)?)?;
    let count = index.last().map_or(0, |&count| count.max(0) as usize);
    Graph::new(&index, &edges.ints(count)?)
}

fn neighbours(comm: &Comm, rank: Int) -> Result<&[usize]> {
    Ok(comm.graph()?.neighbours(rank.below(comm.size(), ErrorClass::Rank)?))
}

fn fill_up_to(room: Int, array: OutArray<Int>, values: &[usize]) -> Result<()> {
    array.fill(values.iter().copied().take(room.non_negative(ErrorClass::Arg)?))
}

pub fn MPI_Graph_create(
    comm_old: Ref<Comm>,
    nnodes: Int,
    indx: Array<Int>,
    edges: Array<Int>,
    _reorder: bool,
    comm_graph: Out<Comm>,
) -> Result<()> {
    comm_graph.set(Id::<Comm>::NULL)?;
    deliver(comm_old, comm_old.with_graph(graph(&comm_old, nnodes, indx, edges)?)?, &comm_graph)
}

pub fn MPI_Graph_map(
    comm: Ref<Comm>,
    nnodes: Int,
    indx: Array<Int>,
    edges: Array<Int>,
    newrank: Out<Int>,
) -> Result<()> {
    newrank.set(comm.map(graph(&comm, nnodes, indx, edges)?.nodes())?)
}

pub fn MPI_Graphdims_get(comm: Ref<Comm>, nnodes: Out<Int>, nedges: Out<Int>) -> Result<()> {
    let graph = comm.graph()?;
    nnodes.set(graph.nodes())?;
    nedges.set(graph.edges().len())
}

pub fn MPI_Graph_get(
    comm: Ref<Comm>,
    maxindex: Int,
    maxedges: Int,
    indx: OutArray<Int>,
    edges: OutArray<Int>,
) -> Result<()> {
    let graph = comm.graph()?;
    fill_up_to(maxindex, indx, graph.ends())?;
    fill_up_to(maxedges, edges, graph.edges())
}

pub fn MPI_Graph_neighbors_count(comm: Ref<Comm>, rank: Int, nneighbors: Out<Int>) -> Result<()> {
    nneighbors.set(neighbours(&comm, rank)?.len())
}

pub fn MPI_Graph_neighbors(
    comm: Ref<Comm>,
    rank: Int,
    maxneighbors: Int,
    neighbors: OutArray<Int>,
) -> Result<()> {
    fill_up_to(maxneighbors, neighbors, neighbours(&comm, rank)?)
}
