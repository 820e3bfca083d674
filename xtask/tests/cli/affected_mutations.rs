//! Edits generated projects at random. `--affected` must select every case that a full run then fails.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;

use crate::coverage::{CLANG, run_with};
use crate::sandbox::Sandbox;

const EDITS_FOR_EACH_SEED: usize = 25;
const CASES: usize = 12;
/// Of each kind of thing in a project.
const EACH: usize = 3;

/// What an edit can change. All but the last three are numbers in the code.
const KINDS: [&str; 16] = [
    "body",
    "library body",
    "test body",
    "inline function",
    "template",
    "constexpr function",
    "macro",
    "table",
    "table in a file of its own",
    "static initialiser",
    "thrower",
    "CMake flag",
    "virtual override",
    "overload",
    "strong definition",
    "comment",
];

struct Project {
    /// Decides what calls what.
    seed: u64,
    /// By kind and number. An override, an overload or a definition is there if its value is odd.
    values: BTreeMap<(&'static str, usize), u32>,
}

impl Project {
    fn files(&self) -> BTreeMap<&'static str, String> {
        let mut random = Rng::with_seed(self.seed);
        let mut files = BTreeMap::<&str, String>::new();
        let mut add = |file: &'static str, text: String| writeln!(files.entry(file).or_default(), "{text}").unwrap();
        let value =
            |kind: &'static str, number: usize| self.values.get(&(kind, number)).copied().unwrap_or(number as u32);
        for file in ["core.cpp", "data.cpp", "shared.cpp", "a.cpp", "b.cpp"] {
            add(file, format!("{}#include \"ops.h\"", "// Moved.\n\n".repeat(value("comment", 0) as usize)));
        }
        let mut terms = vec!["x".to_owned()];
        for n in 0..EACH {
            let mut pick =
                |terms: &[String]| format!("{} + {}", random.choice(terms).unwrap(), random.choice(terms).unwrap());
            let function = |head: String, body: String| format!("{head} {{\n    return {body};\n}}");
            add("ops.h", format!("#define M{n}(x) ((x) + {})", value("macro", n)));
            add("ops.h", function(format!("constexpr int k{n}()"), value("constexpr function", n).to_string()));
            add("ops.h", format!("constexpr int K{n} = k{n}();\nextern const int DATA{n}[];\nextern int g{n};"));
            add("ops.h", function(format!("inline int i{n}(int x)"), format!("x + {}", value("inline function", n))));
            add("ops.h", function(format!("template <class T>\nT t{n}(T x)"), format!("x + {}", value("template", n))));
            add("ops.h", function(format!("inline int o{n}(long x)"), "x + 1".to_owned()));
            if value("overload", n) % 2 == 1 {
                add("ops.h", function(format!("inline int o{n}(int x)"), "x + 2".to_owned()));
            }
            add("ops.h", format!("struct Base{n} {{\n{}\n}};", function("virtual int v()".to_owned(), "1".to_owned())));
            let own = function("int v() override".to_owned(), "2".to_owned());
            let own = if value("virtual override", n) % 2 == 1 { own } else { String::new() };
            add("ops.h", format!("struct Derived{n} : Base{n} {{\n{own}\n}};"));
            add("ops.h", format!("int f{n}(int x), s{n}(int x), w{n}(int x), table{n}(int x), catches{n}(int x);"));
            add("data.cpp", format!("const int DATA{n}[] = {{0, {}}};", value("table in a file of its own", n)));
            add("core.cpp", format!("static const int TABLE{n}[] = {{0, {}}};", value("table", n)));
            add("core.cpp", function(format!("int table{n}(int x)"), format!("x + TABLE{n}[1]")));
            add("core.cpp", function(format!("static int start{n}()"), value("static initialiser", n).to_string()));
            add("core.cpp", format!("int g{n} = start{n}();"));
            add("core.cpp", function(format!("__attribute__((weak)) int w{n}(int x)"), "x + 1".to_owned()));
            if value("strong definition", n) % 2 == 1 {
                add("a.cpp", function(format!("int w{n}(int x)"), "x + 2".to_owned()));
            }
            add("core.cpp", format!("static void raise{n}(int x) {{\n    if (x >= 0) throw x;\n}}"));
            let thrower = format!("raise{n}({});\n    if (x) {{\n        x++;\n    }}", value("thrower", n));
            add("core.cpp", format!("static void passes{n}(int x) {{\n    {thrower}\n}}"));
            let catcher = format!("try {{ passes{n}(x); }} catch (int thrown) {{ x += thrown; }}\n    return x;");
            add("core.cpp", format!("int catches{n}(int x) {{\n    {catcher}\n}}"));
            add("shared.cpp", function(format!("int s{n}(int x)"), format!("i{n}(x) + {}", value("library body", n))));
            let new_terms = "M#(x) K# DATA#[1] g# i#(x) t#(x) (int)t#(0.5) o#(x) Derived#().v() s#(x) w#(x) table#(x) catches#(x) F#";
            terms.extend(new_terms.split(' ').map(|term| term.replace('#', &n.to_string())));
            add("core.cpp", function(format!("int f{n}(int x)"), format!("{} + {}", pick(&terms), value("body", n))));
            terms.extend(vec![format!("f{n}(x)"); 2]);
            add("flags.cmake", format!("add_compile_definitions(F{n}={})", value("CMake flag", n)));
        }
        for (file, first) in [("a.cpp", 0), ("b.cpp", CASES / 2)] {
            let numbers = first..first + CASES / 2;
            for n in numbers.clone() {
                let sum = Vec::from_iter((0..3).map(|_| random.choice(&terms).unwrap().as_str())).join(" + ");
                add(file, format!("static int case{n}(int x) {{\n    return {sum} + {};\n}}", value("test body", n)));
            }
            let calls: String = numbers.map(|n| format!("n == {n} ? case{n}(n) : ")).collect();
            add(file, "extern \"C\" int printf(const char *, ...), atoi(const char *);".to_owned());
            add(
                file,
                format!(
                    "int main(int, char **words) {{\n    int n = atoi(words[1]);\n    printf(\"=%d=\", {calls}0);\n}}"
                ),
            );
        }
        files
    }

    fn write(&self, sandbox: &Sandbox) {
        for (name, text) in self.files() {
            if !sandbox.path(name).exists() || sandbox.read(name) != text {
                sandbox.write(name, text);
            }
        }
    }
}

const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(ops CXX)
include(flags.cmake)
add_library(shared SHARED shared.cpp)
add_library(core STATIC core.cpp data.cpp)
target_link_libraries(core shared)
foreach(name a b)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} core)
endforeach()
";

/// With `inputs`, so that an edit of the CMake files has to be seen in the build.
fn suite(outputs: &[String]) -> String {
    let mut suite = String::new();
    for n in 0..CASES {
        let (program, output) = (if n < CASES / 2 { "a" } else { "b" }, outputs.get(n).map_or("=", String::as_str));
        writeln!(
            suite,
            "[[test]]\nname = 'c{n}'\nrun = '%{{exe.{program}}} {n}'\ninputs = []\nexpect.contains = '{output}'"
        )
        .unwrap();
    }
    suite
}

/// Returns how many cases failed, and how many were selected.
fn try_edits(seed: u64, compilers: &[(&str, &str)]) -> (usize, usize) {
    let (sandbox, mut random) = (Sandbox::project("backend.ops.source = '.'", &suite(&[])), Rng::with_seed(seed));
    let run = |line: &str| run_with(&sandbox, line, compilers);
    let mut project = Project { seed, values: BTreeMap::new() };
    project.write(sandbox.write("CMakeLists.txt", CMAKE));
    let first = run("test --json");
    let outputs = Vec::from_iter((0..CASES).map(|n| first.exits(0).log(&format!("c{n}"))));
    sandbox.write("tests/s.test.toml", suite(&outputs));
    run("test --coverage").exits(0);
    // Under Clang, those that throw.
    let always = BTreeSet::from_iter(run("list --affected --json").exits(0).ids());
    assert!(always.is_empty() || compilers == CLANG, "seed {seed}: {always:?}");
    let (mut failures, mut selections) = (0, 0);
    for round in 0..EDITS_FOR_EACH_SEED {
        // Now and then an edit is made on top of the one before.
        if random.u8(..5) > 0 {
            project.values.clear();
        }
        let kind = KINDS[(round + seed as usize * EDITS_FOR_EACH_SEED) % KINDS.len()];
        let number = if kind == "comment" { 0 } else { random.usize(..if kind == "test body" { CASES } else { EACH }) };
        *project.values.entry((kind, number)).or_insert(number as u32) += 1;
        project.write(&sandbox);
        let selected = BTreeSet::from_iter(run("list --affected --json").exits(0).ids());
        let full = run("test --json").cases();
        assert_eq!(full.len(), CASES);
        for case in full.iter().filter(|case| case["status"] != "passed") {
            let id = case["id"].as_str().unwrap().trim_start_matches("tests/s::");
            assert!(selected.contains(id), "seed {seed} missed {id} after {:?}", project.values);
            failures += 1;
        }
        match (project.values.len(), kind) {
            (1, "comment") => assert_eq!(selected, always, "seed {seed}"),
            (1, "test body") => assert_eq!(selected, &always | &BTreeSet::from([format!("c{number}")]), "seed {seed}"),
            _ => {}
        }
        selections += selected.len();
    }
    (failures, selections)
}

fn try_seeds(first: u64, compilers: &[(&str, &str)]) {
    let count = std::env::var("XTASK_TEST_SEEDS").map_or(1, |text| text.parse().unwrap());
    let (failures, selections): (Vec<_>, Vec<_>) =
        (first..first + count).map(|seed| try_edits(seed, compilers)).unzip();
    let (failed, selected) = (failures.iter().sum::<usize>(), selections.iter().sum::<usize>());
    assert!(
        failed > 0 && selected < count as usize * EDITS_FOR_EACH_SEED * CASES,
        "{failed} failed, {selected} selected"
    );
}

#[test]
fn no_failing_case_is_missed() {
    try_seeds(0, &[]);
}

#[test]
#[ignore = "needs clang-19"]
fn no_failing_case_is_missed_under_clang() {
    try_seeds(1000, &CLANG);
}
