//! A parsed expression as an automaton, and the two ways of running it.

use std::collections::HashSet;
use std::ops::Range;

use xtask_base::Result;

use super::syntax::{ByteSet, Look, Node};
use super::view::View;

const MOST_INSTRUCTIONS: usize = 1 << 20;
pub const TOO_LARGE: &str = "it is too large once its repetitions are written out";

#[derive(Clone, Copy, Debug)]
enum Instruction {
    Byte(ByteSet),
    Look(Look),
    /// Goes on both ways; the first is preferred.
    Split(usize, usize),
    Jump(usize),
    /// Notes the position: slot `2 * group` for a start, and the next for an end.
    Save(usize),
    Backreference(usize),
    /// Stands before the part of this number, or after the last part.
    Boundary(usize),
}

#[derive(Debug)]
pub struct Program {
    instructions: Vec<Instruction>,
    /// Where each boundary is among the instructions.
    boundaries: Vec<usize>,
    is_backward: bool,
}

impl Program {
    /// `parts` match one after another. A backward program reads them from the last byte to the first.
    pub fn new(parts: &[&Node], is_backward: bool) -> Result<Program, &'static str> {
        let mut program = Program { instructions: Vec::new(), boundaries: vec![0; parts.len() + 1], is_backward };
        for step in 0..=parts.len() {
            let boundary = if is_backward { parts.len() - step } else { step };
            program.boundaries[boundary] = program.push(Instruction::Boundary(boundary));
            if step < parts.len() {
                program.compile(parts[boundary - usize::from(is_backward)])?;
            }
        }
        Ok(program)
    }

    pub fn can_match(&self, byte: u8) -> bool {
        self.instructions.iter().any(|instruction| matches!(instruction, Instruction::Byte(set) if set.has(byte)))
    }

    fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    fn compile(&mut self, node: &Node) -> Result<(), &'static str> {
        if self.instructions.len() > MOST_INSTRUCTIONS {
            return Err(TOO_LARGE);
        }
        match node {
            Node::Byte(set) => drop(self.push(Instruction::Byte(*set))),
            Node::Look(look) => drop(self.push(Instruction::Look(*look))),
            Node::Backreference(group) => drop(self.push(Instruction::Backreference(*group))),
            Node::Group(number, inner) => {
                self.push(Instruction::Save(2 * number));
                self.compile(inner)?;
                self.push(Instruction::Save(2 * number + 1));
            }
            Node::Sequence(nodes) if self.is_backward => {
                for node in nodes.iter().rev() {
                    self.compile(node)?;
                }
            }
            Node::Sequence(nodes) => {
                for node in nodes {
                    self.compile(node)?;
                }
            }
            Node::Choice(branches) => {
                let mut exits = Vec::new();
                for (index, branch) in branches.iter().enumerate() {
                    let split = self.push(Instruction::Jump(self.instructions.len() + 1));
                    self.compile(branch)?;
                    if index + 1 < branches.len() {
                        exits.push(self.push(Instruction::Jump(0)));
                        self.instructions[split] = Instruction::Split(split + 1, self.instructions.len());
                    }
                }
                let end = self.instructions.len();
                for exit in exits {
                    self.instructions[exit] = Instruction::Jump(end);
                }
            }
            Node::Repeat { node, min, max } => self.compile_repeat(node, *min, *max)?,
        }
        Ok(())
    }

    fn compile_repeat(&mut self, node: &Node, min: u32, max: Option<u32>) -> Result<(), &'static str> {
        let mut skips = Vec::new();
        let mut last_copy = self.push(Instruction::Jump(self.instructions.len() + 1));
        for copy in 0..max.unwrap_or(min.max(1)) {
            if copy >= min {
                skips.push(self.push(Instruction::Jump(0)));
            }
            last_copy = self.instructions.len();
            self.compile(node)?;
        }
        if max.is_none() {
            self.push(Instruction::Split(last_copy, self.instructions.len() + 1));
        }
        let end = self.instructions.len();
        for skip in skips {
            self.instructions[skip] = Instruction::Split(skip + 1, end);
        }
        Ok(())
    }

    /// Follows every path from the boundary `from` to the boundary `to` at once, reading `within` from one end.
    /// `reached` hears of each boundary and position on the way. Returns the number of steps.
    pub fn simulate(
        &self,
        text: View<'_>,
        within: Range<usize>,
        (from, to): (usize, usize),
        scratch: &mut Scratch,
        mut reached: impl FnMut(usize, usize),
    ) -> usize {
        let (mut at, last) = if self.is_backward { (within.end, within.start) } else { (within.start, within.end) };
        let Scratch { pending, advanced, seen, round } = scratch;
        seen.resize(seen.len().max(self.instructions.len()), 0);
        pending.push(self.boundaries[from]);
        let mut steps = 0;
        while !pending.is_empty() {
            *round += 1;
            let neighbour = if self.is_backward { text.before(at) } else { text.after(at) };
            let ahead = if at == last { None } else { neighbour };
            while let Some(place) = pending.pop() {
                if std::mem::replace(&mut seen[place], *round) == *round {
                    continue;
                }
                steps += 1;
                match self.instructions[place] {
                    Instruction::Byte(set) => {
                        advanced.extend(ahead.filter(|(byte, _)| set.has(*byte)).map(|_| place + 1))
                    }
                    Instruction::Look(look) => pending.extend(look.holds(text, at).then_some(place + 1)),
                    Instruction::Split(first, second) => pending.extend([first, second]),
                    Instruction::Jump(next) => pending.push(next),
                    Instruction::Save(_) | Instruction::Backreference(_) => pending.push(place + 1),
                    Instruction::Boundary(boundary) => {
                        reached(boundary, at);
                        if boundary != to {
                            pending.push(place + 1);
                        }
                    }
                }
            }
            std::mem::swap(pending, advanced);
            at = ahead.map_or(at, |(_, next)| next);
        }
        steps
    }

    /// Tries the paths one by one, as back-references demand. Returns the slots of the first of the longest matches,
    /// with the whole match in the first two. It gives up when `fuel` runs out.
    pub fn backtrack(&self, text: View<'_>, start: usize, groups: usize, fuel: &mut usize) -> Option<Vec<usize>> {
        let referenced = self.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Backreference(group) => Some(*group),
            _ => None,
        });
        let referenced = referenced.fold(0_u16, |set, group| set | 1 << group);
        let mut tried: HashSet<Vec<usize>> = HashSet::new();
        let mut best: Option<Vec<usize>> = None;
        let mut pending = vec![(0, start, vec![usize::MAX; 2 * groups + 2])];
        while let Some((mut place, mut at, mut slots)) = pending.pop() {
            while place < self.instructions.len() {
                *fuel = fuel.checked_sub(1)?;
                place = match self.instructions[place] {
                    Instruction::Byte(set) => {
                        let Some((_, next)) = text.after(at).filter(|(byte, _)| set.has(*byte)) else { break };
                        at = next;
                        place + 1
                    }
                    Instruction::Look(look) if look.holds(text, at) => place + 1,
                    Instruction::Look(_) => break,
                    Instruction::Split(first, second) => {
                        let decisive =
                            slots.iter().enumerate().take(20).filter(|(slot, _)| referenced >> (slot / 2) & 1 == 1);
                        if !tried.insert([place, at].into_iter().chain(decisive.map(|(_, at)| *at)).collect()) {
                            break;
                        }
                        *fuel = fuel.saturating_sub(slots.len() + 16);
                        pending.push((second, at, slots.clone()));
                        first
                    }
                    Instruction::Jump(next) => next,
                    Instruction::Save(slot) => {
                        slots[slot] = at;
                        place + 1
                    }
                    Instruction::Backreference(group) if slots[2 * group + 1] == usize::MAX => break,
                    Instruction::Backreference(group) => {
                        let mut captured = text.slice(slots[2 * group]..slots[2 * group + 1]).characters();
                        let repeat =
                            |at, wanted| text.after(at).filter(|(byte, _)| *byte == wanted).map(|(_, next)| next);
                        let Some(end) = captured.try_fold(at, repeat) else {
                            break;
                        };
                        *fuel = fuel.saturating_sub(end - at);
                        at = end;
                        place + 1
                    }
                    Instruction::Boundary(_) => place + 1,
                };
            }
            if place == self.instructions.len() && best.as_ref().is_none_or(|best| at > best[1]) {
                slots[..2].copy_from_slice(&[start, at]);
                best = Some(slots);
            }
        }
        best
    }
}

/// Memory that simulations share.
#[derive(Default)]
pub struct Scratch {
    pending: Vec<usize>,
    advanced: Vec<usize>,
    /// For each instruction, the last round that met it.
    seen: Vec<u64>,
    round: u64,
}
