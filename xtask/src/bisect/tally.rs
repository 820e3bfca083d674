//! Decides what a commit does from runs of which some mislead.

/// The lead that steers the search. One result in ten may flake, and then about one verdict in a hundred is wrong.
pub const QUICK: usize = 2;
/// The lead that a commit is blamed on. At that rate, about one verdict in a million is wrong.
pub const FIRM: usize = 6;
/// Against the winner's runs, each other run counts this often. So a case that often flakes has no winner.
const WEIGHT_OF_DISSENT: usize = 2;
const MOST_RUNS: usize = 48;

/// The runs so far, in groups that saw the same.
pub struct Tally<T> {
    groups: Vec<(T, usize)>,
}

impl<T: PartialEq> Tally<T> {
    pub fn new() -> Self {
        Tally { groups: Vec::new() }
    }

    /// Counts a run, and returns whether what it saw now has this `lead`.
    pub fn add(&mut self, seen: T, lead: usize) -> bool {
        let place = self.groups.iter().position(|(other, _)| *other == seen).unwrap_or(self.groups.len());
        if place == self.groups.len() {
            self.groups.push((seen, 0));
        }
        self.groups[place].1 += 1;
        let count = self.groups[place].1;
        count >= lead + WEIGHT_OF_DISSENT * (self.runs() - count)
    }

    /// Whether nothing can gain this `lead` in the runs that are left.
    pub fn is_hopeless(&self, lead: usize) -> bool {
        let dissent = self.runs() - self.groups.iter().map(|(_, count)| *count).max().unwrap_or(0);
        self.runs() >= MOST_RUNS || lead + (WEIGHT_OF_DISSENT + 1) * dissent > MOST_RUNS
    }

    fn runs(&self) -> usize {
        self.groups.iter().map(|(_, count)| count).sum()
    }

    /// Such as `9 × it passes, 8 × SIGSEGV`.
    pub fn describe(&self, name: impl Fn(&T) -> String) -> String {
        Vec::from_iter(self.groups.iter().map(|(seen, count)| format!("{count} × {}", name(seen)))).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of many tallies, how many are wrong and how many undecided.
    fn mistakes(flake_rate: f64, tallies: usize) -> (usize, usize) {
        let mut random = fastrand::Rng::with_seed(26);
        let (mut wrong, mut undecided) = (0, 0);
        for _ in 0..tallies {
            let mut tally = Tally::new();
            loop {
                let is_flake = random.f64() < flake_rate;
                if tally.add(is_flake, FIRM) {
                    wrong += usize::from(is_flake);
                    break;
                } else if tally.is_hopeless(FIRM) {
                    undecided += 1;
                    break;
                }
            }
        }
        (wrong, undecided)
    }

    #[test]
    fn rare_flakes_are_outvoted_and_a_coin_decides_little() {
        let (wrong, undecided) = mistakes(0.1, 50_000);
        assert!(wrong == 0 && undecided < 10, "{wrong} wrong, {undecided} undecided");
        assert!(mistakes(0.5, 1000).1 > 850);
    }
}
