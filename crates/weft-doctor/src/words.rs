//! Numbers and lists, as a person reads them.

use std::borrow::Borrow;

use console::{Alignment, measure_text_width, pad_str};

const MAX_NAMED: usize = 8;

/// Such as `1 fault` or `2 faults`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `a, b and c`. A long list is cut short.
pub fn list<T: Borrow<str>>(names: &[T]) -> String {
    match names {
        [] => "none".to_owned(),
        [only] => only.borrow().to_owned(),
        _ if names.len() > MAX_NAMED + 1 => {
            format!("{} and {} more", names[..MAX_NAMED].join(", "), names.len() - MAX_NAMED)
        }
        [most @ .., last] => format!("{} and {}", most.join(", "), last.borrow()),
    }
}

/// Such as `64 KiB`.
pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024).min(4);
    let scaled = bytes as f64 / 1024f64.powi(power as i32);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", (scaled * 10.0).round() / 10.0)
}

/// A measurement, to about three digits.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

/// Indented lines, with each column as wide as its widest cell.
pub fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> String {
    let rows = rows.iter().map(|row| row.each_ref().map(|cell| weft_pmi::printable(cell)));
    let rows = Vec::from_iter([headings.map(str::to_owned)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        format!("  {}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
