//! Reading, summing up and printing measurements.

/// The figure that bench/c printed for a kernel.
pub fn result_of(kernel: &str, output: &str) -> Option<f64> {
    results_of(kernel, output).next()
}

/// The same, from the output of several runs.
pub fn results_of<'a>(kernel: &str, output: &'a str) -> impl Iterator<Item = f64> + use<'a> {
    let prefix = format!("result {kernel} ");
    output.lines().filter_map(move |line| line.strip_prefix(&prefix)?.parse().ok())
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
}

impl Summary {
    pub fn of(self, samples: &[f64]) -> Option<f64> {
        match self {
            Summary::Median => median(samples),
            Summary::Least => samples.iter().copied().reduce(f64::min),
        }
    }

    pub fn title(self, rounds: u32) -> String {
        match self {
            Summary::Median => format!("Medians of {rounds} rounds"),
            Summary::Least => format!("The least of {rounds} rounds"),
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
    fn a_result_belongs_to_its_own_size_only() {
        let output = "result pingpong:80 2.5\nresult pingpong:8 0.25\n";
        assert_eq!(result_of("pingpong:8", output), Some(0.25));
        assert_eq!(result_of("rate:8", output), None);
    }
}
