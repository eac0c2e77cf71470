//! Reading, summing up and printing measurements.

/// One measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub figure: f64,
    /// The time of a cache line between the two cores, or 0 if it was not taken.
    pub line: f64,
}

/// What bench/bench.c printed for a kernel.
pub fn result_of(kernel: &str, output: &str) -> Option<Sample> {
    results_of(kernel, output).next()
}

/// The same, from the output of several runs.
pub fn results_of<'a>(kernel: &str, output: &'a str) -> impl Iterator<Item = Sample> + use<'a> {
    let prefix = format!("result {kernel} ");
    output.lines().filter_map(move |line| {
        let (figure, line) = line.strip_prefix(&prefix)?.split_once(' ')?;
        Some(Sample { figure: figure.parse().ok()?, line: line.parse().ok()? })
    })
}

pub fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}

/// How the rounds' figures become one.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Summary {
    Median,
    /// For a machine that changes between launches: it compares each MPI's luckiest round
    Least,
    /// The median of the rounds in which the two cores were as near each other as they ever get
    Near,
}

/// Cores that share a cache pass a line in under this many times the best time, and others do not.
const NEAR: f64 = 2.0;

impl Summary {
    pub fn of(self, samples: &[f64]) -> Option<f64> {
        match self {
            Summary::Median | Summary::Near => median(samples),
            Summary::Least => samples.iter().copied().reduce(f64::min),
        }
    }

    /// Each MPI's figure, given its samples of one kernel.
    pub fn of_each(self, samples: &[Vec<Sample>]) -> Vec<Option<f64>> {
        let nearest = samples.iter().flatten().map(|sample| sample.line).reduce(f64::min);
        let counts = |sample: &&Sample| {
            !matches!(self, Summary::Near) || nearest.is_some_and(|it| sample.line <= NEAR * it)
        };
        let figures = |own: &Vec<Sample>| -> Vec<_> {
            own.iter().filter(counts).map(|sample| sample.figure).collect()
        };
        samples.iter().map(|own| self.of(&figures(own))).collect()
    }

    pub fn title(self, rounds: u32) -> String {
        match self {
            Summary::Median => format!("Medians of {rounds} rounds"),
            Summary::Least => format!("The least of {rounds} rounds"),
            Summary::Near => format!("Medians of those of {rounds} rounds that had near cores"),
        }
    }
}

pub fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let upper = sorted.get(sorted.len() / 2)?;
    Some((upper + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Three significant digits, or all of the whole part.
pub fn cell(figure: Option<f64>) -> String {
    match figure {
        None => "no result".to_owned(),
        Some(figure) if figure < 1.0 => format!("{figure:.3}"),
        Some(figure) if figure < 10.0 => format!("{figure:.2}"),
        Some(figure) if figure < 100.0 => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.0}"),
    }
}

pub fn ratio(ours: Option<f64>, theirs: Option<f64>) -> String {
    ours.zip(theirs).map_or_else(|| "-".to_owned(), |(a, b)| format!("{:.2}", a / b))
}

/// Prints a Markdown table whose first line is the heading and whose first column is text.
pub fn print_table(lines: &[Vec<String>]) {
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    for (index, line) in lines.iter().enumerate() {
        print!("| {:<1$} |", line[0], widths[0]);
        line.iter().zip(&widths).skip(1).for_each(|(text, &width)| print!(" {text:>width$} |"));
        println!();
        if index == 0 {
            print!("|{}|", "-".repeat(widths[0] + 2));
            widths[1..].iter().for_each(|width| print!("{}:|", "-".repeat(width + 1)));
            println!();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_of_odd_even_and_no_samples() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median(&[4.0, 1.0, 9.0, 2.0]), Some(3.0));
        assert_eq!(median(&[]), None);
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel_in_the_mean() {
        assert!((geometric_mean(&[0.25, 4.0, 8.0]).unwrap() - 2.0).abs() < 1e-12);
        assert_eq!(geometric_mean(&[]), None);
    }

    #[test]
    fn only_rounds_with_near_cores_are_compared() {
        let samples = |pairs: &[(f64, f64)]| {
            pairs.iter().map(|&(figure, line)| Sample { figure, line }).collect()
        };
        let all = [samples(&[(9.0, 0.3), (8.0, 0.3), (1.0, 0.07)]), samples(&[(7.0, 0.25)])];
        assert_eq!(Summary::Near.of_each(&all), [Some(1.0), None]);
        assert_eq!(Summary::Median.of_each(&all), [Some(8.0), Some(7.0)]);
    }

    #[test]
    fn a_result_belongs_to_its_own_size_only() {
        let output = "result pingpong:80 2.5 0\nresult pingpong:8 0.25 0.1\n";
        assert_eq!(result_of("pingpong:8", output), Some(Sample { figure: 0.25, line: 0.1 }));
        assert_eq!(result_of("rate:8", output), None);
    }
}
