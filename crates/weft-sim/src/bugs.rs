//! Shows that the checkers bite. The bugs exist only here and in a copy of the source, so no build
//! of Weft can contain them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

/// As many as CI runs.
const SEEDS: &str = "4000";

const CRATES: [&str; 2] = ["crates/weft-transport", "crates/weft-core"];

struct Bug {
    name: &'static str,
    /// Under the `src` of one of the [`CRATES`].
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const BUGS: &[Bug] = &[
    Bug {
        name: "a put or get that failed with its rail is not repeated",
        file: "window/state/origin/queue.rs",
        right: "Ok(_) => wire.recycle(operation.copy),",
        wrong: "_ => wire.recycle(operation.copy),",
    },
    Bug {
        name: "an unlock overtakes the puts and gets before it",
        file: "window/state/origin/queue.rs",
        right: "Entry::Unlock(_) | Entry::Flush if !self.transfers.is_empty()",
        wrong: "Entry::Flush if !self.transfers.is_empty()",
    },
    Bug {
        name: "a flush does not wait for the target",
        file: "window/state/origin/queue.rs",
        right: "Entry::Flush if self.is_unconfirmed",
        wrong: "Entry::Flush if false",
    },
    Bug {
        name: "operations do not wait for their window's lock",
        file: "window/state/origin/queue.rs",
        right: "self.awaits_grant = true;",
        wrong: "self.awaits_grant = false;",
    },
    Bug {
        name: "a frame that is sent again is delivered again",
        file: "net/sequence.rs",
        right: "Ok(is_next)",
        wrong: "Ok(true)",
    },
    Bug {
        name: "a message of credits alone returns one too few",
        file: "rdma/connection.rs",
        right: "{ self.credits.repay() }",
        wrong: "{ self.credits.repay().max(2) - 1 }",
    },
    Bug {
        name: "a transfer succeeds although one of its stripes failed",
        file: "rdma/stripes.rs",
        right: "all_succeeded.into_inner()",
        wrong: "all_succeeded.into_inner() || true",
    },
    Bug {
        name: "frames that died with a rail are not sent on the next",
        file: "net/endpoint/routing.rs",
        right: "channel.frames.rewind(entry.pool);\n            self.use_link",
        wrong: "self.use_link",
    },
    Bug {
        name: "lost datagrams are not sent again after a time-out",
        file: "net/endpoint/datagrams.rs",
        right: "        entry.resend();\n        let channel = entry.channel;",
        wrong: "        entry.channel.datagrams.sender.restart();\n        let channel = entry.channel;",
    },
    Bug {
        name: "a doubled datagram's piece is joined twice",
        file: "net/datagram/receiver.rs",
        right: "payload.get(joined - offset..)",
        wrong: "payload.get(0..)",
    },
    Bug {
        name: "a reordered datagram's piece is joined out of turn",
        file: "net/datagram/receiver.rs",
        right: "usize::from(header.offset.get()));",
        wrong: "usize::from(header.offset.get()).min(self.partial.as_ref().map_or(0, |it| it.1.len())));",
    },
    Bug {
        name: "a promotion does not wait for the peer to close its datagrams",
        file: "net/endpoint/routing.rs",
        right: " && channel.datagrams.phase != Phase::Closing",
        wrong: "",
    },
    Bug {
        name: "a promotion leaves behind the datagrams in flight",
        file: "net/endpoint/routing.rs",
        right: "channel.frames.rewind(entry.pool);\n            self.use_link",
        wrong: "if channel.left_link_at.is_some() { channel.frames.rewind(entry.pool) }\n self.use_link",
    },
    Bug {
        name: "a demotion leaves the link open",
        file: "net/endpoint/admission.rs",
        right: "self.close_link(peer, sink);\n        self.disconnect",
        wrong: "self.disconnect",
    },
    Bug {
        name: "a send's completion ends the reads before it",
        file: "rdma/send_queue.rs",
        right: "        self.last_completed_read\n",
        wrong: "        self.reported\n",
    },
    Bug {
        name: "a read ends with its own completion",
        file: "rdma/transfers.rs",
        right: "transfer.last < flushed",
        wrong: "transfer.last < flushed + u64::from(transfer.request.direction == Direction::Read)",
    },
    Bug {
        name: "the registration cache ignores a change of pages",
        file: "rdma/memory/cache.rs",
        right: "|_, end| end > pages.start",
        wrong: "|_, end| end > pages.start && false",
    },
];

impl Bug {
    fn path(&self, root: &Path) -> PathBuf {
        let paths = CRATES.map(|name| root.join(name).join("src").join(self.file));
        paths.into_iter().find(|path| path.exists()).expect("the bug's file exists")
    }

    /// The file without the bug, and with it.
    fn versions(&self) -> Result<(String, String)> {
        let right = fs::read_to_string(self.path(&root()))?;
        let places = right.matches(self.right).count();
        ensure!(places == 1, "`{}` is in {} {places} times", self.right, self.file);
        let wrong = right.replace(self.right, self.wrong);
        Ok((right, wrong))
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Tries the bugs whose names contain one of `filters`, or all if there is none.
pub fn run(filters: &[String]) -> Result<()> {
    let is_chosen =
        |bug: &&Bug| filters.is_empty() || filters.iter().any(|it| bug.name.contains(it));
    let bugs: Vec<_> = BUGS.iter().filter(is_chosen).collect();
    ensure!(!bugs.is_empty(), "no bug's name contains any of {filters:?}");
    let copy = root().join("target/sim-bugs");
    fs::create_dir_all(&copy)?;
    // An earlier copy may hold files that have since been moved.
    let folders = ["abi", "crates", "xtask"];
    for folder in folders.iter().map(|name| copy.join(name)).filter(|folder| folder.exists()) {
        fs::remove_dir_all(folder)?;
    }
    let mut cp = Command::new("cp");
    cp.current_dir(root()).args(["-R", "Cargo.toml", "Cargo.lock"]).args(folders);
    ensure!(cp.arg(&copy).status()?.success(), "cannot copy the source");
    let mut missed = 0;
    for bug in bugs {
        let (right, wrong) = bug.versions()?;
        fs::write(bug.path(&copy), wrong)?;
        let output = Command::new(env!("CARGO"))
            .current_dir(&copy)
            .env("CARGO_TARGET_DIR", "target")
            .env("RUST_BACKTRACE", "0")
            .args(["run", "--quiet", "--package", "weft-sim", "--", "run", SEEDS])
            .output()?;
        fs::write(bug.path(&copy), right)?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let seed =
            errors.lines().find_map(|line| line.strip_prefix("seed ")?.strip_suffix(" failed"));
        let Some(seed) = seed else {
            println!("not caught: {}\n{errors}", bug.name);
            missed += 1;
            continue;
        };
        let check = errors.lines().skip_while(|line| !line.contains("panicked at")).nth(1);
        println!("caught: {}\n  seed {seed}: {}", bug.name, check.unwrap_or_default());
    }
    ensure!(missed == 0, "bugs not caught: {missed}");
    Ok(())
}

#[test]
fn every_bug_still_has_its_place() {
    for bug in BUGS {
        let (right, wrong) = bug.versions().unwrap();
        assert_ne!(right, wrong);
    }
}
