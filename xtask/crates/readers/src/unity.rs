//! Unity's output, and that of its fixtures under `-v`.

use std::sync::LazyLock;

use xtask_check::{Pattern, Status};

use crate::lines::{LineFormat, Transcript};

/// `file:line:name:PASS`. Other output may precede it on its line. A fixture's failure has no name here.
const RESULT: &str = r":(?<line>[0-9]+):(?<id>[A-Za-z_](?:[^:(]|::)*(?:\(.*?\))?)?:(?<word>PASS|FAIL|IGNORE|INFO)(?::(?<message>.*)| \([0-9]+ ms\)| *$)";
/// A fixture prints this before the test runs, with no line end.
const FIXTURE: &str = r"(?:^|[^:\w])(?<ignored>IGNORE_)?TEST\((?<id>\w+, \w+)\)";
const FIXTURE_PASS: &str = r"(?:^| )PASS(?: \([0-9]+ ms\))? *$";
const SUMMARY: &str = r"(?<tests>[0-9]+) Tests (?<failures>[0-9]+) Failures (?<ignored>[0-9]+) Ignored";

static PATTERNS: LazyLock<[Pattern; 4]> = LazyLock::new(|| {
    [RESULT, FIXTURE, FIXTURE_PASS, SUMMARY].map(|it| Pattern::new(it).expect("the patterns are valid"))
});

#[derive(Default)]
pub struct Unity {
    /// The results, the failures and the ignored tests since the last summary. A program may have several.
    counts: [usize; 3],
    has_summary: bool,
    /// A fixture's test that has begun.
    running: Option<String>,
}

impl LineFormat for Unity {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let [result, fixture, fixture_pass, summary] = &*PATTERNS;
        let found = result.named_groups(line, ["line", "id", "word", "message"]);
        // A message may quote anything.
        let before_result =
            found.as_ref().and_then(|[number, ..]| number.as_ref()).map_or(line, |it| &line[..it.start]);
        if let Some([ignored, Some(id)]) = fixture.named_groups(before_result, ["ignored", "id"]) {
            self.end_without_result(transcript);
            transcript.begin_case();
            self.running = Some(line[id].replace(", ", "."));
            if ignored.is_some() {
                return self.add(None, Status::Skipped, "IGNORE_TEST", transcript);
            }
        }
        if let Some([_, id, Some(word), message]) = found {
            let (id, message) = (id.map(|id| &line[id]), message.map_or("", |message| without_time(&line[message])));
            let or = |word| if message.is_empty() { word } else { message };
            match &line[word] {
                "PASS" => self.add(id, Status::Passed, "", transcript),
                "FAIL" => self.add(id, Status::Failed, or("TEST_FAIL"), transcript),
                "IGNORE" => self.add(id, Status::Skipped, or("TEST_IGNORE"), transcript),
                _ => {}
            }
        } else if self.running.is_some() && fixture_pass.matches_line(line.as_bytes()) {
            self.add(None, Status::Passed, "", transcript);
        } else if let Some(groups) = summary.named_groups(line, ["tests", "failures", "ignored"]) {
            let own = groups.map(|group| group.and_then(|group| line[group].parse().ok()).unwrap_or(usize::MAX));
            self.compare_counts(own, transcript);
        }
    }

    fn finish(&mut self, transcript: &mut Transcript) {
        self.end_without_result(transcript);
        if !self.has_summary || self.counts[0] > 0 {
            transcript.problem("it printed no summary, as UNITY_END() does");
        }
    }
}

impl Unity {
    fn add(&mut self, id: Option<&str>, status: Status, reason: &str, transcript: &mut Transcript) {
        let name = match id.and_then(|id| id.strip_prefix("TEST(")?.strip_suffix(')')) {
            Some(of_fixture) => Some(of_fixture.replace(", ", ".")),
            None => id.map(str::to_owned),
        };
        let found = transcript.result(self.running.take().or(name).unwrap_or_default(), status, reason);
        transcript.found.push(found);
        self.counts[0] += 1;
        self.counts[1] += usize::from(status == Status::Failed);
        self.counts[2] += usize::from(status == Status::Skipped);
    }

    fn end_without_result(&mut self, transcript: &mut Transcript) {
        if let Some(name) = self.running.take() {
            transcript.unfinished(name);
        }
    }

    fn compare_counts(&mut self, own: [usize; 3], transcript: &mut Transcript) {
        self.end_without_result(transcript);
        let describe =
            |[tests, failures, ignored]: [usize; 3]| format!("{tests} test(s), {failures} failed, {ignored} ignored");
        let seen = std::mem::take(&mut self.counts);
        if seen != own {
            let hint = if seen[0] < own[0] { "; Unity's fixtures name their passes only with -v" } else { "" };
            transcript.problem(format!(
                "its summary has {}, but its lines have {}{hint}",
                describe(own),
                describe(seen)
            ));
        }
        (self.has_summary, transcript.is_last_line) = (true, true);
        transcript.account.failures = own[1];
        transcript.claim();
    }
}

/// `UNITY_INCLUDE_EXEC_TIME` puts the time behind a message.
fn without_time(message: &str) -> &str {
    let time = message.strip_suffix(" ms)").map(|rest| rest.trim_end_matches(|c: char| c.is_ascii_digit()));
    time.and_then(|rest| rest.strip_suffix(" (")).unwrap_or(message).trim()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lines::{LineReader, outline};

    #[test]
    fn results_are_found_wherever_they_start_and_are_held_to_the_summary() {
        for (output, expected) in [
            (
                "t.c:3:a:PASS|t.c:9:b:FAIL: Expected 1 Was 2|t.c:4:c:IGNORE|3 Tests 1 Failures 1 Ignored ",
                "a=passed, b=failed, c=skipped",
            ),
            ("12:30:45: no line endC:\\t.c:3:a:PASS (2 ms)|1 Tests 0 Failures 0 Ignored", "a=passed"),
            (
                "t.c:3:a:INFO: x.c:1:b:PASS|t.c:3:a:FAIL: x.c:1:b:PASS TEST(G, c)|1 Tests 1 Failures 0 Ignored",
                "a=failed",
            ),
            (
                "t.c:3:a(1, \"x:y\"):PASS|t.c:3:ns::b:FAIL|2 Tests 1 Failures 0 Ignored",
                "a(1, \"x:y\")=passed, ns::b=failed",
            ),
            (
                "TEST(G, a)loading| PASS|TEST(G, b)t.c:4::FAIL: no|IGNORE_TEST(G, c)|3 Tests 1 Failures 1 Ignored",
                "G.a=passed, G.b=failed, G.c=skipped",
            ),
            ("TEST(G, a) PASS|TEST(G, b)", "G.a=passed, G.b?, !it printed no summary, as UNITY_END() does"),
            (
                "t.c:3:a:PASS|1 Tests 0 Failures 0 Ignored|t.c:3:b:PASS",
                "a=passed, b=passed, !it printed no summary, as UNITY_END() does",
            ),
            (
                "..t.c:4:TEST(G, b):FAIL|2 Tests 1 Failures 0 Ignored",
                "G.b=failed, !its summary has 2 test(s), 1 failed, 0 ignored, but its lines have 1 test(s), 1 failed, \
                 0 ignored; Unity's fixtures name their passes only with -v",
            ),
        ] {
            let output = output.replace('|', "\n");
            assert_eq!(outline(|| Box::new(LineReader::new(Unity::default())), &output), expected, "{output}");
        }
    }
}
