//! Generated CTest projects get the same verdicts, and see the same variables, under `ctest` and under us.
//!
//! A seed is a subfolder of about ten tests. `XTASK_TEST_SEEDS` says how many there are.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::process::Command;

use fastrand::Rng;

use crate::sandbox::{Outcome, Sandbox};
use crate::tools::{path_with_cmake, program};

const DEFAULT_SEEDS: u64 = 60;
/// CTest's time to read a project grows with the square of its tests.
const SEEDS_PER_PROJECT: u64 = 30;

const INHERITED: [(&str, &str); 3] = [("A", "outer"), ("B", ""), ("CTEST_RESOURCE_GROUP_COUNT", "9")];
const PRINT_VARIABLES: &str =
    r#"echo "${A-unset}|${B-unset}|${C-unset}|$CMAKE_CONFIG_TYPE|${CTEST_RESOURCE_GROUP_COUNT-unset}|$(pwd -P)""#;
/// Each project is run with one of these.
const FLAGS: [&str; 6] = ["", "-LE slow", "-C Debug", "-E t3 -FS f0", "-R t[4-9] -FC f1", "-L quick -FA f0"];

const NAME_ENDS: [&str; 12] = ["", "", "", "", " x", "[a]", "::b", "é", "#2", "*?", "\"q'", "/$d"];
const OUTPUT_PIECES: [&str; 16] = [
    "a",
    "a",
    "b",
    "b",
    "ab",
    "c",
    " ",
    "-",
    "]",
    "é",
    "\\n",
    "\\r\\n",
    "\\r",
    "\\0",
    "\\377",
    "<CTestLabel>b</CTestLabel>",
];
const REGEX_PIECES: [&str; 32] = [
    "a", "a", "a", "b", "b", "c", ".", ".*", "*", "+", "?", "|", "^", "$", "(", ")", "(a|b)", "(a*)", "()", "[ab]",
    "[^a]", "[a-c]", "[c-a]", "[]a]", "[a-]", "[", "\\.", "\\b", "{1}", "\n", "é", "Label",
];
const MODIFICATIONS: [&str; 9] = [
    "set:x",
    "unset:",
    "reset:",
    "string_append:s",
    "string_prepend:p",
    "path_list_append:/a",
    "path_list_prepend:/p",
    "cmake_list_append:l",
    "cmake_list_prepend:",
];

type Exceptions = HashMap<String, &'static str>;

/// Writes one seed's `CMakeLists.txt`. Tests leave their traces in `${STATE}`, which is emptied between the two runs.
struct Generator {
    random: Rng,
    seed: u64,
    text: String,
    names: Vec<String>,
    /// The tests whose status is not the one that CTest prints, by name.
    exceptions: Exceptions,
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$"))
}

impl Generator {
    fn generate(seed: u64) -> Generator {
        let random = Rng::with_seed(seed);
        let mut generator =
            Generator { random, seed, text: String::new(), names: Vec::new(), exceptions: Exceptions::new() };
        for index in 0..generator.random.usize(6..12) {
            let name = format!("s{seed}t{index}{}", generator.pick(&NAME_ENDS));
            generator.add_any_test(&name, index);
            generator.names.push(name);
        }
        if generator.one_in(3) {
            generator.add_built_program();
        }
        if generator.one_in(2) {
            let program = generator.pick(&["true", "false"]);
            generator.add_test(&format!("twin{}", seed / 3), program);
        }
        generator
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn several(&mut self, choices: &[&'static str], count: Range<usize>) -> String {
        (0..self.random.usize(count)).map(|_| self.pick(choices)).collect()
    }

    fn add_test(&mut self, name: &str, command: &str) {
        self.text += &format!("add_test(NAME {} COMMAND {command})\n", quoted(name));
    }

    fn set(&mut self, name: &str, property: &str, value: &str) {
        self.text += &format!("set_tests_properties({} PROPERTIES {property} {})\n", quoted(name), quoted(value));
    }

    /// Once in `odds` times, sets the property to one of `values`.
    fn maybe_set(&mut self, odds: u32, name: &str, property: &str, values: &[&'static str]) {
        if self.one_in(odds) {
            let value = self.pick(values);
            self.set(name, property, value);
        }
    }

    fn add_any_test(&mut self, name: &str, index: usize) {
        match self.random.u32(..60) {
            0 => self.add_test(name, "surely-absent"),
            1 => self.add_test(name, "${CMAKE_SOURCE_DIR}/not-executable"),
            2 => self.add_test(name, "${CMAKE_SOURCE_DIR}/no-interpreter"),
            3 | 4 => self.add_test(name, "${CMAKE_SOURCE_DIR}/bare-script \"\" 3"),
            5 => {
                self.add_test(name, "sleep 600");
                self.set(name, "TIMEOUT", "0.05");
            }
            6 | 7 => {
                let command = self.pick(&["sh -c surely-absent", "${CMAKE_COMMAND} -E env surely-absent"]);
                self.add_test(name, command);
                // CTest may pass a test whose shell or launcher finds no program.
                self.exceptions.insert(name.to_owned(), "error");
                // It has no part in a fixture, which would pass the difference on to other tests.
                return self.add_verdict_properties(name);
            }
            _ => {
                let script = self.script();
                self.add_test(name, &format!("sh -c {} ${{STATE}}/s{}t{index}", quoted(&script), self.seed));
            }
        }
        self.add_verdict_properties(name);
        self.add_start_properties(name);
        self.add_order_properties(name, index);
    }

    fn script(&mut self) -> String {
        let output = self.several(&OUTPUT_PIECES, 0..8);
        let stream = self.pick(&["", "", " >&2"]);
        let end = match self.random.u32(..20) {
            0 => self.pick(&["kill -SEGV $$", "kill -ABRT $$", "kill -TERM $$", "kill -KILL $$"]),
            1..8 => self.pick(&["exit 1", "exit 77", "exit 127", "exit 139", "exit 255"]),
            _ => "exit 0",
        };
        format!("ulimit -c 0\n{PRINT_VARIABLES} > \"$0\"\nprintf -- '{output}'{stream}\n{end}")
    }

    fn add_verdict_properties(&mut self, name: &str) {
        for (odds, kind) in [(3, "PASS"), (4, "FAIL"), (6, "SKIP")] {
            if self.one_in(odds) {
                let expressions: Vec<_> =
                    (0..self.random.u32(1..3)).map(|_| self.several(&REGEX_PIECES, 1..5)).collect();
                self.set(name, &format!("{kind}_REGULAR_EXPRESSION"), &expressions.join(";"));
            }
        }
        self.maybe_set(5, name, "WILL_FAIL", &["ON", "ON", "yes", "OFF"]);
        self.maybe_set(6, name, "SKIP_RETURN_CODE", &["77", "77", "0", "1", "300"]);
        self.maybe_set(2, name, "LABELS", &["quick", "slow", "quick;slow"]);
    }

    fn add_start_properties(&mut self, name: &str) {
        if self.one_in(20) {
            self.set(name, "DISABLED", "ON");
            // If it could not have started either, CTest prints "Not Run", but does not count it as failed.
            self.exceptions.insert(name.to_owned(), "skipped");
        }
        self.maybe_set(15, name, "REQUIRED_FILES", &["CTestTestfile.cmake", "/bin/sh;absent"]);
        self.maybe_set(15, name, "WORKING_DIRECTORY", &["/", ".", "CMakeFiles", "absent", ""]);
        self.maybe_set(60, name, "TIMEOUT_SIGNAL_NAME", &["SIGTERM", "SIGKILL"]);
        self.maybe_set(60, name, "TIMEOUT_SIGNAL_GRACE_PERIOD", &["0.1", "0", "61"]);
        if self.one_in(3) {
            let entries = self.several(&["A=1;", "A;", "B=x=y;", "B;", "C=;", "C=a b;"], 1..4);
            self.set(name, "ENVIRONMENT", &entries);
        }
        if self.one_in(3) {
            let mut entries = String::new();
            for _ in 0..self.random.u32(1..5) {
                let change = if self.one_in(40) { self.pick(&["set", "add:x"]) } else { self.pick(&MODIFICATIONS) };
                entries += &format!("{}={change};", self.pick(&["A", "B", "C"]));
            }
            self.set(name, "ENVIRONMENT_MODIFICATION", &entries);
        }
    }

    /// Every test waits only for earlier ones, so that there is no cycle.
    fn add_order_properties(&mut self, name: &str, index: usize) {
        let parts: &[&str] = match index {
            0 => &["SETUP f0"],
            1 => &["SETUP f0", "SETUP f1"],
            2 => &["REQUIRED f0", "SETUP f1"],
            3..7 => &["REQUIRED f0", "REQUIRED f1"],
            _ => &["CLEANUP f0", "CLEANUP f1"],
        };
        for part in parts {
            let (role, fixture) = part.split_once(' ').unwrap();
            if self.one_in(4) {
                self.set(name, &format!("FIXTURES_{role}"), &format!("s{}{fixture}", self.seed));
            }
        }
        if index > 0 && self.one_in(5) {
            let earlier = self.names[self.random.usize(..index)].clone();
            self.set(name, "DEPENDS", &format!("{earlier};absent"));
        }
        self.maybe_set(10, name, "RESOURCE_LOCK", &["gpu", "gpu;disk"]);
        self.maybe_set(20, name, "PROCESSORS", &["2", "0"]);
        self.maybe_set(20, name, "COST", &["3"]);
        self.maybe_set(60, name, "RUN_SERIAL", &["ON"]);
    }

    /// One test makes the program that another runs.
    fn add_built_program(&mut self) {
        let seed = self.seed;
        let (maker, user) = (format!("s{seed}make"), format!("s{seed}t9use"));
        let source = self.pick(&["record-arguments", "record-arguments", "bare-script", "not-executable"]);
        self.add_test(&maker, &format!("cp ${{CMAKE_SOURCE_DIR}}/{source} ${{STATE}}/p{seed}"));
        let arguments = self.several(&["\"\" ", "\"a b\" ", "\"x\\\" \\\"y\" ", "\"l\nm\" ", "[[${c}]] ", "0 "], 0..4);
        if self.one_in(2) {
            self.add_test(&user, &format!("${{STATE}}/p{seed} {arguments}"));
        } else {
            self.add_test(&user, &format!("p{seed} {arguments} WORKING_DIRECTORY ${{STATE}}"));
        }
        self.set(&maker, "FIXTURES_SETUP", &format!("s{seed}built"));
        self.set(&user, "FIXTURES_REQUIRED", &format!("s{seed}built"));
        self.add_verdict_properties(&user);
    }
}

fn write_project(seeds: Range<u64>) -> (Sandbox, Exceptions) {
    let sandbox = Sandbox::project("backend.p.source = 'p'", "[[test]]\nname = 'c'\nctest = 'p'");
    let mut top = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n".to_owned();
    top += "get_filename_component(STATE ../state ABSOLUTE)\n";
    let mut exceptions = Exceptions::new();
    for seed in seeds {
        let generated = Generator::generate(seed);
        sandbox.write(&format!("p/s{seed}/CMakeLists.txt"), generated.text);
        top += &format!("add_subdirectory(s{seed})\n");
        exceptions.extend(generated.exceptions);
    }
    sandbox.write("p/CMakeLists.txt", top).write("p/not-executable", "#!/bin/sh\n");
    sandbox.write_script("p/record-arguments", r#"printf '<%s>' "$@" > "$0.arguments""#);
    let script = r#"echo 'echo ab; test $# = 2' > bare-script; echo '#!/absent' > no-interpreter; chmod +x bare* no-*"#;
    Outcome::of(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("p"))).exits(0);
    fs::create_dir(sandbox.path("state")).unwrap();
    (sandbox, exceptions)
}

/// Empties the folder, and returns what was in it.
fn take_state(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let mut state = BTreeMap::new();
    for entry in fs::read_dir(sandbox.path("state")).unwrap() {
        let path = entry.unwrap().path();
        state.insert(path.file_name().unwrap().display().to_string(), fs::read_to_string(&path).unwrap());
        fs::remove_file(path).unwrap();
    }
    state
}

/// Each test's name and our word for its verdict, in written order, from lines such as `1/9 Test #4: a ...***Failed`.
fn read_verdicts(output: &str) -> Vec<(String, &'static str)> {
    const VERDICTS: [(&str, &str); 7] = [
        ("   Passed", "passed"),
        ("***Skipped", "skipped"),
        ("***Not Run (Disabled)", "skipped"),
        ("***Not Run", "error"),
        ("***Failed", "failed"),
        ("***Timeout", "timeout"),
        ("***Exception", "crashed"),
    ];
    let mut verdicts = BTreeMap::new();
    for line in output.lines() {
        let Some((_, rest)) = line.split_once(" Test ") else { continue };
        let Some((number, rest)) = rest.trim_start().strip_prefix('#').and_then(|it| it.split_once(": ")) else {
            continue;
        };
        let (name, result) = rest.split_once(" ..").unwrap();
        let known = VERDICTS.iter().find(|(word, _)| result.contains(word));
        // Signals that CTest has no word of its own for.
        let verdict = known.map_or("crashed", |(_, verdict)| verdict);
        verdicts.insert(number.parse::<usize>().unwrap(), (name.to_owned(), verdict));
    }
    verdicts.into_values().collect()
}

/// Returns how many tests had each status.
fn compare(seeds: Range<u64>, flags: &str) -> BTreeMap<&'static str, usize> {
    let (sandbox, exceptions) = write_project(seeds.clone());
    let path = path_with_cmake();
    let variables = [&INHERITED[..], &[("PATH", &path)]].concat();
    let ours = sandbox.run_with(&format!("test --json -j4 -- {flags}"), &variables);
    let our_state = take_state(&sandbox);

    let mut ctest = Command::new(program("ctest"));
    ctest.arg("-j4").args(flags.split_whitespace()).envs(variables);
    let output = ctest.current_dir(sandbox.path("target/xtask/backends/debug/p/build")).output().unwrap();
    let theirs = read_verdicts(&String::from_utf8_lossy(&output.stdout));

    let cases = ours.cases();
    assert_eq!(cases.len(), theirs.len(), "seeds {seeds:?}, flags `{flags}`\n{}", ours.stderr);
    let mut counts = BTreeMap::new();
    for (case, (name, verdict)) in cases.iter().zip(theirs) {
        let expected = exceptions.get(&name).copied().unwrap_or(verdict);
        assert!(case["id"].as_str().unwrap().starts_with(&format!("tests/s::c::{name}")), "{name} is not {case}");
        assert_eq!(case["status"], expected, "flags `{flags}`: {case}");
        *counts.entry(expected).or_default() += 1;
    }
    let their_state = take_state(&sandbox);
    for name in our_state.keys().chain(their_state.keys()) {
        assert_eq!(our_state.get(name), their_state.get(name), "what {name} saw, with flags `{flags}`");
    }
    counts
}

#[test]
fn generated_projects_get_ctests_verdicts() {
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().expect("a number"));
    let mut totals: BTreeMap<&str, usize> = BTreeMap::new();
    for (first, flags) in (0..seeds).step_by(SEEDS_PER_PROJECT as usize).zip(FLAGS.iter().cycle()) {
        for (status, count) in compare(first..seeds.min(first + SEEDS_PER_PROJECT), flags) {
            *totals.entry(status).or_default() += count;
        }
    }
    println!("{seeds} seeds agree: {totals:?}");
    assert!(seeds < DEFAULT_SEEDS || totals.len() == 6, "some status never came up: {totals:?}");
}
