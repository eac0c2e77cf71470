//! The kernels, with the data and roots of their namesakes in ../c.

use weft::{Comm, File, Grid, Op, Result, Source, Tag, Window};

use crate::harness::{Kernel, Row};

pub const KERNELS: &[(&str, Kernel)] = &[
    ("pingpong", |row| pingpong(row, |world, into, peer| world.receive(into, peer, 0).map(drop))),
    ("wildcard", |row| {
        pingpong(row, |world, into, _| world.receive(into, Source::Any, Tag::Any).map(drop))
    }),
    ("iprobe", |row| {
        pingpong(row, |world, into, peer| {
            while world.probe::<u8>(peer, 0)?.is_none() {}
            world.receive(into, peer, 0).map(drop)
        })
    }),
    ("rate", |row| in_flight(row, 64)),
    ("stream", |row| in_flight(row, 4)),
    ("exchange", |row| {
        between_peers(row, 1, |world, out, into, peer| {
            world
                .scope(|scope| scope.receive(into, peer, 0).and(scope.send(out, peer, 0)).map(drop))
        })
    }),
    ("sendrecv", |row| {
        between_peers(row, 1, |world, out, into, peer| {
            world.send_receive(out, peer, into, peer, 0).map(drop)
        })
    }),
    ("barrier", |row| repeated(row, |world| world.barrier())),
    ("ibarrier", |row| repeated(row, |world| world.scope(|scope| scope.barrier()?.wait()))),
    ("bcast", |row| bcast(row, |world, data, root| world.broadcast(data, root))),
    ("ibcast", |row| {
        bcast(row, |world, data, root| world.scope(|scope| scope.broadcast(data, root).map(drop)))
    }),
    ("gather", |row| blocks(row, Call::Gather)),
    ("allgather", |row| blocks(row, Call::AllGather)),
    ("scatter", |row| blocks(row, Call::Scatter)),
    ("alltoall", |row| blocks(row, Call::AllToAll)),
    ("reduce", |row| reduce(row, Op::SUM)),
    ("reduce_user", |row| reduce(row, Op::commutative(|a, b| a + b))),
    ("allreduce_in_place", |row| sums(row, row.ranks, |world, it| world.all_reduce(it, &Op::SUM))),
    ("scan_in_place", |row| sums(row, row.rank + 1, |world, it| world.scan(it, &Op::SUM))),
    ("put_fence_allocated", |row| accessed(row, Access::Put, true)),
    ("get_fence_allocated", |row| accessed(row, Access::Get, true)),
    ("accumulate_fence_allocated", |row| accessed(row, Access::Accumulate, true)),
    ("put_lock_allocated", |row| accessed(row, Access::Put, false)),
    ("get_lock_allocated", |row| accessed(row, Access::Get, false)),
    ("accumulate_lock_allocated", |row| accessed(row, Access::Accumulate, false)),
    ("write_at", |row| records(row, true, |file, data, at| file.write_at(data, at))),
    ("write_at_all", |row| records(row, true, |file, data, at| file.write_at_all(data, at))),
    ("read_at", |row| records(row, false, |file, data, at| file.read_at(data, at).map(drop))),
    ("read_at_all", |row| {
        records(row, false, |file, data, at| file.read_at_all(data, at).map(drop))
    }),
    ("comm_dup", |row| repeated(row, |world| same_rank(world, &world.duplicate()?))),
    ("comm_split", |row| {
        repeated(row, |world| same_rank(world, &world.split(Some(0), 0)?.expect("has a colour")))
    }),
    ("cart_create", |row| {
        repeated(row, |world| same_rank(world, &*Grid::new(world, [0], [true])?))
    }),
];

/// So many bytes of the words `first`, `first + 1` and so on.
fn pattern(bytes: usize, first: usize) -> Vec<u8> {
    let words: Vec<_> = (first..=first + bytes / 8).map(usize::to_ne_bytes).collect();
    words.as_flattened()[..bytes].to_vec()
}

fn fill(data: &mut [u8], first: usize) {
    data.copy_from_slice(&pattern(data.len(), first));
}

fn verify(data: &[u8], first: usize) {
    assert!(data == pattern(data.len(), first), "wrong data");
}

fn reals(count: usize, first: usize) -> impl Iterator<Item = f64> {
    (first..first + count).map(|value| value as f64)
}

fn verify_sums(data: &[f64], first: usize, terms: usize) {
    let sum = |value| terms as f64 * (value + (terms - 1) as f64 / 2.0);
    assert!(reals(data.len(), first).map(sum).eq(data.iter().copied()), "wrong sum");
}

fn same_rank(world: &Comm, made: &Comm) -> Result<()> {
    assert_eq!(world.rank(), made.rank());
    Ok(())
}

fn repeated(row: &mut Row, step: impl Fn(&Comm) -> Result<()>) -> Result<()> {
    let world = row.world;
    while row.repeats > 0 {
        row.time(1, |_| step(world))?;
    }
    Ok(())
}

/// Times a step that brings the peer's first buffer to this rank's second.
fn between_peers(
    row: &mut Row,
    operations: usize,
    step: impl Fn(&Comm, &[u8], &mut [u8], usize) -> Result<()>,
) -> Result<()> {
    let Row { world, rank, peer, size, .. } = *row;
    let (mut out, mut into) = (vec![0; size], vec![0; size]);
    while row.repeats > 0 {
        fill(&mut out, row.repeats + rank);
        let repeats = row.time(operations, |_| step(world, &out, &mut into, peer))?;
        verify(&into, repeats + peer);
    }
    Ok(())
}

fn pingpong(row: &mut Row, receive: impl Fn(&Comm, &mut [u8], usize) -> Result<()>) -> Result<()> {
    between_peers(row, 2, |world, out, into, peer| {
        if peer % 2 == 1 {
            world.send(out, peer, 0).and_then(|()| receive(world, into, peer))
        } else {
            receive(world, into, peer).and_then(|()| world.send(out, peer, 0))
        }
    })
}

fn in_flight(row: &mut Row, window: usize) -> Result<()> {
    let Row { world, rank, peer, size, .. } = *row;
    let mut data = vec![0; window * size];
    while row.repeats > 0 {
        fill(&mut data, if rank % 2 == 0 { row.repeats } else { 0 });
        let repeats = row.time(window, |_| {
            let mut slots = data.chunks_mut(size);
            if rank % 2 == 0 {
                world.scope(|scope| slots.try_for_each(|it| scope.send(it, peer, 0).map(drop)))?;
                world.receive(&mut [0u8; 0], peer, 1).map(drop)
            } else {
                world
                    .scope(|scope| slots.try_for_each(|it| scope.receive(it, peer, 0).map(drop)))?;
                world.send(&[0u8; 0], peer, 1)
            }
        })?;
        verify(&data, repeats);
    }
    Ok(())
}

fn bcast(row: &mut Row, call: impl Fn(&Comm, &mut [u8], usize) -> Result<()>) -> Result<()> {
    let Row { world, rank, ranks, size, .. } = *row;
    let mut data = vec![0; size];
    while row.repeats > 0 {
        fill(&mut data, row.repeats + rank);
        let repeats = row.time(1, |turn| call(world, &mut data, turn % ranks))?;
        verify(&data, repeats);
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Call {
    Gather,
    AllGather,
    Scatter,
    AllToAll,
}

fn blocks(row: &mut Row, call: Call) -> Result<()> {
    let Row { world, rank, ranks, size, words, .. } = *row;
    let (mut out, mut into) = (vec![0; ranks * size], vec![0; ranks * size]);
    while row.repeats > 0 {
        fill(&mut out, row.repeats + rank);
        let repeats = row.time(1, |turn| match call {
            Call::Gather => world.gather_into(&out[..size], &mut into, turn % ranks),
            Call::AllGather => world.all_gather_into(&out[..size], &mut into),
            Call::Scatter => world.scatter(&out, &mut into[..size], turn % ranks),
            Call::AllToAll => world.all_to_all_into(&out, &mut into),
        })?;
        for (from, block) in into.chunks(size).enumerate() {
            match call {
                Call::Gather if rank >= repeats => {}
                Call::Gather | Call::AllGather => verify(block, repeats + from),
                Call::Scatter if from > 0 => {}
                Call::Scatter => verify(block, repeats + (repeats - 1) % ranks + rank * words),
                Call::AllToAll => verify(block, repeats + from + rank * words),
            }
        }
    }
    Ok(())
}

fn reduce(row: &mut Row, op: Op<f64>) -> Result<()> {
    let Row { world, rank, ranks, words, .. } = *row;
    let (mut out, mut into) = (Vec::new(), vec![0.0; words]);
    while row.repeats > 0 {
        out.splice(.., reals(words, row.repeats + rank));
        let repeats = row.time(1, |turn| world.reduce_into(&out, &mut into, &op, turn % ranks))?;
        if rank < repeats {
            verify_sums(&into, repeats, ranks);
        }
    }
    Ok(())
}

fn sums(row: &mut Row, terms: usize, call: impl Fn(&Comm, &mut [f64]) -> Result<()>) -> Result<()> {
    let Row { world, rank, words, .. } = *row;
    let mut data = vec![0.0; words];
    while row.repeats > 0 {
        let repeats = row.time(1, |_| call(world, &mut data))?;
        // Each call has fed on the last one's result.
        data.splice(.., reals(words, repeats + rank));
        call(world, &mut data)?;
        verify_sums(&data, repeats, terms);
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Put,
    Get,
    Accumulate,
}

/// The crate's `fence` opens and closes an epoch, so it synchronises twice where C does once.
fn accessed(row: &mut Row, access: Access, is_fenced: bool) -> Result<()> {
    let Row { world, rank, peer, words, .. } = *row;
    let (mut into, zeros) = (vec![0; words], vec![0; words]);
    let mut window = Window::new(world, &zeros)?;
    while row.repeats > 0 {
        let out: Vec<_> = (0..words).map(|i| i + row.repeats + rank).collect();
        window
            .fence(|epoch| epoch.put(if access == Access::Get { &out } else { &zeros }, rank, 0))?;
        let repeats = row.time(1, |_| match (access, is_fenced) {
            (Access::Put, true) => window.fence(|epoch| epoch.put(&out, peer, 0)),
            (Access::Put, false) => window.lock(peer, |epoch| epoch.put(&out, peer, 0)),
            (Access::Get, true) => window.fence(|epoch| epoch.get(&mut into, peer, 0)),
            (Access::Get, false) => window.lock_shared(peer, |epoch| epoch.get(&mut into, peer, 0)),
            (_, true) => window.fence(|epoch| epoch.accumulate(&out, peer, 0, &Op::SUM)),
            (_, false) => window.lock(peer, |epoch| epoch.accumulate(&out, peer, 0, &Op::SUM)),
        })?;
        let found = if access == Access::Get { into.clone() } else { window.to_vec()? };
        let times = if access == Access::Accumulate { repeats } else { 1 };
        assert!((0..words).map(|i| times * (i + repeats + peer)).eq(found), "wrong data");
    }
    window.free()
}

fn records(
    row: &mut Row,
    writes: bool,
    call: impl Fn(&File, &mut [u8], u64) -> Result<()>,
) -> Result<()> {
    let Row { world, rank, ranks, size, .. } = *row;
    let (file, mut data) = (File::create(world, "bench.data")?, vec![0; size]);
    let place = |turn: usize| ((turn * ranks + rank) * size) as u64;
    while row.repeats > 0 {
        fill(&mut data, row.repeats + rank);
        if !writes {
            (0..row.repeats).try_for_each(|turn| file.write_at(&data, place(turn)))?;
            data.fill(0);
        }
        let repeats = row.time(1, |turn| call(&file, &mut data, place(turn)))?;
        verify(&data, repeats + rank);
        for turn in (0..repeats).filter(|_| writes) {
            data.fill(0);
            file.read_at(&mut data, place(turn))?;
            verify(&data, repeats + rank);
        }
    }
    file.close()
}
