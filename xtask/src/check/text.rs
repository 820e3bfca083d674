//! All the assertions on one log or file: grep-style rules, a check file and a snapshot.

use std::path::Path;
use std::sync::Arc;

use super::filecheck::CheckFile;
use super::snapshot::{LARGEST_SNAPSHOT_MIB, Snapshot};
use super::{Finding, Log, Rules};
use crate::error::{Exit, Result};

#[derive(Clone, Debug, Default)]
pub struct TextCheck {
    pub rules: Rules,
    pub directives: Option<Arc<CheckFile>>,
    pub snapshot: Option<Snapshot>,
}

impl TextCheck {
    /// `is_sound` says that nothing else about the case has failed, so that its snapshot may be stored.
    pub fn judge(&self, path: &Path, is_sound: bool) -> Result<Vec<Finding>> {
        if self.rules.is_empty() && self.directives.is_none() && self.snapshot.is_none() {
            return Ok(Vec::new());
        }
        let mut log = Log::open(path)?;
        let mut findings = if self.rules.is_empty() { Vec::new() } else { self.rules.judge(&mut log)? };
        match self.judge_kept_lines(&mut log, is_sound, &mut findings) {
            Err(error) if error.exit == Exit::Failed => Ok(vec![Finding::new(error.message)]),
            judged => judged.map(|()| findings),
        }
    }

    fn judge_kept_lines(&self, log: &mut Log, is_sound: bool, findings: &mut Vec<Finding>) -> Result<()> {
        if let Some(file) = &self.directives {
            let mut input = file.new_input(if self.rules.grep.is_empty() { log.length() } else { 0 });
            self.scan_kept(log, &mut |lines| input.extend(lines))?;
            let mut failed = file.verify(&input.text, false).findings;
            if input.text.is_empty() && failed.is_empty() {
                failed.push(Finding::new("there are no lines for the check file, so it proves nothing"));
            }
            if let Some(first) = failed.first_mut().filter(|_| !self.rules.grep.is_empty()) {
                first.notes.push("line numbers count only the lines that `grep` kept".to_owned());
            }
            findings.extend(failed);
        }
        if let Some(snapshot) = &self.snapshot {
            let mut text = Vec::new();
            self.scan_kept(log, &mut |lines| {
                text.extend_from_slice(if text.len() > LARGEST_SNAPSHOT_MIB << 20 { &[] } else { lines })
            })?;
            findings.extend(snapshot.judge(text, is_sound && findings.is_empty())?);
        }
        Ok(())
    }

    fn scan_kept(&self, log: &mut Log, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut kept = Vec::new();
        log.scan(&mut |block| {
            kept.clear();
            self.rules.keep_lines(block.text, &mut kept);
            visit(if self.rules.grep.is_empty() { block.text } else { &kept });
        })
    }

    /// Judges a file that the case should have written.
    pub fn judge_file(&self, path: &Path, is_sound: bool) -> Result<Vec<Finding>> {
        // Reading a FIFO could wait for ever.
        if !path.is_file() {
            return Ok(vec![Finding::new(format!("the file {} was not written", path.display()))]);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let findings =
            self.judge(path, is_sound).unwrap_or_else(|unreadable| vec![Finding::new(unreadable.to_string())]);
        Ok(findings
            .into_iter()
            .map(|finding| Finding { summary: format!("{name}: {}", finding.summary), ..finding })
            .collect())
    }
}
