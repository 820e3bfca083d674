//! A `script` on a device whose shell has no `pipefail`, where a failure inside a pipeline would go unseen.
//!
//! This reads just enough of the shell's grammar to tell a pipeline from a `|` in quotes, a comment, a here-document,
//! arithmetic or a `case` pattern.

use std::ops::Range;

use xtask_base::{Error, Result};
use xtask_model::Process;

/// An option that every shell has, and that does nothing in a script.
const IDLE_OPTION: &str = "ignoreeof";
const MOST_NESTED: usize = 100;

/// Makes the script fit for such a shell, or says why it cannot be judged there.
pub fn do_without(process: &mut Process) -> Result<()> {
    for words in &mut process.steps {
        let Some(at) = words.windows(Process::SHELL.len()).position(|it| it == Process::SHELL) else { continue };
        let script = &mut words[at + Process::SHELL.len() + 1];
        *script = rewritten(script).map_err(|line| {
            Error::usage(format!(
                "line {line} of its script has a pipeline, whose failure would go unseen: the device's shell has no \
                 `pipefail`; install bash there, or write `set +o pipefail` before that line"
            ))
        })?;
    }
    Ok(())
}

/// The script less its mentions of the option, which such a shell would refuse. The error is the line of the first
/// pipeline that counts on it.
fn rewritten(script: &str) -> Result<String, usize> {
    let mut scanner = Scanner { text: script.as_bytes(), is_on: true, ..Scanner::default() };
    scanner.commands(None);
    if let Some(at) = scanner.first_pipeline {
        return Err(script[..at].matches('\n').count() + 1);
    }
    let mut script = script.to_owned();
    for mention in scanner.mentions.into_iter().rev() {
        script.replace_range(mention, IDLE_OPTION);
    }
    Ok(script)
}

#[derive(Default)]
struct Scanner<'s> {
    text: &'s [u8],
    at: usize,
    depth: usize,
    /// Whether the script may have `pipefail` on at this point.
    is_on: bool,
    /// The compound commands that are open.
    blocks: Vec<Block>,
    functions: Vec<String>,
    /// Whether the next block is a function's body.
    is_after_function_name: bool,
    /// Whether calling a function may turn the option on.
    has_function_that_sets: bool,
    /// A function's pipeline that is allowed only for as long as its callers have the option off.
    pipeline_in_function: Option<usize>,
    first_pipeline: Option<usize>,
    /// Where `set` names the option.
    mentions: Vec<Range<usize>>,
    /// The here-documents that begin at the next line: each one's last line, and whether it is expanded.
    documents: Vec<(String, bool)>,
}

/// What a block turns off is off only inside it, since it may not run.
struct Block {
    was_on: bool,
    is_function: bool,
    /// Whether a branch that has ended left the option on.
    has_left_on: bool,
}

impl Scanner<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    fn skip(&mut self, length: usize) {
        self.at = (self.at + length).min(self.text.len());
    }

    fn take(&mut self, expected: &str) -> bool {
        let is_next = self.text[self.at..].starts_with(expected.as_bytes());
        if is_next {
            self.skip(expected.len());
        }
        is_next
    }

    fn end_of_line(&self) -> usize {
        memchr::memchr(b'\n', &self.text[self.at..]).map_or(self.text.len(), |length| self.at + length)
    }

    fn note_pipeline(&mut self, at: usize) {
        if self.is_on {
            self.first_pipeline.get_or_insert(at);
        } else if self.blocks.iter().any(|block| block.is_function && !block.was_on) {
            self.pipeline_in_function.get_or_insert(at);
        }
    }

    fn open_block(&mut self) {
        let is_function = std::mem::take(&mut self.is_after_function_name);
        self.blocks.push(Block { was_on: self.is_on, is_function, has_left_on: false });
    }

    fn end_branch(&mut self) {
        if let Some(block) = self.blocks.last_mut() {
            block.has_left_on |= self.is_on;
            self.is_on |= block.was_on;
        }
    }

    fn close_block(&mut self) {
        self.is_on |= self.blocks.pop().is_some_and(|block| block.was_on || block.has_left_on);
    }

    fn turn_on(&mut self) {
        self.is_on = true;
        self.has_function_that_sets |= self.blocks.iter().any(|block| block.is_function);
        self.first_pipeline = self.first_pipeline.or(self.pipeline_in_function);
    }

    /// Calls `read` one level deeper. What is nested too deeply to read may hold anything.
    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == MOST_NESTED {
            self.first_pipeline.get_or_insert(self.at);
            self.at = self.text.len();
            return;
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    /// Reads commands up to `closer`. They are a subshell's, so their options end with them.
    fn commands(&mut self, closer: Option<u8>) {
        let was_on = self.is_on;
        let mut words: Vec<String> = Vec::new();
        let mut is_in_pattern = false;
        // The option before this list of commands, and whether `&&` or `||` has made the rest of the list conditional.
        let (mut was_on_before_list, mut is_conditional) = (was_on, false);
        while let Some(byte) = self.peek() {
            if self.take(" ") || self.take("\t") || self.take("\\\n") {
                continue;
            }
            if is_in_pattern && matches!(byte, b'(' | b'|' | b')') {
                is_in_pattern = byte != b')';
                self.skip(1);
            } else if Some(byte) == closer {
                self.skip(1);
                break;
            } else if byte == b'#' {
                self.at = self.end_of_line();
            } else if self.take("<<-") || self.take("<<") {
                self.note_document(closer);
            } else if self.take(">|") || self.take(">&") || self.take("<&") || self.take(">") || self.take("<") {
                // The command goes on.
            } else if self.take(";;") {
                is_in_pattern = true;
                words.clear();
                self.end_branch();
            } else if self.take("||") || self.take("&&") {
                if !is_conditional {
                    was_on_before_list = self.is_on;
                }
                is_conditional = true;
                words.clear();
            } else if b"|&;()\n".contains(&byte) {
                self.skip(1);
                if b"&;\n".contains(&byte) && !words.is_empty() {
                    self.is_on |= was_on_before_list && (is_conditional || byte == b'&');
                    (was_on_before_list, is_conditional) = (self.is_on, false);
                }
                match byte {
                    b'(' if words.len() == 1 => {
                        self.nested(|scanner| scanner.commands(Some(b')')));
                        self.functions.append(&mut words);
                        self.is_after_function_name = true;
                    }
                    b'|' => self.note_pipeline(self.at - 1),
                    b'(' => {
                        self.open_block();
                        self.nested(|scanner| scanner.commands(Some(b')')));
                        self.close_block();
                    }
                    b'\n' => self.documents(),
                    _ => {}
                }
                // A new line may come before the `in` of a `case`.
                if words.first().is_none_or(|first| first != "case") {
                    words.clear();
                }
            } else {
                let start = self.at;
                let word = self.word(closer);
                if is_in_pattern {
                    is_in_pattern = word != "esac";
                    if !is_in_pattern {
                        self.close_block();
                    }
                } else if word == "in" && words.len() == 2 && words[0] == "case" {
                    is_in_pattern = true;
                    words.clear();
                } else {
                    self.add_word(&mut words, word, start);
                }
            }
        }
        self.is_on = was_on;
    }

    /// `words` are those of the command so far.
    fn add_word(&mut self, words: &mut Vec<String>, word: String, start: usize) {
        match words.as_slice() {
            [] => match word.as_str() {
                "!" | "do" | "then" => return,
                "{" | "if" | "until" | "while" => return self.open_block(),
                "elif" | "else" => return self.end_branch(),
                "case" | "for" => self.open_block(),
                "}" | "done" | "esac" | "fi" => self.close_block(),
                _ => self.is_on |= self.has_function_that_sets && self.functions.contains(&word),
            },
            [first, .., flag] if first == "set" && word == "pipefail" && flag.ends_with('o') => {
                if flag.starts_with('+') {
                    self.is_on = false;
                } else {
                    self.turn_on();
                }
                self.mentions.push(start..self.at);
            }
            [first, ..] if ["eval", "trap"].contains(&first.as_str()) && word.replace("||", "").contains('|') => {
                self.note_pipeline(start);
            }
            _ => {}
        }
        words.push(word);
    }

    /// Reads one word, and returns it without its quotes.
    fn word(&mut self, closer: Option<u8>) -> String {
        let start = self.at;
        while self.peek().is_some_and(|byte| !b" \t\n|&;()<>".contains(&byte) && Some(byte) != closer) {
            self.part(false);
        }
        String::from_utf8_lossy(&self.text[start..self.at]).replace(['\'', '"', '\\'], "")
    }

    /// Reads a character, or a whole quotation or expansion.
    fn part(&mut self, is_quoted: bool) {
        if self.take("$((") {
            self.nested(Scanner::arithmetic);
        } else if self.take("$(") {
            self.nested(|scanner| scanner.commands(Some(b')')));
        } else if self.take("`") {
            self.nested(|scanner| scanner.commands(Some(b'`')));
        } else if self.take("${") {
            self.nested(|scanner| scanner.parts_until("}", is_quoted));
        } else if !is_quoted && self.take("\"") {
            self.parts_until("\"", true);
        } else if !is_quoted && self.take("'") {
            self.skip(memchr::memchr(b'\'', &self.text[self.at..]).unwrap_or(self.text.len()) + 1);
        } else {
            self.skip(if self.peek() == Some(b'\\') { 2 } else { 1 });
        }
    }

    fn parts_until(&mut self, end: &str, is_quoted: bool) {
        while self.peek().is_some() && !self.take(end) {
            self.part(is_quoted);
        }
    }

    fn arithmetic(&mut self) {
        let mut open = 2;
        while open > 0 && self.peek().is_some() {
            open += i32::from(self.peek() == Some(b'(')) - i32::from(self.peek() == Some(b')'));
            self.part(true);
        }
    }

    fn note_document(&mut self, closer: Option<u8>) {
        while self.take(" ") || self.take("\t") {}
        let start = self.at;
        let last_line = self.word(closer);
        let is_expanded = last_line.len() == self.at - start;
        self.documents.push((last_line, is_expanded));
    }

    fn documents(&mut self) {
        for (last_line, is_expanded) in std::mem::take(&mut self.documents) {
            while self.peek().is_some() {
                let end = self.end_of_line();
                let is_last = self.text[self.at..end].trim_ascii_start() == last_line.as_bytes();
                if is_expanded && !is_last {
                    self.parts_until("\n", true);
                    continue;
                }
                self.skip(end - self.at + 1);
                if is_last {
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipeline_is_found_wherever_the_shell_would_run_one() {
        for (script, line) in [
            ("a|b", 1),
            ("a || b\nc 2>&1 | d", 2),
            ("echo \"it's $(a | b)\"", 1),
            ("x=`a | b`", 1),
            ("echo ${x:-$(a | b)} $((1 + 2))", 1),
            ("echo $((1 << (2 + 1)))\necho $# a#b | c", 2),
            ("case $x in a|b) c ;; (d) e | f ;; esac", 1),
            ("case $x in a) b ;; esac | c", 1),
            ("f() {\n  a | b\n}", 2),
            ("cat <<END\nit's\n$(a | b)\nEND", 3),
            ("cat <<-'END'\n\tit's\n\tEND\na | b", 4),
            ("eval 'a | b'", 1),
            ("# set +o pipefail\necho set +o pipefail\na | b", 3),
            ("a | b; set +o pipefail", 1),
            ("(set +o pipefail; a | b)\nc | d", 2),
            ("set +o pipefail; a | b\nset -euo pipefail\nc | d", 3),
            ("f() { set +o pipefail; }\na | b", 2),
            ("if a; then set +o pipefail; fi\na | b", 2),
            ("if a; then set +o pipefail; else\na | b; fi", 2),
            ("for a in $b; do set +o pipefail; done\na | b", 2),
            ("case a in b) set +o pipefail ;; esac\na | b", 2),
            ("a &&\nset +o pipefail\na | b", 3),
            ("set +o pipefail &\na | b", 2),
            ("set +o pipefail\nf() { a | b; }\nset -o pipefail; f", 2),
            ("f() { set -o pipefail; }\nset +o pipefail; f\na | b", 3),
            (&"$(".repeat(10_000), 1),
        ] {
            assert_eq!(rewritten(script), Err(line), "{script}");
        }
    }

    #[test]
    fn other_bars_are_no_pipelines() {
        for script in [
            "a || b >| c # d | e",
            r#"grep -E 'a|b' "c|\"|d" e\|f"#,
            "echo $((1 | (2 | 4))) ${x%|*} \"${y:-it's}|\"",
            "case $x\nin\n  a|b) c ;;\n  (d | e) case y in f|g) ;; esac ;;\n  h|i) j\nesac",
            "echo \"$(case x in a|b) c ;; esac)|\"",
            "cat <<END; cat <<'TWO'\na | b\nEND\n$(c | d)\nTWO",
            "sh -c 'a | b'",
            "echo 'é\\",
        ] {
            assert_eq!(rewritten(script).as_deref(), Ok(script));
        }
    }

    #[test]
    fn a_script_may_do_without_the_option() {
        let script = "set -eu +o pipefail; a | b; if c; then set -o 'pipefail'; fi; echo pipefail";
        let expected = "set -eu +o ignoreeof; a | b; if c; then set -o ignoreeof; fi; echo pipefail";
        assert_eq!(rewritten(script).as_deref(), Ok(expected));
        for script in [
            "f() { set +o pipefail; a | b; set -o pipefail; }; f",
            "a && b\nset +o pipefail\nif a; then b | c; fi; a || b; c | d; set -o pipefail",
            "if a && b; then set +o pipefail; c | d; fi",
        ] {
            assert!(rewritten(script).is_ok(), "{script}");
        }
    }
}
