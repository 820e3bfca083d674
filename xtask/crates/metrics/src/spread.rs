//! The median of some rounds, and how sure it is. Timings have long tails, so no distribution is assumed.

/// The true median lies beyond either end of the interval with at most this chance, given three rounds or more.
const MOST_DOUBT: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    /// `values` must not be empty.
    pub fn of(values: &[f64]) -> Spread {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (last, outliers) = (sorted.len() - 1, outliers_among(sorted.len()));
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Spread { low: sorted[outliers], median, high: sorted[last - outliers] }
    }
}

/// How many values the sign test lets lie beyond each end. Each round is below the true median as a coin shows heads.
fn outliers_among(count: usize) -> usize {
    let mut exactly = 0.5_f64.powi(count as i32);
    let (mut at_most, mut outliers) = (exactly, 0);
    loop {
        exactly *= (count - outliers) as f64 / (outliers + 1) as f64;
        at_most += exactly;
        if at_most > MOST_DOUBT {
            return outliers;
        }
        outliers += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_rounds_excuse_more_outliers() {
        assert_eq!([1, 2, 4, 5, 7, 9, 15, 31, 1000].map(outliers_among), [0, 0, 0, 1, 1, 2, 5, 12, 486]);
        assert_eq!(Spread::of(&[9.0, 1.0, 2.0, 4.0]), Spread { low: 1.0, median: 3.0, high: 9.0 });
    }

    #[test]
    fn the_interval_misses_the_true_median_no_more_often_than_it_says() {
        let mut random = fastrand::Rng::with_seed(16);
        for count in [3, 5, 7, 12, 31] {
            let mut draw = || Vec::from_iter((0..count).map(|_| 0.5 / random.f64()));
            let misses = (0..2000).filter(|_| Spread::of(&draw()).low > 1.0).count();
            assert!(misses < 440, "{misses} with {count} rounds");
        }
    }
}
