//! `cargo xtask bench --sizes`: time against message size, to show any cliff at a threshold.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::figures::{self, Summary};
use super::{Contender, LIMIT_SECONDS, turns};

const SECONDS_PER_SIZE: &str = "0.004";
/// Each kernel of bench/c, and its title.
const KERNELS: [(&str, &str); 6] = [
    ("pingpong", "Ping-pong, one way"),
    ("touched", "Ping-pong, written and read"),
    ("stream", "4 nonblocking sends in flight, each"),
    ("allreduce", "Allreduce"),
    ("bcast", "Broadcast"),
    ("alltoall", "Alltoall"),
];
/// Told apart with any kind of colour vision. The first is Weft's.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 0, 0),
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];

/// 8 B to 4 MiB.
fn exponents() -> std::ops::RangeInclusive<u32> {
    3..=22
}

fn argument(kernel: &str, exponent: u32) -> String {
    format!("{kernel}:{}", 1 << exponent)
}

pub fn size_name(exponent: u32) -> String {
    format!("{} {}", 1 << (exponent % 10), ["B", "KiB", "MiB"][exponent as usize / 10])
}

pub fn run(contenders: &[Contender], rounds: u32, summary: Summary, plot: &Path) -> Result<()> {
    let mut outputs = vec![String::new(); contenders.len()];
    for round in 0..rounds {
        eprintln!("Round {} of {rounds}", round + 1);
        for (kernel, _) in KERNELS {
            for index in turns(round, contenders.len()) {
                let Contender { mpi, program, .. } = &contenders[index];
                let job = mpi.launch(2).arg(program).arg(SECONDS_PER_SIZE);
                let job = job.args(exponents().map(|exponent| argument(kernel, exponent)));
                outputs[index] += &job.limit(3 * LIMIT_SECONDS).run()?.stdout;
            }
        }
    }
    let time = |index: usize, kernel: &str, exponent: u32| {
        summary
            .of(&figures::results_of(&argument(kernel, exponent), &outputs[index])
                .collect::<Vec<_>>())
    };

    let heading = ["Size"].into_iter().chain(KERNELS.map(|(kernel, _)| kernel));
    let mut table = vec![heading.map(String::from).collect()];
    for exponent in exponents() {
        let ratio = |(kernel, _): (&str, &str)| {
            let peers = (1..contenders.len()).filter_map(|index| time(index, kernel, exponent));
            figures::ratio(time(0, kernel, exponent), peers.reduce(f64::min))
        };
        table.push([size_name(exponent)].into_iter().chain(KERNELS.map(ratio)).collect());
    }
    println!("{}: Weft's time over the best peer's.\n", summary.title(rounds));
    figures::print_table(&table);
    draw(plot, contenders, time)
}

fn draw(
    file: &Path,
    contenders: &[Contender],
    time: impl Fn(usize, &str, u32) -> Option<f64>,
) -> Result<()> {
    let page = SVGBackend::new(file, (1140, 640)).into_drawing_area();
    page.fill(&WHITE)?;
    for (position, (panel, (kernel, title))) in
        page.split_evenly((2, 3)).iter().zip(KERNELS).enumerate()
    {
        let mut chart = ChartBuilder::on(panel)
            .caption(title, ("sans-serif", 17))
            .margin(14)
            .x_label_area_size(24)
            .y_label_area_size(58)
            .build_cartesian_2d(
                *exponents().start()..*exponents().end(),
                (0.02..5000.0).log_scale(),
            )?;
        (chart.configure_mesh().light_line_style(TRANSPARENT).x_labels(4))
            .x_label_formatter(&|&exponent| size_name(exponent))
            .y_label_formatter(&|microseconds| format!("{microseconds} µs"))
            .label_style(("sans-serif", 14))
            .draw()?;
        for (index, (contender, colour)) in contenders.iter().zip(COLOURS).enumerate() {
            let points = exponents().filter_map(|size| Some((size, time(index, kernel, size)?)));
            let style = colour.stroke_width(if index == 0 { 3 } else { 2 });
            let line = chart.draw_series(LineSeries::new(points, style))?;
            line.label(contender.mpi.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        if position == 0 {
            (chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft))
                .label_font(("sans-serif", 14))
                .background_style(WHITE)
                .draw()?;
        }
    }
    Ok(page.present()?)
}
