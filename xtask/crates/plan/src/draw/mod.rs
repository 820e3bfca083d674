//! The rows of `rows_from.draw`: which a seed gives, and which to try when one has failed.

mod sample;
mod shrink;

use std::collections::HashSet;

use xtask_model::{Case, Draw, DrawnPoint, List, Row, Test, When};

pub(crate) use self::sample::points;
pub use self::shrink::{shrink, size_of};
use crate::select::Selection;

/// The rows of the test that `case` stands for. They are the same on every target, as `against` needs.
pub(crate) fn drawn_rows(case: &Case<'_>, draw: &Draw, seed: u64, selection: &Selection) -> List<Row> {
    let test = case.id.test_prefix();
    let mut points = points(draw, &test, seed);
    // A case that is asked for by its id is there, whether this seed draws it or not.
    let mut ids = Vec::from_iter(&selection.filters);
    if selection.keeps_only_failed {
        ids.extend(&selection.failed_ids);
    }
    ids.sort_unstable();
    for labels in ids.iter().filter_map(|id| id.strip_prefix(&test)).filter(|rest| rest.starts_with('[')) {
        points.extend(labels.match_indices(['[', ',']).find_map(|(start, _)| draw.parse(&labels[start + 1..])));
    }
    rows_at(case.test, draw, &points)
}

/// The test's written rows, and then a row for each point that is not there yet.
pub fn rows_at(test: &Test, draw: &Draw, points: &[DrawnPoint]) -> List<Row> {
    let mut rows = test.rows.0.clone();
    for row in &mut rows.0 {
        row.value = row.value.clone().with_id();
    }
    let mut ids: HashSet<Option<String>> = rows.all().map(|row| row.id.clone()).collect();
    for point in points {
        let row = draw.row(point);
        if ids.insert(row.id.clone()) {
            rows.0.push(When::always(row));
        }
    }
    rows
}
