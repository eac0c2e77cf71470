//! `cargo xtask demo`: what a new user would type, from the build to a running job.

use anyhow::{Context, Result, ensure};

use crate::install::Subject;
use crate::job::{Job, Outcome};
use crate::lab::{self, Driver};
use crate::mpi::Mpi;
use crate::places;

pub fn run(rdma: bool, subject: &Subject) -> Result<()> {
    if rdma {
        lab::prepare().context("cannot set up the RDMA lab")?;
    }
    let weft = Mpi::weft(&subject.tree()?);
    let program = places::target("demo")?.join("pingpong");
    println!("$ mpicc -O2 -o pingpong examples/pingpong.c");
    weft.compile(&places::root().join("examples/pingpong.c"), &["-O2"], &program)?;

    let mpirun = weft.launch(2).arg("--report").limit(300);
    if rdma {
        println!("Booting two emulated hosts joined by Soft-RoCE. The times measure the emulator.");
        println!("node1$ mpirun -n 2 --report -host node1,node2 pingpong");
        in_lab(mpirun.args(["-host", "node1,node2"]).arg(program))
    } else {
        println!("$ mpirun -n 2 --report pingpong");
        show(&mpirun.arg(program).run()?)
    }
}

fn in_lab(job: Job) -> Result<()> {
    let mut ended = lab::LabOutcome::default();
    lab::run(Driver::Rxe, &[job], |_, outcome| ended = outcome)?;
    show(&ended.outcome)?;
    println!("node1's RDMA device sent {} packets.", ended.packets.unwrap_or(0));
    Ok(())
}

fn show(outcome: &Outcome) -> Result<()> {
    ensure!(outcome.status == 0, "the example failed: {outcome}");
    print!("{}{}", outcome.stdout, outcome.stderr);
    Ok(())
}
