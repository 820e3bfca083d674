//! JUnit XML. It has no specification, so this follows what Catch2, doctest, GoogleTest, CTest and pytest write.

use std::collections::HashMap;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use xtask_check::{FURTHER_FAILURE, Status};
use xtask_model::{Account, Found};

const DEEPEST: usize = 64;
const MOST_FAILURES_IN_REASON: usize = 10;
/// In a case's `status` or `result`.
const FAILING_WORDS: [&str; 11] =
    ["fail", "failed", "failure", "error", "errored", "timeout", "timedout", "crash", "crashed", "aborted", "broken"];

/// An element that is open.
struct Element {
    name: String,
    attributes: HashMap<String, String>,
    text: String,
    /// How many cases came before it.
    first_case: usize,
}

impl Element {
    fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", |value| value.trim())
    }

    fn count(&self, name: &str) -> usize {
        self.attribute(name).parse().unwrap_or(0)
    }
}

/// What the children of a `<testcase>` have said.
#[derive(Default)]
struct Children {
    failures: Vec<String>,
    skip: Option<String>,
    output: String,
}

struct Document<'d> {
    open: Vec<Element>,
    children: Children,
    /// How many cases there were when the latest failed one ended.
    last_failure: usize,
    /// Catch2 and doctest give the number of assertions as `tests`, and pytest counts subtests in.
    counts_more_than_cases: bool,
    found: &'d mut Vec<Found>,
    account: &'d mut Account,
}

pub fn parse(text: &str, found: &mut Vec<Found>, account: &mut Account) -> Result<(), String> {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (open, children) = Default::default();
    let mut document = Document { open, children, last_failure: 0, counts_more_than_cases: false, found, account };
    loop {
        let read = reader.read_event().map_err(|error| format!("is not XML: {error}"));
        match read.and_then(|event| document.take(event)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(why) => {
                let line =
                    1 + xtask_base::count_lines(&text.as_bytes()[..text.len().min(reader.buffer_position() as usize)]);
                return Err(format!("{why}, at line {line}"));
            }
        }
    }
}

impl Document<'_> {
    /// Returns whether the document goes on.
    fn take(&mut self, event: Event<'_>) -> Result<bool, String> {
        match event {
            Event::Start(start) => self.start(&start)?,
            Event::End(_) => self.end()?,
            Event::Text(text) => self.add_text(&text),
            Event::CData(text) => self.add_text(&text),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(character)), _) => self.add_text(character.encode_utf8(&mut [0; 4])),
                (_, Some(text)) => self.add_text(text),
                _ => self.add_text(&format!("&{};", &*name)),
            },
            Event::Eof => {
                return self.open.last().map_or(Ok(false), |open| Err(format!("ends inside <{}>", open.name)));
            }
            _ => {}
        }
        Ok(true)
    }

    fn add_text(&mut self, text: &str) {
        if let Some(element) = self.open.last_mut().filter(|element| !element.name.starts_with("testsuite")) {
            element.text.push_str(text);
        }
    }

    fn start(&mut self, start: &BytesStart<'_>) -> Result<(), String> {
        let name = start.local_name().as_ref().to_ascii_lowercase();
        if self.open.len() == DEEPEST {
            return Err(format!("is nested deeper than the limit of {DEEPEST}"));
        } else if self.open.is_empty() && !name.starts_with("testsuite") {
            return Err(format!("is no JUnit report: it starts with <{name}>"));
        } else if name == "testcase" && self.is_in_case() {
            return Err("has a <testcase> inside another".to_owned());
        }
        let mut attributes = HashMap::new();
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| format!("is not XML: {error}"))?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or(attribute.value.clone());
            attributes.insert(attribute.key.as_ref().to_ascii_lowercase(), value.into_owned());
        }
        let element = Element { name, attributes, text: String::new(), first_case: self.found.len() };
        self.counts_more_than_cases |= element.attribute("hostname") == "tbd"
            || !element.attribute("doctest_version").is_empty()
            || element.name == "testsuite" && element.attribute("name") == "pytest";
        self.open.push(element);
        Ok(())
    }

    fn is_in_case(&self) -> bool {
        self.open.iter().any(|element| element.name == "testcase")
    }

    fn end(&mut self) -> Result<(), String> {
        let Some(element) = self.open.pop() else { return Ok(()) };
        let (message, text) = (element.attribute("message"), element.text.trim());
        let either = if message.is_empty() { text } else { message };
        match element.name.as_str() {
            "testcase" => self.end_case(&element),
            "testsuite" | "testsuites" => return self.check_counts(&element),
            "failure" | "error" if !self.is_in_case() => {
                return Err(format!("has an error outside any case: {either}"));
            }
            "failure" | "error" => {
                self.account.failures += 1;
                self.children.failures.push(if either.is_empty() { element.name.clone() } else { either.to_owned() });
                self.children.output.extend([if text.contains(message) { "" } else { message }, "\n", text, "\n"]);
            }
            "skipped" => self.children.skip = Some(either.to_owned()),
            "system-out" | "system-err" if self.is_in_case() && !text.is_empty() => {
                self.children.output.extend([text, "\n"])
            }
            _ => {}
        }
        Ok(())
    }

    fn end_case(&mut self, case: &Element) {
        let Children { mut failures, skip, output } = std::mem::take(&mut self.children);
        let has_word = |words: &[&str]| {
            ["status", "result"].iter().any(|key| words.contains(&case.attribute(key).to_lowercase().as_str()))
        };
        if failures.is_empty() && has_word(&FAILING_WORDS) {
            failures.push("its status says that it failed".to_owned());
        }
        failures.dedup();
        let reason = failures[..failures.len().min(MOST_FAILURES_IN_REASON)].join(FURTHER_FAILURE);
        let (status, reason) = match skip {
            // That is how Catch2 marks a failure that the test declares.
            Some(skip) if !failures.is_empty() && skip.contains("!mayfail") => (Status::Xfailed, skip),
            _ if !failures.is_empty() => (Status::Failed, reason),
            Some(skip) if !skip.is_empty() => (Status::Skipped, skip),
            None if !has_word(&["notrun", "disabled", "skipped", "suppressed"]) => (Status::Passed, reason),
            _ => (Status::Skipped, "the report says that it did not run".to_owned()),
        };
        let seconds =
            case.attribute("time").parse().ok().filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0);
        let text = output.trim_start().to_owned();
        self.found.push(Found { text, seconds, ..Found::new(name_of(case), status, reason) });
        if !failures.is_empty() {
            self.last_failure = self.found.len();
        }
    }

    fn check_counts(&self, suite: &Element) -> Result<(), String> {
        let (cases, failures) =
            (self.found.len() - suite.first_case, suite.count("failures").saturating_add(suite.count("errors")));
        if failures > 0 && self.last_failure <= suite.first_case {
            Err(format!("counts {failures} failure(s) in a <{}> that has no failed case", suite.name))
        } else if suite.count("tests") > cases && !self.counts_more_than_cases {
            Err(format!("counts {} tests in a <{}> that has {cases}", suite.count("tests"), suite.name))
        } else {
            Ok(())
        }
    }
}

/// Catch2 has a class for tests without one, doctest gives the source's path on this machine, and CTest repeats the name.
fn name_of(case: &Element) -> String {
    let (class, name) = (case.attribute("classname"), case.attribute("name"));
    if class.is_empty() || class == name || class.ends_with(".global") {
        return name.to_owned();
    }
    format!("{}::{name}", class.rsplit('/').next().filter(|_| class.contains('.')).unwrap_or(class))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_report_gives_its_cases_or_says_what_is_wrong() {
        let deep = "<a>".repeat(100_000);
        for (body, expected) in [
            (
                "<testcase classname='A' name='x &lt;1&gt;'/><testcase name='y'><skipped/></testcase>",
                "A::x <1>=passed y=skipped",
            ),
            ("<testcase classname='/src/t.cpp' name='x'><error>&a;</error><skipped/></testcase>", "t.cpp::x=failed"),
            ("<testcase name='x' status='notrun'/><testcase name='y' status='fail'/>", "x=skipped y=failed"),
            ("<testcase name='x'><system-out><![CDATA[<failure/>]]></system-out></testcase>", "x=passed"),
            ("<testsuite tests='2'><testcase name='x'/></testsuite>", "x=passed counts 2 tests"),
            ("<testsuite tests='2' hostname='tbd'><testcase name='x'/></testsuite>", "x=passed"),
            ("<testsuite errors='1'><testcase name='x'/></testsuite>", "x=passed counts 1 failure(s)"),
            ("<testcase name='x'/><error message='set-up'/>", "x=passed has an error outside any case"),
            ("<testcase name='x'/><testcase name='y'>", "x=passed is not XML"),
            (&deep, "is nested deeper"),
        ] {
            let mut found = Vec::new();
            let read = parse(&format!("<testsuites>{body}</testsuites>"), &mut found, &mut Account::default());
            let words = found.iter().map(|it| format!("{}={}", it.name, it.status.name())).chain(read.clone().err());
            let outline = Vec::from_iter(words).join(" ");
            assert!(
                outline == expected || read.is_err() && outline.starts_with(expected) && !expected.ends_with("ed"),
                "{outline}"
            );
        }
    }
}
