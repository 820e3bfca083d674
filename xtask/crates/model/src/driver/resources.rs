//! Counted resources that a suite's own runner shares out among its tests, as CTest does with GPUs.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// What one test needs of one kind of resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceNeed {
    /// What declares the resources. All tests that name the same source and kind share them, whatever their suite.
    pub source: String,
    pub kind: String,
    /// Each unit's id and slots.
    pub units: Vec<(String, u32)>,
    /// Each amount of slots has to come from a single unit.
    pub amounts: Vec<u32>,
}

/// A choice of unit that may have to be taken back.
struct Choice {
    /// The units, those with most room first.
    order: Vec<usize>,
    place: usize,
}

impl ResourceNeed {
    /// The unit for each amount, given each unit's free slots. Like CTest, it puts the largest amounts first, each
    /// where there is most room, and goes back on a choice that leads nowhere.
    pub fn fit(&self, mut free: Vec<u32>) -> Option<Vec<usize>> {
        let sum = |numbers: &[u32]| numbers.iter().copied().map(u64::from).sum::<u64>();
        if sum(&self.amounts) > sum(&free) {
            return None;
        }
        let mut largest_first: Vec<usize> = (0..self.amounts.len()).collect();
        largest_first.sort_by_key(|index| Reverse(self.amounts[*index]));
        let mut next = Choice { order: (0..free.len()).collect(), place: 0 };
        next.order.sort_by_key(|unit| Reverse(free[*unit]));
        let mut made: Vec<Choice> = Vec::new();
        // Units with equal room are alike, so without this the same dead end would be tried in every order.
        let mut dead_ends: HashSet<Vec<u32>> = HashSet::new();
        while made.len() < largest_first.len() {
            let amount = self.amounts[largest_first[made.len()]];
            let room: Vec<u32> = next.order.iter().map(|unit| free[*unit]).collect();
            if room.get(next.place).is_some_and(|room| *room >= amount) && !dead_ends.contains(&room) {
                let unit = next.order[next.place];
                free[unit] -= amount;
                let mut order = next.order.clone();
                let passed = order[next.place + 1..].iter().take_while(|other| free[**other] > free[unit]).count();
                order[next.place..=next.place + passed].rotate_left(1);
                made.push(std::mem::replace(&mut next, Choice { order, place: 0 }));
            } else {
                dead_ends.insert(room);
                next = made.pop()?;
                free[next.order[next.place]] += self.amounts[largest_first[made.len()]];
                next.place += 1;
            }
        }
        let mut units = vec![0; made.len()];
        for (index, choice) in largest_first.into_iter().zip(made) {
            units[index] = choice.order[choice.place];
        }
        Some(units)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(amounts: &[u32], free: &[u32]) -> Option<Vec<usize>> {
        let need = ResourceNeed { source: "".into(), kind: "".into(), units: Vec::new(), amounts: amounts.to_vec() };
        need.fit(free.to_vec())
    }

    #[test]
    fn amounts_fit_whenever_any_assignment_does() {
        for number in 0..4_u32.pow(7) {
            let digits: Vec<u32> = (0..7).map(|place| number / 4_u32.pow(place) % 4).collect();
            let (amounts, free) = (&digits[..4], [digits[4] + 1, digits[5] * 2, digits[6]]);
            let holds = |units: &[usize]| {
                let used = |unit| (0..4).filter(|index| units[*index] == unit).map(|index| amounts[index]).sum::<u32>();
                (0..3).all(|unit| used(unit) <= free[unit])
            };
            match fit(amounts, &free) {
                Some(units) => assert!(holds(&units), "{amounts:?} in {free:?}"),
                None => {
                    assert!(!(0..81).any(|n| holds(&[n % 3, n / 3 % 3, n / 9 % 3, n / 27])), "{amounts:?} {free:?}")
                }
            }
        }
    }

    #[test]
    fn a_hopeless_need_is_refused_without_trying_every_order() {
        assert_eq!(fit(&[2; 49], &[7; 16]), None);
    }
}
