//! The checks, on made-up sysfs trees and trials. `tests/system/doctor_fabrics.sh` tries a provider.

use weft_fabric::Error;

use super::Failure;
use crate::host::Report;
use crate::host::facts::Facts;
use crate::host::node::{Needs, Verdict};
use crate::host::tests::{examine, expect};

const EFA: &str = "
    $D/device/driver -> ../efa
    $P/link_layer Unknown
    $P/state 4: ACTIVE
    $P/rate 100 Gb/sec (4X EDR)
    $P/hw_counters/tx_pkts 0
    $P/hw_counters/rx_pkts 0";

const SLINGSHOT: &str = "
    sys/class/cxi/cxi0/device/net/hsn0/carrier 1
    sys/class/cxi/cxi0/device/net/hsn0/speed 200000
    sys/class/cxi/cxi0/device/net/hsn0/mtu 9000";

const NO_CARRIER: &str = "sys/class/cxi/cxi0/device/net/hsn0/carrier 0";

const OMNI_PATH: &str = "
    $D/device/driver -> ../hfi1
    $P/link_layer InfiniBand
    $P/state 4: ACTIVE
    $P/gids/0 fe80:0000:0000:0000:0011:7501:0100:0001
    $P/pkeys/0 0x8001
    dev/infiniband/rdma_cm x";

/// As if every adapter that is ready had opened.
fn opened(files: &[&str], setting: &str, change: impl FnOnce(&mut Facts)) -> Report {
    examine(files, setting, |facts, _| {
        let fabric = &mut facts.report.fabric;
        (fabric.release, fabric.provider) = (Some("2.1".into()), Some("own".into()));
        fabric.domains = fabric.ready().map(|adapter| adapter.name.clone()).collect();
        change(facts);
    })
}

fn failed(files: &[&str], failure: Failure, change: impl FnOnce(&mut Facts)) -> Report {
    opened(files, "", |facts| {
        if !failure.lacks_credentials() {
            facts.report.fabric.domains.clear();
        }
        facts.trial.failures.push(failure);
        change(facts);
    })
}

fn refusal(domain: &str, call: &'static str, code: i32) -> Failure {
    Failure::Domain { name: domain.into(), error: Error::Call { call, code } }
}

#[test]
fn a_sound_fabric_is_listed_and_gets_no_finding() {
    for (files, line) in [
        (EFA, "fabric     dev0, EFA, active, 100 Gb/s\nlibfabric  2.1, provider own, on dev0\n"),
        (SLINGSHOT, "fabric     cxi0, Slingshot, active, 200 Gb/s"),
        (OMNI_PATH, "fabric     dev0, Omni-Path, active"),
    ] {
        let report = opened(&[files], "", |_| ());
        expect(&report, "", "");
        let text = report.to_string();
        assert!(report.uses_rdma && text.contains(line) && !text.contains("TCP"), "{text}");
        let copy: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
        assert_eq!(copy.to_string(), text);
    }
    expect(&opened(&[SLINGSHOT], "WEFT_TRANSPORTS=shm,rdma", |_| ()), "", "");
    expect(&opened(&[SLINGSHOT], "WEFT_RDMA_DEVICE=cxi0", |_| ()), "", "");
    expect(
        &opened(&[SLINGSHOT], "WEFT_RDMA_DEVICE=cxi0,cxi1", |_| ()),
        "warning unmet-setting",
        "no cxi1",
    );
    expect(&opened(&[SLINGSHOT], "WEFT_RDMA_DEVICE=cxi1", |_| ()), "fault ruled-out", "cxi0");
}

#[test]
fn a_missing_driver_link_library_or_provider_is_named() {
    let card = |vendor, device| {
        let slot = "sys/bus/pci/devices/0000:01:00.0";
        format!("{slot}/class 0x020000\n {slot}/vendor {vendor}\n {slot}/device {device}")
    };
    let (efa, cassini) = (card("0x1d0f", "0xefa1"), card("0x17db", "0x0501"));
    expect(&opened(&[&efa], "", |_| ()), "fault no-rdma-driver", "modprobe -a efa");
    expect(&opened(&[&cassini], "", |_| ()), "fault no-rdma-driver", "cxi-user");
    expect(&opened(&[&cassini, SLINGSHOT], "", |_| ()), "", "");
    expect(&opened(&[SLINGSHOT, NO_CARRIER], "", |_| ()), "fault port-down", "cxi0, of Slingshot");

    let absent = || Failure::Library(Error::Load("no such file".into()));
    expect(&failed(&[EFA], absent(), |_| ()), "fault no-libfabric", "EFA needs it, on dev0");
    // Its verbs still work.
    expect(&failed(&[OMNI_PATH], absent(), |_| ()), "warning no-libfabric", "no such file");
    let report = failed(&[SLINGSHOT], Failure::NoOffer("cxi".into()), |_| ());
    expect(&report, "fault no-fabric-provider", "module load libfabric");
    assert!(!report.uses_rdma);
}

#[test]
fn credentials_are_a_fault_only_if_they_are_wrong() {
    let none = || refusal("cxi0", "fi_domain", libc::ENOSYS);
    expect(
        &failed(&[SLINGSHOT], none(), |_| ()),
        "warning slingshot-credentials",
        "single_node_vni",
    );
    let copied = |facts: &mut Facts| _ = facts.trial.variables.insert("SLINGSHOT_VNIS".into());
    expect(&failed(&[SLINGSHOT], none(), copied), "fault slingshot-credentials", "do not set");
    let other = refusal("dev0-rdm", "fi_domain", libc::ENOSYS);
    expect(&failed(&[EFA], other, |_| ()), "fault endpoint-not-opened", "FI_LOG_LEVEL");
}

#[test]
fn locked_memory_fork_and_the_security_group_are_judged_on_efa() {
    let tight = |facts: &mut Facts| facts.report.memlock = Some(64 << 20);
    expect(&opened(&[EFA], "", tight), "warning memlock", "ends the process");
    expect(&opened(&[SLINGSHOT], "", tight), "", "");
    let no_room = refusal("dev0-rdm", "fi_enable", libc::ENOMEM);
    expect(&failed(&[EFA], no_room, tight), "fault memlock", "LimitMEMLOCK");

    for (is_fork_safe, expected, words) in
        [(true, "", ""), (false, "warning efa-fork", "HUGE_PAGE")]
    {
        let report = opened(&[EFA], "", |facts| {
            facts.is_fork_safe = is_fork_safe;
            facts.trial.variables.insert("FI_EFA_USE_HUGE_PAGE".into());
        });
        expect(&report, expected, words);
    }

    let old_kernel = |facts: &mut Facts| facts.trial.copies_for_forks = true;
    expect(&opened(&[SLINGSHOT], "", old_kernel), "note fork", "Linux 5.12");

    let sent = "$P/hw_counters/tx_pkts 31";
    expect(&opened(&[EFA, sent], "", |_| ()), "warning security-group", "group's own id");
    expect(&opened(&[EFA, sent, "$P/hw_counters/rx_pkts 1"], "", |_| ()), "", "");
}

#[test]
fn a_node_s_adapters_count_as_its_ports() {
    for (files, needs, expected) in [
        (&[EFA, SLINGSHOT][..], "ports=2,rate=100", "ok: 2 ports, memlock unlimited"),
        (&[OMNI_PATH], "ports=2", "1 of 2 ports"),
        (&[SLINGSHOT], "rate=400", "cxi0 at 200 Gb/s, not 400; 0 of 1 port"),
        (&[SLINGSHOT], "mtu=9216", "cxi0 MTU 9000, not 9216; 0 of 1 port"),
        (&[SLINGSHOT, NO_CARRIER], "ports=1", "cxi0 is down; 0 of 1 port"),
    ] {
        examine(files, "", |facts, _| {
            let (Verdict::Fit(line) | Verdict::Unfit(line) | Verdict::Unknown(line)) =
                needs.parse::<Needs>().unwrap().judge(facts);
            assert_eq!(line, expected);
        });
    }
}
