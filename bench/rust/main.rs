//! The rows of ../c that the `weft` crate has calls for. It passes over the others.
//!
//! ```sh
//! BENCH_HARNESS=libharness.so mpirun -n RANKS bench SECONDS KERNEL:SIZE...
//! ```

mod harness;
mod kernels;

use std::error::Error;

use harness::Harness;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (seconds, rows) = arguments.split_first().ok_or("expected SECONDS KERNEL:SIZE...")?;
    weft::run(|world| {
        let harness = Harness::open(&world, seconds.parse()?)?;
        for row in rows {
            let (name, size) = row.split_once(':').ok_or("expected KERNEL:SIZE")?;
            if let Some((_, kernel)) = kernels::KERNELS.iter().find(|(known, _)| *known == name) {
                harness.run(&world, row, size.parse()?, *kernel)?;
            }
        }
        Ok(())
    })
}
