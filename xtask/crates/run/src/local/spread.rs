//! Shares one task's pieces out among the workers that have taken it.
//!
//! Each worker goes through a run of neighbours, so that a module's fixtures are seldom set up twice. One that has none
//! left takes the second half of the longest run.

use std::ops::Range;
use std::sync::Mutex;

use xtask_base::locked;
use xtask_model::Piece;

/// Quicker pieces gain nothing by starting first.
const LONG_SECONDS: f64 = 0.2;
/// A piece that takes less than one part in this many of a worker's time cannot delay the end by much.
const NEGLIGIBLE_SHARE: f64 = 10.0;

pub struct SharedPieces<'t> {
    /// The long ones, longest first, and then the others in their order.
    order: Vec<&'t Piece>,
    state: Mutex<State>,
}

/// Its ranges are places in `order`.
struct State {
    long: Range<usize>,
    /// What no worker has begun on.
    unclaimed: Range<usize>,
    /// For each worker.
    runs: Vec<Range<usize>>,
}

impl<'t> SharedPieces<'t> {
    pub fn new(pieces: &'t [Piece], workers: usize) -> Self {
        let mut seconds: Vec<f64> = pieces.iter().map(|piece| piece.seconds).collect();
        seconds.sort_by(f64::total_cmp);
        let median = seconds.get(seconds.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
        let share = seconds.iter().sum::<f64>() / workers as f64;
        let least = LONG_SECONDS.max(2.0 * median).max(share / NEGLIGIBLE_SHARE);
        let (mut order, others): (Vec<&Piece>, Vec<&Piece>) =
            pieces.iter().partition(|piece| workers > 1 && piece.seconds >= least);
        order.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let state = State { long: 0..order.len(), unclaimed: order.len()..pieces.len(), runs: vec![0..0; workers] };
        order.extend(others);
        SharedPieces { order, state: Mutex::new(state) }
    }

    pub fn take(&self, worker: usize) -> Option<&'t Piece> {
        let mut state = locked(&self.state);
        if let Some(place) = state.long.next() {
            return Some(self.order[place]);
        }
        state.refill(worker);
        Some(self.order[state.runs[worker].next()?])
    }

    /// What `take` is likely to give next. Another worker may yet take it.
    pub fn peek(&self, worker: usize) -> Option<&'t Piece> {
        let state = locked(&self.state);
        let mut sources = [&state.long, &state.runs[worker], &state.unclaimed].into_iter();
        let place = match sources.find(|source| !source.is_empty()) {
            Some(source) => source.start,
            None => second_half(&state.runs[state.longest_run()]).next()?,
        };
        Some(self.order[place])
    }
}

impl State {
    fn refill(&mut self, worker: usize) {
        if !self.runs[worker].is_empty() {
            return;
        }
        if !self.unclaimed.is_empty() {
            self.runs[worker] = std::mem::take(&mut self.unclaimed);
            return;
        }
        let busiest = self.longest_run();
        let taken = second_half(&self.runs[busiest]);
        self.runs[busiest].end = taken.start;
        self.runs[worker] = taken;
    }

    fn longest_run(&self) -> usize {
        (0..self.runs.len()).max_by_key(|worker| self.runs[*worker].len()).unwrap_or(0)
    }
}

/// The larger one, since the run's owner is busy with a piece already.
fn second_half(run: &Range<usize>) -> Range<usize> {
    run.start + run.len() / 2..run.end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(seconds: &[f64]) -> Vec<Piece> {
        seconds.iter().enumerate().map(|(place, &seconds)| Piece { places: place..place + 1, seconds }).collect()
    }

    #[test]
    fn every_piece_is_taken_once_and_mostly_after_its_neighbour() {
        let mut random = fastrand::Rng::with_seed(13);
        for _ in 0..200 {
            let (pieces, workers) = (pieces(&vec![1.0; random.usize(..1024)]), random.usize(1..9));
            let shared = SharedPieces::new(&pieces, workers);
            let (mut taken, mut last, mut jumps) = (Vec::new(), vec![usize::MAX; workers], 0);
            loop {
                let worker = random.usize(..workers);
                let expected = shared.peek(worker).map(|piece| piece.places.start);
                let place = shared.take(worker).map(|piece| piece.places.start);
                assert_eq!(place, expected);
                let Some(place) = place else { break };
                jumps += usize::from(place != last[worker].wrapping_add(1));
                last[worker] = place;
                taken.push(place);
            }
            taken.sort_unstable();
            assert_eq!(taken, Vec::from_iter(0..pieces.len()));
            assert!(jumps <= 10 * workers, "{jumps} jumps by {workers} workers");
        }
    }

    #[test]
    fn only_pieces_that_stand_out_start_first() {
        let order = |seconds: &[f64], workers| {
            let pieces = pieces(seconds);
            let shared = SharedPieces::new(&pieces, workers);
            Vec::from_iter(std::iter::from_fn(|| Some(shared.take(0)?.places.start)))
        };
        assert_eq!(order(&[1.0, 1.1, 5.0, 1.2, 9.0], 2), [4, 2, 0, 1, 3]);
        assert_eq!(order(&[1.0, 1.1, 1.3, 1.2], 2), [0, 1, 2, 3]);
        assert_eq!(order(&[0.0, 0.0, 0.1], 2), [0, 1, 2]);
        assert_eq!(order(&[0.0, 0.0, 9.0], 1), [0, 1, 2]);
    }
}
