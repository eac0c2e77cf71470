//! Jobs of up to 2 million ranks, of which the first and the last are real, as are their agent, the
//! head and its relay. This same program is also the remote shell, where it stands in for all other
//! hosts.

use std::collections::HashMap;
use std::process::Command;

use weft_core::Peer;
use weft_core::comm::Comm;
use weft_core::datatype::Buffer;
use weft_core::process::{Context, Envelope, Pattern, Process, SendMode};

const RANKS_PER_HOST: u32 = 128;
/// What a made-up contact costs among those of its host, at most.
const CONTACT_BYTES: u64 = 32;
const KIB: u64 = 1 << 10;

/// The part that differs between the ranks of a host is shorter than in a real one, to save time.
fn contact(rank: u32) -> Vec<u8> {
    [u128::from(rank).wrapping_mul(u128::MAX / 7).to_le_bytes(), [7; 16]].concat()
}

/// A number from a file of `/proc`, such as `status`.
fn figure(pid: u32, file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// The most memory that a process has had, other than its code.
fn own_memory(pid: u32) -> u64 {
    (figure(pid, "status", "VmHWM") - figure(pid, "status", "RssFile")) * KIB
}

fn parent(pid: u32) -> u32 {
    figure(pid, "status", "PPid") as u32
}

/// Starts, greets the other real rank, looks up `wanted`, and prints what all that cost.
fn be_rank(wanted: impl Iterator<Item = u32>) {
    let process = Process::start(weft_settings::Settings::from_env().unwrap()).unwrap();
    let (me, world) = (std::process::id(), Comm::world(&process));
    let (agent, last) = (parent(me), process.size() - 1);
    let received_at_start = figure(agent, "io", "rchar");

    // The first collective call sorts the ranks by host.
    drop(world.team().begin());
    let others = world.team().local().exclude(&[1, 77]).unwrap();
    assert_eq!(others.rank_of(Peer(last as u32)), Some(last - 2));

    let (context, mut greeting) = (Context::WORLD, [0; 5]);
    // SAFETY: both buffers outlive their requests.
    unsafe {
        let (to, envelope) = (last - process.rank(), Envelope { context, source: 0, tag: 0 });
        let hello = Buffer::from_bytes(b"hello");
        let sent = process.messages.isend(hello, Peer(to as u32), envelope, SendMode::Nonblocking);
        let pattern = Pattern { context, source: None, tag: None };
        process.messages.recv(Buffer::from_bytes_mut(&mut greeting), &pattern);
        process.progress.block_on(process.requests.completion(sent)).unwrap();
    }
    assert_eq!(&greeting, b"hello");

    let writes = || figure(agent, "io", "syscw");
    let (writes_before, received_before) = (writes(), figure(agent, "io", "rchar"));
    wanted.for_each(|rank| assert_eq!(process.peers.contact(Peer(rank)).unwrap(), contact(rank)));
    let agent_writes = writes() - writes_before;
    let fetched = figure(agent, "io", "rchar") - received_before;
    println!(
        "\nfigures: rank_memory {} agent_memory {} head_memory {} received_at_start \
         {received_at_start} fetched {fetched} agent_writes {agent_writes}",
        own_memory(me),
        own_memory(agent),
        own_memory(parent(parent(agent))),
    );
    process.finalize().unwrap();
}

/// Runs a job with `hosts` made-up hosts, and returns the greater of the two ranks' figures.
fn job(
    hosts: u32,
    settings: &[(&str, &str)],
    wanted: impl Iterator<Item = u32>,
) -> HashMap<String, u64> {
    if std::env::var_os("PMI_FD").is_some() {
        be_rank(wanted);
        std::process::exit(0);
    } else if std::env::args().any(|argument| argument.ends_with(".test")) {
        weft_launch::stand_in::serve(contact).unwrap();
        std::process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let others: String =
        (0..hosts).map(|host| format!("n{host}.test:{RANKS_PER_HOST}\n")).collect();
    std::fs::write(folder.path().join("hosts"), format!("localhost:1\n{others}127.0.0.1:1\n"))
        .unwrap();
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let this_test = [program.to_str().unwrap(), "--exact", "--nocapture", thread.name().unwrap()];
    let output = Command::new("timeout")
        .args(["200", env!("CARGO_BIN_EXE_weft"), "run", "-hostfile", "hosts"])
        .args(this_test)
        .envs([("WEFT_REMOTE_SHELL", &*this_test.join(" ")), ("WEFT_TCP_INTERFACE", "lo")])
        // The stand-ins are slow in a debug build, and do not say what their ranks are doing.
        .envs([("WEFT_LAUNCH_TIMEOUT", "200"), ("WEFT_DEADLOCK_CHECK", "off")])
        .envs(settings.iter().copied())
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout).unwrap();
    let lines = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("figures: ")));
    assert_eq!(lines.len(), 2, "{text}");
    let mut figures = HashMap::new();
    for pair in Vec::from_iter(lines.iter().flat_map(|line| line.split(' '))).chunks(2) {
        let most: &mut u64 = figures.entry(pair[0].to_owned()).or_default();
        *most = pair[1].parse::<u64>().unwrap().max(*most);
    }
    println!("{settings:?}: {figures:?}");
    figures
}

#[test]
fn two_million_ranks_start_and_a_host_receives_data_by_hosts() {
    const HOSTS: u32 = 15_625;
    // More hosts than a rank's cache has room for.
    let wanted = || (1..HOSTS * RANKS_PER_HOST).step_by(2000);
    for transports in ["shm,tcp", "tcp"] {
        let figures = job(HOSTS, &[("WEFT_TRANSPORTS", transports)], wanted());
        let ranks = u64::from(HOSTS * RANKS_PER_HOST);
        assert!(figures["rank_memory"] < 8 * KIB * KIB);
        assert!(figures["received_at_start"] < 16 * u64::from(HOSTS) + 64 * KIB);
        assert!(
            figures["fetched"]
                < wanted().count() as u64 * u64::from(RANKS_PER_HOST) * CONTACT_BYTES
        );
        // The head keeps every contact, and nothing else for each rank.
        assert!(figures["head_memory"] < ranks * CONTACT_BYTES + 16 * KIB * KIB);
    }
}

#[test]
fn a_rank_that_talks_to_all_asks_once_for_each_host() {
    const HOSTS: u32 = 63;
    // Each look-up is for another host than the last.
    let wanted =
        || (0..HOSTS * RANKS_PER_HOST).map(|it| 1 + it % HOSTS * RANKS_PER_HOST + it / HOSTS);
    let all_contacts = u64::from(HOSTS * RANKS_PER_HOST) * CONTACT_BYTES;
    for (prefetch, most_fetched) in [("0", all_contacts), ("1M", 16 * KIB)] {
        let settings = [("WEFT_TRANSPORTS", "shm,tcp"), ("WEFT_LAUNCH_PREFETCH", prefetch)];
        let figures = job(HOSTS, &settings, wanted());
        // A request to the head, an answer to each of two ranks, and heartbeats.
        assert!(figures["agent_writes"] < 4 * u64::from(HOSTS));
        assert!(figures["fetched"] < most_fetched);
    }
}
