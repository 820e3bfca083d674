//! The files of a green project. Its tests are two bystanders, the victim, and the victim's neighbour.

use std::collections::BTreeMap;
use std::path::Path;

use super::draw::{Draw, Gate, Kind, Known, Mode, Site};
use super::prebuilt;
use crate::compare::floats;
use crate::compare_formats::safetensors;
use crate::tools::{python_with_lit, python_with_pytest};

pub type Files = BTreeMap<String, Vec<u8>>;

pub const SUITE: &str = "tests/s.test.toml";
pub const BUNDLE: &str = "kernel.tar.gz";
pub const EXECUTABLE: &str = "tests/subject";
/// The behaviour that the intact code gives the victim.
pub const VICTIM: &str = "tests/data/intact";
pub const FORBIDDEN: &str = "falling back to the CPU";
const TESTS: [&str; 4] = ["bystander", "victim", "neighbour", "latecomer"];

/// Telling CMake that the compiler works spares it most of its time.
pub const KERNEL_CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_FORCED ON)
project(kernel VERSION 1.0 LANGUAGES C)
add_library(kernel MODULE code.c)";

const PROGRAM_CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_FORCED ON)
project(program C)
add_executable(program code.c subject.o)
target_link_libraries(program dl)
enable_testing()
get_filename_component(tests ../tests ABSOLUTE)
file(STRINGS ${tests}/data/tests names)
foreach(name ${names})
  add_test(NAME ${name} COMMAND sh ${tests}/${name}/it.test $<TARGET_FILE:program> WORKING_DIRECTORY ${tests})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()";

const PYTEST_START: &str = "import os, pytest, subject
@pytest.fixture(scope='session', autouse=True)
def device():
    yield
    subject.tear_down()
";

const LIT_CONFIG: &str = "import lit.formats
config.name = 'subject'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()";

/// Runs every test, and prints the results in the format that `cases_from` names. An exit with 2 ends it early, in silence.
const PROGRAM_OF_MANY: &str = r#"
count=0 failures=0 skips=0
for name in bystander victim neighbour latecomer; do
    echo "run $name"
    code=0 count=$((count + 1))
    CODE=intact ./subject $name || code=$?
    case $code in
    0) tap="ok $name" unity=PASS own=ok ;;
    77) tap="ok $name # SKIP" unity=IGNORE own=off skips=$((skips + 1)) ;;
    2) exit 0 ;;
    *) tap="not ok $name" unity=FAIL own=bad failures=$((failures + 1)) ;;
    esac
    [ $code -lt 128 ] || echo "fatal: SIG$(kill -l $code)"
    case $FORMAT in *tap*) echo "$tap" ;; *unity*) echo "t.c:1:$name:$unity" ;; *) echo $own ;; esac
done
printf '1..%s\n%s Tests %s Failures %s Ignored\nend\n' $count $count $failures $skips
exit $failures"#;

/// `vanish` takes the victim away while tests run: its folder, or by a mark that its suite looks for. No file is touched,
/// which `--watch` would take for a save.
/// `pause` holds a run after its last test, if it is asked to.
const FIXTURES: &str = r#"
[fixture.vanish]
cache = true
script = 'if [ -d victim ]; then mv victim ../../vanished; else touch ../../vanished; fi'
teardown = "sh -c 'if [ -d ../../vanished ]; then mv ../../vanished victim; else rm ../../vanished; fi'"

[fixture.pause]
cache = true
run = "true"
teardown = "sh -c '[ ! -e ../../pause ] || mv ../../pause ../../paused; while [ -e ../../paused ]; do sleep 0.02; done'"
"#;

pub fn code_in_c(behaviour: &str) -> String {
    format!("const char *code(void) {{\n    return \"{behaviour}\";\n}}\n")
}

/// All have one size, so that it never gives an edit away.
pub fn behaviour(actions: &str) -> String {
    format!("{:\n<150}", actions.trim_end())
}

pub fn right_output(draw: &Draw) -> String {
    let actions = match draw.gate {
        Gate::ExitCode => "",
        Gate::Log => "say the sum is verified\n",
        Gate::Golden | Gate::Tensors => "write right.npy out.npy\nwrite head.safetensors head.safetensors\n",
        Gate::Budget | Gate::Ratio => "say took 10 ms\n",
    };
    actions.to_owned()
}

pub fn wrong_output(draw: &Draw) -> String {
    match draw.gate {
        Gate::ExitCode => "fail the sum is wrong".to_owned(),
        Gate::Log => "say the sum differs".to_owned(),
        Gate::Golden | Gate::Tensors => right_output(draw).replace("right.npy", "wrong.npy"),
        Gate::Budget | Gate::Ratio => "say took 99 ms".to_owned(),
    }
}

struct Project<'d> {
    draw: &'d Draw,
    files: Files,
    manifest: String,
    /// The keys of its only `[[test]]`.
    keys: String,
    /// Its `[[test.case]]`.
    table: String,
}

/// `outside` is the folder above the project's root.
pub fn green_files(draw: &Draw, outside: &Path) -> Files {
    let manifest = format!("known = 'known'\nexpect.absent = ['{FORBIDDEN}']\ntarget.reference = {{}}\n");
    let uses = if draw.mode == Mode::BusyWatch { "'pause'" } else { "" };
    let keys = format!("name = 'op'\ntargets = ['npu']\ntimeout = '100s'\nuses = [{uses}]\n{}\n", draw.isolation);
    let mut project = Project { draw, files: Files::new(), manifest, keys, table: String::new() };
    project.add_behaviours();
    project.add_kind(outside);
    project.add_gate();
    project.add_site();
    project.add_backends();
    project.file("xtask.toml", project.manifest.clone());
    project.file(SUITE, format!("[[test]]\n{}{}{FIXTURES}", project.keys, project.table));
    project.files
}

impl Project<'_> {
    fn file(&mut self, path: &str, contents: impl Into<Vec<u8>>) {
        self.files.insert(path.to_owned(), contents.into());
    }

    fn key(&mut self, line: &str) {
        self.keys += &format!("{line}\n");
    }

    fn add_behaviours(&mut self) {
        const FAILS: &str = "fail no kernel for this operator";
        const CRASHES: &str = "signal 6";
        let (victims_end, neighbours_end) = match self.draw.known {
            Known::Nothing => ("", ""),
            Known::NeighbourFails => ("", FAILS),
            Known::NeighbourCrashes => ("", CRASHES),
            Known::VictimFails => (FAILS, ""),
            Known::VictimCrashes => (CRASHES, ""),
        };
        let ends = [("bystander", ""), ("intact", victims_end), ("neighbour", neighbours_end), ("latecomer", "")];
        for (name, end) in ends {
            self.file(&format!("tests/data/{name}"), behaviour(&(right_output(self.draw) + end)));
        }
        self.file("tests/data/miscalculates", wrong_output(self.draw));
        for hook in ["set_up", "each", "tear_down"] {
            self.file(&format!("tests/data/{hook}"), "");
        }
        self.file("tests/data/tests", TESTS.join("\n"));
    }

    fn add_kind(&mut self, outside: &Path) {
        let rows = format!("params.name = {TESTS:?}\nexpect.skip_exit = 77");
        let vanished = outside.join("vanished").display().to_string();
        match self.draw.kind {
            Kind::Run => {
                self.file(EXECUTABLE, prebuilt::PROGRAM.clone());
                self.key(&format!("run = './subject %{{param.name}}'\nenv.CODE = 'intact'\n{rows}"));
            }
            Kind::Script => {
                self.file(EXECUTABLE, prebuilt::PROGRAM.clone());
                self.key(&format!("script = '''CODE=intact ./subject \"$XTASK_PARAM_NAME\"'''\n{rows}"));
            }
            Kind::Found => {
                self.file(EXECUTABLE, prebuilt::PROGRAM.clone());
                let format = self.draw.isolation.rsplit(' ').next().unwrap().trim_matches('\'');
                self.key(&format!("env.FORMAT = '{format}'\nscript = '''{PROGRAM_OF_MANY}'''"));
            }
            Kind::Program => self.key(&format!("run = '%{{exe.program:program}} %{{param.name}}'\n{rows}")),
            Kind::Pytest => {
                let mut tests = PYTEST_START.to_owned();
                for name in TESTS {
                    tests += &format!("def test_{name}_verified(): subject.run_test('{name}', 'intact')\n");
                }
                tests += &format!("if os.path.exists('{vanished}'): del test_victim_verified\n");
                self.file("tests/test_subject.py", tests);
                self.file("tests/subject.py", include_str!("subject.py"));
                // With it pytest prints each test's name, which has the word that the log must have.
                self.file("tests/pytest.ini", "[pytest]\nlog_cli = true");
                self.key(&format!("pytest = 'test_subject.py'\npython = '{}'", python_with_pytest()));
                self.key("env.PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1'\nenv.PYTHONPATH = '.'");
            }
            Kind::Gtest => {
                self.file(EXECUTABLE, prebuilt::GTEST.clone());
                self.key(&format!("gtest = './subject'\nenv.CODE = 'intact'\nenv.VANISHED = '{vanished}'"));
            }
            Kind::Ctest => {
                for name in TESTS {
                    self.file(&format!("tests/{name}/it.test"), format!("exec \"$1\" {name}"));
                }
                self.key("ctest = 'program'");
            }
            Kind::Lit => {
                for name in TESTS {
                    let command = format!("RUN: cd '%S/..' && env CODE=intact ./subject {name}\n");
                    self.file(&format!("tests/{name}/it.test"), command);
                }
                self.file("tests/lit.cfg", LIT_CONFIG);
                self.file(EXECUTABLE, prebuilt::PROGRAM.clone());
                self.key(&format!("lit = '.'\npython = '{}'", python_with_lit()));
                self.key("expect.skip_matches = 'no device here'");
            }
        }
    }

    fn add_gate(&mut self) {
        let gate = match self.draw.gate {
            Gate::ExitCode => "",
            Gate::Log => "expect.contains = 'verified'",
            Gate::Golden => "compare = { golden = 'golden', max_mismatch = 0.3 }",
            Gate::Tensors => "compare = { against = 'reference', max_mismatch = 0.3 }",
            Gate::Budget => "metrics.ms = { regex = 'took ([0-9.]+)', max = 20 }",
            Gate::Ratio => "metrics.ms = { regex = 'took ([0-9.]+)', against = 'reference', max_ratio = 2 }",
        };
        if self.draw.kind == Kind::Found {
            self.table = format!("[[test.case]]\nmatch = '*'\n{gate}\n");
        } else {
            self.key(gate);
        }
        if self.draw.compares_tensors() {
            let head = safetensors(r#"{"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#, &[7]);
            self.key("env.OUT = '%{tmp}'");
            self.file("tests/data/right.npy", floats(&[2.0; 4]));
            self.file("tests/data/wrong.npy", floats(&[2.0, 2.0, 3.0, 3.0]));
            self.file("tests/data/stray_nan.npy", floats(&[2.0, 2.0, 2.0, f32::NAN]));
            self.file("tests/data/head.safetensors", head.clone());
            self.file("tests/golden/out.npy", floats(&[2.0; 4]));
            self.file("tests/golden/head.safetensors", head);
        }
    }

    fn add_site(&mut self) {
        if self.draw.declares_inputs {
            self.key("inputs = 'data/*'");
        }
        let path = match self.draw.site {
            Site::Host => return self.manifest.push_str("target.npu = {}\n"),
            Site::BashBoard => Path::new("/usr/bin:/bin"),
            Site::DashBoard => &prebuilt::DASH_BOARD,
            Site::BusyboxBoard => &prebuilt::BUSYBOX_BOARD,
        };
        let connect = format!("['env', '-i', 'PATH={}']", path.display());
        self.manifest += &format!("pool.boards = {{ slots = ['board'], dir = '../board', connect = {connect} }}\n");
        self.manifest += "target.npu.pool = 'boards'\n";
        if !self.draw.declares_inputs {
            self.manifest += "target.npu.push = 'tests/data/*'\n";
        }
    }

    fn add_backends(&mut self) {
        if self.draw.builds_program() {
            self.manifest += "backend.program.source = 'program'\n";
            self.file("program/CMakeLists.txt", PROGRAM_CMAKE);
            self.file("program/code.c", code_in_c("intact"));
            self.file("program/subject.o", prebuilt::OBJECT.clone());
        }
        if self.draw.has_kernel {
            self.manifest += "backend.kernel.source = 'kernel'\n";
            self.file("kernel/CMakeLists.txt", KERNEL_CMAKE);
            self.file("kernel/code.c", code_in_c("intact"));
            self.key("env.KERNEL = '%{lib.kernel:kernel}'");
        }
        if self.draw.mode == Mode::Bundle {
            self.file(BUNDLE, prebuilt::INTACT_BUNDLE.clone());
        }
    }
}
