//! With `TEST_PAGES=FOLDER`, the pages are kept there to be looked at.

use weft_settings::Settings;

use crate::about::About;
use crate::cluster::{Host, Pair, Report, Speed, verdict};
use crate::host;

/// Hosts on 25 Gb/s that reach about `usual` MB/s. The third receives at 22 MB/s, the fifth sends at
/// half the speed, and the first two cannot reach each other. One direction is twice as fast.
fn cluster(count: usize, usual: f64) -> Report {
    let report = host::Report { tcp_megabits: 25_000, ..host::Report::default() };
    let host =
        |n| Host { name: format!("node{n:03}"), report: Some(report.clone()), ..Host::default() };
    let speed = |from: usize, to: usize| {
        let noise = 1.0 + ((from * 7919 + to * 104_729) % 100) as f64 / 1000.0;
        let share = match (from, to) {
            (_, 2) => 22.0 / usual / noise,
            (4, _) => 0.5,
            (5, 6) => 2.0,
            _ => 1.0,
        };
        let microseconds = noise * if from / 32 == to / 32 { 12.0 } else { 19.0 };
        Speed { microseconds, megabytes_per_second: usual * share * noise }
    };
    let pair = |hosts @ [a, b]: [usize; 2]| Pair {
        hosts,
        transport: Some("tcp".to_owned()),
        speeds: (hosts != [0, 1]).then(|| [speed(a, b), speed(b, a)]),
        ..Pair::default()
    };
    // Beyond 64 hosts, not all pairs are tried.
    let is_tried = |&[a, b]: &[usize; 2]| (a + b) % count < 64;
    let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])).filter(is_tried);
    verdict::judge((1..=count).map(host).collect(), pairs.map(pair).collect())
}

fn page(report: &Report) -> String {
    let lookup = |name: &str| (name == "WEFT_TCP_INTERFACE").then(|| "<eth1>".to_owned());
    let page = report.html(&About::now(&Settings::from_lookup(&lookup).unwrap()));
    if let Ok(folder) = std::env::var("TEST_PAGES") {
        std::fs::write(format!("{folder}/{}.html", report.hosts.len()), &page).unwrap();
    }
    page
}

/// That of the first cell whose title starts with `subject`. The map of bandwidths comes first.
fn class<'a>(page: &'a str, subject: &str) -> &'a str {
    let before = page.split_once(subject).unwrap_or_else(|| panic!("no {subject}")).0;
    before.rsplit_once("class=\"").unwrap().1.split_once('"').unwrap().0
}

#[test]
fn a_slow_receiver_and_a_slow_sender_stand_out_among_any_number_of_hosts() {
    for count in [7, 24, 64, 200] {
        let page = page(&cluster(count, 2340.0));
        for (subject, expected) in [
            ("node003 receives: 22.0 MB/s", "w3"),
            ("node003 sends", "n0"),
            ("node005 sends", "w1"),
            ("node005 receives", "n0"),
            ("node006 → node003", "w3"),
            ("node001 → node002: failed", "failed"),
        ] {
            assert_eq!(class(&page, subject), expected, "{subject}, of {count}");
        }
        for name in ["node003", "node005"].iter().filter(|_| count > 7) {
            assert!(page.contains(&format!("{name}</text>")), "{name} has no label, of {count}");
        }
        assert!(page.len() < 3 << 19, "{count} hosts take {} B", page.len());
    }
    let text = cluster(24, 2340.0).to_string();
    assert!(
        text.lines().any(|line| line.contains("node003") && line.contains(" 22.0  ")),
        "{text}"
    );
}

#[test]
fn usual_cells_are_shaded_by_their_share_of_the_link_and_not_by_the_best() {
    for (usual, expected) in [(2900.0, "n0"), (1600.0, "n1"), (500.0, "n2")] {
        let page = page(&cluster(12, usual));
        assert_eq!(class(&page, "node008 → node009"), expected);
        assert!(page.contains("of the link's 25 Gb/s"));
    }
}

#[test]
fn the_page_says_when_and_with_what_it_was_made() {
    let page = page(&cluster(8, 2340.0));
    let version = concat!(" UTC, with Weft ", env!("CARGO_PKG_VERSION"));
    for words in ["<dt>Run<dd>20", version, "WEFT_TCP_INTERFACE=&lt;eth1&gt;"] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn gpus_are_counted_by_host_in_the_page_and_the_text() {
    let mut report = cluster(3, 2340.0);
    assert!(!page(&report).contains("GPU") && !report.to_string().contains("GPU"));
    let gpu = serde_json::json!({
        "slot": "0000:03:00.0", "is_hidden": false, "is_translated": false,
        "adapters": [], "redirecting_ports": [],
        "cuda": {
            "name": "<H100>", "memory": 1, "mode": "shared",
            "has_gpudirect": true, "has_dma_buf": true,
        },
    });
    for (host, count) in report.hosts.iter_mut().zip([4, 3, 4]) {
        let gpu = serde_json::from_value(gpu.clone()).unwrap();
        host.report.as_mut().unwrap().gpus = vec![gpu; count];
    }
    assert!(page(&report).contains("<dt>GPUs<dd>4 x &lt;H100&gt; on node001 and node003"));
    assert!(report.to_string().contains("GPUs: 3 x <H100> on node002\n"));
}
