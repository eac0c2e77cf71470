//! Distributed graph topologies.

use std::ffi::c_int;

use weft_core::comm::topology::{Adjacency, Edge, Neighbour};

use crate::api::comm::create::deliver;
use crate::prelude::*;

// Pointers and not arrays in `mpi.h`: compilers warn when a constant address is passed as an array.
pointer_param!(Weights, "const int *{}");
pointer_param!(OutWeights, "int *{}");

/// The address of a weight, in an array that is not `MPI_UNWEIGHTED`.
fn weight_at(start: *mut c_int, arg: Arg, index: usize) -> Result<*mut c_int> {
    if start.is_null() {
        return Err(arg.null());
    }
    if MPI_WEIGHTS_EMPTY.matches(start as i64, arg.abi) {
        return Err(error!(Arg, "{arg} is MPI_WEIGHTS_EMPTY, but there are edges"));
    }
    Ok(start.wrapping_add(index))
}

fn neighbour(comm: &Comm, ranks: Array<Int>, weights: Weights, index: usize) -> Result<Neighbour> {
    let rank = ranks.at(index)?.below(comm.size(), ErrorClass::Rank)?;
    if weights.is(MPI_UNWEIGHTED) {
        return Ok(Neighbour { rank, weight: 1 });
    }
    // SAFETY: MPI requires a weight for each rank, and `index` counts those ranks.
    match unsafe { weight_at(weights.address.cast(), weights.arg, index)?.read() } {
        weight @ 0.. => Ok(Neighbour { rank, weight }),
        weight => Err(error!(Arg, "{}[{index}] is {weight}, which is negative", weights.arg)),
    }
}

pub fn MPI_Dist_graph_create_adjacent(
    comm_old: Ref<Comm>,
    indegree: Int,
    sources: Array<Int>,
    sourceweights: Weights,
    outdegree: Int,
    destinations: Array<Int>,
    destweights: Weights,
    info: Option<Ref<Info>>,
    _reorder: bool,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    let list = |degree: Int, ranks, weights| -> Result<Vec<_>> {
        let indices = 0..degree.non_negative(ErrorClass::Arg)?;
        indices.map(|index| neighbour(&comm_old, ranks, weights, index)).collect()
    };
    let adjacency = Adjacency {
        sources: list(indegree, sources, sourceweights)?,
        destinations: list(outdegree, destinations, destweights)?,
        weighted: !(sourceweights.is(MPI_UNWEIGHTED) && destweights.is(MPI_UNWEIGHTED)),
    };
    deliver(comm_old, Some(comm_old.with_adjacency(adjacency, &hints(info))?), &comm_dist_graph)
}

pub fn MPI_Dist_graph_create(
    comm_old: Ref<Comm>,
    n: Int,
    sources: Array<Int>,
    degrees: Array<Int>,
    destinations: Array<Int>,
    weights: Weights,
    info: Option<Ref<Info>>,
    _reorder: bool,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    let mut edges = Vec::new();
    for index in 0..n.non_negative(ErrorClass::Arg)? {
        let source = sources.at(index)?.below(comm_old.size(), ErrorClass::Rank)?;
        for _ in 0..degrees.at(index)?.non_negative(ErrorClass::Arg)? {
            let destination = neighbour(&comm_old, destinations, weights, edges.len())?;
            edges.push(Edge { source, destination });
        }
    }
    let graph = comm_old.with_edges(&edges, !weights.is(MPI_UNWEIGHTED), &hints(info))?;
    deliver(comm_old, Some(graph), &comm_dist_graph)
}

pub fn MPI_Dist_graph_neighbors_count(
    comm: Ref<Comm>,
    indegree: Out<Int>,
    outdegree: Out<Int>,
    weighted: Out<bool>,
) -> Result<()> {
    let adjacency = comm.adjacency()?;
    indegree.set(adjacency.sources.len())?;
    outdegree.set(adjacency.destinations.len())?;
    weighted.set(adjacency.weighted)
}

pub fn MPI_Dist_graph_neighbors(
    comm: Ref<Comm>,
    maxindegree: Int,
    sources: OutArray<Int>,
    sourceweights: OutWeights,
    maxoutdegree: Int,
    destinations: OutArray<Int>,
    destweights: OutWeights,
) -> Result<()> {
    let adjacency = comm.adjacency()?;
    let fill = |list: &[Neighbour], room: Int, ranks: OutArray<Int>, weights: OutWeights| {
        for (index, found) in list.iter().take(room.non_negative(ErrorClass::Arg)?).enumerate() {
            ranks.set(index, found.rank)?;
            if adjacency.weighted && !weights.is(MPI_UNWEIGHTED) {
                // SAFETY: MPI requires room for as many weights as ranks, and `index` is below
                // `room`.
                unsafe {
                    weight_at(weights.address.cast(), weights.arg, index)?.write(found.weight)
                };
            }
        }
        Ok(())
    };
    fill(&adjacency.sources, maxindegree, sources, sourceweights)?;
    fill(&adjacency.destinations, maxoutdegree, destinations, destweights)
}
