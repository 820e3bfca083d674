//! Compares two files, tensor by tensor.

use std::collections::HashMap;
use std::path::Path;

use xtask_base::{Error, Finding, Result, files, workers};
use xtask_tensor::{Dtype, Measures, Rule, Tally, briefly};

use crate::file::{Format, Tensor, TensorFile};
use crate::header::Entry;
use crate::reader::{Layout, Reader};
use crate::report::{Measured, Report, Row};
use crate::settings::Settings;

const BLOCK_ELEMENTS: usize = 1 << 14;

/// Whoever names one path twice means it, as a check that the file can be read.
pub fn compare_files(actual: &Path, reference: &Path, settings: &Settings) -> Result<Report> {
    if actual != reference {
        require_two_files(actual, reference)?;
    }
    let mut rows = compare_rows(actual, reference, settings)?;
    for row in rows.iter_mut().filter(|row| row.key.is_none()) {
        row.measured.name = files::name_of(actual);
    }
    Ok(Report::new(rows, settings))
}

/// A file is always close to itself, which proves nothing.
pub fn require_two_files(actual: &Path, reference: &Path) -> Result<()> {
    if files::is_same_file(actual, reference) {
        let message = format!("{} and its reference {} are one file", actual.display(), reference.display());
        return Err(Error::usage(message).help("give each side a file of its own, not a link to the other's"));
    }
    Ok(())
}

/// A row for each tensor of either file, named by its key.
pub fn compare_rows(actual: &Path, reference: &Path, settings: &Settings) -> Result<Vec<Row>> {
    let (actual, reference) = (TensorFile::open(actual)?, TensorFile::open(reference)?);
    if actual.entries.is_empty() && reference.entries.is_empty() {
        return Ok(vec![Row::unjudged("it holds no tensors, so nothing was compared")]);
    }
    let pairs = match pair_up(&actual, &reference) {
        Ok(pairs) => pairs,
        Err(why) => return Ok(vec![Row::failed(why)]),
    };
    let compare = |(ours, theirs): Pair<'_>| {
        let mut row = match (ours, theirs) {
            (Some(ours), Some(theirs)) => {
                let ours = actual.tensor(ours, &settings.dtypes[0])?;
                compare_tensors(ours, reference.tensor(theirs, &settings.dtypes[1])?, settings)?
            }
            (None, _) => Row::failed("it is missing, but the reference has it"),
            (_, None) => Row::failed("the reference has no such tensor"),
        };
        row.key = ours.iter().chain(&theirs).find_map(|entry| entry.key.clone());
        row.measured.name = row.key.clone().unwrap_or_default();
        Ok(row)
    };
    if settings.threads.min(pairs.len()) <= 1 {
        return pairs.into_iter().map(compare).collect();
    }
    workers::map(pairs, settings.threads, compare)
}

/// A tensor's entry on the actual side, and on the reference's.
type Pair<'f> = (Option<&'f Entry>, Option<&'f Entry>);

/// Only a `.npz` has an order of its own, so it leads. Of two, the reference does.
fn pair_up<'f>(actual: &'f TensorFile, reference: &'f TensorFile) -> Result<Vec<Pair<'f>>, String> {
    let is_one_tensor = |file: &TensorFile| matches!(file.format, Format::Npy | Format::Raw);
    if is_one_tensor(actual) || is_one_tensor(reference) {
        return match (&actual.entries[..], &reference.entries[..]) {
            ([ours], [theirs]) => Ok(vec![(Some(ours), Some(theirs))]),
            (ours, theirs) => {
                Err(format!("it holds {} tensor(s), but the reference holds {}", ours.len(), theirs.len()))
            }
        };
    }
    let actual_leads = actual.format == Format::Npz && reference.format != Format::Npz;
    let (leader, other) = if actual_leads { (actual, reference) } else { (reference, actual) };
    let mut unpaired: HashMap<_, _> = other.entries.iter().map(|entry| (&entry.key, entry)).collect();
    let mut pairs: Vec<Pair<'f>> = leader.entries.iter().map(|it| (Some(it), unpaired.remove(&it.key))).collect();
    pairs.extend(other.entries.iter().filter(|it| unpaired.contains_key(&it.key)).map(|it| (None, Some(it))));
    Ok(if actual_leads { pairs } else { pairs.into_iter().map(|(theirs, ours)| (ours, theirs)).collect() })
}

fn compare_tensors(actual: Tensor, reference: Tensor, settings: &Settings) -> Result<Row> {
    let has_own_types = actual.has_own_type() && reference.has_own_type();
    let layout = match Layout::common(&actual, &reference) {
        Ok(layout) => layout,
        Err(why) => return Ok(Row { has_own_types, ..Row::failed(why) }),
    };
    let (ours, theirs) = (actual.dtype, reference.dtype);
    let rule = Rule::new(ours, theirs, settings.tolerance).ok_or_else(|| {
        let message = format!("`ulp` needs real floats of one width and kind, not {ours} and {theirs}");
        Error::usage(message).help(format!("use rtol and atol for {}", actual.place))
    })?;
    let is_measured = !settings.skips_measures || settings.has_bounds();
    let mut tally = Tally::new(ours, theirs, settings.judges_elements().then_some(rule), is_measured);
    // Where either side has a shape, the count of elements gives packed data away.
    let may_be_packed = actual.is_raw && reference.is_raw && ours.size == theirs.size;
    let place = actual.place.clone();
    let (mut actual, mut reference) = (Reader::new(actual, &layout)?, Reader::new(reference, &layout)?);
    let elements = layout.elements();
    for start in (0..elements).step_by(BLOCK_ELEMENTS) {
        let count = BLOCK_ELEMENTS.min(elements - start);
        let (our_bytes, their_bytes) = (actual.read(count)?, reference.read(count)?);
        if may_be_packed && (ours.looks_packed(our_bytes) || theirs.looks_packed(their_bytes)) {
            let error = Error::usage(format!("{place} or its reference has more in a byte than one {ours}"));
            return Err(error.help("unpack the elements to a byte each, or compare the bytes as uint8"));
        }
        tally.add(our_bytes, their_bytes);
    }
    actual.finish()?;
    reference.finish()?;

    let finding = explain(&tally, &layout, (ours, theirs), settings);
    let measure = |read: fn(&Measures) -> f64| tally.measures.as_ref().map(read);
    let measured = Measured {
        name: String::new(),
        passed: finding.is_none(),
        // Doubles cannot tell all 64-bit integers apart, but the misses can.
        max_abs: measure(Measures::max_abs).map(|largest| largest.max(tally.misses.max_abs)),
        max_rel: measure(Measures::max_rel),
        cosine: measure(Measures::cosine),
        snr_db: measure(Measures::snr_db),
        mismatch: tally.rule.is_some().then_some(tally.mismatch()),
    };
    Ok(Row { key: None, measured, finding, has_own_types, is_unjudged: false })
}

/// None if the tensor passes.
fn explain(tally: &Tally, layout: &Layout, (ours, theirs): (Dtype, Dtype), settings: &Settings) -> Option<Finding> {
    let (mut faults, mut notes) = (Vec::new(), Vec::new());
    let (misses, mismatch, unmatched) = (&tally.misses, tally.mismatch(), tally.unmatched());
    let has_too_many_misses = mismatch > settings.max_mismatch.unwrap_or(0.0);
    if tally.has_nothing_finite() && !settings.allow_all_nan {
        faults.push("both sides are nothing but NaN or infinities".to_owned());
        notes.push("if that is right, say so with `allow_all_nan = true` or --allow-all-nan".to_owned());
    } else if unmatched > 0 && (settings.has_bounds() || !has_too_many_misses) {
        faults.push(format!("in {unmatched} place(s), one side has a NaN or an infinity that the other has not"));
    } else if let Some(measures) = &tally.measures {
        faults.extend(broken_bounds(measures, settings));
    }
    if has_too_many_misses && let Some(worst) = &misses.worst {
        let allowed = settings.max_mismatch.map(|share| format!(", and {}% may", briefly(100.0 * share)));
        let (count, total, allowed) = (misses.count, layout.elements(), allowed.unwrap_or_default());
        let differ = format!("{count} of {total} elements differ ({:.3}%{allowed})", 100.0 * mismatch);
        let (index, actual, reference) = (layout.index_of(worst.place), &worst.actual, &worst.reference);
        faults.push(format!("{differ}; the worst is at {index:?}: {actual}, but the reference has {reference}"));
        let (absolute, relative) = (briefly(misses.max_abs), briefly(misses.max_rel));
        let largest = format!("the largest absolute error is {absolute} and the largest relative error {relative}");
        notes.push(format!("among them, {largest}"));
    }
    if faults.is_empty() {
        return None;
    }
    let against = if ours.name == theirs.name { String::new() } else { format!("{ours} against ") };
    let rule = tally.rule.as_ref().map(|rule| format!(", {}", rule.describe())).unwrap_or_default();
    notes.push(format!("{against}{theirs} {:?}{rule}", layout.shape));
    Some(Finding { notes, ..Finding::new(faults.join("; ")) })
}

fn broken_bounds(measures: &Measures, settings: &Settings) -> Vec<String> {
    let bounds = [
        ("the cosine", measures.cosine(), settings.min_cosine, 6, ""),
        ("the SNR", measures.snr_db(), settings.min_snr_db, 1, " dB"),
    ];
    let mut faults = Vec::new();
    for (name, value, least, decimals, unit) in bounds {
        if let Some(least) = least.filter(|least| value < *least || value.is_nan()) {
            // Rounding must not lift it to the bound.
            let rounded = format!("{value:.decimals$}");
            let shown = if rounded.parse().is_ok_and(|it: f64| it < least) { rounded } else { value.to_string() };
            faults.push(format!("{name} is {shown}{unit}, below {least}{unit}"));
        }
    }
    faults
}
