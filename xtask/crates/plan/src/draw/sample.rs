//! Draws points, most of them where kernels break: at the ends, and at and beside powers of two.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use xtask_base::files;
use xtask_model::{Axis, Draw, DrawnPoint};

/// `count` different points, or all if there are no more. Each test has its own, so two tests cover more than one.
pub fn points(draw: &Draw, test: &str, seed: u64) -> Vec<DrawnPoint> {
    let widths = draw.axes.iter().map(|axis| axis.high.abs_diff(axis.low) + 1);
    let count = widths.fold(1, u64::saturating_mul).min(draw.count.into()) as usize;
    let hash = files::short_hash(format!("{seed} {test}"));
    let mut random = Rng::with_seed(u64::from_str_radix(&hash, 16).unwrap_or(seed));
    let edges: Vec<Vec<i64>> = draw.axes.iter().map(edges_of).collect();

    let mut points: Vec<DrawnPoint> = Vec::new();
    // With fewer rows, the two corners would leave nothing to the seed.
    if count > 2 {
        points.push(draw.axes.iter().map(|axis| axis.low).collect());
        points.push(draw.axes.iter().map(|axis| axis.high).collect());
    }
    let mut seen: HashSet<DrawnPoint> = points.iter().cloned().collect();
    let mut is_repeat = false;
    while points.len() < count {
        let mut point = DrawnPoint::new();
        for (axis, edges) in draw.axes.iter().zip(&edges) {
            // After a repeat every value is as likely, since the favoured points may all be taken.
            point.push(match random.u8(..10) {
                _ if is_repeat || !axis.is_range() => random.i64(axis.low..=axis.high),
                0 => axis.low,
                1 => axis.high,
                2..6 => edges[random.u32(..edges.len() as u32) as usize],
                _ => random.i64(axis.low..=axis.high),
            });
        }
        is_repeat = !seen.insert(point.clone());
        if !is_repeat {
            points.push(point);
        }
    }
    points
}

/// The ends and the powers of two, with their neighbours, as far as they are in the range.
fn edges_of(axis: &Axis) -> Vec<i64> {
    let powers = (0..62).flat_map(|exponent| [1_i64 << exponent, -(1_i64 << exponent)]);
    let near = powers.chain([axis.low, axis.high]).flat_map(|edge| [edge - 1, edge, edge + 1]);
    Vec::from_iter(BTreeSet::from_iter(near.filter(|value| (axis.low..=axis.high).contains(value))))
}
