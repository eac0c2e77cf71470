//! Small ways to lay out text, which the head's reports share.

/// Lines with each column as wide as its widest cell, each after `indent`.
pub(super) fn columns<const N: usize>(
    indent: &str,
    head: [&str; N],
    rows: &[[String; N]],
) -> String {
    let head = [head.map(str::to_owned)];
    let rows = &Vec::from_iter(
        rows.iter().map(|row| row.each_ref().map(|cell| weft_pmi::printable(cell))),
    );
    let width =
        |column: usize| head.iter().chain(rows).map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        // `format!` panics at a width over 65,535, and some cells are text from a rank.
        let pad = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width - cell.chars().count())
        };
        let cells: Vec<_> = row.iter().zip(widths).map(pad).collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    head.iter().chain(rows).map(line).collect()
}

/// Such as `0-3,8`, in the spelling of `taskset -c`. The numbers must be in order.
pub(super) fn ranges(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(range).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_and_any_number_can_be_laid_out() {
        let text = columns("", ["a", "b"], &[["é".repeat(70_000), "c".to_owned()]]);
        assert!(text.lines().all(|line| line.chars().count() == 70_003));
        assert_eq!(ranges(&[0, 1, usize::MAX, usize::MAX]), format!("0-1,{0},{0}", usize::MAX));
    }
}
