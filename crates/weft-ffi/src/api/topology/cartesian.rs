//! Cartesian topologies.

use weft_core::comm::topology::{Cartesian, fill_dims};

use crate::api::comm::create::deliver;
use crate::prelude::*;

fn grid(ndims: Int, dims: Array<Int>, periods: Array<bool>) -> Result<Cartesian> {
    let ndims = ndims.non_negative(ErrorClass::Dims)?;
    let periods = periods.map(ndims, Ok)?;
    Cartesian::new(&dims.ints(ndims)?, periods)
}

fn check_room(maxdims: Int, grid: &Cartesian) -> Result<()> {
    match grid.dimensions().len() {
        count if maxdims.value() >= count as i64 => Ok(()),
        count => Err(maxdims.invalid(ErrorClass::Arg, &format!("but the grid has {count}"))),
    }
}

pub fn MPI_Dims_create(nnodes: Int, ndims: Int, dims: OutArray<Int>) -> Result<()> {
    let mut lens = dims.ints(ndims.non_negative(ErrorClass::Dims)?)?;
    fill_dims(nnodes.int(), &mut lens)?;
    dims.fill(lens)
}

pub fn MPI_Cart_create(
    comm_old: Ref<Comm>,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<bool>,
    _reorder: bool,
    comm_cart: Out<Comm>,
) -> Result<()> {
    comm_cart.set(Id::<Comm>::NULL)?;
    deliver(comm_old, comm_old.with_grid(grid(ndims, dims, periods)?)?, &comm_cart)
}

pub fn MPI_Cart_map(
    comm: Ref<Comm>,
    ndims: Int,
    dims: Array<Int>,
    periods: Array<bool>,
    newrank: Out<Int>,
) -> Result<()> {
    newrank.set(comm.map(grid(ndims, dims, periods)?.nodes())?)
}

pub fn MPI_Cart_sub(comm: Ref<Comm>, remain_dims: Array<bool>, newcomm: Out<Comm>) -> Result<()> {
    let keep = remain_dims.map(comm.cartesian()?.dimensions().len(), Ok)?;
    deliver(comm, comm.subgrid(&keep)?, &newcomm)
}

pub fn MPI_Cartdim_get(comm: Ref<Comm>, ndims: Out<Int>) -> Result<()> {
    ndims.set(comm.cartesian()?.dimensions().len())
}

pub fn MPI_Cart_get(
    comm: Ref<Comm>,
    maxdims: Int,
    dims: OutArray<Int>,
    periods: OutArray<bool>,
    coords: OutArray<Int>,
) -> Result<()> {
    let grid = comm.cartesian()?;
    check_room(maxdims, grid)?;
    dims.fill(grid.dimensions().iter().map(|dimension| dimension.len))?;
    periods.fill(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.fill(grid.coordinates(comm.rank()))
}

pub fn MPI_Cart_rank(comm: Ref<Comm>, coords: Array<Int>, rank: Out<Int>) -> Result<()> {
    let grid = comm.cartesian()?;
    rank.set(grid.rank_at(&coords.ints(grid.dimensions().len())?)?)
}

pub fn MPI_Cart_coords(
    comm: Ref<Comm>,
    rank: Int,
    maxdims: Int,
    coords: OutArray<Int>,
) -> Result<()> {
    let grid = comm.cartesian()?;
    check_room(maxdims, grid)?;
    coords.fill(grid.coordinates(rank.below(comm.size(), ErrorClass::Rank)?))
}

pub fn MPI_Cart_shift(
    comm: Ref<Comm>,
    direction: Int,
    disp: Int,
    rank_source: Out<Int>,
    rank_dest: Out<Int>,
) -> Result<()> {
    let ranks = comm.cartesian()?.shift(comm.rank(), direction.int(), disp.int())?;
    ranks.into_iter().zip([rank_source, rank_dest]).try_for_each(|(rank, out)| match rank {
        Some(rank) => out.set(rank),
        None => out.set(MPI_PROC_NULL),
    })
}
