//! What a CMake file says about projects and tests, read without running CMake.

const ADD_TESTS: [&str; 5] =
    ["add_test", "gtest_discover_tests", "gtest_add_tests", "catch_discover_tests", "doctest_discover_tests"];
const SWITCH_VERBS: [&str; 3] = ["BUILD", "ENABLE", "WITH"];
const SWITCH_NOUNS: [&str; 7] = ["TEST", "TESTS", "TESTING", "UNIT_TESTS", "UNITTESTS", "CXX_TESTS", "CPP_TESTS"];

pub struct CmakeFile {
    calls: Vec<Call>,
}

#[derive(Debug, PartialEq)]
struct Call {
    /// In lower case, since CMake ignores the case of commands.
    command: String,
    arguments: Vec<String>,
}

impl CmakeFile {
    pub fn parse(text: &str) -> CmakeFile {
        let mut calls: Vec<Call> = Vec::new();
        let (mut rest, mut depth, mut last_word) = (text.trim_start(), 0_usize, "");
        while !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest));
            match token {
                "(" if depth == 0 => {
                    calls.push(Call { command: last_word.to_lowercase(), arguments: Vec::new() });
                    depth = 1;
                }
                "(" => depth += 1,
                ")" => depth = depth.saturating_sub(1),
                comment if comment.starts_with('#') => {}
                word => match calls.last_mut() {
                    Some(call) if depth > 0 => call.arguments.push(word.trim_matches('"').to_owned()),
                    _ => last_word = word,
                },
            }
            rest = after.trim_start();
        }
        CmakeFile { calls }
    }

    pub fn first_arguments(&self, command: &str) -> impl Iterator<Item = &str> {
        let calls = self.calls.iter().filter(move |call| call.command == command);
        calls.map(|call| call.arguments.first().map_or("", String::as_str))
    }

    fn calls(&self, command: &str) -> bool {
        self.first_arguments(command).next().is_some()
    }

    pub fn starts_project(&self) -> bool {
        self.calls("project") || self.calls("cmake_minimum_required")
    }

    /// None when it is computed.
    pub fn project_name(&self) -> Option<&str> {
        self.first_arguments("project").next().filter(|name| !name.contains('$'))
    }

    pub fn enables_testing(&self) -> bool {
        self.calls("enable_testing") || self.first_arguments("include").any(|module| module == "CTest")
    }

    pub fn adds_tests(&self) -> bool {
        ADD_TESTS.iter().any(|command| self.calls(command))
    }

    /// Each target with each word that follows it in a `target_link_libraries`.
    pub fn links(&self) -> impl Iterator<Item = (&str, &str)> {
        let calls = self.calls.iter().filter(|call| call.command == "target_link_libraries");
        let split = calls.filter_map(|call| call.arguments.split_first());
        split.flat_map(|(target, words)| words.iter().map(|word| (target.as_str(), word.as_str())))
    }

    /// Whether, with its default options, it uses what a Python package's build backend provides.
    pub fn needs_python(&self) -> bool {
        let mut depth = 0_usize;
        for Call { command, arguments } in &self.calls {
            let first = arguments.first().map_or(String::new(), |word| word.to_lowercase());
            let is_of_python = ["python", "pybind", "nanobind", "bindings"].iter().any(|word| first.contains(word));
            match command.as_str() {
                "if" => depth += 1,
                "endif" => depth = depth.saturating_sub(1),
                _ if depth > 0 => {}
                "option" if first.ends_with("stubs") => {}
                "option" if is_of_python && arguments.last().is_some_and(|default| default == "ON") => return true,
                "find_package" | "add_subdirectory" if is_of_python => return true,
                _ if arguments.iter().any(|word| word.contains("${SKBUILD")) => return true,
                _ => {}
            }
        }
        false
    }

    /// Options such as `OPS_BUILD_TESTS`, without which the project may have no tests. `project` is in upper case.
    pub fn test_switches(&self, project: &str) -> Vec<&str> {
        let mut switches = Vec::new();
        for Call { command, arguments } in &self.calls {
            let is_option = match &arguments[..] {
                [_, ..] if command == "option" || command == "cmake_dependent_option" => true,
                // With another name, such a line turns a dependency's tests off.
                [name, _, cache, kind, _] if command == "set" && cache == "CACHE" && kind == "BOOL" => {
                    name.to_uppercase().starts_with(project)
                }
                _ => false,
            };
            if is_option && is_test_switch(&arguments[0].to_uppercase(), project) {
                switches.push(arguments[0].as_str());
            }
        }
        switches
    }
}

fn is_test_switch(name: &str, project: &str) -> bool {
    let ends_in_verb = |start: &str| start.rsplit('_').next().is_some_and(|word| SWITCH_VERBS.contains(&word));
    let mut before_noun = SWITCH_NOUNS.iter().filter_map(|noun| name.strip_suffix(noun)?.strip_suffix('_'));
    !name.contains('$') && before_noun.any(|start| start == project || ends_in_verb(start))
}

/// The length of the bracket, comment or argument with which `text` starts.
fn token_length(text: &str) -> usize {
    if let Some(comment) = text.strip_prefix('#') {
        return 1 + long_bracket_length(comment).or_else(|| comment.find('\n')).unwrap_or(comment.len());
    }
    if text.starts_with(['(', ')']) {
        return 1;
    }
    long_bracket_length(text).unwrap_or_else(|| {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let end = text.find(|c: char| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            is_quoted ^= c == '"' && !was_escaped;
            !was_escaped && !is_quoted && (c.is_whitespace() || "()#".contains(c))
        });
        end.unwrap_or(text.len())
    })
}

/// For text that starts like `[==[ … ]==]`.
fn long_bracket_length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?;
    let level = inside.find(|c| c != '=').filter(|&level| inside[level..].starts_with('['))?;
    let close = format!("]{}]", "=".repeat(level));
    Some(text.find(&close).map_or(text.len(), |start| start + close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_strings_hold_no_calls() {
        let file = CmakeFile::parse(
            "PROJECT (\n \"ops\" C) # add_test(a)\n#[=[\nadd_test(b) ]] \n]=]\n\
             message(\"\\\") add_test(c)\" [[ ) add_test(d) ]])\nif((A) OR B)\ninclude(CTest)\nendif()",
        );
        assert_eq!(file.project_name(), Some("ops"));
        assert!(file.enables_testing() && !file.adds_tests());
    }

    #[test]
    fn only_options_that_switch_tests_on_are_switches() {
        let names =
            ["ops_build_tests", "ENABLE_UNIT_TESTS", "OPS_TEST", "BUILD_CUDA_TESTS", "SKIP_TESTS", "${P}_BUILD_TESTS"];
        let file = CmakeFile::parse(&names.map(|name| format!("option({name} \"\" OFF)\n")).concat());
        assert_eq!(file.test_switches("OPS"), names[..3]);

        let file = CmakeFile::parse(
            "cmake_dependent_option(BUILD_TESTS \"\" ON TOP OFF)\nset(OPS_TESTING OFF CACHE BOOL \"\")\noption()\n\
             set(JSON_BUILD_TESTS OFF CACHE BOOL \"\")\nset(OPS_TESTS OFF CACHE BOOL \"\" FORCE)",
        );
        assert_eq!(file.test_switches("OPS"), ["BUILD_TESTS", "OPS_TESTING"]);
    }

    #[test]
    fn unfinished_text_ends() {
        for text in ["project(\"é", "#[[", "a([=[", ")))(", "\\", "#"] {
            assert!(!CmakeFile::parse(text).adds_tests());
        }
    }
}
