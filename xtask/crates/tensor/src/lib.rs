//! Compares tensors as `numpy.testing.assert_allclose` does, in bounded memory.

mod element;
mod npy;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::{Error, Finding, Fingerprint, Key, Result, files};

use self::element::{Class, Dtype, Element, round_to};
use self::npy::Tensor;
pub use self::npy::is_truncated;

const BLOCK_ELEMENTS: usize = 1 << 14;
/// NumPy's.
const DEFAULT_RTOL: f64 = 1e-7;

/// With none of them given, integers must be equal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// Floats this many steps apart are close, whatever the other two say.
    pub ulp: Option<u64>,
}

/// The files that match `patterns` in either folder must be in both, and close.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub actual: PathBuf,
    pub reference: PathBuf,
    pub patterns: Vec<String>,
    pub tolerance: Tolerance,
}

impl Fingerprint for Comparison {
    fn add_to(&self, key: &mut Key) {
        let Comparison { actual, reference, patterns, tolerance: Tolerance { rtol, atol, ulp } } = self;
        key.add(&[actual, reference, patterns, rtol, atol, ulp]);
    }
}

impl Comparison {
    /// Returns how many files there are, and what is wrong with them.
    pub fn judge(&self) -> Result<(usize, Vec<Finding>)> {
        let (mut names, mut findings) = (BTreeSet::new(), Vec::new());
        for pattern in &self.patterns {
            let mut matched = BTreeSet::new();
            for folder in [&self.actual, &self.reference] {
                let paths = files::glob(folder, pattern, false, |_| false)?;
                matched.extend(
                    paths
                        .iter()
                        .filter(|path| !path.is_dir())
                        .filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_owned())),
                );
            }
            if matched.is_empty() {
                findings.push(Finding::new(format!("no file matches `{pattern}`, so nothing was compared")));
            }
            names.extend(matched);
        }
        for name in &names {
            let (actual, reference) = (self.actual.join(name), self.reference.join(name));
            let finding = match (actual.exists(), reference.exists()) {
                (true, true) => compare(&actual, &reference, self.tolerance)?,
                (false, _) => Some(Finding::new("it is missing, but the reference has it")),
                (_, false) => Some(Finding::new("the reference has no such file")),
            };
            findings.extend(
                finding
                    .map(|finding| Finding { summary: format!("{}: {}", name.display(), finding.summary), ..finding }),
            );
        }
        Ok((names.len(), findings))
    }
}

/// None when they are close. As in NumPy, the types may differ, and a single value stands for a whole tensor.
pub fn compare(actual: &Path, reference: &Path, tolerance: Tolerance) -> Result<Option<Finding>> {
    let (actual, reference) = (Tensor::open(actual)?, Tensor::open(reference)?);
    if actual.shape != reference.shape && !actual.shape.is_empty() && !reference.shape.is_empty() {
        return Ok(Some(Finding::new(format!(
            "the shape is {:?}, but the reference's is {:?}",
            actual.shape, reference.shape
        ))));
    }
    let rule = Rule::new(actual.dtype, reference.dtype, tolerance)?;
    let leader = if actual.shape.is_empty() { &reference } else { &actual };
    let mut readers = [actual.reader(leader)?, reference.reader(leader)?];
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let mut misses = Misses::default();
    for start in (0..leader.elements()).step_by(BLOCK_ELEMENTS) {
        let count = BLOCK_ELEMENTS.min(leader.elements() - start);
        readers[0].read(count, &mut ours)?;
        readers[1].read(count, &mut theirs)?;
        if rule.is_plainly_close(&ours, &theirs) {
            continue;
        }
        let pairs = ours.chunks_exact(actual.dtype.size).zip(theirs.chunks_exact(reference.dtype.size));
        for ((ours, theirs), place) in pairs.zip(start..) {
            let (ours, theirs) = (actual.dtype.decode(ours), reference.dtype.decode(theirs));
            if let Some(excess) = rule.excess(ours, theirs) {
                misses.add(place, ours, theirs, excess, rule.distance(ours, theirs));
            }
        }
    }
    Ok(misses.worst.map(|(_, place, ours, theirs)| {
        let share = 100.0 * misses.count as f64 / leader.elements() as f64;
        let (ours, theirs) = (actual.dtype.show(ours), reference.dtype.show(theirs));
        let types = if actual.dtype.to_string() == reference.dtype.to_string() {
            String::new()
        } else {
            format!("{} against ", actual.dtype)
        };
        Finding::new(format!(
            "{} of {} elements differ ({share:.3}%); the worst is at {:?}: {ours}, but the reference has {theirs}",
            misses.count,
            leader.elements(),
            leader.index_of(place)
        ))
        .note(format!(
            "among them, the largest absolute error is {} and the largest relative error {}",
            briefly(misses.absolute),
            briefly(misses.relative)
        ))
        .note(format!("{types}{} {:?}, {}", reference.dtype, leader.shape, rule.describe()))
    }))
}

/// With a single's digits, where a single can hold it.
fn briefly(number: f64) -> String {
    if (number as f32).is_normal() { format!("{:?}", number as f32) } else { format!("{number:?}") }
}

/// A tolerance in the precision that NumPy would compute in, so that borderline cases fall the same way.
struct Rule {
    types: (Dtype, Dtype),
    given: Tolerance,
    is_exact: bool,
    rtol: f64,
    atol: f64,
    limit_size: usize,
    difference_size: usize,
}

impl Rule {
    fn new(actual: Dtype, reference: Dtype, given: Tolerance) -> Result<Rule> {
        let are_integers = actual.class != Class::Float && reference.class != Class::Float;
        if given.ulp.is_some() && !are_integers && (actual.class, actual.size) != (reference.class, reference.size) {
            return Err(Error::usage(format!("`ulp` needs floats of one width, not {actual} and {reference}"))
                .help("use rtol and atol"));
        }
        let limit_size = if reference.class == Class::Float { reference.size } else { 8 };
        Ok(Rule {
            types: (actual, reference),
            given: Tolerance { ulp: given.ulp.filter(|_| !are_integers), ..given },
            is_exact: are_integers && given.rtol.unwrap_or(0.0) == 0.0 && given.atol.unwrap_or(0.0) == 0.0,
            rtol: round_to(
                limit_size,
                given.rtol.unwrap_or(if given.ulp.is_some() || are_integers { 0.0 } else { DEFAULT_RTOL }),
            ),
            atol: round_to(limit_size, given.atol.unwrap_or(0.0)),
            limit_size,
            difference_size: limit_size.max(actual.float_size()),
        })
    }

    /// A quick yes for the usual types, without branches so that it becomes vector instructions.
    fn is_plainly_close(&self, ours: &[u8], theirs: &[u8]) -> bool {
        macro_rules! all_close {
            ($float:ty) => {{
                let (rtol, atol) = (self.rtol as $float, self.atol as $float);
                let pairs = ours.as_chunks().0.iter().zip(theirs.as_chunks().0);
                pairs.fold(true, |all, (ours, theirs)| {
                    let (ours, theirs) = (<$float>::from_le_bytes(*ours), <$float>::from_le_bytes(*theirs));
                    let error = (ours - theirs).abs();
                    all & (error <= atol + rtol * theirs.abs()) & (error <= <$float>::MAX)
                })
            }};
        }
        match self.types {
            (actual, reference) if actual != reference => false,
            _ if ours == theirs => true,
            (Dtype { class: Class::Float, size: 4, is_big_endian: false }, _) => all_close!(f32),
            (Dtype { class: Class::Float, size: 8, is_big_endian: false }, _) => all_close!(f64),
            _ => false,
        }
    }

    fn distance(&self, ours: Element, theirs: Element) -> f64 {
        if self.is_exact { ours.ordinal.abs_diff(theirs.ordinal) as f64 } else { (ours.value - theirs.value).abs() }
    }

    /// By how much a pair is past the tolerance, if it is.
    fn excess(&self, ours: Element, theirs: Element) -> Option<f64> {
        if self.is_exact {
            return (ours.ordinal != theirs.ordinal).then(|| self.distance(ours, theirs));
        }
        if !ours.value.is_finite() || !theirs.value.is_finite() {
            return (ours.value != theirs.value && !(ours.value.is_nan() && theirs.value.is_nan()))
                .then_some(f64::INFINITY);
        }
        let limit = round_to(self.limit_size, self.atol + round_to(self.limit_size, self.rtol * theirs.value.abs()));
        let error = round_to(self.difference_size, self.distance(ours, theirs));
        let is_within_steps = self.given.ulp.is_some_and(|ulp| ours.ordinal.abs_diff(theirs.ordinal) <= ulp.into());
        (error > limit && !is_within_steps).then_some(error - limit)
    }

    fn describe(&self) -> String {
        match self.given.ulp {
            _ if self.is_exact => "compared exactly".to_owned(),
            Some(ulp) => format!("ulp {ulp}"),
            None => format!(
                "rtol {}, atol {}",
                briefly(self.given.rtol.unwrap_or(self.rtol)),
                briefly(self.given.atol.unwrap_or(0.0))
            ),
        }
    }
}

#[derive(Default)]
struct Misses {
    count: usize,
    /// The one furthest past the tolerance: by how much, its place, and both values.
    worst: Option<(f64, usize, Element, Element)>,
    absolute: f64,
    relative: f64,
}

impl Misses {
    fn add(&mut self, place: usize, ours: Element, theirs: Element, excess: f64, distance: f64) {
        self.count += 1;
        // `max` would pass a NaN over.
        let or_infinite = |error: f64| if error.is_nan() { f64::INFINITY } else { error };
        self.absolute = self.absolute.max(or_infinite(distance));
        self.relative = self.relative.max(or_infinite(distance / theirs.value.abs()));
        if self.worst.is_none_or(|(worst, ..)| excess > worst) {
            self.worst = Some((excess, place, ours, theirs));
        }
    }
}
