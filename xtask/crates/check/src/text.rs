//! All the assertions on one log or file: grep-style rules, a check file and a snapshot.

use std::path::Path;
use std::sync::Arc;

use xtask_base::{Exit, Finding, Result, files, fingerprint_fields};
use xtask_filecheck::CheckFile;

use crate::lines::Log;
use crate::rules::Rules;
use crate::snapshot::{LARGEST_SNAPSHOT_MIB, Snapshot};

#[derive(Clone, Default)]
pub struct TextCheck {
    pub rules: Rules,
    pub directives: Option<Arc<CheckFile>>,
    pub snapshot: Option<Snapshot>,
}

impl TextCheck {
    /// Whether some text has to be there, rather than only to be absent.
    pub fn demands_text(&self) -> bool {
        let Rules { contains, matches, ordered, count, .. } = &self.rules;
        !(contains.is_empty() && matches.is_empty() && ordered.is_empty() && count.is_empty())
            || self.directives.is_some()
            || self.snapshot.is_some()
    }

    /// A text always matches itself, as its own snapshot or as its own check file.
    pub fn why_it_proves_nothing(&self, path: &Path) -> Option<String> {
        let snapshot = self.snapshot.iter().map(|snapshot| ("snapshot", snapshot.path.as_path()));
        let check_file = self.directives.iter().map(|file| ("check file", file.path()));
        let (role, other) = snapshot.chain(check_file).find(|(_, other)| files::is_same_file(path, other))?;
        Some(format!("{} and its {role} {} are one file", path.display(), other.display()))
    }

    /// All but the snapshot.
    pub fn judge(&self, path: &Path) -> Result<Vec<Finding>> {
        if self.rules.is_empty() && self.directives.is_none() {
            return Ok(Vec::new());
        }
        let mut log = Log::open(path)?;
        let mut findings = if self.rules.is_empty() { Vec::new() } else { self.rules.judge(&mut log)? };
        as_findings(self.judge_directives(&mut log, &mut findings).map(|()| findings))
    }

    fn judge_directives(&self, log: &mut Log, findings: &mut Vec<Finding>) -> Result<()> {
        if let Some(file) = &self.directives {
            let mut input = Vec::new();
            self.scan_kept(log, &mut |lines| input.extend_from_slice(lines))?;
            let mut failed = file.verify(&input, false).findings;
            if input.is_empty() && failed.is_empty() {
                failed.push(Finding::new("there are no lines for the check file, so it proves nothing"));
            }
            if let Some(first) = failed.first_mut().filter(|_| !self.rules.grep.is_empty()) {
                first.notes.push("line numbers count only the lines that `grep` kept".to_owned());
            }
            findings.extend(failed);
        }
        Ok(())
    }

    /// `is_sound` says that nothing else about the case has failed, so that its snapshot may be stored.
    pub fn judge_snapshot(&self, path: &Path, is_sound: bool) -> Result<Vec<Finding>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let mut text = Vec::new();
        let scanned = self.scan_kept(&mut Log::open(path)?, &mut |lines| {
            text.extend_from_slice(if text.len() > LARGEST_SNAPSHOT_MIB << 20 { &[] } else { lines })
        });
        as_findings(scanned.and_then(|()| snapshot.judge(text, is_sound).map(Vec::from_iter)))
    }

    fn scan_kept(&self, log: &mut Log, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut kept = Vec::new();
        log.scan(&mut |block| {
            kept.clear();
            self.rules.keep_lines(block.text, &mut kept);
            visit(if self.rules.grep.is_empty() { block.text } else { &kept });
        })
    }
}

/// A text that is past a limit fails its case, and does not stop the run.
fn as_findings(judged: Result<Vec<Finding>>) -> Result<Vec<Finding>> {
    match judged {
        Err(error) if error.exit == Exit::Failed => Ok(vec![Finding::new(error.message)]),
        judged => judged,
    }
}

/// Says which of a case's files was judged.
pub fn about_file(path: &Path, judged: Result<Vec<Finding>>) -> impl Iterator<Item = Finding> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let findings = judged.unwrap_or_else(|unreadable| vec![Finding::new(unreadable.to_string())]);
    findings.into_iter().map(move |finding| Finding { summary: format!("{name}: {}", finding.summary), ..finding })
}

fingerprint_fields!(TextCheck { rules, directives, snapshot });
