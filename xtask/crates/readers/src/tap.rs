//! The Test Anything Protocol, versions 12 to 14. Where the specification leaves a choice, it goes as `prove` does.

use xtask_check::Status;
use xtask_model::Found;

use crate::lines::{LineFormat, Transcript};

const SUBTEST_INDENT: usize = 4;
const DEEPEST: usize = 32;
/// Subtests wait for their parent's result, which may excuse them.
const MOST_WAITING: usize = 1_000_000;
const LONGEST_REASON: usize = 2000;

#[derive(Default)]
pub struct Tap {
    version: u32,
    /// The whole output, and each subtest that is open in it.
    levels: Vec<Level>,
    /// The latest result, if it is a failure. Its diagnostics follow it.
    failure: Option<(usize, Found)>,
    /// What those say.
    diagnostics: String,
    follows_result: bool,
    /// The indent of the YAML block that is being read.
    yaml: Option<usize>,
    has_bailed_out: bool,
}

#[derive(Default)]
struct Level {
    plan: Option<u64>,
    /// How many results came before the plan.
    before_plan: u64,
    count: u64,
    /// Where a result's number was not its place: the number, and the place.
    misplaced: Vec<(u64, u64)>,
    /// The name after `# Subtest:` of the test that is running.
    running: Option<String>,
    /// A subtest's results.
    results: Vec<Found>,
    problem: Option<String>,
}

impl LineFormat for Tap {
    fn line(&mut self, line: &str, transcript: &mut Transcript) {
        let text = line.trim_start_matches(' ').trim_end();
        let indent = line.len() - line.trim_start_matches(' ').len();
        if self.has_bailed_out || self.take_diagnostic(text, indent, transcript) {
            return;
        }
        self.follows_result = false;
        self.release_failure(transcript);
        let depth = indent / SUBTEST_INDENT;
        if let Some(why) = strip_word(text.trim_start(), "Bail out!") {
            transcript.problem(format!("it bailed out: {}", why.trim()));
            (self.has_bailed_out, transcript.is_last_line) = (true, true);
        } else if !indent.is_multiple_of(SUBTEST_INDENT) {
            // No line of TAP is indented so.
        } else if let Some(point) = TestPoint::parse(text) {
            self.add_result(point, depth, transcript);
        } else if let Some((count, comment)) = parse_plan(text) {
            self.add_plan(count, comment, depth, transcript);
        } else if let Some(name) = subtest_name(text) {
            // Older producers indent this line like the subtest's own.
            let is_inside = self.levels.last().is_some_and(|level| level.running.is_some());
            let depth = depth.min(self.levels.len().max(1) - usize::from(!is_inside));
            if let Some(level) = self.level(depth, transcript) {
                level.running = Some(name.to_owned());
                transcript.begin_case();
            }
        } else if let Some(version) = line.strip_prefix("TAP version ") {
            self.version = version.trim().parse().unwrap_or(0);
            transcript.claim();
        }
    }

    fn finish(&mut self, transcript: &mut Transcript) {
        self.release_failure(transcript);
        if self.yaml.is_some() {
            self.refuse_open_block(transcript);
        }
        let running = Vec::from_iter(self.levels.iter().filter_map(|level| level.running.as_deref())).join("::");
        if self.levels.len() > 1 {
            transcript.problem("a subtest has no result");
            self.close_levels_below(0, None, transcript);
        }
        if !running.is_empty() {
            transcript.unfinished(running);
        }
        if let Some(problem) = self.levels.pop().unwrap_or_default().problem(self.version)
            && !self.has_bailed_out
        {
            transcript.problem(problem);
        }
    }
}

impl Tap {
    /// Takes a line of a result's YAML block, or a comment below a failure.
    fn take_diagnostic(&mut self, text: &str, indent: usize, transcript: &mut Transcript) -> bool {
        let mut message = None;
        if let Some(block) = self.yaml.take_if(|block| indent < *block || indent == *block && text == "...") {
            if indent < block {
                self.refuse_open_block(transcript);
                return false;
            }
        } else if self.yaml.is_some() {
            let value = text.strip_prefix("message:").or(text.strip_prefix("error:"));
            message = value.map(|value| value.trim_matches([' ', '"', '\'', '|', '>', '-']));
        } else if self.follows_result && indent > 0 && text == "---" {
            self.yaml = Some(indent);
        } else if self.failure.is_some() && text.starts_with('#') && subtest_name(text).is_none() {
            message = Some(text[1..].trim());
        } else {
            return false;
        }
        let part = transcript.claim();
        if let Some((_, failure)) = &mut self.failure {
            failure.output.end = part.end;
            if let Some(message) = message.filter(|it| !it.is_empty() && self.diagnostics.len() < LONGEST_REASON) {
                self.diagnostics.extend([message, "\n"]);
            }
        }
        true
    }

    /// The block may have swallowed a subtest or a `Bail out!`. Before version 13, its `---` is any other output.
    fn refuse_open_block(&self, transcript: &mut Transcript) {
        if self.version >= 13 {
            transcript.problem("a YAML block has no `...` at its end");
        }
    }

    fn release_failure(&mut self, transcript: &mut Transcript) {
        if let Some((depth, mut failure)) = self.failure.take() {
            if !self.diagnostics.is_empty() {
                failure.reason = std::mem::take(&mut self.diagnostics).trim_end().to_owned();
            } else if failure.reason.is_empty() {
                failure.reason = "not ok".to_owned();
            }
            self.file(failure, depth, transcript);
        }
    }

    fn file(&mut self, found: Found, depth: usize, transcript: &mut Transcript) {
        match &mut self.levels[depth].results {
            _ if depth == 0 => transcript.found.push(found),
            results if results.len() < MOST_WAITING => results.push(found),
            _ => transcript.problem(format!("a subtest has more results than the limit of {MOST_WAITING}")),
        }
    }

    /// Opens the subtests down to `depth`.
    fn level(&mut self, depth: usize, transcript: &mut Transcript) -> Option<&mut Level> {
        if depth > DEEPEST {
            transcript.problem(format!("its subtests are nested deeper than the limit of {DEEPEST}"));
            return None;
        }
        self.levels.resize_with(self.levels.len().max(depth + 1), Level::default);
        self.levels.get_mut(depth)
    }

    fn add_plan(&mut self, count: u64, comment: &str, depth: usize, transcript: &mut Transcript) {
        let Some(level) = self.level(depth, transcript) else { return };
        if level.plan.replace(count).is_some() {
            level.problem = Some("it has more than one plan".to_owned());
        }
        level.before_plan = level.count;
        if depth == 0 {
            // A plan that follows results is the end, whatever it counts.
            transcript.is_last_line = level.count > 0 || count == 0;
            transcript.claim();
            if count == 0 && strip_word(comment, "SKIP").is_some() {
                transcript.account.skip = Some(format!("the program skipped itself: {comment}"));
            }
        }
    }

    fn add_result(&mut self, point: TestPoint<'_>, depth: usize, transcript: &mut Transcript) {
        let Some(level) = self.level(depth, transcript) else { return };
        level.count += 1;
        transcript.is_last_line = depth == 0 && level.plan == Some(level.count);
        let (place, running) = (level.count, level.running.take());
        level.misplaced.extend(point.number.filter(|number| *number != place).map(|number| (number, place)));
        let name = Some(point.description).filter(|it| !it.is_empty()).or(running.filter(|it| !it.is_empty()));
        let name = name.unwrap_or_else(|| point.number.unwrap_or(place).to_string());
        let mut found = transcript.result(name, point.status, point.directive);
        if let Some(problem) = self.close_levels_below(depth, Some(&found), transcript)
            && found.status != Status::Xfailed
        {
            (found.status, found.reason) = (Status::Failed, problem);
        }
        self.follows_result = true;
        if found.status == Status::Failed {
            transcript.account.failures += usize::from(depth == 0);
            self.failure = Some((depth, found));
        } else {
            self.file(found, depth, transcript);
        }
    }

    /// Hands the results of the subtests below `depth` up to it. Returns what is wrong with those subtests.
    fn close_levels_below(
        &mut self,
        depth: usize,
        parent: Option<&Found>,
        transcript: &mut Transcript,
    ) -> Option<String> {
        let mut problem = (self.levels.len() > depth + 2).then(|| "a subtest has no result".to_owned());
        while self.levels.len() > depth + 1 {
            let mut subtest = self.levels.pop()?;
            let (above, results) = (self.levels.len() - 1, std::mem::take(&mut subtest.results));
            let own = parent.filter(|_| above == depth).map(|parent| parent.name.clone());
            let name = own.or(self.levels[above].running.clone()).unwrap_or((self.levels[above].count + 1).to_string());
            for mut found in results {
                found.name = format!("{name}::{}", found.name);
                if found.status == Status::Failed && parent.is_some_and(|parent| parent.status == Status::Xfailed) {
                    found.status = Status::Xfailed;
                }
                self.file(found, above, transcript);
            }
            problem = problem.or(subtest.problem(self.version));
        }
        problem
    }
}

impl Level {
    /// Once all its lines have been read.
    fn problem(self, version: u32) -> Option<String> {
        let (mut numbers, mut places): (Vec<u64>, Vec<u64>) = self.misplaced.iter().copied().unzip();
        // Version 14 allows any order.
        if version >= 14 {
            numbers.sort_unstable();
            places.sort_unstable();
        }
        self.problem.or(match (self.plan, self.misplaced.first()) {
            (None, _) => Some("it printed no plan, such as `1..3`".to_owned()),
            (Some(plan), _) if plan != self.count => Some(format!("it planned {plan} test(s), but ran {}", self.count)),
            _ if ![0, self.count].contains(&self.before_plan) => Some("its plan is in the middle".to_owned()),
            (_, Some((number, place))) if numbers != places => {
                Some(format!("its result {place} has the number {number}"))
            }
            _ => None,
        })
    }
}

struct TestPoint<'l> {
    status: Status,
    number: Option<u64>,
    description: String,
    directive: &'l str,
}

impl<'l> TestPoint<'l> {
    fn parse(text: &'l str) -> Option<Self> {
        let is_ok = !text.starts_with("not ");
        let rest = text.strip_prefix(if is_ok { "ok" } else { "not ok" })?;
        if rest.starts_with(is_of_word) {
            return None;
        }
        let rest = rest.trim_start();
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        // Only the first `#` that is not escaped can start a directive.
        let (mut description, mut directive, mut may_be_directive) = (String::new(), "", true);
        let mut characters = rest.char_indices();
        while let Some((at, character)) = characters.next() {
            let after = &rest[at + character.len_utf8()..];
            if character == '#' && std::mem::take(&mut may_be_directive) && is_directive(after.trim_start()) {
                directive = after.trim_start();
                break;
            } else if character == '\\' && after.starts_with(['\\', '#']) {
                description.extend(characters.next().map(|(_, escaped)| escaped));
            } else {
                description.push(character);
            }
        }
        let status = match (is_ok, directive.chars().next()) {
            (true, Some('s' | 'S')) => Status::Skipped,
            (true, _) => Status::Passed,
            (false, Some('t' | 'T')) => Status::Xfailed,
            (false, _) => Status::Failed,
        };
        let description = description.trim();
        let description = if description == "-" { "" } else { description.strip_prefix("- ").unwrap_or(description) };
        let number = (!digits.is_empty()).then(|| digits.parse().unwrap_or(u64::MAX));
        Some(TestPoint { status, number, description: description.trim_start().to_owned(), directive })
    }
}

fn is_of_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_directive(text: &str) -> bool {
    strip_word(text, "SKIP").is_some() || strip_word(text, "TODO").is_some_and(|rest| !rest.starts_with(is_of_word))
}

/// What follows `word`, if `text` starts with that in any letter case.
fn strip_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    let (start, rest) = text.split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word).then_some(rest)
}

/// The count and the comment of `1..3 # comment`.
fn parse_plan(text: &str) -> Option<(u64, &str)> {
    let rest = text.strip_prefix("1..")?;
    let (count, comment) = rest.split_once('#').unwrap_or((rest, ""));
    Some((count.trim_end().parse().ok()?, comment.trim()))
}

fn subtest_name(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("# Subtest")?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(':').map(str::trim) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lines::{LineReader, outline};

    #[test]
    fn each_stream_is_read_as_the_specification_says() {
        for (stream, expected) in [
            ("1..2|ok 1 - a|noise|not ok 2 b", "a=passed, b=failed"),
            ("ok|okay|not ok|ok 3 -| ok 4|1..3", "1=passed, 2=failed, 3=passed"),
            ("1..3|ok 1 a # skip no NPU|not ok 2 b # Todo later|ok 3 c # TODO", "a=skipped, b=xfailed, c=passed"),
            ("1..3|not ok a # SKIP|not ok b # TODOS|not ok #5 # TODO", "a=failed, b # TODOS=failed, #5 # TODO=failed"),
            (r"1..2|not ok a \# TODO|not ok b \\# TODO", r"a # TODO=failed, b \=xfailed"),
            ("1..1|not ok a|  ---|  log: ¦|    ok 2|    1..9|  ...", "a=failed"),
            ("1..2|ok a|  ---|  cut: short|not ok b", "a=passed, b=failed"),
            ("1..0 # SKIP no NPU", "skip: the program skipped itself: SKIP no NPU"),
            ("TAP version 13|1..1|ok a|  ---|  Bail out!", "a=passed, !a YAML block has no `...` at its end"),
            ("1..1|ok a|\tBail out! no NPU", "a=passed, !it bailed out: no NPU"),
            ("1..0", ""),
            ("ok a", "a=passed, !it printed no plan, such as `1..3`"),
            ("1..2|ok a", "a=passed, !it planned 2 test(s), but ran 1"),
            ("1..1|ok a|1..1", "a=passed, !it has more than one plan"),
            ("ok a|1..2|ok b", "a=passed, b=passed, !its plan is in the middle"),
            ("1..2|ok 2 b|ok 1 a", "b=passed, a=passed, !its result 1 has the number 2"),
            ("TAP version 14|1..2|ok 2 b|ok 1 a", "b=passed, a=passed"),
            ("TAP version 14|1..2|ok 1 a|ok 1 a", "a=passed, a=passed, !its result 2 has the number 1"),
            ("1..2|ok a|    bail out! no NPU|ok b", "a=passed, !it bailed out: no NPU"),
            ("1..1|# Subtest: a|    ok x|    not ok y|    1..2|ok 1 - a", "a::x=passed, a::y=failed, a=passed"),
            ("1..1|    1..1|    not ok y|not ok a # TODO", "a::y=xfailed, a=xfailed"),
            ("1..1|    # Subtest: a|    1..2|    ok x|ok 1", "a::x=passed, a=failed"),
            ("1..1|        ok x|        1..1|    ok b|    1..1|ok a", "a::b::x=passed, a::b=passed, a=passed"),
            ("1..1|        ok x|ok a", "a::1::x=passed, a=failed"),
            ("1..1|ok a|    not ok x", "a=passed, 2::x=failed, !a subtest has no result"),
            (
                "1..1|# Subtest: a|    ok x|    # Subtest: y",
                "a::x=passed, a::y?, !a subtest has no result, !it planned 1 test(s), but ran 0",
            ),
        ] {
            let stream = stream.replace('|', "\n").replace('¦', "|") + "\n";
            assert_eq!(outline(|| Box::new(LineReader::new(Tap::default())), &stream), expected, "{stream}");
        }
    }
}
