//! Entry points for the targets in `fuzz/`. Any outcome is fine but a panic or a hang.

use std::path::Path;

use xtask_base::{Span, split_words};
use xtask_check::Pattern;
use xtask_filecheck::{CheckFile, Options};
use xtask_model::{Condition, Template};

/// One byte of flags, the check file, a NUL and the input.
pub fn check_file(data: &[u8]) {
    let Some((flags, data)) = data.split_first() else { return };
    let mut parts = data.splitn(2, |byte| *byte == 0);
    let flag = |bit: u8| flags >> bit & 1 == 1;
    let options = Options {
        match_full_lines: flag(0),
        strict_whitespace: flag(1),
        ignore_case: flag(2),
        enable_var_scope: flag(3),
        suite_prefixes: flag(4).then(|| vec!["CHECK-SIMD".to_owned()]),
        ..Options::default()
    };
    if let Ok(file) = CheckFile::parse(Path::new("fuzz"), parts.next().unwrap_or_default(), options) {
        file.verify(parts.next().unwrap_or_default(), flag(5));
    }
}

pub fn condition(text: &str) {
    if let Ok(condition) = Condition::parse(text, &Span::of("fuzz", text)) {
        let _ = condition.judge(&mut |atom| Ok(atom.key_and_value().1.map(str::is_empty)));
    }
}

/// Text with placeholders is also split into words, or read as a regex. Compiling one is slow, so few inputs ask for that.
pub fn placeholders(text: &str) {
    let _ = (
        Template::parse(text, &Span::of("fuzz", text)),
        split_words(text),
        text.strip_prefix("grep ").map(Pattern::new),
    );
}
