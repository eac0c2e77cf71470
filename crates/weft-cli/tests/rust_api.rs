//! The `weft` crate on several ranks. These tests are here because they need `mpirun`: each starts
//! this same program under it, to run only that test.

#[allow(dead_code)]
#[path = "../../../examples/halo.rs"]
mod halo;

use std::process::{Command, Output};

use weft::{Comm, Data, ErrorClass, File, Grid, Op, Result, Source, Tag, Window};

const RANKS: usize = 4;
const IS_RANK: &str = "TEST_IS_RANK";

/// In a rank, runs `work` and exits. In the test itself, runs the job and returns what it printed.
fn job(setting: (&str, &str), work: fn(Comm) -> Result<()>) -> Output {
    if std::env::var_os(IS_RANK).is_some() {
        weft::run(|world| {
            assert_eq!(world.size(), RANKS);
            work(world)
        })
        .unwrap();
        println!("rank finished");
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    Command::new("timeout")
        .args(["60", env!("CARGO_BIN_EXE_weft"), "run", "-n", &RANKS.to_string()])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .envs([(IS_RANK, "1"), setting, ("WEFT_TCP_INTERFACE", "lo")])
        .current_dir(&folder)
        .output()
        .unwrap()
}

fn passes(work: fn(Comm) -> Result<()>) {
    for transport in ["shm", "tcp"] {
        let Output { status, stdout, stderr } = job(("WEFT_TRANSPORTS", transport), work);
        assert!(status.success(), "{transport}: {status}: {}", String::from_utf8_lossy(&stderr));
        assert_eq!(String::from_utf8_lossy(&stdout).matches("rank finished").count(), RANKS);
    }
}

fn ends_the_job(work: fn(Comm) -> Result<()>, said: &str) {
    let Output { status, stderr, .. } = job(("WEFT_TRANSPORTS", "shm"), work);
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(!matches!(status.code(), Some(0 | 124)) && stderr.contains(said), "{status}: {stderr}");
}

fn class_of<T>(result: Result<T>) -> Option<ErrorClass> {
    result.err().map(|error| error.class())
}

fn ring(world: &Comm) -> (usize, usize, usize) {
    (world.rank(), (world.rank() + RANKS - 1) % RANKS, (world.rank() + 1) % RANKS)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Particle {
    charge: i8,
    position: [f64; 3],
    label: Labelled<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Labelled<T>(u8, T);

fn particles(owner: usize, len: usize) -> Vec<Particle> {
    let particle = |index: usize| Particle {
        charge: -(owner as i8),
        position: [owner as f64, index as f64, 0.5],
        label: Labelled(7, index as u16),
    };
    (0..len).map(particle).collect()
}

#[test]
fn messages() {
    passes(|world| {
        let (me, left, right) = ring(&world);
        let mut room = vec![Particle::default(); 50_001];
        let status = world.send_receive(&particles(me, 50_000), right, &mut room, left, 3)?;
        assert_eq!((status.source, status.tag, status.len), (Some(left), 3, 50_000));
        assert!(room[..50_000] == particles(left, 50_000) && room[50_000] == Particle::default());

        world.send(&particles(me, me), right, 4)?;
        while world.probe::<Particle>(left, 4)?.is_none_or(|status| status.len != left) {}
        assert_eq!(world.receive_vec::<Particle>(Source::Any, Tag::Any)?.0, particles(left, left));
        assert_eq!(world.receive(&mut [0_u8], None, 0)?.source, None);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_errors() {
    passes(|world| {
        let (_, left, right) = ring(&world);
        assert_eq!(class_of(world.send(&[1], RANKS, 0)), Some(ErrorClass::Rank));
        assert_eq!(class_of(world.send(&[1], 0, -1)), Some(ErrorClass::Tag));
        assert_eq!(class_of(world.broadcast(&mut [1], RANKS)), Some(ErrorClass::Root));
        assert_eq!(class_of(world.all_to_all(&[1; RANKS + 1])), Some(ErrorClass::Count));
        assert_eq!(class_of(Grid::new(&world, [3, 0], [false; 2])), Some(ErrorClass::Dims));
        assert_eq!(class_of(File::open(&world, "absent")), Some(ErrorClass::NoSuchFile));
        assert_eq!(class_of(weft::run(|_| Ok(()))), Some(ErrorClass::Other));
        let too_long = world.send_receive(&[1, 2], right, &mut [0], left, 0);
        assert_eq!(class_of(too_long), Some(ErrorClass::Truncate));
        let half = world.send_receive(&[1_u16], right, &mut [0_u32], left, 0);
        assert_eq!(class_of(half), Some(ErrorClass::Type));
        Ok(())
    });
}

#[test]
fn scopes() {
    passes(|world| {
        let (me, left, right) = ring(&world);
        let (sent, mut forgotten, mut awaited) = (vec![me; 1 << 17], vec![9; 1 << 17], [9; 2]);
        let (mut total, mut word) = ([me], [me]);
        world.scope(|scope| {
            #[allow(clippy::forget_non_drop)]
            std::mem::forget(scope.receive(&mut forgotten, left, 0)?);
            let incoming = scope.receive(&mut awaited, left, 1)?;
            assert!(!incoming.is_complete());
            scope.barrier()?.wait()?;
            scope.send(&sent, right, 0)?;
            scope.send(&sent[..1], right, 1)?;
            scope.broadcast(&mut word, 2)?;
            assert_eq!(scope.all_reduce(&mut total, &Op::SUM)?.wait()?.0, [6]);
            let (values, status) = incoming.wait()?;
            assert_eq!((&*values, status.len), (&[left, 9][..], 1));
            Ok(())
        })?;
        assert!(forgotten.iter().all(|&value| value == left) && word == [2]);

        // The receive of a scope that fails takes no later message.
        let failed = world.scope(|scope| {
            scope.receive(&mut awaited, left, 5)?;
            scope.send(&sent, RANKS, 0).map(drop)
        });
        assert_eq!(class_of(failed), Some(ErrorClass::Rank));
        world.barrier()?;
        world.send_receive(&[me], right, &mut word, left, 5)?;
        assert_eq!(word, [left]);
        Ok(())
    });
}

#[test]
fn collectives() {
    passes(|world| {
        let me = world.rank();
        let mut values = particles(me, 3);
        world.broadcast(&mut values, 1)?;
        assert_eq!(values, particles(1, 3));
        assert_eq!(world.reduce(&[me, 1], &Op::SUM, 2)?, (me == 2).then(|| vec![6, 4]));
        assert_eq!(world.all_reduce_one(1_u8 << me, &Op::BIT_OR)?, 15);
        assert_eq!(world.gather(&[me], 3)?, (me == 3).then(|| vec![0, 1, 2, 3]));
        assert_eq!(world.all_gather(&[me, 9])?, [0, 9, 1, 9, 2, 9, 3, 9]);
        assert_eq!(
            world.all_to_all(&[0, 1, 2, 3].map(|to| 10 * me + to))?,
            [0, 10, 20, 30].map(|n| n + me)
        );

        let (mut part, mut running) = ([0; 2], [me + 1]);
        world.scatter(&[0, 1, 2, 3, 4, 5, 6, 7], &mut part, 1)?;
        world.scan(&mut running, &Op::PRODUCT)?;
        assert_eq!((part, running), ([2 * me, 2 * me + 1], [[1, 2, 6, 24][me]]));

        let each = |part: &dyn Fn(usize) -> Vec<Particle>| (0..RANKS).map(part).collect::<Vec<_>>();
        assert_eq!(
            world.all_gather_varying(&particles(me, me))?,
            each(&|from| particles(from, from))
        );
        let got = world.all_to_all_varying(&each(&|to| particles(me, to)))?;
        assert_eq!(got, each(&|from| particles(from, me)));

        // Writes the ranks' digits in order, so it is not commutative.
        let append = Op::new(|Labelled(digits, start), Labelled(more, end): Labelled<u64>| {
            Labelled(digits + more, start * 10_u64.pow(more.into()) + end)
        });
        let mut numbers = vec![Labelled(1, me as u64 + 1); 5000];
        world.all_reduce(&mut numbers, &append)?;
        assert!(numbers.iter().all(|&number| number == Labelled(4, 1234)));
        Ok(())
    });
}

#[test]
fn communicators_and_threads() {
    passes(|world| {
        let (me, left, right) = ring(&world);
        let odd = world.split((me % 2 == 1).then_some(0), -(me as i32))?;
        let members = odd.map(|odd| odd.all_gather(&[me])).transpose()?;
        assert_eq!(members, (me % 2 == 1).then(|| vec![3, 1]));
        assert!(world.split_by_host()?.all_gather(&[me])?.contains(&me));

        let grid = Grid::new(&world, [0, 1], [true, false])?;
        assert_eq!((grid.lens(), grid.coordinates()), ([RANKS, 1], [me, 0]));
        assert_eq!(grid.neighbours(), [[Some(left), Some(right)], [None, None]]);

        let other = world.duplicate()?;
        std::thread::scope(|threads| {
            threads.spawn(|| assert_eq!(other.all_reduce_one(me, &Op::MAX), Ok(3)));
            assert_eq!(world.all_reduce_one(me, &Op::MIN), Ok(0));
        });
        Ok(())
    });
}

#[test]
fn dropped_windows_are_freed() {
    passes(|world| {
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        Window::new(&world, &[0_u8])?.free()?;
        let most = mappings() + 20;
        (0..50).try_for_each(|_| Window::new(&world, &[0_u8]).map(drop))?;
        for _ in 0..1000 {
            if world.all_reduce_one(mappings().saturating_sub(most), &Op::SUM)? == 0 {
                return Ok(());
            }
        }
        panic!("{} mappings are left", mappings());
    });
}

#[test]
fn windows() {
    passes(|world| {
        let (me, left, right) = ring(&world);
        let mut window = Window::new(&world, &[me as i64, 0, 0, -1])?;
        let (mine, mut got) = ([me as i64], [9]);
        window.fence(|epoch| {
            epoch.get(&mut got, left, 0)?;
            epoch.put(&mine, right, 1)?;
            epoch.accumulate(&mine, 0, 2, &Op::SUM)
        })?;
        assert_eq!(got, [left as i64]);
        assert_eq!(window.to_vec()?, [me as i64, left as i64, if me == 0 { 6 } else { 0 }, -1]);
        world.barrier()?;

        let ticket = window.lock_shared(1, |epoch| epoch.fetch_and_op(1, 1, 2, &Op::SUM))?;
        assert_eq!(world.all_reduce_one(1 << ticket, &Op::BIT_OR)?, 15);
        let before = window.lock(2, |epoch| epoch.compare_and_swap(-1, me as i64, 2, 3))?;
        assert_eq!(world.all_reduce_one(i32::from(before == -1), &Op::SUM)?, 1);
        let beyond = window.lock(0, |epoch| epoch.put(&mine, 0, 4));
        assert_eq!(class_of(beyond), Some(ErrorClass::RmaRange));
        window.free()?;

        // This one is only dropped.
        let mut structs = Window::new(&world, &particles(me, 3))?;
        let mut got = particles(me, 2);
        structs.fence(|epoch| epoch.get(&mut got, left, 1))?;
        assert_eq!(got, particles(left, 3)[1..]);
        Ok(())
    });
}

#[test]
fn files() {
    passes(|world| {
        const PACKED: u64 = 1 + 24 + 3;
        let (me, left, _) = ring(&world);
        let file = File::create(&world, "particles")?;
        file.write_ordered(&particles(me, 2))?;
        file.write_at_all(&[me as u8], 8 * PACKED + me as u64)?;
        file.close()?;

        let file = File::open(&world, "particles")?;
        let (mut got, mut end) = (particles(me, 2), [9_u8; 6]);
        assert_eq!(file.read_at_all(&mut got, 2 * PACKED * left as u64)?, 2);
        assert_eq!((got, file.size()?), (particles(left, 2), 8 * PACKED + 4));
        assert_eq!((file.read_at(&mut end, 8 * PACKED)?, end), (4, [0, 1, 2, 3, 9, 9]));
        assert!(file.write_at(&end, 0).is_err());
        file.close()
    });
}

#[test]
fn the_example_solves_its_equation() {
    passes(|world| {
        let alone = world.split(Some(world.rank() as u32), 0)?.unwrap();
        let (together, apart) = (halo::solve(&world, 9).unwrap(), halo::solve(&alone, 9).unwrap());
        // The scheme's own error, at the centre.
        let half_step = std::f64::consts::PI / 20.0;
        assert!((together.1 - ((half_step / half_step.sin()).powi(2) - 1.0)).abs() < 1e-8);
        assert_eq!(together, apart);
        Ok(())
    });
}

#[test]
fn one_ranks_error_ends_the_job() {
    let fail_or_wait = |world: Comm| {
        let _window = Window::new(&world, &[0_u8])?;
        world.receive(&mut [0], if world.rank() == 1 { 9 } else { 1 }, 0).map(drop)
    };
    ends_the_job(fail_or_wait, "source is 9, but there are 4 ranks");
}

#[test]
fn a_panic_in_an_operation_ends_the_job() {
    let reduce = |world: Comm| world.all_reduce_one(1, &Op::new(|_, _| panic!("no sum"))).map(drop);
    ends_the_job(reduce, "panicked in a reduction's operation");
}

#[test]
fn survivors_go_on() {
    let Output { status, stdout, stderr } = job(("WEFT_FAULT_TOLERANCE", "on"), |world| {
        if world.rank() == 0 {
            std::process::exit(1);
        }
        let failed = Some(ErrorClass::ProcFailed);
        assert_eq!(class_of(world.barrier()), failed);
        // The receive may not outlive its buffer, so it ends, where in C it would stay posted.
        let mut room = [0];
        let receive = world.scope(|scope| scope.receive(&mut room, Source::Any, 0).map(drop));
        assert_eq!(class_of(receive), failed);
        assert_eq!(class_of(world.receive_vec::<u8>(0, 0)), failed);
        let agreed = world.agree(4 + world.rank() as i32);
        assert_eq!((agreed.flag, class_of(agreed.outcome)), (4, failed));
        assert_eq!((world.failed(), world.acknowledge_failed(9)), (vec![0], 1));

        let shrunk = world.shrink();
        shrunk.revoke();
        assert!(shrunk.is_revoked());
        assert_eq!(class_of(shrunk.barrier()), Some(ErrorClass::Revoked));
        let (agreed, again) =
            shrunk.scope(|scope| Ok((scope.agree(3).wait()?, scope.shrink().wait()?)))?;
        assert_eq!((agreed.flag, agreed.outcome, again.rank() + 1), (3, Ok(()), world.rank()));
        assert_eq!(again.all_reduce_one(world.rank(), &Op::SUM)?, 6);
        Ok(())
    });
    let finished = String::from_utf8_lossy(&stdout).matches("rank finished").count();
    assert_eq!(finished, RANKS - 1, "{status}: {}", String::from_utf8_lossy(&stderr));
}
