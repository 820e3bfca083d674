//! Picks out of a failed build's log the lines that say what went wrong.

use xtask_base::printable;
use xtask_process::end_of_output;

const MOST_LINES: usize = 12;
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

pub fn first_error(log: &str) -> String {
    let is_command = |line: &&str| line.starts_with("$ ") || line.starts_with("running: ");
    let lines: Vec<String> =
        log.lines().filter(|line| !is_command(line)).map(|line| printable(line).to_string()).collect();
    let has = |line: &str, signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
    let Some(first) = SIGNS.iter().find_map(|signs| lines.iter().position(|line| has(line, signs))) else {
        return end_of_output(&lines.join("\n"));
    };
    // Compilers and CMake indent the rest of a message. After Ninja's `FAILED:` come the command and its output.
    let is_ninja_heading = lines[first].starts_with("FAILED:");
    let continues = |line: &&String| {
        line.is_empty()
            || line.starts_with(' ')
            || line.contains(": note:")
            || is_ninja_heading && !line.starts_with("ninja:")
    };
    // Make complains after the output of a command that failed.
    let lead =
        if lines[first].contains("] Error ") { &lines[first.saturating_sub(3)..=first] } else { &lines[first..=first] };
    let shown = lead.iter().chain(lines[first + 1..].iter().take_while(continues)).filter(|line| !line.is_empty());
    let cut = |line: &String| line.chars().take(LONGEST_LINE).collect::<String>();
    shown.take(MOST_LINES).map(cut).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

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
