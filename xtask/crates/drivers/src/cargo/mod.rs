//! A Cargo package's test binaries.
//!
//! Cargo is asked to run each through this tool, which only notes the command. So the binaries get exactly the
//! environment that cargo gives them, build scripts' variables and the loader's path included.

mod doctests;
mod libtest;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xtask_base::{Area, Environment, Error, IoContext, Result, files, own_program};
use xtask_check::{CaseEnd, Status, last_lines};
use xtask_model::{Driver, DriverEntry, Listing, NativeTest, Process, Setup, Traces, is_case_variable};
use xtask_process::read_output;

use self::doctests::{chooses_targets, has_passed_any, may_have_doctests};
use self::libtest::find_own_text;
use crate::test_output::copy_without;

pub const DESCRIBE_COMMAND: &str = "__describe-test-binary";

/// The id of the one case that runs them all.
const DOCTESTS: &str = "doctests";
const NO_DOCTEST: &str = "rustdoc found no doctest to run";
/// Carries the command of that case through the listing, unless `args` rule doctests out.
const DOCTESTS_VARIABLE: &str = "XTASK_CARGO_DOCTESTS";

/// Texts that every binary with libtest's harness holds.
const HARNESS_SIGNS: [&str; 2] = ["RUST_TEST_THREADS", "exclude-should-panic"];

pub const CARGO: DriverEntry =
    DriverEntry { key: "cargo", own_keys: &[], config_files: &[], read: |_, _| Ok(Arc::new(Cargo)) };

#[derive(Debug)]
struct Cargo;

/// A command as cargo would start it. Each test has one as its detail.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Invocation {
    words: Vec<String>,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    has_harness: bool,
    is_doctests: bool,
}

/// One line of the report.
#[derive(Serialize, Deserialize)]
struct Binary {
    invocation: Invocation,
    /// Each test, and whether it is ignored. A binary without libtest's harness has none.
    tests: Vec<(String, bool)>,
}

#[derive(Deserialize)]
struct Message {
    executable: Option<String>,
    manifest_path: PathBuf,
    target: MessageTarget,
    profile: MessageProfile,
}

#[derive(Deserialize)]
struct MessageProfile {
    test: bool,
}

#[derive(Deserialize)]
struct MessageTarget {
    name: String,
    kind: Vec<String>,
    src_path: PathBuf,
    #[serde(default)]
    doctest: bool,
}

impl MessageTarget {
    /// A package's library and its program often have one name.
    fn label(&self) -> String {
        if self.kind.iter().any(|kind| kind == "bin") { format!("bin/{}", self.name) } else { self.name.clone() }
    }
}

/// Runs in a test binary's place, and adds a line about it to `report`. `args` are the user's, then `--list`.
pub fn describe_test_binary(report: &Path, binary: &Path, args: &[String], environment: &Environment) -> Result<()> {
    let contents = files::map_file(&File::open(binary).cannot("read", binary)?);
    // Asking a binary with a `main` of its own for a list would run its tests.
    let has_harness = contents.is_some_and(|contents| {
        HARNESS_SIGNS.iter().all(|sign| memchr::memmem::find(&contents, sign.as_bytes()).is_some())
    });
    let args = args.split_last().map_or(&[][..], |(_, args)| args);
    let list = |flags: &[&str]| -> Result<Vec<String>> {
        let mut words = vec!["--list", "--format", "terse"];
        words.extend(args.iter().map(String::as_str).chain(flags.iter().copied()));
        let failed = |why| Error::usage(format!("{} cannot list its tests\n{why}", binary.display()));
        let listed = read_output(binary, &words).map_err(failed)?;
        let names = listed.lines().filter_map(|line| line.strip_suffix(": test").or(line.strip_suffix(": benchmark")));
        Ok(names.map(str::to_owned).collect())
    };
    let (mut words, mut tests) = (vec![files::path_text(binary)], Vec::new());
    if has_harness {
        let runs_ignored = args.iter().any(|arg| arg == "--ignored" || arg == "--include-ignored");
        let ignored = HashSet::<String>::from_iter(if runs_ignored { Vec::new() } else { list(&["--ignored"])? });
        tests.extend(list(&[])?.into_iter().map(|name| (name.clone(), ignored.contains(&name))));
    } else {
        words.extend_from_slice(args);
    }
    let mut env = BTreeMap::new();
    for (name, value) in &environment.variables {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        // The rest is the caller's, or belongs to the listing; what a case sets for itself is laid over this.
        if !is_case_variable(name) && !name.starts_with("XTASK_RUN_") && name != "PWD" {
            env.insert(name.to_owned(), value.to_owned());
        }
    }
    let invocation = Invocation { words, cwd: environment.cwd.clone(), env, has_harness, is_doctests: false };
    files::append(report, format!("{}\n", serde_json::json!(Binary { invocation, tests })))
}

impl Driver for Cargo {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let runner = serde_json::json!([own_program()?, DESCRIBE_COMMAND, setup.report.to_string_lossy()]);
        let mut words: Vec<String> =
            ["cargo", "test", "--message-format=json-render-diagnostics", "--config"].map(str::to_owned).into();
        words.push(format!("target.'cfg(all())'.runner={runner}"));
        if !setup.args.iter().any(|arg| arg == "--tests") {
            words.push("--tests".to_owned());
        }
        let first_shared = words.len();
        for subject in &setup.subjects {
            let manifest = setup.folder.join(subject).join("Cargo.toml");
            words.push(if manifest.is_file() {
                format!("--manifest-path={}", manifest.display())
            } else {
                format!("--package={subject}")
            });
        }
        // Should a runner of the user's own take the place of ours, the binaries only list their tests.
        words.extend(setup.args.iter().cloned());
        let doctest_words = [&["cargo", "test", "--doc"].map(str::to_owned), &words[first_shared..]].concat();
        if !setup.args.iter().any(|arg| arg == "--") {
            words.push("--".to_owned());
        }
        words.push("--list".to_owned());
        process.steps = vec![words];
        process.cwd = setup.folder.to_owned();
        if setup.environment().get("CARGO_TARGET_DIR").is_none() {
            process.set_default("CARGO_TARGET_DIR", &files::path_text(&setup.work.path(Area::Cargo)));
        }
        if !chooses_targets(&setup.args) {
            let env = process.env.get_key_value("CARGO_TARGET_DIR").map(|(name, it)| (name.clone(), it.clone()));
            let (cwd, env) = (process.cwd.clone(), BTreeMap::from_iter(env));
            let doctests = Invocation { words: doctest_words, cwd, env, has_harness: false, is_doctests: true };
            process.env.insert(DOCTESTS_VARIABLE.to_owned(), serde_json::json!(doctests).to_string());
        }
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let log = files::read_text(traces.log).unwrap_or_default();
        if traces.code != 0 {
            let errors =
                log.lines().filter(|line| !line.starts_with('{')).skip_while(|line| !line.starts_with("error"));
            return Err(format!("cargo exited with {}\n{}", traces.code, Vec::from_iter(errors.take(12)).join("\n")));
        }
        let messages = Vec::from_iter(log.lines().filter_map(|line| serde_json::from_str::<Message>(line).ok()));
        let tested: HashSet<_> = messages.iter().filter(|it| it.profile.test).map(|it| &it.manifest_path).collect();
        let has_doctests = messages.iter().any(|it| {
            it.target.doctest && tested.contains(&it.manifest_path) && may_have_doctests(&it.target.src_path)
        });
        let messages = messages.into_iter().filter(|message| message.profile.test);
        let targets: HashMap<String, MessageTarget> =
            messages.filter_map(|message| Some((message.executable?, message.target))).collect();
        let Ok(report) = files::read_text(traces.report) else {
            return Err("cargo ran no test binary, or ran it through a `runner` of its configuration".to_owned());
        };
        let (mut tests, mut doctests) = (Vec::new(), None);
        for line in report.lines() {
            let Binary { mut invocation, tests: listed } =
                serde_json::from_str(line).map_err(|error| error.to_string())?;
            doctests = invocation.env.remove(DOCTESTS_VARIABLE);
            let target = targets
                .get(&invocation.words[0])
                .ok_or_else(|| format!("cargo did not say what {} is", invocation.words[0]))?;
            let mut prefix = target.label();
            if targets.values().filter(|other| other.label() == prefix).count() > 1 {
                prefix = format!("{}/{prefix}", invocation.env.get("CARGO_PKG_NAME").map_or("", String::as_str));
            }
            for (name, is_ignored) in listed {
                let mut own = invocation.clone();
                own.words.extend(["--exact", &name, "--include-ignored", "--nocapture", "--quiet"].map(str::to_owned));
                let (id, skip) = (format!("{prefix}::{name}"), is_ignored.then(|| "#[ignore]".to_owned()));
                tests.push(NativeTest { id, skip, detail: serde_json::json!(own), ..NativeTest::default() });
            }
            if !invocation.has_harness {
                tests.push(NativeTest { id: prefix, detail: serde_json::json!(invocation), ..NativeTest::default() });
            }
        }
        if has_doctests && let Some(doctests) = doctests {
            let detail = serde_json::from_str(&doctests).map_err(|error| error.to_string())?;
            tests.push(NativeTest { id: DOCTESTS.to_owned(), detail, ..NativeTest::default() });
        }
        Ok(Listing { tests, ..Listing::default() })
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        let Invocation { words, cwd, mut env, .. } = test.detail();
        // Cargo extends the loader's path. Any other variable that the case sets is the case's.
        let is_cargos = |name: &String| name.ends_with("LIBRARY_PATH") || !process.env.contains_key(name);
        env.retain(|name, value| is_cargos(name) && setup.environment().get(name) != Some(value));
        process.env.extend(env);
        (process.steps, process.cwd) = (vec![words], cwd);
        Ok(())
    }

    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let has_passed = || last_lines(traces.log, 200).iter().any(|line| line.contains("test result: ok. 1 passed;"));
        let ran_no_doctest = || !has_passed_any(&files::read_text(traces.log).unwrap_or_default());
        let Invocation { has_harness, is_doctests, .. } = test.detail();
        Ok(match traces.code {
            0 if is_doctests && ran_no_doctest() => CaseEnd::reported(Status::Skipped, NO_DOCTEST),
            0 if !has_harness || has_passed() => CaseEnd::reported(Status::Passed, ""),
            0 => CaseEnd::reported(Status::Error, "the binary exited without reporting on this test"),
            code => CaseEnd::reported(Status::Failed, format!("the test failed with exit code {code}")),
        })
    }

    fn copy_test_output(&self, test: &NativeTest, log: &Path, copy: &Path) -> Result<bool> {
        let Invocation { words, has_harness, .. } = test.detail();
        let (true, [_, _, name, ..]) = (has_harness, words.as_slice()) else { return Ok(false) };
        copy_without(log, copy, |line| find_own_text(name, line)).cannot("copy the log", log)?;
        Ok(true)
    }

    fn lists_without_launcher(&self) -> bool {
        true
    }

    fn builds_while_listing(&self) -> bool {
        true
    }
}
