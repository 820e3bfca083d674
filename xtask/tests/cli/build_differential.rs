//! Generated edits to generated projects, against `cmake --build` on a twin tree.
//!
//! `XTASK_TEST_SEEDS` sets the number of seeds. Each is two edits, made under both Ninja and Make.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::build::{C_PROJECT, build, statuses};
use crate::sandbox::{Outcome, Sandbox};
use crate::tools;

const DEFAULT_SEEDS: u64 = 4;
/// Configuring is the slow part, so seeds share a project.
const SEEDS_PER_PROJECT: u64 = 10;
const OUR_PROGRAM: &str = "target/xtask/backends/debug/a/build/say";

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
    }
}

/// One way for a number to reach the program, as the variable `v@`. `@` stands for its place, and `%` for the number.
struct Route {
    cmake: &'static str,
    /// The file that holds the number, and its text.
    edited: (&'static str, &'static str),
    /// The text of `a/p@.c`.
    source: &'static str,
    /// Whether the file can be added and removed.
    is_optional: bool,
}

const fn route(cmake: &'static str, edited: (&'static str, &'static str), source: &'static str) -> Route {
    Route { cmake, edited, source, is_optional: false }
}

const DEFINE: &str = "#define V %\n";
const FROM_HEADER: &str = "#include \"g@.h\"\nint v@ = V;\n";
const ROUTES: [Route; 10] = [
    route("target_sources(say PRIVATE s@.c)", ("a/s@.c", "int v@ = %;\n"), ""),
    route("", ("inc/g@.h", DEFINE), FROM_HEADER),
    route("add_library(l@ STATIC ../l@.c)\ntarget_link_libraries(say l@)", ("l@.c", "int v@ = %;\n"), ""),
    route("configure_file(g@.in g@.h)", ("a/g@.in", DEFINE), FROM_HEADER),
    route(
        "include(../f@.cmake)",
        ("f@.cmake", "set_source_files_properties(p@.c PROPERTIES COMPILE_DEFINITIONS V=%)\n"),
        "int v@ = V;\n",
    ),
    route(
        "add_custom_command(OUTPUT g@.h COMMAND cp ${CMAKE_SOURCE_DIR}/g@.txt g@.h DEPENDS g@.txt VERBATIM)\n\
         target_sources(say PRIVATE g@.h)",
        ("a/g@.txt", DEFINE),
        FROM_HEADER,
    ),
    route(
        "add_custom_target(t@ sh -c \"cmp -s \\\"$0/g@.txt\\\" g@.h || cp \\\"$0/g@.txt\\\" g@.h\" \
         ${CMAKE_SOURCE_DIR}/.. BYPRODUCTS g@.h VERBATIM)\nadd_dependencies(say t@)",
        ("g@.txt", DEFINE),
        FROM_HEADER,
    ),
    route(
        "include(ExternalProject)\nExternalProject_Add(e@ SOURCE_DIR ${CMAKE_SOURCE_DIR}/../e@ BINARY_DIR ${CMAKE_BINARY_DIR} \
         CONFIGURE_COMMAND \"\" INSTALL_COMMAND \"\" BUILD_ALWAYS ON BUILD_BYPRODUCTS g@.h \
         BUILD_COMMAND sh -c \"cmp -s \\\"$0/g.txt\\\" g@.h || cp \\\"$0/g.txt\\\" g@.h\" <SOURCE_DIR>)\n\
         add_dependencies(say e@)",
        ("e@/g.txt", DEFINE),
        FROM_HEADER,
    ),
    route(
        "set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS n@.txt)\nfile(READ n@.txt n)\n\
         file(CONFIGURE OUTPUT g@.h CONTENT \"#define V ${n}\\n\")",
        ("a/n@.txt", "%"),
        FROM_HEADER,
    ),
    Route {
        cmake: "file(GLOB found CONFIGURE_DEPENDS ../ops@/*.c)\ntarget_sources(say PRIVATE ${found})",
        edited: ("ops@/op.c", "int v@ = %;\n"),
        source: "__attribute__((weak)) int v@;\n",
        is_optional: true,
    },
];

struct Project {
    sandbox: Sandbox,
    generator: &'static str,
    routes: Vec<&'static Route>,
    /// What the program should print.
    numbers: Vec<usize>,
    /// All edits so far, for a failure's message.
    history: Vec<String>,
}

impl Project {
    fn generate(random: &mut Random, generator: &'static str) -> Project {
        let routes: Vec<&Route> = (0..5).map(|_| &ROUTES[random.below(ROUTES.len())]).collect();
        let sandbox = Sandbox::project("[backend.a]\nsource = 'a'\ncmake_targets = ['say']", "");
        let mut project = Project { sandbox, generator, numbers: vec![0; routes.len()], routes, history: Vec::new() };
        let mut cmake =
            format!("{C_PROJECT}include_directories(../inc ${{CMAKE_BINARY_DIR}})\nadd_executable(say main.c)\n");
        let mut main = "int printf(const char *, ...);\nint main(void) {\n".to_owned();
        for place in 0..project.routes.len() {
            let fill = |text: &str| text.replace('@', &place.to_string());
            cmake += &fill(&format!("target_sources(say PRIVATE p@.c)\n{}\n", project.routes[place].cmake));
            main += &fill("extern int v@; printf(\"%d \", v@);\n");
            project.sandbox.write(&fill("a/p@.c"), fill(project.routes[place].source));
            project.set(place, 1);
        }
        project.sandbox.write("a/CMakeLists.txt", cmake).write("a/main.c", main + "}\n");
        project.cmake(&["-Sa", "-Btwin", "-G", generator, "-DCMAKE_BUILD_TYPE=Debug"]).exits(0);
        project
    }

    fn cmake(&self, arguments: &[&str]) -> Outcome {
        let mut cmake = Command::new(tools::program("cmake"));
        Outcome::of(cmake.args(arguments).env("PATH", tools::path_with_cmake()).current_dir(&self.sandbox.root))
    }

    fn file(&self, place: usize) -> String {
        self.routes[place].edited.0.replace('@', &place.to_string())
    }

    fn set(&mut self, place: usize, number: usize) {
        let text = self.routes[place].edited.1.replace('@', &place.to_string()).replace('%', &number.to_string());
        self.sandbox.write(&self.file(place), text);
        self.numbers[place] = number;
    }

    fn build_ours(&self) -> Outcome {
        build(&self.sandbox, "", &[("CMAKE_GENERATOR", self.generator)])
    }

    fn build_twin(&self) -> Outcome {
        self.cmake(&["--build", "twin", "--target", "say"])
    }

    /// Both programs must print the right numbers. Returns our status.
    fn compare(&self) -> String {
        let expected: String = self.numbers.iter().map(|number| format!("{number} ")).collect();
        let context =
            format!("{} after {:#?}\n{}", self.generator, self.history, self.sandbox.read("a/CMakeLists.txt"));
        self.build_twin().exits(0);
        let ours = self.build_ours();
        assert_eq!(
            Outcome::of(&mut Command::new(self.sandbox.path("twin/say"))).stdout,
            expected,
            "the twin, {context}"
        );
        assert_eq!(ours.code, 0, "{}{context}", ours.stderr);
        assert_eq!(Outcome::of(&mut Command::new(self.sandbox.path(OUR_PROGRAM))).stdout, expected, "{context}");
        statuses(&ours)
    }

    fn edit(&mut self, random: &mut Random, seed: u64) {
        let (place, kind) = (random.below(self.routes.len()), random.below(8));
        let (file, number) = (self.file(place), self.history.len() + 2);
        self.history.push(format!("seed {seed}: edit {kind} to {file}"));
        let mut status = "a:built";
        match kind {
            0 => status = "a:fresh",
            1 => {
                fs::remove_file(self.sandbox.path(OUR_PROGRAM)).unwrap();
                fs::remove_file(self.sandbox.path("twin/say")).unwrap();
            }
            2 => {
                self.sandbox.write(&file, "#error broken\n(\n");
                let verdicts = (self.build_twin().code != 0, self.build_ours().code);
                assert_eq!(verdicts, (true, 3), "{:#?}", self.history);
                self.set(place, number);
            }
            3 => {
                // The twin would miss this, so it builds while the file is still new.
                self.set(place, number);
                self.build_twin().exits(0);
                let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
                File::open(self.sandbox.path(&file)).unwrap().set_modified(long_ago).unwrap();
            }
            4 | 5 if self.routes[place].is_optional && self.numbers[place] != 0 => {
                fs::remove_file(self.sandbox.path(&file)).unwrap();
                self.numbers[place] = 0;
            }
            _ => self.set(place, number),
        }
        assert_eq!(self.compare(), status, "{} after {:#?}", self.generator, self.history);
    }
}

fn agrees_with_cmake(generator: &'static str) {
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |text| text.parse().unwrap());
    for first in (0..seeds).step_by(SEEDS_PER_PROJECT as usize) {
        let mut project = Project::generate(&mut Random(!first), generator);
        assert_eq!(project.compare(), "a:built");
        for seed in first..seeds.min(first + SEEDS_PER_PROJECT) {
            let mut random = Random(seed);
            project.edit(&mut random, seed);
            project.edit(&mut random, seed);
        }
    }
}

#[test]
#[ignore = "needs Ninja, which the tool installs only on a machine without CMake"]
fn edits_give_what_cmake_gives_under_ninja() {
    agrees_with_cmake("Ninja");
}

#[test]
fn edits_give_what_cmake_gives_under_make() {
    agrees_with_cmake("Unix Makefiles");
}
