//! Made-up hosts. Their files and netlink replies are laid out as Linux 6.12 and its drivers lay them
//! out, with no use of the code under test.

use std::collections::BTreeMap;

use weft_settings::Settings;
use weft_transport::rdma::choice;
use weft_verbs::Sysfs;

use super::gather::Kernel;
use super::{Flow, Linux, compare, gather, judge};
use crate::finding::Finding;
use crate::host::made_up_tree;

const PORT: &str = "
    $P/link_layer Ethernet
    $P/state 4: ACTIVE
    $P/rate 100 Gb/sec (4X EDR)
    $P/gids/0 fe80:0000:0000:0000:0002:c903:0000:0001
    $P/gid_attrs/types/0 IB/RoCE v1
    $P/gid_attrs/ndevs/0 eth1
    $P/gids/3 0000:0000:0000:0000:0000:ffff:0a01:0001
    $P/gid_attrs/types/3 RoCE v2
    $P/gid_attrs/ndevs/3 eth1";

const ON_A_VLAN: &str = "$P/gid_attrs/ndevs/3 eth1.7\n sys/class/net/eth1.7/lower_eth1 -> ../eth1";

const ETHERTYPE: u8 = 1;
const UDP_PORT: u8 = 3;
const DSCP: u8 = 5;

/// What a driver answers.
#[derive(Clone, Default)]
struct Interface {
    /// A virtual function has no `dcbnl_ops`.
    lacks_dcb: bool,
    /// `None` if `ieee_getpfc` fails.
    pfc: Option<u8>,
    peer_pfc: Option<u8>,
    /// Selector, protocol and priority.
    applications: Vec<(u8, u16, u8)>,
    pause: Option<bool>,
    egress_map: Option<Vec<(u32, u32)>>,
}

#[derive(Clone, Default)]
struct Host {
    files: String,
    interfaces: BTreeMap<&'static str, Interface>,
    settings: &'static str,
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn message(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    let length = (16 + payload.len() as u32).to_ne_bytes();
    [&length[..], &kind.to_ne_bytes(), &[0; 10], &payload].concat()
}

impl Interface {
    /// As `dcbnl_ieee_fill`.
    fn dcb(&self, name: &[u8]) -> Vec<u8> {
        let pfc = |kind, enabled: Option<u8>| {
            let fields = |enabled| [&[8, enabled, 0, 0, 7][..], &[0; 131]].concat();
            enabled.map(|it| attribute(kind, &fields(it))).unwrap_or_default()
        };
        let entry = |&(selector, protocol, priority): &(u8, u16, u8)| {
            attribute(1, &[[selector, priority], protocol.to_ne_bytes()].concat())
        };
        let table = attribute(3, &Vec::from_iter(self.applications.iter().flat_map(entry)));
        let ieee = [attribute(1, &[0xff; 59]), pfc(2, self.pfc), table, pfc(5, self.peer_pfc)];
        let (ieee, dcbx) = (attribute(13, &ieee.concat()), attribute(14, &[0x09]));
        message(78, &[&[0, 21, 0, 0], &attribute(1, name), &ieee, &dcbx])
    }

    /// As `rtnl_link_fill` and `vlan_fill_info`.
    fn link(&self, name: &[u8]) -> Vec<u8> {
        let mapping =
            |(from, to): &(u32, u32)| attribute(1, &[*from, *to].map(u32::to_ne_bytes).concat());
        let info = self.egress_map.as_ref().map(|map| {
            let egress = attribute(3, &Vec::from_iter(map.iter().flat_map(mapping)));
            let data = [attribute(1, &7u16.to_ne_bytes()), attribute(4, &mapping(&(2, 6))), egress];
            attribute(18, &[attribute(1, b"vlan\0"), attribute(2, &data.concat())].concat())
        });
        message(16, &[&[0; 16], &attribute(3, name), &info.unwrap_or_default()])
    }
}

impl Kernel for Host {
    fn rtnetlink(&self, request: &[u8]) -> Option<Vec<u8>> {
        let kind = u16::from_ne_bytes([request[4], request[5]]);
        let answer = self.interfaces.iter().find_map(|(name, interface)| {
            let name = format!("{name}\0").into_bytes();
            let asks_dcb = request[16..] == [&[0, 21, 0, 0], &*attribute(1, &name)].concat();
            let asks_link = request[16..] == [&[0; 16], &*attribute(3, &name)].concat();
            match kind {
                78 if asks_dcb && !interface.lacks_dcb => Some(interface.dcb(&name)),
                18 if asks_link => Some(interface.link(&name)),
                _ => None,
            }
        });
        answer.or(Some(message(2, &[&(-libc::EOPNOTSUPP).to_ne_bytes(), request])))
    }

    fn has_global_pause(&self, interface: &str) -> Option<bool> {
        self.interfaces.get(interface)?.pause
    }
}

impl Host {
    /// With PFC for these priorities, and no global pause.
    fn new(driver: &str, pfc: &[u8]) -> Self {
        let pfc = Some(pfc.iter().map(|priority| 1 << priority).sum());
        Self {
            files: format!("{PORT}\n sys/class/net/eth1/device/driver -> ../{driver}\n"),
            interfaces: [("eth1", Interface { pfc, pause: Some(false), ..Interface::default() })]
                .into(),
            settings: "",
        }
    }

    /// As `mlnx_qos --trust dscp` leaves it.
    fn mlx5(pfc: &[u8]) -> Self {
        Self::new("mlx5_core", pfc)
            .entries(&Vec::from_iter((0..64).map(|it| (DSCP, it, it as u8 / 8))))
    }

    fn eth1(mut self, change: impl FnOnce(&mut Interface)) -> Self {
        change(self.interfaces.get_mut("eth1").unwrap());
        self
    }

    fn entries(self, entries: &[(u8, u16, u8)]) -> Self {
        self.eth1(|it| it.applications.extend(entries))
    }

    fn files(self, files: &str) -> Self {
        Self { files: format!("{}{files}\n", self.files), ..self }
    }

    fn vlan(mut self, egress_map: &[(u32, u32)]) -> Self {
        let vlan = Interface {
            lacks_dcb: true,
            egress_map: Some(egress_map.into()),
            ..Interface::default()
        };
        self.interfaces.insert("eth1.7", vlan);
        self.files(ON_A_VLAN)
    }

    fn ecn(self, priorities: &[u8]) -> Self {
        (0..8).fold(self, |host, one| {
            let (folder, is_on) = ("sys/class/net/eth1/ecn", u8::from(priorities.contains(&one)));
            host.files(&format!(
                "{folder}/roce_np/enable/{one} 1\n {folder}/roce_rp/enable/{one} {is_on}"
            ))
        })
    }

    fn set(self, settings: &'static str) -> Self {
        Self { settings, ..self }
    }

    fn flows(&self) -> Vec<Flow> {
        let root = made_up_tree(&[&self.files]);
        let lookup =
            |name: &str| Some(self.settings.strip_prefix(name)?.strip_prefix('=')?.to_owned());
        let settings = Settings::from_lookup(&lookup).unwrap().rdma;
        let inventory = choice::restrict(Sysfs::at(root.path(), Vec::new()).inventory(), &settings);
        gather(root.path(), self, &inventory, &settings)
    }

    /// `expected` has the level and id of each finding, and `words` are in their text.
    #[track_caller]
    fn expect(&self, summary: &str, expected: &str, words: &str) {
        let flows = self.flows();
        assert_eq!(Vec::from_iter(flows.iter().map(Flow::summary)).join("; "), summary);
        expect(&Vec::from_iter(flows.iter().flat_map(judge)), expected, words);
        let json = serde_json::to_string(&flows).unwrap();
        assert_eq!(serde_json::from_str::<Vec<Flow>>(&json).unwrap(), flows);
    }
}

#[track_caller]
fn expect(findings: &[Finding], expected: &str, words: &str) {
    let ids = findings.iter().map(|one| format!("{} {}", one.level.name(), one.id));
    let text: Vec<_> = findings.iter().flat_map(Finding::rows).map(|(_, text)| text).collect();
    assert_eq!(Vec::from_iter(ids).join(", "), expected, "{text:?}");
    assert!(text.join("\n").contains(words), "no `{words}` in {text:?}");
}

const LOSSLESS: &str = "DSCP 26 in priority 3, lossless by PFC";
const LOSSY_CLASS: &str = "warning lossy-class";

#[test]
fn ports_that_follow_their_vendors_guides_are_lossless() {
    Host::mlx5(&[3]).ecn(&[3]).expect(LOSSLESS, "", "");
    let broadcom = [(ETHERTYPE, 0x8915, 3), (UDP_PORT, 4791, 3), (DSCP, 26, 3), (DSCP, 48, 7)];
    Host::new("bnxt_en", &[3]).entries(&broadcom).expect(LOSSLESS, "", "");
    Host::new("ice", &[3]).entries(&[(DSCP, 26, 3)]).expect(LOSSLESS, "", "");
    Host::new("ice", &[3]).vlan(&[(2, 3)]).expect(LOSSLESS, "", "");
    let qlogic = Host::new("qede", &[3]).eth1(|it| it.peer_pfc = Some(1 << 3));
    qlogic.vlan(&[]).entries(&[(UDP_PORT, 4791, 3)]).expect(LOSSLESS, "", "");
}

#[test]
fn a_port_as_it_boots_or_lossy_by_design_gets_no_warning() {
    let fresh = Host::new("mlx5_core", &[]).eth1(|it| it.pause = Some(true));
    fresh.expect("DSCP 26 in priority 0, lossless by global pause", "", "");
    let fix = "run `dcb pfc set dev eth1 prio-pfc 3:on`";
    Host::mlx5(&[]).ecn(&[3]).expect("DSCP 26 in priority 3, lossy", "note lossy-fabric", fix);
}

#[test]
fn what_cannot_be_seen_is_not_judged() {
    let unknown = "DSCP 26, not known to be lossless";
    Host::new("mlx5_core", &[]).eth1(|it| it.lacks_dcb = true).expect(unknown, "", "");
    // qede refuses while DCBX is off, and keeps what DCBX has agreed on to itself.
    Host::new("qede", &[]).vlan(&[]).eth1(|it| it.pfc = None).expect(unknown, "", "");
    Host::new("qede", &[3]).vlan(&[]).expect(unknown, "", "");
    Host::new("ice", &[3]).entries(&[(DSCP, 48, 6)]).expect(unknown, "", "");
    Host::new("hns3", &[3]).expect(unknown, "", "");
    for other in ["$D/parent eth1", "$P/link_layer InfiniBand", "$P/state 1: DOWN"] {
        Host::mlx5(&[]).files(other).expect("", "", "");
    }
}

#[test]
fn pfc_for_another_priority_is_mended_by_a_setting_or_a_command() {
    let host = Host::mlx5(&[4]);
    let fix = "set WEFT_RDMA_TRAFFIC_CLASS=138; or run `dcb app replace dev eth1 dscp-prio 26:4` \
               (with NVIDIA's tools, `mlnx_qos -i eth1 --dscp2prio set,26,4`)";
    host.expect("DSCP 26 in priority 3, lossy", LOSSY_CLASS, fix);
    host.set("WEFT_RDMA_TRAFFIC_CLASS=138").expect(
        "DSCP 34 in priority 4, lossless by PFC",
        "",
        "",
    );
    let intel = Host::new("ice", &[3]).entries(&[(DSCP, 24, 3), (DSCP, 26, 0)]);
    let fix =
        "WEFT_RDMA_TRAFFIC_CLASS=98; or run `dcb app del dev eth1 dscp-prio 26:0` and `dcb app";
    intel.expect("DSCP 26 in priority 0, lossy", LOSSY_CLASS, fix);
    let broadcom = Host::new("bnxt_en", &[3]).entries(&[(UDP_PORT, 4791, 5)]);
    broadcom.expect("DSCP 26 in priority 5, lossy", LOSSY_CLASS, "dgram-port-prio 4791:3`");
}

#[test]
fn a_port_that_trusts_vlan_tags_needs_a_tag_with_the_priority() {
    let (host, lossy) = (Host::new("mlx5_core", &[3]), "DSCP 26 in priority 0, lossy");
    host.expect(lossy, LOSSY_CLASS, "`mlnx_qos -i eth1 --trust dscp`");
    host.clone().set("WEFT_RDMA_SERVICE_LEVEL=3").expect(lossy, LOSSY_CLASS, "frames have none");
    let tagged = host.vlan(&[(2, 3)]);
    tagged.expect(lossy, LOSSY_CLASS, "set WEFT_RDMA_SERVICE_LEVEL=3");
    tagged.clone().set("WEFT_RDMA_SERVICE_LEVEL=3").expect(LOSSLESS, "", "");
    tagged.set("WEFT_RDMA_CONNECT=rdmacm").expect(LOSSLESS, "", "");
    let fix = "`ip link set eth1.7 type vlan egress-qos-map 2:3`";
    Host::new("ice", &[3]).vlan(&[(0, 3)]).expect(lossy, LOSSY_CLASS, fix);
    Host::new("ice", &[3]).entries(&[(DSCP, 26, 3)]).vlan(&[]).expect(
        lossy,
        LOSSY_CLASS,
        "map 3:3`",
    );
    Host::new("qede", &[3]).expect(lossy, LOSSY_CLASS, "4791:3`, and use a VLAN");
}

#[test]
fn roce_v1_has_no_dscp() {
    let host = Host::mlx5(&[3]).files("$P/gid_attrs/types/3 IB/RoCE v1");
    host.expect("RoCE v1 in priority 0, lossy", LOSSY_CLASS, "on a VLAN of eth1");
}

#[test]
fn a_class_that_the_driver_forces_is_the_one_that_counts() {
    let host = Host::mlx5(&[3]).files("$D/tc/1/traffic_class Global tclass=160");
    let lossy = "DSCP 40 in priority 5, lossy";
    host.expect(lossy, LOSSY_CLASS, "`echo 106 > /sys/class/infiniband/dev0/tc/1/traffic_class`");
    let both = "warning lossy-class, warning class-overridden";
    host.set("WEFT_RDMA_TRAFFIC_CLASS=106").expect(lossy, both, "class 160, and not 106");
}

#[test]
fn nvidia_s_own_files_are_read() {
    let lossy = "DSCP 26 in priority 3, lossy";
    Host::mlx5(&[3]).ecn(&[0]).expect(LOSSLESS, "note no-ecn", "/eth1/ecn/roce_[nr]p/enable/3");
    Host::mlx5(&[]).ecn(&[]).expect(lossy, "note lossy-fabric, warning no-ecn", "ECN off");
    let old = "sys/class/net/eth1/qos/trust dscp\n sys/class/net/eth1/qos/dscp2prio 26\t5";
    Host::new("mlx5_core", &[5]).files(old).expect(
        "DSCP 26 in priority 5, lossless by PFC",
        "",
        "",
    );
}

#[test]
fn a_switch_that_announces_other_priorities_is_named() {
    let host = Host::new("qede", &[3]).vlan(&[]).entries(&[(UDP_PORT, 4791, 3)]);
    host.clone().eth1(|it| it.peer_pfc = Some(0)).expect(LOSSLESS, "", "");
    let words = "the switch announces PFC on for priority 5";
    host.eth1(|it| it.peer_pfc = Some(1 << 5)).expect(
        "DSCP 26 in priority 3, lossy",
        LOSSY_CLASS,
        words,
    );
}

#[test]
fn each_member_of_a_bond_is_judged_and_its_name_is_quoted() {
    let bond = "sys/class/net/eth1.7/lower_bond0 x\n $P/gid_attrs/ndevs/3 eth1.7
        sys/class/net/bond0/lower_eth1 x\n sys/class/net/bond0/lower_a;b x
        sys/class/net/a;b/device/driver -> ../mlx5_core";
    let mut host = Host::mlx5(&[3]).files(bond);
    host.interfaces.insert("a;b", Host::mlx5(&[]).interfaces["eth1"].clone());
    let both = format!("DSCP 26 in priority 3, lossy; {LOSSLESS}");
    host.expect(&both, "note lossy-fabric", "dcb pfc set dev 'a;b' prio-pfc");
}

#[test]
fn a_management_port_is_shown_and_not_judged() {
    let faster = "$D/ports/2/link_layer InfiniBand\n $D/ports/2/state 4: ACTIVE
        $D/ports/2/rate 400 Gb/sec (4X NDR)\n $D/ports/2/pkeys/0 0xffff
        $D/ports/2/gids/0 fe80:0000:0000:0000:0002:c903:0000:0002";
    Host::mlx5(&[4]).files(faster).expect("DSCP 26 in priority 3, lossy", "", "");
}

#[test]
fn hosts_that_differ_are_named() {
    let [good, rebooted, function] = [
        Host::mlx5(&[3]),
        Host::new("mlx5_core", &[]).eth1(|it| it.pause = Some(true)),
        Host::mlx5(&[]).eth1(|it| it.lacks_dcb = true),
    ]
    .map(|host| host.flows().remove(0));
    expect(&compare(&[("a", &good), ("b", &good), ("b", &good), ("c", &function)]), "", "");
    let findings = compare(&[("a", &good), ("b", &rebooted), ("c", &good)]);
    expect(&findings, "warning unequal-flow-control", &format!("on a and c: {LOSSLESS}"));
    expect(&findings, "warning unequal-flow-control", "on b: DSCP 26 in priority 0");
}

/// The kernel must understand the requests: a malformed one would give another error.
#[test]
fn this_kernel_answers_for_the_loopback_interface() {
    struct Watched(std::cell::RefCell<Vec<u8>>);
    impl Kernel for Watched {
        fn rtnetlink(&self, request: &[u8]) -> Option<Vec<u8>> {
            Linux.rtnetlink(request).inspect(|reply| *self.0.borrow_mut() = reply.clone())
        }
        fn has_global_pause(&self, _: &str) -> Option<bool> {
            None
        }
    }
    let kernel = Watched(Vec::new().into());
    assert_eq!(super::netlink::dcb(&kernel, "lo", false), None);
    assert_eq!(kernel.0.take()[16..20], (-libc::EOPNOTSUPP).to_ne_bytes());
    assert_eq!(super::netlink::vlan_egress_map(&kernel, "lo"), None);
    assert_eq!(kernel.0.take()[4..6], libc::RTM_NEWLINK.to_ne_bytes());
}
