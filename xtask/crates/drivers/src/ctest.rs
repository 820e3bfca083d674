//! CTest's tests, from `--show-only=json-v1`. They are started directly, and judged by CTest's rules.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xtask_base::{Error, IoContext, Result, files};
use xtask_check::{CaseEnd, Status};
use xtask_model::{
    Driver, DriverEntry, Fields, Kind, Listing, NativeTest, Node, Placeholder, Process, Schedule, Setup, Traces,
    scaled_timeout,
};

use crate::invocation::{Invocation, read_lossily};

pub const CTEST: DriverEntry = DriverEntry { key: "ctest", own_keys: &[], config_files: &[], read };

#[derive(Debug)]
struct CTest;

/// Naming a backend gets it built.
fn read(node: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    fields.context.mention(Placeholder::new(Kind::Build, node.string("a backend's name")?), node.span.clone())?;
    Ok(Arc::new(CTest))
}

#[derive(Deserialize)]
struct Shown {
    tests: Vec<ShownTest>,
}

#[derive(Deserialize)]
struct ShownTest {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

#[derive(Default, Serialize, Deserialize)]
struct Detail {
    invocation: Invocation,
    modifications: Vec<String>,
    required_files: Vec<String>,
    timeout: Option<f64>,
    will_fail: bool,
    skip_code: Option<i64>,
    pass: Vec<String>,
    fail: Vec<String>,
    skip: Vec<String>,
}

impl ShownTest {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |property| &property.value)
    }

    fn list(&self, name: &str) -> Vec<String> {
        Vec::deserialize(self.property(name)).unwrap_or_default()
    }

    fn is(&self, name: &str) -> bool {
        self.property(name).as_bool() == Some(true)
    }

    fn detail(&self) -> Detail {
        let entries = self.list("ENVIRONMENT");
        let env = entries
            .iter()
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let always = [("CTEST_INTERACTIVE_DEBUG_MODE".to_owned(), "1".to_owned())];
        let unset = entries.iter().filter(|entry| !entry.contains('=')).map(|name| format!("{name}=unset:"));
        Detail {
            invocation: Invocation {
                words: self.command.clone(),
                cwd: self.property("WORKING_DIRECTORY").as_str().map(PathBuf::from),
                env: always.into_iter().chain(env).collect(),
            },
            modifications: unset.chain(self.list("ENVIRONMENT_MODIFICATION")).collect(),
            required_files: self.list("REQUIRED_FILES"),
            timeout: self.property("TIMEOUT").as_f64().filter(|seconds| *seconds > 0.0),
            will_fail: self.is("WILL_FAIL"),
            skip_code: self.property("SKIP_RETURN_CODE").as_i64(),
            pass: self.list("PASS_REGULAR_EXPRESSION"),
            fail: self.list("FAIL_REGULAR_EXPRESSION"),
            skip: self.list("SKIP_REGULAR_EXPRESSION"),
        }
    }
}

impl Driver for CTest {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let (ctest, build_dir, configuration) = setup.facts.ctest(&setup.subjects[0])?;
        let words = [ctest.display().to_string(), "--show-only=json-v1".to_owned(), "-C".to_owned(), configuration];
        process.steps = vec![[&words[..], &setup.args].concat()];
        process.cwd = build_dir;
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let output = read_lossily(traces.log)
            .filter(|_| traces.code == 0)
            .ok_or_else(|| format!("ctest exited with {}", traces.code))?;
        // Warnings may stand around the document.
        let document = &output[if output.starts_with('{') { 0 } else { output.find("\n{").unwrap_or(0) }..];
        let shown = Shown::deserialize(&mut serde_json::Deserializer::from_str(document));
        let shown = shown.map_err(|error| format!("cannot read ctest's list of tests: {error}"))?.tests;

        let mut roles: HashMap<(&str, String), Vec<String>> = HashMap::new();
        for test in &shown {
            for role in ["FIXTURES_SETUP", "FIXTURES_REQUIRED", "FIXTURES_CLEANUP"] {
                test.list(role)
                    .into_iter()
                    .for_each(|fixture| roles.entry((role, fixture)).or_default().push(test.name.clone()));
            }
        }
        let mut uses_of_name: HashMap<&str, usize> = HashMap::new();
        let tests = shown.iter().map(|test| {
            // Tests of different folders may have one name.
            let number = *uses_of_name.entry(&test.name).and_modify(|uses| *uses += 1).or_insert(1);
            let others = |own_role: &str, role| -> Vec<String> {
                let tests = test.list(own_role).into_iter().filter_map(|fixture| roles.get(&(role, fixture)));
                tests.flatten().filter(|name| **name != test.name).cloned().collect()
            };
            let (set_up, cleaned_up) =
                (others("FIXTURES_REQUIRED", "FIXTURES_SETUP"), others("FIXTURES_REQUIRED", "FIXTURES_CLEANUP"));
            let served =
                [others("FIXTURES_CLEANUP", "FIXTURES_SETUP"), others("FIXTURES_CLEANUP", "FIXTURES_REQUIRED")]
                    .concat();
            let schedule = Schedule {
                after: [test.list("DEPENDS"), set_up.clone(), served].concat(),
                brings: [set_up.clone(), cleaned_up].concat(),
                requires: set_up,
                keeps_children: !test.list("FIXTURES_SETUP").is_empty(),
                locks: test.list("RESOURCE_LOCK"),
                threads: if test.is("RUN_SERIAL") {
                    usize::MAX
                } else {
                    test.property("PROCESSORS").as_u64().unwrap_or(1) as usize
                },
            };
            NativeTest {
                id: if number == 1 { test.name.clone() } else { format!("{}#{number}", test.name) },
                marks: test.list("LABELS"),
                skip: test.is("DISABLED").then(|| "DISABLED".to_owned()),
                schedule,
                detail: serde_json::json!(test.detail()),
                ..NativeTest::default()
            }
        });
        Ok(Listing { tests: tests.collect(), inputs: Vec::new() })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let detail: Detail = test.detail();
        let has_command = !detail.invocation.words.is_empty();
        detail.invocation.apply(process);
        if !has_command {
            process.obstacle = Some(
                "CTest cannot find its executable; if `cmake_targets` is set, add the one that builds it".to_owned(),
            );
        }
        process.required_files = detail.required_files.iter().map(|file| process.cwd.join(file)).collect();
        if let Some(seconds) = detail.timeout.filter(|_| !setup.has_timeout) {
            process.timeout = scaled_timeout(seconds, setup.timeout_scale);
        }
        let original = process.env.clone();
        for modification in &detail.modifications {
            let malformed = || {
                Error::usage(format!(
                    "the CTest test `{}` has a malformed ENVIRONMENT_MODIFICATION: {modification}",
                    test.id
                ))
            };
            let (name, (operation, value)) = modification
                .split_once('=')
                .and_then(|(name, rest)| Some((name, rest.split_once(':')?)))
                .ok_or_else(malformed)?;
            let inherited = || {
                setup
                    .environment()
                    .get(name)
                    .map(str::to_owned)
                    .filter(|_| !process.unset.iter().any(|unset| unset == name))
            };
            let current = process.env.get(name).cloned().or_else(inherited).unwrap_or_default();
            let separator = [("path_list", ":"), ("cmake_list", ";")]
                .iter()
                .find(|(kind, _)| operation.starts_with(kind) && !current.is_empty());
            let separator = separator.map_or("", |(_, separator)| separator);
            let changed = match operation {
                "set" => Some(value.to_owned()),
                "unset" => None,
                "reset" => original.get(name).cloned().or_else(|| setup.environment().get(name).map(str::to_owned)),
                "string_append" | "path_list_append" | "cmake_list_append" => {
                    Some(format!("{current}{separator}{value}"))
                }
                "string_prepend" | "path_list_prepend" | "cmake_list_prepend" => {
                    Some(format!("{value}{separator}{current}"))
                }
                _ => return Err(malformed()),
            };
            process.env.remove(name);
            process.env.extend(changed.map(|value| (name.to_owned(), value)));
            process.unset.push(name.to_owned());
        }
        Ok(())
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let (detail, code): (Detail, _) = (test.detail(), traces.code);
        let has_expressions = !(detail.pass.is_empty() && detail.fail.is_empty() && detail.skip.is_empty());
        let log = has_expressions.then(|| File::open(traces.log).cannot("read", traces.log)).transpose()?;
        let output = log.as_ref().and_then(files::map_file);
        let output = as_ctest_reads(output.as_deref().unwrap_or_default());
        let first_match = |expressions: &[String]| expressions.iter().find(|it| is_found(it, &output)).cloned();
        if detail.skip_code == Some(code.into()) {
            return Ok(CaseEnd::reported(Status::Skipped, format!("SKIP_RETURN_CODE {code}")));
        }
        if let Some(expression) = first_match(&detail.skip) {
            return Ok(CaseEnd::reported(
                Status::Skipped,
                format!("the output matches SKIP_REGULAR_EXPRESSION `{expression}`"),
            ));
        }
        let failure = match first_match(&detail.fail) {
            Some(expression) => Some(format!("the output matches FAIL_REGULAR_EXPRESSION `{expression}`")),
            None if detail.pass.is_empty() => (code != 0).then(|| format!("exit code {code}")),
            None => first_match(&detail.pass)
                .is_none()
                .then(|| format!("the output lacks PASS_REGULAR_EXPRESSION `{}`", detail.pass.join("` or `"))),
        };
        Ok(match (failure, detail.will_fail) {
            (None, false) | (Some(_), true) => CaseEnd::reported(Status::Passed, ""),
            (None, true) => CaseEnd::reported(Status::Failed, "it succeeded, but has WILL_FAIL"),
            (Some(failure), false) => CaseEnd::reported(Status::Failed, failure),
        })
    }

    fn lists_without_launcher(&self) -> bool {
        true
    }
}

/// CTest ends every line with a bare newline, also the last.
fn as_ctest_reads(output: &[u8]) -> Cow<'_, [u8]> {
    if output.is_empty() || output.ends_with(b"\n") && !output.contains(&b'\r') {
        return output.into();
    }
    let lines = output.strip_suffix(b"\n").unwrap_or(output).split(|byte| *byte == b'\n');
    lines.flat_map(|line| [line.strip_suffix(b"\r").unwrap_or(line), b"\n"]).collect::<Vec<_>>().concat().into()
}

/// Matches in CMake's dialect: over the whole output, with no classes or counts, and `\x` standing for `x`.
fn is_found(expression: &str, output: &[u8]) -> bool {
    let literal = |byte: u8| format!("\\x{byte:02x}");
    let mut translated = String::new();
    let mut bytes = expression.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => translated.extend(bytes.next().map(literal)),
            b'[' => {
                translated.extend(["[", bytes.next_if_eq(&b'^').map_or("", |_| "^")]);
                let mut previous = bytes.next();
                translated.extend(previous.map(literal));
                while let Some(mut byte) = bytes.next_if(|byte| *byte != b']') {
                    // A range starts from whatever came last, even the end of another.
                    if let Some(last) = bytes.next_if(|next| byte == b'-' && *next != b']') {
                        translated.extend([previous.map(literal).unwrap_or_default(), "-".to_owned()]);
                        byte = last;
                    }
                    translated += &literal(byte);
                    previous = Some(byte);
                }
                translated.extend(bytes.next().map(char::from));
            }
            b'^' | b'$' | b'.' | b'*' | b'+' | b'?' | b'|' | b'(' | b')' => translated.push(byte.into()),
            _ => translated += &literal(byte),
        }
    }
    let dialect = syntax::Config::new().unicode(false).utf8(false).dot_matches_new_line(true);
    let regex = Regex::builder().syntax(dialect).configure(Regex::config().utf8_empty(false)).build(&translated);
    regex.is_ok_and(|regex| regex.is_match(output))
}

#[cfg(test)]
mod tests {
    fn is_found(expression: &str, output: &[u8]) -> bool {
        super::is_found(expression, &super::as_ctest_reads(output))
    }

    #[test]
    fn expressions_are_read_as_cmake_reads_them() {
        assert!(is_found("first.*second\n", b"first\nsecond") && !is_found("^second", b"first\nsecond\n"));
        assert!(is_found(r"a{2}\d", b"a{2}d") && !is_found(r"a{2}", b"aa"));
        assert!(is_found(r"^[]a-c\-]+ ", br"]b\ ") && is_found("[^a-z]Error", b"\nError") && !is_found("(", b"("));
    }
}
