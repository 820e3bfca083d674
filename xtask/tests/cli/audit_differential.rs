//! Generated libraries and hosts, given to `audit` and to the real `dlopen`, whose verdicts must be the same.
//!
//! `XTASK_TEST_SEEDS` sets how many are tried. A disagreement prints the script that makes its files.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;

use crate::audit::shell;
use crate::sandbox::{Outcome, Sandbox};

const DEFAULT_SEEDS: u64 = 30;

/// Opens the libraries that it is given, and prints all that are then loaded. The last one is the plugin.
const HOST: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) { return puts(info->dlpi_name) < 0; }
int main(int count, char **paths) {
    for (int i = 1; i < count - 1; i++)
        if (!dlopen(paths[i], RTLD_NOW | RTLD_GLOBAL)) return 2;
    puts("host is ready");
    fflush(stdout);
    if (!dlopen(paths[count - 1], RTLD_NOW)) return puts(dlerror()), 1;
    return dl_iterate_phdr(show, 0);
}
"#;

/// Compiles once the parts that every seed links its files from. Library `u` defines `u_f` and the thread-local `u_t`.
const PARTS: &str = r#"
part() { echo "$2" | cc -fPIC -c -xc - -o $1.o "${@:3}"; }
cc -fPIC -c host.c
part empty ''
part main 'int main(void) { return 0; }'
part libc 'int puts(const char *); int greet(void) { return puts(""); }'
part libm 'double cos(double); double wave(double x) { return cos(x); }'
for size in 16 500 1000 4096; do
    part tls_$size "static __thread char t[$size]; char *own(void) { return t; }" -ftls-model=initial-exec
done
part tls_dynamic 'static __thread char t[4096]; char *own(void) { return t; }'
for n in u v w host; do
    part define_$n "int ${n}_f(void) { return 0; }"
    part call_$n "int ${n}_f(void); int call_$n(void) { return ${n}_f(); }"
    part weak_$n "__attribute__((weak)) int ${n}_f(void); int call_$n(void) { return ${n}_f(); }"
    part variable_$n "__thread char ${n}_t[4096];"
    part reach_$n "extern __thread char ${n}_t[]; char *reach_$n(void) { return ${n}_t; }" -ftls-model=initial-exec
    for v in V1 V2; do
        part hide_${v}_$n "int ${n}_old(void) { return 0; } __asm__(\".symver ${n}_old,${n}_f@$v\");"
    done
done
echo 'V1 { *_f; }; V2 { };' > V1.map; echo 'V1 { }; V2 { *_f; };' > V2.map
echo 'V1 { }; V2 { };' > base.map; echo 'V3 { *_f; };' > V3.map
cc -fPIE -pie -rdynamic main.o -o program
for name in libc libm; do ln -s "$(cc -print-file-name=$name.so.6)" $name.so; done
"#;

/// How every seed's script begins. `linked` is a link to a folder of another depth.
const PRELUDE: &str = r#"
rm -rf world; mkdir -p world/{one,two,deep/three,deep/one,stubs}; cd world; ln -s deep/three linked
P=../parts
patch() { printf "$3" | dd of=$1 bs=1 seek=$2 conv=notrunc status=none; }
"#;
const FOLDERS: [&str; 4] = ["one", "two", "linked", "deep/one"];

/// One seed's files, and how the plugin is loaded.
struct World {
    script: String,
    /// The program, which may be a link.
    host: &'static str,
    /// Whether `audit` is told of the program. If not, there is nothing special about it.
    names_host: bool,
    /// A library that the program opens before the plugin.
    framework: Option<String>,
    plugin: String,
    library_path: String,
}

struct Generator {
    random: Rng,
    script: String,
    /// For each library, the linker's words that define its function as its users were linked against it.
    definitions: BTreeMap<&'static str, String>,
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// `words` with a space before them, or nothing.
    fn maybe(&mut self, percent: u32, words: &str) -> String {
        if self.chance(percent) { format!(" {words}") } else { String::new() }
    }

    fn line(&mut self, line: String) {
        writeln!(self.script, "{line}").unwrap();
    }

    /// A search path, for the inside of double quotes.
    fn search_path(&mut self) -> String {
        let mut entries = Vec::new();
        for _ in 0..self.random.usize(1..6) {
            let start = self.pick(&["$PWD/", "$PWD/", "", r"\$ORIGIN/../", r"\${ORIGIN}/../", r"\$ORIGIN/../../"]);
            let folder = self.pick(&FOLDERS);
            entries.push(match self.random.u32(..12) {
                0 => r"\$ORIGIN".to_owned(),
                1 => format!("{start}absent/../{folder}"),
                2 => format!("{start}linked/../one"),
                _ => format!("{start}{folder}"),
            });
        }
        entries.join(":")
    }

    fn rpath_or_runpath(&mut self, percent: u32) -> String {
        let words = format!("--{}-new-dtags -rpath \"{}\"", self.pick(&["enable", "disable"]), self.search_path());
        self.maybe(percent, &words)
    }

    fn definition(&mut self, name: &str) -> String {
        match self.random.u32(..12) {
            0..=3 => format!("$P/define_{name}.o"),
            4..=9 => format!("$P/define_{name}.o --version-script $P/{}.map", self.pick(&["V1", "V2", "V3", "base"])),
            _ => format!("$P/hide_{}_{name}.o --version-script $P/base.map", self.pick(&["V1", "V2"])),
        }
    }

    /// The linker's words for a library that may use those in `below`.
    fn contents(&mut self, below: &[&str], eagerness: u32) -> String {
        let mut words = "$P/empty.o".to_owned();
        for name in below {
            let is_needed = self.chance(eagerness);
            if is_needed {
                let way = self.pick(&["-l", "-l", "-l", "-l", "-l", "-l", "-l", "-l", "--filter ", "--auxiliary "]);
                words += &if way == "-l" { format!(" -l{name}") } else { format!(" {way}lib{name}.so") };
            }
            let call = format!("$P/{}_{name}.o", self.pick(&["call", "call", "call", "weak"]));
            words += &self.maybe(if is_needed { 90 } else { 5 }, &call);
            words += &self.maybe(if is_needed { 4 } else { 0 }, &format!("$P/reach_{name}.o"));
        }
        let tls = format!("$P/tls_{}.o", self.pick(&["16", "500", "1000", "4096", "dynamic"]));
        for (percent, more) in [
            (15, tls.as_str()),
            (30, "$P/libc.o $P/libc.so"),
            (20, "$P/libm.o $P/libm.so"),
            (4, "$P/call_host.o"),
            (5, "-u never_used"),
            (3, "-z nodlopen"),
            (10, "-z nodefaultlib"),
        ] {
            words += &self.maybe(percent, more);
        }
        words + &self.rpath_or_runpath(75)
    }

    fn link(&mut self, path: &str, words: &str) {
        self.line(format!("ld -shared -z noexecstack -Lstubs -o {path} {words}"));
    }

    /// Puts at `path` what the loader must pass over or stop at.
    fn spoil(&mut self, path: &str) {
        let line = self.pick(&[
            "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\n' 0 > $F",
            ": > $F",
            "truncate -s 300 $F",
            "rm $F; mkdir $F",
            "ln -sf nowhere $F",
            "cp $P/empty.o $F",
            "cp $P/program $F",
            "objcopy --only-keep-debug $F",
            r"patch $F 4 '\1' # 32 bits",
            r"patch $F 7 '\11' # FreeBSD",
            r"patch $F 7 '\3' # GNU, which is fine",
            r"patch $F 8 '\7' # the ABI version",
            r"patch $F 18 '\363' # RISC-V",
        ]);
        self.line(format!("F={path}; {line}"));
    }

    /// A stub to link against, and copies to find at run time, some of which differ from it.
    fn dependency(&mut self, name: &'static str, below: &[&str]) {
        let definition = self.definition(name);
        self.link(&format!("stubs/lib{name}.so"), &format!("{definition} $P/variable_{name}.o -soname lib{name}.so"));
        self.definitions.insert(name, definition);
        let mut folders = FOLDERS;
        self.random.shuffle(&mut folders);
        for folder in &folders[..self.random.usize(1..4)] {
            let definition = match self.random.u32(..20) {
                0 => String::new(),
                1..=7 => self.definition(name),
                _ => self.definitions[name].clone(),
            };
            let (contents, soname) = (self.contents(below, 35), self.maybe(80, &format!("-soname lib{name}.so")));
            let path = format!("{folder}/lib{name}.so");
            self.link(&path, &format!("{definition} $P/variable_{name}.o {contents}{soname}"));
            if self.chance(12) {
                self.spoil(&path);
            }
        }
    }

    fn host(&mut self, is_plain: bool) {
        let mut words = String::new();
        if !is_plain {
            words += &self.maybe(50, "$P/define_host.o");
            let dependency = format!("--no-as-needed -l{}", self.pick(&["u", "v", "w"]));
            for word in (self.rpath_or_runpath(70) + &self.maybe(20, &dependency)).split_whitespace() {
                words += &format!(" -Xlinker {word}");
            }
        }
        let kind = self.pick(&["-pie", "-no-pie"]);
        self.line(format!("cc {kind} -rdynamic -Lstubs -o one/host $P/host.o{words} -ldl"));
        self.line("ln -s ../../one/host deep/one/host".to_owned());
    }

    fn world(seed: u64) -> World {
        let mut it = Generator { random: Rng::with_seed(seed), script: PRELUDE.into(), definitions: BTreeMap::new() };
        it.dependency("w", &[]);
        it.dependency("v", &["w"]);
        it.dependency("u", &["v", "w"]);
        let plugin = format!("{}/plugin.so", it.pick(&FOLDERS));
        let contents = it.contents(&["u", "v"], 65);
        it.link(&plugin, &contents);
        if it.chance(4) {
            it.spoil(&plugin);
        }
        let mut framework = None;
        if it.chance(25) {
            // Its RPATH must not serve the plugin.
            let words = format!("$P/define_host.o{}{}", it.maybe(50, "-lw"), it.rpath_or_runpath(90));
            it.link("two/framework.so", &words);
            framework = Some("two/framework.so".to_owned());
        }
        let names_host = it.chance(80);
        it.host(!names_host);
        let host = it.pick(&["one/host", "deep/one/host"]);
        let library_path =
            it.pick(&["", "", "one", "two;linked", "deep/one::two", "one:two:linked:deep/one"]).to_owned();
        World { script: it.script, host, names_host, framework, plugin, library_path }
    }
}

/// What both said, or how they differ.
fn compare(sandbox: &Sandbox, world: &World) -> Result<&'static str, String> {
    shell(sandbox, &world.script);
    let folder = sandbox.path("world");
    let in_world =
        |command: &mut Command| Outcome::of(command.current_dir(&folder).env("LD_LIBRARY_PATH", &world.library_path));
    let real = in_world(Command::new(folder.join(world.host)).args(&world.framework).arg(&world.plugin));
    if !real.stdout.contains("host is ready") {
        return Ok("the host does not start");
    }
    let mut audit = sandbox.command(&format!("audit --json {}", world.plugin));
    if let Some(framework) = &world.framework {
        audit.args(["--host", framework]);
    }
    if world.names_host {
        audit.args(["--host", world.host]);
    }
    let ours = in_world(&mut audit);
    let difference = || format!("the loader: {}{}\naudit: {}{}", real.stdout, real.stderr, ours.stdout, ours.stderr);
    match (real.code, ours.code) {
        (0, 0) => {
            let real_path = |path: &str| folder.join(path).canonicalize().ok();
            let loaded: Vec<_> = real.stdout.lines().filter_map(real_path).collect();
            for path in ours.json()["resolved"].as_object().unwrap().values() {
                if !path.as_str().and_then(real_path).is_some_and(|path| loaded.contains(&path)) {
                    return Err(difference());
                }
            }
            Ok("it loads")
        }
        (0, _) => Err(difference()),
        (_, 1 | 2) => Ok("it is refused"),
        (_, 0)
            if real.stdout.contains("static TLS") && ours.json()["unchecked"].to_string().contains("initial-exec") =>
        {
            Ok("audit says that it cannot tell")
        }
        _ => Err(difference()),
    }
}

#[test]
fn audit_gives_the_verdict_of_dlopen() {
    let seeds = std::env::var("XTASK_TEST_SEEDS").map_or(DEFAULT_SEEDS, |seeds| seeds.parse().unwrap());
    let sandbox = Sandbox::empty();
    shell(sandbox.write("parts/host.c", HOST), &format!("cd parts\n{PARTS}"));
    let (mut counts, mut disagreements) = (BTreeMap::new(), Vec::new());
    for seed in 0..seeds {
        let world = Generator::world(seed);
        match compare(&sandbox, &world) {
            Ok(verdict) => *counts.entry(verdict).or_insert(0) += 1,
            Err(difference) => disagreements.push(format!(
                "seed {seed}:{}LD_LIBRARY_PATH='{}' {} {:?} {}\n{difference}",
                world.script, world.library_path, world.host, world.framework, world.plugin
            )),
        }
    }
    println!("{counts:?}");
    let shown = &disagreements[..disagreements.len().min(5)];
    assert!(shown.is_empty(), "{} of {seeds} differ:\n{}", disagreements.len(), shown.join("\n"));
    for verdict in ["it loads", "it is refused"] {
        assert!(counts.get(verdict).unwrap_or(&0) >= &(seeds / 10), "the generator is lopsided: {counts:?}");
    }
}
