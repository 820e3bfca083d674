//! Picks out of a failed build's log the lines that say what went wrong.

use std::collections::VecDeque;

use xtask_base::printable;

const MOST_LINES: usize = 12;
/// How many lines are kept from before a sign, and from the end of a log that has none.
const RECENT_LINES: usize = 8;
const LONGEST_LINE: usize = 400;
/// From the surest sign to the vaguest: the build program's complaint only echoes the compiler's.
const SIGNS: [&[&str]; 3] = [
    &[
        ": error:",
        ": fatal error:",
        ": Error:",
        "CMake Error",
        "undefined reference to",
        "multiple definition of",
        "ld: cannot",
    ],
    &["error:", "Error:", "ERROR"],
    &["FAILED:", "***"],
];

/// The lines around the first sign of one rank.
struct Excerpt {
    rank: usize,
    lines: Vec<String>,
    /// After Ninja's `FAILED:` come the command and its output.
    is_after_ninja_heading: bool,
    is_whole: bool,
}

impl Excerpt {
    fn begin(rank: usize, line: &str, recent: &VecDeque<String>) -> Excerpt {
        // Make complains after the output of a command that failed.
        let lead = if line.contains("] Error ") { 3 } else { 0 };
        let mut lines: Vec<String> = recent.iter().skip(recent.len().saturating_sub(lead)).cloned().collect();
        lines.push(line.to_owned());
        Excerpt { rank, lines, is_after_ninja_heading: line.starts_with("FAILED:"), is_whole: false }
    }

    fn offer(&mut self, line: &str) {
        // Compilers and CMake indent the rest of a message.
        let continues = line.starts_with([' ', '\t'])
            || line.contains(": note:")
            || self.is_after_ninja_heading && !line.starts_with("ninja:");
        self.is_whole |= !continues || self.lines.len() == MOST_LINES;
        if !self.is_whole {
            self.lines.push(line.to_owned());
        }
    }
}

/// Reads the log once, and holds only a few of its lines.
pub fn first_error(log: impl Iterator<Item = String>) -> String {
    let mut best: Option<Excerpt> = None;
    let mut recent = VecDeque::new();
    for line in log.filter(|line| !line.is_empty() && !line.starts_with("$ ") && !line.starts_with("running: ")) {
        let surer = &SIGNS[..best.as_ref().map_or(SIGNS.len(), |excerpt| excerpt.rank)];
        if let Some(rank) = surer.iter().position(|signs| signs.iter().any(|sign| line.contains(sign))) {
            best = Some(Excerpt::begin(rank, &line, &recent));
        } else if let Some(excerpt) = &mut best {
            excerpt.offer(&line);
            if excerpt.is_whole && excerpt.rank == 0 {
                break;
            }
        }
        if recent.len() == RECENT_LINES {
            recent.pop_front();
        }
        recent.push_back(line);
    }
    let lines = best.map_or_else(|| recent.into(), |excerpt| excerpt.lines);
    let cut = |line: &String| printable(line).chars().take(LONGEST_LINE).collect::<String>();
    lines.iter().map(cut).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    fn first_error(log: &str) -> String {
        super::first_error(log.lines().map(str::to_owned))
    }

    #[test]
    fn the_compiler_is_quoted_rather_than_the_build_program() {
        let log = "[1/2] cc\nFAILED: a.o\ncc -Werror -c a.c\na.c:1:2: error: no `x`\n  1 | x;\n    | ^\n\
                   a.c:9:1: error: later\nninja: build stopped\n";
        assert_eq!(first_error(log), "a.c:1:2: error: no `x`\n  1 | x;\n    | ^");
    }

    #[test]
    fn a_linker_and_cmake_are_understood_too() {
        let linker = "a.c:(.text+0x5): undefined reference to `f'\ncollect2: error: ld returned 1 exit status\n";
        assert_eq!(first_error(linker), "a.c:(.text+0x5): undefined reference to `f'");
        let cmake =
            "-- Detecting\nCMake Error at CMakeLists.txt:3 (message):\n  no SDK\n\n\n-- Configuring incomplete\n";
        assert_eq!(first_error(cmake), "CMake Error at CMakeLists.txt:3 (message):\n  no SDK");
    }

    #[test]
    fn a_custom_command_is_shown_with_its_output() {
        let ninja = "FAILED: gen.h\nsh gen.sh\nno schema\nninja: build stopped\n";
        assert_eq!(first_error(ninja), "FAILED: gen.h\nsh gen.sh\nno schema");
        assert!(first_error("no schema\nmake[2]: *** [gen.h] Error 1\n").starts_with("no schema\n"));
    }
}
