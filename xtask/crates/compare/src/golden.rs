//! Stored files as the reference, and `--bless`, which stores them.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use xtask_base::{IoContext, Result, files, locked};

use crate::pair::compare_rows;
use crate::report::Row;
use crate::settings::Settings;

/// The stored files that this run has settled. Cases that share one must agree with the first.
pub type Blessed = Arc<Mutex<HashSet<PathBuf>>>;

#[derive(Clone, Debug)]
pub struct Golden {
    /// None without `--bless`, and for a case that is expected to fail.
    pub bless: Option<Blessed>,
}

impl Golden {
    /// `may_bless` is false for a case that has failed in some other way.
    pub(crate) fn compare(
        &self,
        actual: &Path,
        golden: &Path,
        settings: &Settings,
        may_bless: bool,
    ) -> Result<Vec<Row>> {
        if !actual.exists() {
            let why = format!("it is missing, but {} is stored; delete that if it is out of date", golden.display());
            return Ok(vec![Row::failed(why)]);
        }
        let mut blessed = if may_bless { self.bless.as_deref().map(locked) } else { None };
        let mut rows = if golden.exists() {
            compare_rows(actual, golden, settings)
        } else {
            let why = format!("the golden file {} does not exist; store it with --bless", golden.display());
            Ok(vec![Row::unjudged(why)])
        };
        let has_passed = rows.as_ref().is_ok_and(|rows| rows.iter().all(Row::has_passed));
        let advice = match &mut blessed {
            Some(blessed) if !blessed.contains(golden) => {
                if !has_passed {
                    rows = Ok(store(actual, golden, settings)?);
                }
                blessed.insert(golden.to_owned());
                return rows;
            }
            Some(_) => "another case has just settled this golden file; put %{target} or a parameter into `golden`",
            None if !golden.exists() => return rows,
            None => "if the new values are right, store them with --bless",
        };
        let mut rows = rows?;
        if let Some(finding) = rows.iter_mut().find_map(|row| row.finding.as_mut()) {
            finding.notes.push(format!("the reference is {}; {advice}", golden.display()));
        }
        Ok(rows)
    }
}

/// A file that does not pass against itself is of no use as a reference, and is not stored.
fn store(actual: &Path, golden: &Path, settings: &Settings) -> Result<Vec<Row>> {
    let rows = compare_rows(actual, actual, settings)?;
    if rows.iter().all(Row::has_passed) {
        let mut source = File::open(actual).cannot("read", actual)?;
        files::create_parent(golden)?;
        files::replace(golden, |file| std::io::copy(&mut source, file).map(drop)).cannot("write", golden)?;
    }
    Ok(rows)
}
