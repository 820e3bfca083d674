//! Any format of lines, by the user's own patterns.

use std::collections::BTreeMap;

use xtask_check::Status;
use xtask_model::LinePatterns;

use crate::lines::{LineFormat, Transcript};

const MOST_RUNNING: usize = 10_000;

pub struct OwnFormat {
    patterns: LinePatterns<xtask_check::Pattern>,
    /// The cases that have begun and have no result yet, each with its place among all that began.
    running: BTreeMap<String, usize>,
    began: usize,
    /// The case that began last.
    latest: String,
    /// The passes, failures and skips since the last line of `done`. A program may have several.
    counts: [usize; 3],
    is_done: bool,
}

impl OwnFormat {
    pub fn new(patterns: &LinePatterns<xtask_check::Pattern>) -> Self {
        let (running, latest) = Default::default();
        OwnFormat { patterns: patterns.clone(), running, began: 0, latest, counts: [0; 3], is_done: false }
    }

    fn begin(&mut self, name: &str, transcript: &mut Transcript) {
        if self.running.len() == MOST_RUNNING {
            return transcript.problem(format!("more cases than the limit of {MOST_RUNNING} began and have no result"));
        }
        // A board that restarts begins its case again, and the first try must not be forgotten.
        if self.running.insert(name.to_owned(), self.began).is_some() {
            transcript.problem(format!("`{name}` began again before it had a result"));
        }
        (self.began, self.latest, self.is_done) = (self.began + 1, name.to_owned(), false);
        transcript.begin_case();
    }

    fn read_result(&mut self, line: &str, transcript: &mut Transcript) {
        let LinePatterns { passed, failed, skipped, .. } = &self.patterns;
        // Where patterns overlap, the worse result wins.
        let kinds = [
            (Some(failed), Status::Failed, 1),
            (skipped.as_ref(), Status::Skipped, 2),
            (Some(passed), Status::Passed, 0),
        ];
        for (pattern, status, counter) in kinds {
            let Some([id]) = pattern.and_then(|pattern| pattern.named_groups(line, ["id"])) else { continue };
            let name = id.clone().map_or(self.latest.as_str(), |id| line[id].trim());
            // The rest of the line is the reason, so that failures with equal words have one cause.
            let id = id.unwrap_or(0..0);
            let rest = [&line[..id.start], &line[id.end..]].map(|part| part.trim_matches([' ', '\t', ':']));
            let reason = if status == Status::Passed { String::new() } else { rest.join(" ").trim().to_owned() };
            let found = transcript.result(name, status, reason);
            transcript.found.push(found);
            self.running.remove(name);
            self.counts[counter] += 1;
            self.is_done = false;
            return;
        }
    }

    fn compare_counts(&mut self, own: [Option<&str>; 3], transcript: &mut Transcript) {
        let [passed, failed, skipped] = std::mem::take(&mut self.counts);
        // Some programs count their skips in the total, and some do not.
        let seen =
            [("total", [passed + failed + skipped, passed + failed]), ("passed", [passed; 2]), ("failed", [failed; 2])];
        for (own, (group, seen)) in own.into_iter().zip(seen) {
            if let Some(own) = own.filter(|own| !own.trim().parse().is_ok_and(|own| seen.contains(&own))) {
                transcript.problem(format!("its own count of `{group}` is {own}, but the patterns found {}", seen[0]));
            }
        }
        (self.is_done, transcript.is_last_line) = (true, true);
        transcript.claim();
    }
}

impl LineFormat for OwnFormat {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        if let Some([Some(id)]) = self.patterns.began.as_ref().and_then(|began| began.named_groups(line, ["id"])) {
            self.begin(line[id].trim(), transcript);
        }
        self.read_result(line, transcript);
        if let Some(groups) = self.patterns.done.named_groups(line, ["total", "passed", "failed"]) {
            self.compare_counts(groups.map(|group| group.map(|group| &line[group])), transcript);
        }
    }

    fn finish(&mut self, transcript: &mut Transcript) {
        // The case that began last gets the end of the log.
        let mut running = Vec::from_iter(std::mem::take(&mut self.running));
        running.sort_by_key(|(_, place)| std::cmp::Reverse(*place));
        for (name, _) in running {
            transcript.unfinished(name);
        }
        transcript.account.unfinished.reverse();
        if !self.is_done {
            transcript.problem(format!("no line after its last result matches `done`, `{}`", self.patterns.done));
        }
    }
}

#[cfg(test)]
mod tests {
    use xtask_check::Pattern;

    use super::*;
    use crate::lines::{LineReader, outline};

    #[test]
    fn results_are_held_to_their_beginnings_and_to_the_counts() {
        let pattern = |text| Pattern::new(text).unwrap();
        let patterns = LinePatterns {
            began: Some(pattern(r"^run (?<id>\w+)")),
            passed: pattern(r"^(?:(?<id>\w+): )?OK"),
            failed: pattern(r"(?<id>\w+): .*FAIL"),
            skipped: Some(pattern(r"(?<id>\w+): .*n/a")),
            done: pattern(r"(?<passed>\d+)/(?<total>\d+) passed"),
        };
        for (output, expected) in [
            ("a: OK|b: OK, then FAIL|c: OK n/a|1/2 passed", "a=passed, b=failed, c=skipped"),
            ("run a|OK|1/1 passed|run b|c: n/a|b: OK|1/2 passed", "a=passed, c=skipped, b=passed"),
            (
                "a: OK|2/2 passed",
                "a=passed, !its own count of `total` is 2, but the patterns found 1, !its own count of `passed` is 2, but the patterns found 1",
            ),
            ("run a|run b|run c|b: OK|1/1 passed", "b=passed, a?, c?"),
            ("run a|run a|OK|1/1 passed", "a=passed, !`a` began again before it had a result"),
            (
                "0/0 passed|a: OK",
                r"a=passed, !no line after its last result matches `done`, `(?<passed>\d+)/(?<total>\d+) passed`",
            ),
        ] {
            let output = output.replace('|', "\n");
            assert_eq!(outline(|| Box::new(LineReader::new(OwnFormat::new(&patterns))), &output), expected, "{output}");
        }
    }
}
