//! Generated check files, inputs and flags must get the exit code that LLVM's FileCheck 19 gives.
//!
//! `FILECHECK_ROUNDS` and `FILECHECK_FIRST_SEED` choose the seeds.

use std::process::{Command, Stdio};

use fastrand::Rng;

use crate::sandbox::{Sandbox, XTASK};

const WORDS: &[&str] =
    &["a", "ab", "abc", "Op", "op", "r1", "r12", "7", "8", "012", "-3", "ff", "0x1f", "1F", "x.y", "(z)", "[q]", "é"];
const REGEXES: &[&str] = &[
    ".*",
    ".+",
    ".",
    "[a-z]+",
    "[0-9]+",
    "a|ab",
    "(a|ab)(c|bc)?",
    "[^ ]+",
    "[^ ]*",
    "r[0-9]{1,2}()",
    "[[:alnum:]]+",
    "[[:space:]]",
    "[[:space:]]*.",
    "^",
    "$",
    "^.*$",
    "(op|Op|r1)+",
    "a?b?",
    "[]a-]",
    r"\.",
    r"\d",
    "[[:<:]]a",
    "[A-Z]",
    " *",
    "(.) .",
    "x*",
];
const BAD_REGEXES: &[&str] = &[
    "",
    "(",
    "a)",
    "a||b",
    "*a",
    "a**",
    "a{2",
    "a{3,1}x",
    "a{256}x",
    "[b-a]",
    "[[:foo:]]",
    r"\1",
    "^*",
    "a+?",
    "[a",
    "[a-c-e]",
    "{1}x",
    "a]",
];
const STRINGS: &[&str] = &["S", "T", "$G"];
const NUMBERS: &[&str] = &["N", "M", "$K"];
const FORMATS: &[&str] = &["", "", "", "", "%u,", "%d,", "%x,", "%X, ", "%#x,", "%.3u,", "%.2,", " %.2d ,"];
const BAD_BLOCKS: &[&str] = &[
    "[[",
    "{{",
    "[[]]",
    "[[1a]]",
    "[[S ]]",
    "[[ S]]",
    "[[S-1]]",
    "[[S]x]]",
    "[[@LINE:x]]",
    "[[@FOO]]",
    "[[@LINE+1+1]]",
    "[[@LINE+N]]",
    "[[@LINE + 1]]",
    "[[@LINE+0x1]]",
    "[[#%s,N]]",
    "[[#%#u,N]]",
    "[[#u,N]]",
    "[[#==]]",
    "[[#N*2]]",
    "[[#N+]]",
    "[[#(N]]",
    "[[#foo(1,2)]]",
    "[[#add(1)]]",
    "[[#add(1,2,)]]",
    "[[#add(1,2,3)]]",
    "[[#S:]]",
    "[[N:a]]",
    "[[#@LINE:]]",
    "[[#N M:]]",
    "[[#:]]",
    "[[#08]]",
    "[[#0x]]",
    "[[#<1]]",
    "[[#- 1]]",
    "[[#%.300u,]]",
    "[[[S]]]",
    "[[U]]",
    "[[#U]]",
    "[[#%.,N]]",
    r"[[S:\]]]",
    "{{{a}}}",
    "[[S:]]",
    "[[$]]",
];
const SUFFIXES: &[&str] =
    &["", "", "", "", "-NEXT", "-NEXT", "-SAME", "-DAG", "-DAG", "-DAG", "-NOT", "-LABEL", "-COUNT-1", "-COUNT-2"];
const BAD_HEADS: &[&str] = &[
    "CHECK-NXT:",
    "CHECK",
    "CHECK :",
    "CHECK_NEXT:",
    "CHECK-NOT-DAG:",
    "CHECK-COUNT-0:",
    "CHECK-COUNT-:",
    "CHECK-COUNT-2x:",
    "CHECK-COUNT--1:",
    "XCHECK:",
    "CHECK{FOO}:",
    "CHECK{ LITERAL, LITERAL }:",
    "CHECK{LITERAL}",
    "COM-NEXT: CHECK:",
    "COM: CHECK:",
    "RUN: CHECK:",
    "NOTE: CHECK:",
    "CHECK-EMPTY:",
    "x-CHECK:",
    "CHECK CHECK:",
    "CHECK_:",
    "check:",
];
const FLAGS: &[&str] = &[
    "--match-full-lines",
    "-strict-whitespace",
    "--ignore-case",
    "--enable-var-scope",
    "-allow-empty",
    "--allow-unused-prefixes",
    "--allow-deprecated-dag-overlap",
    "--implicit-check-not=abc",
    "-implicit-check-not {{r1$}}",
    "--implicit-check-not=[[T]]",
    "-v",
    "-vv",
    "--dump-input=always",
    "-dump-input never",
    "--dump-input-filter=annotation-full",
    "--dump-input-context=1",
    "--comment-prefixes=NOTE,COM",
    "--ignore-case=false",
    "-D#%x,M=0x1f",
    "-D#$K=N+1",
    "-D$G=op",
];
const BAD_FLAGS: &[&str] = &[
    "-DS",
    "-D=a",
    "-D1S=a",
    "-D#N=",
    "-D#S=1",
    "-DN=a",
    "-D#M=U",
    "-D#M=@LINE",
    "-DS=",
    "-DS=other",
    "--check-prefix=CHECK --check-prefix=CHECK",
    "--check-prefix=COM",
    "--check-prefixes=A,",
    "--check-prefix=A.B",
    "--check-prefix=1",
    "--comment-prefixes=CHECK",
    "--implicit-check-not=a{{",
    "--implicit-check-not=",
    "--check-prefixes=CHECK,CHECK-N",
    "--check-prefix=CHECK --implicit-check-not=zz",
];

struct Generator {
    random: Rng,
    /// How often, in percent, a choice is a malformed one.
    malice: u8,
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn pick_or(&mut self, good: &[&'static str], bad: &[&'static str]) -> &'static str {
        let choices = if self.chance(self.malice) { bad } else { good };
        self.pick(choices)
    }

    fn blank(&mut self) -> &'static str {
        self.pick(&[" ", " ", " ", " ", " ", "  ", "\t"])
    }

    fn line_end(&mut self) -> &'static str {
        if self.chance(90) { "\n" } else { self.pick(&["\r\n", " \n", "\r", "\n\r", "\r\r\n"]) }
    }

    fn expression(&mut self, depth: u8) -> String {
        match self.random.u8(..if depth == 0 { 3 } else { 6 }) {
            0 | 1 => self.pick(&["N", "N", "M", "$K", "@LINE"]).to_owned(),
            2 => self.pick(&["0", "1", "7", "-3", "0x18", "010", "0b1", "18446744073709551615"]).to_owned(),
            3 => format!("{}{}{}", self.expression(depth - 1), self.pick(&["+", " - "]), self.expression(depth - 1)),
            4 => format!("( {})", self.expression(depth - 1)),
            _ => {
                let function = self.pick(&["add", "sub", "mul", "div", "max", "min"]);
                format!("{function}({}, {})", self.expression(depth - 1), self.expression(0))
            }
        }
    }

    /// Something that may well match `word`.
    fn piece(&mut self, word: &str) -> String {
        if self.chance(self.malice) {
            return self.pick(BAD_BLOCKS).to_owned();
        }
        let is_number = word.contains(|c: char| c.is_ascii_digit()) && !word.starts_with('r') || word == "ff";
        match self.random.u8(..20) {
            0..=2 => format!("{{{{{}}}}}", self.pick_or(REGEXES, BAD_REGEXES)),
            3..=5 => format!("[[{}:{}]]", self.pick(STRINGS), self.pick_or(REGEXES, BAD_REGEXES)),
            6 => format!("[[{}]]", self.pick(STRINGS)),
            7 if is_number => format!("[[#{}{}:]]", self.pick(FORMATS), self.pick(NUMBERS)),
            8 | 9 if is_number => format!("[[#{}:]]", self.pick(NUMBERS)),
            10 if is_number => format!("[[#{}]]", self.pick(FORMATS)),
            11..=13 if is_number => {
                format!(
                    "[[#{}{}{}]]",
                    self.pick(FORMATS),
                    self.pick(&["", "", "==", "M:", "N: == "]),
                    self.expression(2)
                )
            }
            14 if is_number => format!("[[@LINE{}]]", self.pick(&["", "+5", "-1", "+6", "+-1"])),
            _ => word.to_owned(),
        }
    }

    fn directive(&mut self, words: &[&'static str], prefixes: &[&'static str], is_first: bool) -> String {
        let prefix = self.pick(prefixes);
        if words.is_empty() {
            return format!("{prefix}-EMPTY:");
        }
        let suffix = match self.pick(SUFFIXES) {
            "-NEXT" | "-SAME" if is_first && !self.chance(self.malice) => "",
            suffix => suffix,
        };
        let modifier = if self.chance(5) { "{LITERAL}" } else { "" };
        let head = if self.chance(self.malice) {
            self.pick(BAD_HEADS).to_owned()
        } else {
            format!("{prefix}{suffix}{modifier}:")
        };
        let start = if self.chance(60) { 0 } else { self.random.usize(..words.len()) };
        let end = if self.chance(60) { words.len() } else { self.random.usize(start..words.len()) + 1 };
        let mut text = format!("{}{head}{}", self.pick(&["", "// ", "; "]), self.pick(&[" ", " ", ""]));
        for (index, word) in words[start..end].iter().enumerate() {
            let word = if suffix == "-NOT" { self.pick(WORDS) } else { word };
            text += if index > 0 { self.blank() } else { "" };
            text += &if suffix == "-LABEL" && self.chance(85) { word.to_owned() } else { self.piece(word) };
        }
        text
    }

    /// A check file, an input and flags.
    fn case(&mut self) -> (String, String, Vec<&'static str>) {
        // Few words make for repeats, which is where the order of matching shows.
        let vocabulary: Vec<&str> = (0..self.random.usize(2..8)).map(|_| self.pick(WORDS)).collect();
        let line = |this: &mut Self| (0..this.random.usize(..5)).map(|_| this.pick(&vocabulary)).collect::<Vec<_>>();
        let lines: Vec<Vec<&str>> = (0..self.random.usize(2..9)).map(|_| line(self)).collect();
        let mut input = if self.chance(5) { "~~~~ ~~~~\n".repeat(3000) } else { String::new() };
        for words in &lines {
            input += if self.chance(10) { self.blank() } else { "" };
            input += &words.join(self.blank());
            input += self.line_end();
        }

        let (prefixes, flag): (&[&str], _) = match self.random.u8(..10) {
            0 => (&["CHECK", "ALT"], "--check-prefixes=CHECK,ALT"),
            1 => (&["CHECK", "CHECK-A"], "-check-prefix CHECK-A --check-prefix=CHECK"),
            2 => (&["CHECK", "ALT"], "--check-prefix=ALT"),
            _ => (&["CHECK"], ""),
        };
        let mut checks = String::new();
        for words in &lines {
            let has_ordered = checks.lines().any(|line| !line.contains("-DAG") && !line.contains("-NOT"));
            if self.chance(if checks.is_empty() { 90 } else { 45 }) && (!words.is_empty() || has_ordered) {
                checks += &self.directive(words, prefixes, !has_ordered);
                checks += self.line_end();
            }
        }
        self.chance(self.malice).then(|| input.clear());
        for text in [&mut checks, &mut input] {
            self.chance(10).then(|| text.pop());
        }
        let mut flags = vec![flag, if self.chance(70) { "-DS=a -DT=ab -D#N=7" } else { "" }];
        flags.extend((prefixes.len() > 1 && self.chance(70)).then_some("--allow-unused-prefixes"));
        flags.extend((0..self.random.usize(..3)).map(|_| self.pick_or(FLAGS, BAD_FLAGS)));
        // FileCheck refuses a repeated flag before it reads anything, with an exit code of its parser's.
        let mut seen = std::collections::HashSet::new();
        flags.retain(|flag| seen.insert(*flag));
        (checks, input, flags.iter().flat_map(|flag| flag.split_whitespace()).collect())
    }
}

#[test]
#[ignore = "needs FileCheck-19, from Debian's llvm-19-tools"]
fn exit_codes_agree_with_llvm() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, rounds) = (number("FILECHECK_FIRST_SEED", 0), number("FILECHECK_ROUNDS", 600));
    let sandbox = Sandbox::empty();
    let (mut seen, mut crashes) = ([0; 3], 0);
    let mut disagreements = Vec::new();
    for seed in first..first + rounds {
        let (checks, input, flags) =
            Generator { random: Rng::with_seed(seed), malice: [0, 0, 3, 12][seed as usize % 4] }.case();
        sandbox.write("checks", &checks).write("input", &input);
        let exit_code = |command: &mut Command| {
            command.args(["checks", "--input-file", "input"]).args(&flags).current_dir(&sandbox.root);
            command
                .env_remove("FILECHECK_OPTS")
                .env("LLVM_DISABLE_SYMBOLIZATION", "1")
                .stderr(Stdio::null())
                .status()
                .unwrap()
                .code()
        };
        let ours = exit_code(Command::new(XTASK).arg("filecheck"));
        match exit_code(&mut Command::new("FileCheck-19")) {
            Some(theirs) if ours == Some(theirs) => seen[theirs as usize] += 1,
            None if matches!(ours, Some(0..=2)) => crashes += 1,
            theirs => {
                let input = input.replace("~~~~ ~~~~\n", "");
                disagreements
                    .push(format!("seed {seed}: {ours:?}, not {theirs:?}, with {flags:?}\n  {checks:?}\n  {input:?}"));
            }
        }
    }
    println!("agreed on exit codes 0, 1 and 2 {seen:?} times; FileCheck itself crashed {crashes} times");
    assert!(
        disagreements.is_empty(),
        "{} of {rounds}:\n{}",
        disagreements.len(),
        disagreements[..disagreements.len().min(20)].join("\n")
    );
    assert!(seen.iter().all(|count| *count >= rounds / 10), "the generator is lopsided: {seen:?}");
}
