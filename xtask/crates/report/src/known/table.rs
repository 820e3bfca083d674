//! Edits and sorts the lines of one TOML table. Comments, and the rest of the file, stay as they are.

use std::collections::BTreeMap;

use toml_edit::{Decor, Document, Item, Key, RawString, Table, Value};
use xtask_base::{Result, Span, toml_string};

pub struct Edit {
    pub key: String,
    /// As TOML. None removes the line.
    pub value: Option<String>,
}

/// The file after the edits. `names` are the parts of the table's header, which is added if the file lacks it.
pub fn rewrite(file: &Span, names: &[&str], edits: Vec<Edit>) -> Result<Span> {
    let header = format!("[{}]", Vec::from_iter(names.iter().map(|name| Key::new(*name).to_string())).join("."));
    let refuse = |place: Option<std::ops::Range<usize>>| {
        let error = file.slice(place.unwrap_or(0..0)).error("a table in this form can be read, but not updated");
        error.help(format!("write a line `{header}`, and below it a line `\"ID\" = …` for each case"))
    };
    let text = format!("{}\n", file.text().strip_suffix('\n').unwrap_or(file.text()));
    let mut document = Document::parse(text.clone()).map_err(|error| refuse(error.span()))?;
    let found = names.iter().try_fold(document.as_item(), |item, name| item.get(name));
    let place = found.and_then(Item::span);
    if found.is_none() {
        // This fails if the table above it is written inline.
        document = Document::parse(format!("{text}\n{header}\n")).map_err(|_| refuse(None))?;
    }
    let mut document = document.into_mut();
    match names.iter().fold(document.as_item_mut(), |item, name| &mut item[name]) {
        Item::Table(table) if !table.is_dotted() && table.iter().all(|(_, item)| item.is_value()) => {
            edit_lines(table, edits)
        }
        _ => return Err(refuse(place)),
    }
    Ok(Span::of(&file.source.path, document.to_string()))
}

fn edit_lines(table: &mut Table, edits: Vec<Edit>) {
    let lines = table.get_values().into_iter().map(|(key, value)| (key[0].clone(), Some(value.clone())));
    let mut lines: Vec<(Key, Option<Value>)> = lines.collect();
    table.clear();
    // Comments that a blank line parts from the first entry are about the whole table.
    if let Some((first, _)) = lines.first_mut()
        && let Some((of_table, of_entry)) = format!("\n{}", comments_above(first)).rsplit_once("\n\n")
    {
        add_after(table.decor_mut(), &format!("{of_table}\n"));
        first.leaf_decor_mut().set_prefix(of_entry);
    }
    let mut lines = BTreeMap::from_iter(lines.into_iter().map(|line| (line.0.get().to_owned(), line)));
    for Edit { key, value } in edits {
        let quoted = toml_string(&key).parse().expect("a string is a valid key");
        let (_, slot) = lines.entry(key).or_insert((quoted, None));
        let decor = slot.take().map(|old| old.decor().clone()).unwrap_or_default();
        if let Some(text) = value {
            *slot.insert(text.parse().expect("our values are valid TOML")).decor_mut() = decor;
        }
    }
    let mut previous = None;
    for (key, value) in lines.into_values() {
        let comments = comments_above(&key).trim_end();
        if let Some(value) = value {
            table.insert_formatted(&key, value.into());
            previous = Some(key);
        } else if !comments.is_empty() {
            // The blank line keeps these comments from being read as the next entry's.
            let comments = format!("\n{comments}\n");
            match previous.as_ref().and_then(|key| table[key.get()].as_value_mut()) {
                Some(value) => add_after(value.decor_mut(), &comments),
                None => add_after(table.decor_mut(), &comments),
            }
        }
    }
}

fn comments_above(key: &Key) -> &str {
    key.leaf_decor().prefix().and_then(RawString::as_str).unwrap_or_default()
}

/// Puts `text` at the end of a header's or a value's line, before the line break.
fn add_after(decor: &mut Decor, text: &str) {
    decor.set_suffix(format!("{}{text}", decor.suffix().and_then(RawString::as_str).unwrap_or_default()));
}

#[cfg(test)]
mod tests {
    use xtask_model::KnownFile;

    use super::*;

    fn edited(text: &str, edits: &[(&str, Option<&str>)]) -> Result<String> {
        let edits = edits.iter().map(|(key, value)| Edit { key: (*key).to_owned(), value: value.map(toml_string) });
        Ok(rewrite(&Span::of("k.toml", text), &["status"], edits.collect())?.text().to_owned())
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
