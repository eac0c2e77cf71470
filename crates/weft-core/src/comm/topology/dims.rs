//! Balanced grids for `MPI_Dims_create`.
//!
//! The best grid has the least difference between its longest and shortest sides; among equals, the
//! longest short sides. Handing out prime factors greedily misses it (12 x 6 for 72, not 9 x 8), so
//! this is a bounded search through the divisors.

use crate::{Result, error};

/// Replaces the zeros in `dims`, in falling order, so that the product is `nodes`.
pub fn fill_dims(nodes: i32, dims: &mut [i32]) -> Result<()> {
    if nodes <= 0 {
        return Err(error!(Arg, "nnodes is {nodes}, but must be positive"));
    }
    if let Some(index) = dims.iter().position(|&len| len < 0) {
        return Err(error!(Dims, "dims[{index}] is {}, but cannot be negative", dims[index]));
    }
    let free = dims.iter().filter(|&&len| len == 0).count();
    let rest = (dims.iter().filter(|&&len| len != 0))
        .try_fold(nodes, |rest, &len| (rest % len == 0).then(|| rest / len))
        .filter(|&rest| free > 0 || rest == 1)
        .ok_or_else(|| error!(Dims, "dims is {dims:?}, which cannot make {nodes} nodes"))?;

    let mut sides = balanced(rest as u64, free).into_iter();
    for len in dims.iter_mut().filter(|len| **len == 0) {
        *len = sides.next().unwrap_or(1) as i32;
    }
    Ok(())
}

/// The best sides in falling order, without the trailing ones.
fn balanced(nodes: u64, count: usize) -> Vec<u64> {
    let small = (1..=nodes.isqrt()).filter(|&divisor| nodes.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, nodes / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { sides: Vec::new(), best: Vec::new(), best_spread: nodes };
    search.extend(&divisors[1..], nodes, count as u32);
    search.best
}

struct Search {
    sides: Vec<u64>,
    best: Vec<u64>,
    best_spread: u64,
}

impl Search {
    /// Tries each way to make `rest` from `count` more sides, each 1 or among `candidates`.
    fn extend(&mut self, candidates: &[u64], rest: u64, count: u32) {
        if let (1, Some(&longest), Some(&last)) = (rest, self.sides.first(), self.sides.last()) {
            let spread = longest - if count == 0 { last } else { 1 };
            // Fewer sides here means more sides of 1.
            let longer = || {
                let by_count = self.sides.len().cmp(&self.best.len());
                by_count.then_with(|| self.sides.iter().rev().cmp(self.best.iter().rev())).is_gt()
            };
            if spread < self.best_spread || (spread == self.best_spread && longer()) {
                (self.best, self.best_spread) = (self.sides.clone(), spread);
            }
            return;
        }
        for (index, &side) in candidates.iter().enumerate() {
            if !rest.is_multiple_of(side) || side.saturating_pow(count) < rest {
                continue;
            }
            let longest = self.sides.first().copied().unwrap_or(side);
            let shortest_that_ties = longest.saturating_sub(self.best_spread);
            if shortest_that_ties.saturating_pow(count - 1) > rest / side {
                break;
            }
            self.sides.push(side);
            self.extend(&candidates[..=index], rest / side, count - 1);
            self.sides.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    fn filled<const N: usize>(nodes: i32, mut dims: [i32; N]) -> Result<[i32; N], ErrorClass> {
        fill_dims(nodes, &mut dims).map(|()| dims).map_err(|error| error.class())
    }

    #[test]
    fn three_sides_match_an_exhaustive_search() {
        for nodes in 1..400 {
            let pairs = (1..=nodes).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let grids =
                pairs.filter(|(a, b)| nodes % (a * b) == 0).map(|(a, b)| [a, b, nodes / a / b]);
            let best = grids.filter(|[_, b, c]| c <= b).min_by_key(|&[a, b, c]| (a - c, -c, -b));
            assert_eq!(filled(nodes, [0; 3]).ok(), best);
        }
    }

    #[test]
    fn fixed_sides_stay() {
        assert_eq!(filled(360, [0, 5, 0]), Ok([9, 5, 8]));
        assert_eq!(filled(10080, [0, 0, 2, 0]), Ok([21, 16, 2, 15]));
        assert_eq!(filled(6, [2, 3]), Ok([2, 3]));
        assert_eq!(filled(1, []), Ok([]));
        assert_eq!(filled(7, [0, 3, 0]), Err(ErrorClass::Dims));
        assert_eq!(filled(12, [2, 3]), Err(ErrorClass::Dims));
        assert_eq!(filled(4, [-1, 0]), Err(ErrorClass::Dims));
    }

    #[test]
    fn extremes_are_exact() {
        assert_eq!(filled(i32::MAX, [0, 0]), Ok([i32::MAX, 1]));
        assert_eq!(filled(1_000_000_000, [0; 3]), Ok([1000; 3]));
        let sides = filled(2_095_133_040, [0; 100]).unwrap();
        assert_eq!((sides[0], sides.iter().product::<i32>()), (19, 2_095_133_040));
    }
}
