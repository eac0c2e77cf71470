//! The counters in the output of `ethtool -S`, and the flow control in that of `mlnx_qos`.
//!
//! They are judged by the code that judges a live host.

use std::collections::BTreeMap;

use weft_counters::Counts;

use super::Software;
use super::text::{Span, Text};
use super::thread::Age;
use crate::counters;
use crate::finding::{self, Finding};
use crate::lossless::{self, Class, Flow, Qos, Trust};

/// These bound the work on a report that has them for every host of a cluster.
const MAX_OUTPUTS: usize = 512;
const MAX_COUNTERS_LEN: usize = 400_000;
/// From a command, or the first line of `mlnx_qos`, to its table of priorities.
const MAX_QOS_LEN: usize = 1500;
/// Of a counter's value and the next one's name, with a log's prefix.
const MAX_COUNTER_LEN: usize = 150;

const UNNAMED: &str = "the interface";

/// What one command printed.
struct Output<T> {
    interface: String,
    age: Age,
    /// The command changed what it shows.
    is_change: bool,
    content: T,
}

pub struct Interfaces {
    counters: Vec<Output<Counts>>,
    flows: Vec<Output<Flow>>,
}

impl Interfaces {
    pub fn read(text: &Text, software: &[Software]) -> Self {
        Self { counters: newest(ethtool(text.all())), flows: newest(mlnx_qos(text, software)) }
    }

    /// One line for each output.
    pub fn describe(&self) -> Vec<String> {
        let counted = self.counters.iter().map(|it| format!("{}: counters", it.interface));
        let flows = self
            .flows
            .iter()
            .map(|it| format!("{}: PFC {}", it.interface, it.content.qos.pfc.unwrap_or_default()));
        counted.chain(flows).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let counted = self.counters.iter().flat_map(|output| {
            counters::judge(&output.interface, &output.content, counters::Span::SinceBoot)
        });
        let names: Vec<_> = (1..=self.flows.len()).map(|n| format!("listing {n}")).collect();
        let flows = self.flows.iter().map(|output| &output.content);
        let named: Vec<_> = names.iter().map(String::as_str).zip(flows.clone()).collect();
        finding::merge(
            flows.flat_map(lossless::judge).chain(lossless::compare(&named)).chain(counted),
        )
    }
}

fn newest<T>(outputs: Vec<Output<T>>) -> Vec<Output<T>> {
    let is_current = |(place, old): (usize, &Output<T>)| {
        !outputs.iter().enumerate().any(|(other, new)| {
            let is_newer =
                new.age < old.age || (new.age == old.age && new.is_change && other > place);
            is_newer && new.interface == old.interface
        })
    };
    let keep: Vec<_> = outputs.iter().enumerate().map(is_current).collect();
    outputs.into_iter().zip(keep).filter_map(|(output, keep)| keep.then_some(output)).collect()
}

fn interface(argument: Option<Span>) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let name = argument.map(|rest| rest.part(0..15).first_word().leading(is_in_name).written());
    name.filter(|name| !name.is_empty()).unwrap_or(UNNAMED).to_owned()
}

/// The heading is gone where the output has been through `grep`, and the command where it has not
/// been copied.
fn ethtool(all: Span) -> Vec<Output<Counts>> {
    const COMMAND: &str = "ethtool -S";
    let mut starts = [all.find_all(COMMAND), all.find_all("NIC statistics:")].concat();
    starts.sort_by_key(|at| at.start);
    starts.truncate(MAX_OUTPUTS);
    let ends = starts.iter().skip(1).map(|next| next.start).chain([usize::MAX]);
    let output = |(at, end): (&std::ops::Range<usize>, usize)| {
        let lead = all.part(at.start.saturating_sub(80)..at.end + 15);
        let body = all.part(at.end..end).part(0..MAX_COUNTERS_LEN);
        let counts: Counts = named_numbers(body).collect();
        let interface = interface(lead.after_last(COMMAND));
        (!counts.is_empty()).then(|| Output {
            interface,
            age: body.age(),
            is_change: false,
            content: counts,
        })
    };
    starts.iter().zip(ends).filter_map(output).collect()
}

/// The lines `name: number` that `body` starts with, as far as their names are known.
fn named_numbers(body: Span<'_>) -> impl Iterator<Item = (String, u64)> {
    let colons = body.as_str().match_indices(':').map(|(at, _)| at);
    let starts = [0].into_iter().chain(colons.clone().map(|at| at + 1));
    let names = starts.zip(colons).take_while(|(start, end)| end - start <= MAX_COUNTER_LEN);
    names.filter_map(move |(start, end)| {
        let piece = body.part(start..end);
        let whole = piece.part(piece.digits(10).len()..usize::MAX);
        let mut spellings = [whole, piece.last_word()].into_iter().map(Span::written);
        let name = spellings.find(|name| weft_counters::kind(name).is_some())?;
        let value = body.part(end + 1..end + 40).first_word().digits(10).parse().ok()?;
        Some((name.to_owned(), value))
    })
}

fn mlnx_qos(text: &Text, software: &[Software]) -> Vec<Output<Flow>> {
    let (all, mut last_end) = (text.all(), 0);
    let tables = all.find_all("PFC configuration:");
    let class = if tables.is_empty() { Class::default() } else { class(all, software) };
    let output = |at: std::ops::Range<usize>| {
        let start =
            at.start.saturating_sub(MAX_QOS_LEN).max(std::mem::replace(&mut last_end, at.end));
        let (lead, table) = (all.part(start..at.start), all.part(at.end..at.end + 150));
        let enabled = table.after("enabled")?.as_str().get(..8)?;
        let trust = lead.after_last("Priority trust state:").and_then(|state| {
            let known = [("dscp", Trust::Dscp), ("pcp", Trust::Pcp)];
            Some(known.into_iter().find(|(name, _)| state.starts_with(name))?.1)
        });
        let on = (0..).zip(enabled.chars()).filter(|&(_, flag)| flag == '1');
        let pfc = Some(on.map(|(priority, _)| priority).collect());
        let qos = Qos { trust, dscp: dscp_map(lead), pfc, ..Qos::default() };
        let command = lead
            .after_last("mlnx_qos")
            .map(|rest| rest.before("DCBX").unwrap_or(rest).part(0..100));
        let option = |names: &[&str]| names.iter().find_map(|name| command?.after(name));
        let interface = interface(option(&["--interface=", "--interface", "-i"]));
        let is_change = option(&["--pfc", "--trust", "--dscp2prio"]).is_some();
        let content = Flow {
            port: interface.clone(),
            interface: if interface == UNNAMED {
                "INTERFACE".to_owned()
            } else {
                interface.clone()
            },
            driver: Some("mlx5_core".to_owned()),
            qos,
            class: class.clone(),
            ..Flow::default()
        };
        Some(Output { interface, age: table.age(), is_change, content })
    };
    tables.into_iter().take(MAX_OUTPUTS).filter_map(output).collect()
}

/// From lines such as `prio:3 dscp:31,30,29,`.
fn dscp_map(lines: Span) -> BTreeMap<u8, u8> {
    let line = |at: std::ops::Range<usize>| {
        let (priority, values) = lines.part(at.end..usize::MAX).as_str().split_at_checked(1)?;
        let (priority, values) = (priority.parse().ok()?, values.strip_prefix("dscp:")?);
        let values = values.split(',').map_while(|value| value.parse().ok());
        Some(values.map(move |dscp| (dscp, priority)))
    };
    lines.find_all("prio:").into_iter().filter_map(line).flatten().collect()
}

/// The class that the report sets, or else its library's default. NCCL's is 0.
fn class(all: Span, software: &[Software]) -> Class {
    let settings = ["_TRAFFIC_CLASS=", "NCCL_IB_TC=", "NCCL_IB_TC set by environment to"];
    let set = settings.iter().find_map(|setting| {
        all.after(setting)?.first_word().leading(|c| c.is_ascii_digit()).as_str().parse().ok()
    });
    let class = set.or(software.contains(&Software::Nccl).then_some(0));
    class.map_or_else(Class::default, |traffic_class| Class { traffic_class, ..Class::default() })
}
