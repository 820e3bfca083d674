//! What a `setup.py` plainly says, read without running it. The text is in lower case.

/// The endings of the names to which such scripts assign their requirements.
const LIST_NAMES: [&str; 4] = ["require", "requires", "requirements", "extras"];
const QUOTES: [char; 2] = ['"', '\''];

/// Where it is the first argument, as in `setup(name="ops"`.
pub fn package_name(setup: &str) -> Option<&str> {
    let (_, arguments) = setup.rsplit_once("setup(")?;
    let value = arguments.trim_start().strip_prefix("name")?.trim_start().strip_prefix('=')?.trim_start();
    value.strip_prefix(QUOTES)?.split(QUOTES).next()
}

/// The strings in lists such as `install_requires = [...]` and `extras = {"dev": [...]}`, whatever condition they are under.
pub fn requirements(setup: &str) -> Vec<String> {
    let (mut found, mut rest) = (Vec::new(), setup);
    while let Some((before, after)) = rest.split_once('=') {
        let name = before.trim_end_matches([' ', '+']);
        rest = after.trim_start();
        if LIST_NAMES.iter().any(|ending| name.ends_with(ending)) && rest.starts_with(['[', '{']) {
            rest = take_strings(rest, &mut found);
        }
    }
    found
}

/// `text` starts with a bracket. Returns what follows the bracket that closes it.
fn take_strings<'t>(mut text: &'t str, found: &mut Vec<String>) -> &'t str {
    let mut depth = 0;
    while let Some(first) = text.chars().next() {
        text = &text[first.len_utf8()..];
        match first {
            '[' | '{' => depth += 1,
            ']' | '}' if depth == 1 => break,
            ']' | '}' => depth -= 1,
            '#' => text = text.split_once('\n').map_or("", |(_, next_line)| next_line),
            '"' | '\'' => {
                let string;
                (string, text) = text.split_once(first).unwrap_or_default();
                let is_key = text.trim_start().starts_with(':');
                let is_computed = string.contains(['{', '%']);
                if !is_key && !is_computed {
                    found.push(string.to_owned());
                }
            }
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_strings_of_requirement_lists_are_requirements() {
        let setup = "kinds = ['os']\ninstall_requires += [f'ops-cpu=={version}', 'onnx[all]>=1']  # don't\n\
                     extras = {\n'dev': [\n# isn't 'torch'\n\"numpy; os_name == 'posix'\"]}\nname = ['math']";
        assert_eq!(requirements(setup), ["onnx[all]>=1", "numpy; os_name == 'posix'"]);
        for unfinished in ["requires = ['é", "requires = [[#", "requires =", "="] {
            assert!(requirements(unfinished).iter().all(String::is_empty));
        }
    }
}
