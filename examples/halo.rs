//! Solves Poisson's equation on the unit square by Jacobi iteration, on a grid of ranks.
//!
//! ```sh
//! cargo build --release --example halo
//! mpirun -n 4 target/release/examples/halo 100
//! ```
//!
//! The argument is the number of interior points along a side. The exact solution is
//! sin(pi x) sin(pi y), and the result does not depend on the number of ranks.

use std::error::Error;
use std::f64::consts::PI;

use weft::{Comm, Grid, Op};

const TOLERANCE: f64 = 1e-10;

fn main() -> Result<(), Box<dyn Error>> {
    let side = std::env::args().nth(1).map_or(Ok(100), |argument| argument.parse())?;
    weft::run(|world| {
        let (iterations, error) = solve(&world, side)?;
        if world.rank() == 0 {
            println!("{iterations} iterations, error {error:.2e}");
        }
        Ok(())
    })
}

/// Returns the number of iterations, and the largest distance from the exact solution.
pub fn solve(world: &Comm, side: usize) -> Result<(usize, f64), Box<dyn Error>> {
    let grid = Grid::new(world, [0, 0], [false, false])?;
    let (lens, place) = (grid.lens(), grid.coordinates());
    if side < lens[0] {
        return Err(format!("{} ranks need a side of {} or more", world.size(), lens[0]).into());
    }
    let h = 1.0 / (side + 1) as f64;
    let [sines_down, sines_across] = [0, 1].map(|axis| {
        let mine = place[axis] * side / lens[axis]..(place[axis] + 1) * side / lens[axis];
        mine.map(|point| (PI * h * (point + 1) as f64).sin()).collect::<Vec<_>>()
    });
    let (rows, columns) = (sines_down.len(), sines_across.len());
    let points = || (1..=rows).flat_map(|i| (1..=columns).map(move |j| (i, j)));
    let exact = |i: usize, j: usize| sines_down[i - 1] * sines_across[j - 1];

    let mut u = vec![vec![0.0; columns + 2]; rows + 2];
    let mut next = u.clone();
    let (mut iterations, mut change) = (0, f64::MAX);
    while change > TOLERANCE {
        exchange_halos(&grid, &mut u)?;
        change = 0.0;
        for (i, j) in points() {
            let around = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1];
            next[i][j] = (around + 2.0 * (PI * h).powi(2) * exact(i, j)) / 4.0;
            change = change.max((next[i][j] - u[i][j]).abs());
        }
        change = grid.all_reduce_one(change, &Op::MAX)?;
        std::mem::swap(&mut u, &mut next);
        iterations += 1;
    }
    let error = points().map(|(i, j)| (u[i][j] - exact(i, j)).abs()).fold(0.0, f64::max);
    Ok((iterations, grid.all_reduce_one(error, &Op::MAX)?))
}

/// Rows travel from and to their places. Columns are not contiguous, so they are copied.
fn exchange_halos(grid: &Grid<2>, u: &mut [Vec<f64>]) -> weft::Result<()> {
    let [[north, south], [west, east]] = grid.neighbours();
    let [top, inner @ .., bottom] = u else { unreachable!("there are two rows of halo") };
    let (rows, columns) = (inner.len(), top.len() - 2);
    let [first, last] = [1, columns].map(|j| inner.iter().map(|row| row[j]).collect::<Vec<_>>());
    let (mut from_west, mut from_east) = (vec![0.0; rows], vec![0.0; rows]);
    grid.scope(|scope| {
        scope.receive(top, north, 0)?;
        scope.receive(bottom, south, 0)?;
        scope.receive(&mut from_west, west, 0)?;
        scope.receive(&mut from_east, east, 0)?;
        scope.send(&inner[0], north, 0)?;
        scope.send(&inner[rows - 1], south, 0)?;
        scope.send(&first, west, 0)?;
        scope.send(&last, east, 0).map(drop)
    })?;
    for (i, row) in inner.iter_mut().enumerate() {
        (row[0], row[columns + 1]) = (from_west[i], from_east[i]);
    }
    Ok(())
}
