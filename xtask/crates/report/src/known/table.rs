//! Edits and sorts the lines of one TOML table, and leaves every other byte of its file as it is.

use std::collections::BTreeMap;

use xtask_base::{Result, Span, Spanned, line_around};

/// A key and its value, as the parser found them.
pub struct Line<'f> {
    pub key: &'f Spanned<String>,
    pub value: &'f Span,
}

pub struct Edit {
    pub key: String,
    /// As TOML. None removes the line.
    pub value: Option<String>,
}

/// A line in parts, with the comments and blank lines above it.
#[derive(Default)]
struct Item<'t> {
    above: &'t str,
    before_value: &'t str,
    value: &'t str,
    after_value: &'t str,
}

/// A TOML string.
pub fn quoted(text: &str) -> String {
    // JSON's escapes are all TOML's too, but TOML also forbids a bare DEL.
    serde_json::json!(text).to_string().replace('\x7f', "\\u007f")
}

/// `header` is the last word of the table's header, if `text` has the table. `lines` are in written order.
pub fn rewrite(text: &str, name: &str, header: Option<&Span>, lines: &[Line<'_>], edits: Vec<Edit>) -> Result<String> {
    let ended = if text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    let (text, mut end) = match header {
        Some(header) => (ended, end_of_header(text, name, header)?),
        None => {
            let text = format!("{ended}\n[{name}]\n");
            let end = text.len();
            (text, end)
        }
    };
    // What a blank line parts from the first entry is about the whole table.
    if let Some(first) = lines.first().map(|line| line.key.span.range().start).filter(|first| *first >= end) {
        end = text[end - 1..first].rfind("\n\n").map_or(end, |blank| end + blank + 1);
    }
    let mut new = text[..end].to_owned();
    let mut items = BTreeMap::new();
    for line in lines {
        let (key, value) = (line.key.span.range(), line.value.range());
        let start = line_around(text.as_bytes(), key.start).start;
        let has_only_comments =
            |above: &str| above.lines().map(str::trim).all(|it| it.is_empty() || it.starts_with('#'));
        let is_plain = start >= end && value.start > key.end && text[key.end..value.start].trim() == "=";
        if !is_plain || !text[start..key.start].trim().is_empty() || !has_only_comments(&text[end..start]) {
            return Err(cannot_edit(&line.key.span, name));
        }
        let next = line_around(text.as_bytes(), value.end).end + 1;
        let (above, before_value, after_value) = (&text[end..start], &text[start..value.start], &text[value.end..next]);
        items.insert(line.key.as_str(), Item { above, before_value, value: &text[value], after_value });
        end = next;
    }
    let starts: Vec<String> = edits.iter().map(|edit| format!("{} = ", quoted(&edit.key))).collect();
    for (edit, start) in edits.iter().zip(&starts) {
        let item = items.entry(&edit.key).or_insert(Item { before_value: start, after_value: "\n", ..Item::default() });
        item.value = edit.value.as_deref().unwrap_or_default();
    }
    for item in items.values() {
        if !item.value.is_empty() {
            new.extend([item.above, item.before_value, item.value, item.after_value]);
        } else if !item.above.trim().is_empty() {
            // The blank line keeps these comments from being read as the next entry's.
            new.extend([item.above.trim_end(), "\n\n"]);
        }
    }
    Ok(new + &text[end..])
}

fn end_of_header(text: &str, name: &str, word: &Span) -> Result<usize> {
    let line = line_around(text.as_bytes(), word.range().start);
    let is_header =
        text[line.clone()].trim_start().starts_with('[') && text[word.range().end..].trim_start().starts_with(']');
    if is_header { Ok(line.end + 1) } else { Err(cannot_edit(word, name)) }
}

fn cannot_edit(place: &Span, name: &str) -> xtask_base::Error {
    let help = format!("write a line `[{name}]`, and below it a line `\"ID\" = …` for each case");
    place.error("a table in this form can be read, but not updated").help(help)
}

#[cfg(test)]
mod tests {
    use xtask_model::KnownFile;

    use super::*;

    fn edited(text: &str, edits: &[(&str, Option<&str>)]) -> Result<String> {
        let file = KnownFile::parse(&Span::of("k.toml", text))?;
        let lines: Vec<_> = file.entries.iter().map(|it| Line { key: &it.key, value: &it.status.span }).collect();
        let edits = edits.iter().map(|(key, value)| Edit { key: (*key).to_owned(), value: value.map(quoted) });
        rewrite(text, "status", file.header.as_ref(), &lines, edits.collect())
    }

    #[test]
    fn comments_move_with_their_lines() {
        let old =
            "[status] # head\n# all\n\n# of z\n'z'  =  'failed' # z\n# of m\nm = 'failed' # m\nb = 'failed'\n# end";
        let new = edited(old, &[("z", Some("timeout")), ("m", None), ("a", Some("crashed"))]).unwrap();
        let middle = "\"a\" = \"crashed\"\nb = 'failed'\n# of m\n\n# of z\n'z'  =  \"timeout\" # z\n";
        assert_eq!(new, format!("[status] # head\n# all\n\n{middle}# end\n"));
    }

    #[test]
    fn other_forms_of_the_table_are_refused() {
        for text in ["status = { a = 'failed' }", "status.a = 'failed'"] {
            assert!(edited(text, &[("b", Some("failed"))]).unwrap_err().message.contains("not updated"), "{text}");
        }
    }

    #[test]
    fn any_edits_give_a_sorted_file_with_just_those_changes() {
        let mut random = fastrand::Rng::with_seed(15);
        let pieces = ["a", "b", "\"", "\\", "\n", "\x7f", "\x01", "é", "#", "]", " = ", "\u{1f600}"];
        let mut text = "[metrics.debug]\n\"x\" = { n = 1 }\n".to_owned();
        let mut expected = BTreeMap::new();
        for round in 0..300 {
            let mut edits = BTreeMap::new();
            for _ in 0..random.usize(..5) {
                let key: String = (0..random.usize(1..3)).map(|_| pieces[random.usize(..pieces.len())]).collect();
                edits.insert(key, random.choice([None, None, Some("failed"), Some("timeout")]).unwrap());
            }
            text = edited(&text, &Vec::from_iter(edits.iter().map(|(key, value)| (key.as_str(), *value)))).unwrap();
            expected.extend(edits);
            expected.retain(|_, value| value.is_some());
            let file = KnownFile::parse(&Span::of("k.toml", text.as_str())).unwrap();
            let found = file.entries.iter().map(|entry| (entry.key.value.clone(), Some(entry.status.name())));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected.clone()), "{text}");
            assert_eq!(text.matches("# note").count(), round);
            assert!(text.starts_with("[metrics.debug]\n\"x\" = { n = 1 }\n"));
            let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at + 1).skip(1).collect();
            text.insert_str(starts[random.usize(..starts.len())], random.choice(["# note\n", "\n# note\n\n"]).unwrap());
        }
    }
}
