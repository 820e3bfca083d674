//! Searches for the smallest point that still fails. It runs nothing itself.

use std::collections::HashSet;

use xtask_model::{Axis, Draw, DrawnPoint};

/// Steps of these sizes reach what halving steps miss: a fault that needs a multiple of 3, say.
const ODD_UNITS: [u64; 3] = [3, 5, 7];
/// So many of a range's smallest values are tried one by one.
const FIRST_VALUES: u64 = 4;

/// To choose among failed points: the logarithm of the number of points that are nowhere larger.
pub fn size_of(draw: &Draw, point: &[i64]) -> f64 {
    draw.axes.iter().zip(point).map(|(axis, value)| (value.abs_diff(axis.smallest()) as f64).ln_1p()).sum()
}

/// Returns the last point for which `fails` was true, or else `start`. It is asked about no point twice, and ends
/// the search by answering None.
pub fn shrink(draw: &Draw, start: DrawnPoint, fails: &mut dyn FnMut(&DrawnPoint) -> Option<bool>) -> DrawnPoint {
    let mut search = Search { draw, best: start, tried: HashSet::new(), fails };
    search.run();
    search.best
}

/// Each method returns None when the search is to end.
struct Search<'s> {
    draw: &'s Draw,
    best: DrawnPoint,
    tried: HashSet<DrawnPoint>,
    fails: &'s mut dyn FnMut(&DrawnPoint) -> Option<bool>,
}

impl Search<'_> {
    fn run(&mut self) -> Option<()> {
        let axes = 0..self.best.len();
        self.try_point(self.draw.axes.iter().map(Axis::smallest).collect())?;
        loop {
            let before = self.best.clone();
            for axis in axes.clone() {
                self.lower(axis)?;
            }
            if self.best == before {
                for axis in axes.clone().filter(|axis| self.draw.axes[*axis].is_range()) {
                    self.lower_unevenly(axis)?;
                }
            }
            if self.best == before {
                return Some(());
            }
        }
    }

    /// How far the best point is from the axis's smallest value.
    fn distance(&self, axis: usize) -> u64 {
        self.best[axis].abs_diff(self.draw.axes[axis].smallest())
    }

    /// Tries the best point with each of `axes` moved `step` towards its smallest value, if all have that room.
    fn try_step(&mut self, axes: &[usize], step: u64) -> Option<bool> {
        let mut point = self.best.clone();
        for &axis in axes {
            if self.distance(axis) < step {
                return Some(false);
            }
            point[axis] -= point[axis].signum() * step as i64;
        }
        self.try_point(point)
    }

    /// Returns whether it is the best point now.
    fn try_point(&mut self, point: DrawnPoint) -> Option<bool> {
        let is_better = point != self.best && self.tried.insert(point.clone()) && (self.fails)(&point)?;
        if is_better {
            self.best = point;
        }
        Some(is_better)
    }

    fn try_first(&mut self, axis: usize, count: u64) -> Option<()> {
        for distance in 0..count.min(self.distance(axis)) {
            if self.try_step(&[axis], self.distance(axis) - distance)? {
                break;
            }
        }
        Some(())
    }

    fn lower(&mut self, axis: usize) -> Option<()> {
        if !self.draw.axes[axis].is_range() {
            return self.try_first(axis, u64::MAX);
        }
        self.try_first(axis, 1)?;
        // In a vast range, most faults are near the start, and each halving step would cost a run.
        for block in [1_u64 << 8, 1 << 16, 1 << 32] {
            let distance = self.distance(axis);
            if distance / 16 > block && self.try_step(&[axis], (distance / block - 1) * block)? {
                break;
            }
        }
        self.step_down(&[axis], 1)
    }

    /// A binary search by steps of `unit` times a power of two. Unlike midpoints, they keep a value's remainder by a
    /// vector's width, which many faults depend on.
    fn step_down(&mut self, axes: &[usize], unit: u64) -> Option<()> {
        let Some(highest) = (self.distance(axes[0]) / unit).checked_ilog2() else { return Some(()) };
        for exponent in (0..=highest).rev() {
            self.try_step(axes, unit << exponent)?;
        }
        Some(())
    }

    fn lower_unevenly(&mut self, axis: usize) -> Option<()> {
        // A fault may need a square.
        let is_alike = |other: &usize| self.draw.axes[*other].is_range() && self.best[*other] == self.best[axis];
        self.step_down(&Vec::from_iter((0..self.best.len()).filter(is_alike)), 1)?;
        self.try_first(axis, FIRST_VALUES)?;
        for unit in ODD_UNITS {
            self.step_down(&[axis], unit)?;
        }
        Some(())
    }
}
