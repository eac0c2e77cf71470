//! The `weft` crate with buffers on the stand-in for CUDA's driver, which the processor cannot touch.
//! The test starts this same program under `mpirun`.

use std::ffi::c_int;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;
use weft::{Comm, DeviceSlice, ErrorClass, File, Op, Result, Window};

const IS_RANK: &str = "TEST_IS_RANK";
const LEN: usize = 5000;

/// Calls a function of the driver. All those used here take words, and at most three.
fn cuda(name: &str, [a, b, c]: [u64; 3]) {
    // SAFETY: the stand-in's initialisers have no preconditions.
    static DRIVER: LazyLock<Library> =
        LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());
    type Function = unsafe extern "C" fn(u64, u64, u64) -> c_int;
    // SAFETY: each caller gives the function's own arguments, and C ignores the rest.
    assert_eq!(unsafe { DRIVER.get::<Function>(name.as_bytes()).unwrap()(a, b, c) }, 0, "{name}");
}

fn upload(values: &[i32]) -> DeviceSlice<i32> {
    let (mut address, bytes) = (0, size_of_val(values) as u64);
    cuda("cuMemAlloc_v2", [&raw mut address as u64, bytes, 0]);
    cuda("cuMemcpyHtoD_v2", [address, values.as_ptr() as u64, bytes]);
    // SAFETY: the memory is never freed.
    unsafe { DeviceSlice::from_raw_parts(address, values.len()) }
}

fn download(slice: &DeviceSlice<i32>) -> Vec<i32> {
    let mut values = vec![0; slice.len()];
    cuda("cuMemcpyDtoH_v2", [values.as_mut_ptr() as u64, slice.address(), 4 * slice.len() as u64]);
    values
}

fn values_of(rank: usize) -> Vec<i32> {
    (0..LEN).map(|index| (index + rank * LEN) as i32).collect()
}

fn zeros(len: usize) -> DeviceSlice<i32> {
    upload(&vec![0; len])
}

fn messages(world: &Comm, mine: &DeviceSlice<i32>, peer: usize) -> Result<()> {
    let (mut got, mut on_host) = (zeros(LEN), vec![0; LEN]);
    world.send_receive(mine, peer, &mut on_host, peer, 0)?;
    assert_eq!(on_host, values_of(peer));
    world.scope(|scope| {
        let incoming = scope.receive(&mut got, peer, 0)?;
        scope.send(mine, peer, 0)?;
        let (got, status) = incoming.wait()?;
        assert_eq!((download(got), status.len), (values_of(peer), LEN));
        Ok(())
    })
}

fn collectives(world: &Comm, mine: &DeviceSlice<i32>) -> Result<()> {
    let (both, rank) = ([0, 1].map(values_of), world.rank());
    let sums: Vec<_> = both[0].iter().zip(&both[1]).map(|(a, b)| a + b).collect();
    for op in [Op::SUM, Op::new(|a, b| a + b)] {
        let mut values = upload(&both[rank]);
        world.all_reduce(&mut values, &op)?;
        assert_eq!(download(&values), sums);
    }
    let (mut one, mut all) = (zeros(LEN), zeros(2 * LEN));
    world.reduce_into(mine, &mut one, &Op::SUM, 1)?;
    world.broadcast(&mut one, 1)?;
    assert_eq!(download(&one), sums);
    world.all_gather_into(mine, &mut all)?;
    assert_eq!((download(&all), world.all_gather(mine)?), (both.concat(), both.concat()));
    world.all_to_all_into(mine, &mut one)?;
    let halves = both.each_ref().map(|values| &values[rank * LEN / 2..][..LEN / 2]);
    assert_eq!(download(&one), halves.concat());
    all = zeros(2 * LEN);
    world.gather_into(mine, &mut all, 0)?;
    world.scatter(&all, &mut one, 0)?;
    assert_eq!(download(&one), both[rank]);
    assert_eq!(world.all_gather_into(mine, &mut one).unwrap_err().class(), ErrorClass::Count);
    Ok(())
}

fn windows_and_files(world: &Comm, mine: &DeviceSlice<i32>, peer: usize) -> Result<()> {
    // SAFETY: the memory is never freed.
    let mut window = unsafe { Window::on_device(world, zeros(LEN)) }?;
    let mut got = zeros(LEN);
    window.fence(|epoch| epoch.put(mine, peer, 0))?;
    window.fence(|epoch| epoch.get(&mut got, peer, 0))?;
    assert_eq!((window.to_vec()?, download(&got)), (values_of(peer), values_of(world.rank())));
    window.free()?;

    let file = File::create(world, "values")?;
    file.write_ordered(mine)?;
    file.sync()?;
    assert_eq!(file.read_at_all(&mut got, (4 * LEN * peer) as u64)?, LEN);
    assert_eq!(download(&got), values_of(peer));
    file.close()
}

fn rank(world: Comm) -> Result<()> {
    let mut context = 0;
    cuda("cuInit", [0; 3]);
    cuda("cuDevicePrimaryCtxRetain", [&raw mut context as u64, 0, 0]);
    cuda("cuCtxSetCurrent", [context, 0, 0]);
    let (mine, peer) = (upload(&values_of(world.rank())), 1 - world.rank());
    messages(&world, &mine, peer)?;
    collectives(&world, &mine)?;
    windows_and_files(&world, &mine, peer)
}

#[test]
fn calls_take_device_slices() {
    if std::env::var_os(IS_RANK).is_some() {
        weft::run(rank).unwrap();
        return println!("rank finished");
    }
    let folder = tempfile::tempdir().unwrap();
    let script = r#"cc @"$1/compile_flags.txt" -O0 "$1"/*.c -pthread -lm -o libcuda.so.1 &&
        timeout 100 "$2" run -n 2 -x LD_LIBRARY_PATH="$PWD" "$3" --nocapture"#;
    let output = Command::new("sh")
        .args(["-c", script, "sh"])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/profiles/cuda"))
        .arg(env!("CARGO_BIN_EXE_weft"))
        .arg(std::env::current_exe().unwrap())
        .envs([(IS_RANK, "1"), ("WEFT_GPU", "on")])
        .current_dir(&folder)
        .output()
        .unwrap();
    let finished = String::from_utf8_lossy(&output.stdout).matches("rank finished").count();
    assert!(output.status.success() && finished == 2, "{output:?}");
}
