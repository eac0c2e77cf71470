//! Shows that the checkers bite. The bugs exist only here and in a copy of the source, so no build
//! of Weft can contain them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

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
        right: "Entry::Unlock | Entry::Flush | Entry::ReturnKey if !self.transfers.is_empty()",
        wrong: "Entry::Flush | Entry::ReturnKey if !self.transfers.is_empty()",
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
        right: "self.close_connected_link(peer, sink);\n        self.disconnect",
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

const RECOVERY_BUGS: &[Bug] = &[
    Bug {
        name: "a new parent does not query the child that it adopts",
        file: "engine/recovery/roster.rs",
        right: "place.adopted.push(child);",
        wrong: "",
    },
    Bug {
        name: "a report is not repeated to a new parent",
        file: "engine/recovery/agreement.rs",
        right: "self.reported_to.replace(parent) != Some(parent)",
        wrong: "self.reported_to.replace(parent).is_none()",
    },
    Bug {
        name: "a decision is forgotten while another rank still needs it",
        file: "engine/recovery/agreement.rs",
        right: "split_off(&decision.oldest_open)",
        wrong: "split_off(&number)",
    },
    Bug {
        name: "a rank that has reported decides alone when its parent dies",
        file: "engine/recovery/agreement.rs",
        right: "if let Some(parent) = place.parent {",
        wrong: "if let Some(parent) = place.parent.filter(|&it| self.reported_to.is_none_or(|to| to == it)) {",
    },
    Bug {
        name: "a decision needs only one rank to have acknowledged a death",
        file: "engine/recovery/notice.rs",
        right: "self.acknowledged = self.acknowledged.intersection(&other.acknowledged);",
        wrong: "self.acknowledged.add(&other.acknowledged);",
    },
    Bug {
        name: "a revocation is flooded once, and nobody makes sure",
        file: "engine/recovery/revocation.rs",
        right: "Self { covered: 1, ..Self::default() }",
        wrong: "(1..roster.size()).find(is_living).inspect(|&it| tell(roster, it, None, outbox));\n Self { covered: u32::MAX, ..Self::default() }",
    },
    Bug {
        name: "a message takes the place of one that a revocation took back",
        file: "engine/failure.rs",
        right: "self.tell(to, Control::Abandon(envelope.context));",
        wrong: "",
    },
];

/// The bugs, with the task that must catch them. It has as many seeds as CI runs.
const SUITES: [(&[Bug], [&str; 2]); 2] =
    [(BUGS, ["run", "4000"]), (RECOVERY_BUGS, ["deaths", "2000"])];

fn all() -> impl Iterator<Item = (&'static Bug, [&'static str; 2])> {
    SUITES.into_iter().flat_map(|(bugs, task)| bugs.iter().map(move |bug| (bug, task)))
}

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
        |(bug, _): &(&Bug, _)| filters.is_empty() || filters.iter().any(|it| bug.name.contains(it));
    let bugs: Vec<_> = all().filter(is_chosen).collect();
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
    for (bug, task) in bugs {
        let (right, wrong) = bug.versions()?;
        fs::write(bug.path(&copy), wrong)?;
        let output = Command::new(env!("CARGO"))
            .current_dir(&copy)
            .env("CARGO_TARGET_DIR", "target")
            .env("RUST_BACKTRACE", "0")
            .args(["run", "--quiet", "--package", "weft-sim", "--"])
            .args(task)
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
    for (bug, _) in all() {
        let (right, wrong) = bug.versions().unwrap();
        assert_ne!(right, wrong);
    }
}
