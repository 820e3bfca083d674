//! Reads the files through which a linker is given more files: scripts, thin archives and GCC's specs.

/// What a linker script names.
#[derive(Debug, PartialEq)]
pub enum Named {
    Folder(String),
    /// A file, or `-lNAME`.
    Input(String),
}

pub fn named_by_script(text: &str) -> Vec<Named> {
    let mut pieces = text.split("/*");
    let mut code = pieces.next().unwrap_or_default().to_owned();
    code.extend(pieces.flat_map(|piece| [" ", piece.split_once("*/").map_or(piece, |(_, after)| after)]));
    let code = code.replace('(', " ( ").replace(')', " ) ");
    let mut words = Vec::new();
    for (index, part) in code.split('"').enumerate() {
        if index % 2 == 1 {
            words.push(part);
        } else {
            words.extend(part.split([' ', '\t', '\r', '\n', ',', ';']).filter(|word| !word.is_empty()));
        }
    }
    let (mut named, mut open_commands, mut previous) = (Vec::new(), Vec::new(), "");
    for word in words {
        match (word, open_commands.last().copied()) {
            ("(", _) => open_commands.push(previous),
            (")", _) => drop(open_commands.pop()),
            ("AS_NEEDED", _) => {}
            (_, Some("SEARCH_DIR")) => named.push(Named::Folder(word.trim_start_matches('=').to_owned())),
            (_, Some("INPUT" | "GROUP" | "AS_NEEDED" | "STARTUP")) => named.push(Named::Input(word.to_owned())),
            _ if previous == "INCLUDE" => named.push(Named::Input(word.to_owned())),
            _ => {}
        }
        previous = word;
    }
    named
}

pub const THIN_ARCHIVE: &[u8; 8] = b"!<thin>\n";

/// Their paths from the archive's folder, which are all in the table `//`. Only a symbol table comes before it.
pub fn members_of_thin_archive(archive: &[u8]) -> Option<Vec<String>> {
    let mut rest = archive.strip_prefix(THIN_ARCHIVE)?;
    loop {
        let (header, after) = rest.split_at_checked(60)?;
        let size: usize = str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
        if header.starts_with(b"// ") {
            let names = String::from_utf8_lossy(after.get(..size)?);
            return Some(names.lines().filter_map(|line| line.strip_suffix('/')).map(str::to_owned).collect());
        }
        rest = after.get(size.next_multiple_of(2)..)?;
    }
}

/// The files, `-l` and `-L` in a specs file, whatever their conditions. An `%include` becomes a `-specs=`.
pub fn flags_in_specs(text: &str) -> Vec<String> {
    let mut flags = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with(['*', '#'])) {
        for word in line.split([' ', '\t', '{', '}', ';']) {
            let word = word.trim_end_matches("%s");
            let word = if word.starts_with("-l:") { word } else { word.rsplit(':').next().unwrap_or(word) };
            if line.starts_with("%include") && word.starts_with('<') {
                flags.push(format!("-specs={}", word.trim_matches(['<', '>'])));
            } else if word.starts_with("-Wl,")
                || word.len() > 2 && ["-l", "-L", "-T"].iter().any(|start| word.starts_with(start))
                || word.contains('.') && !word.starts_with(['-', '%'])
            {
                flags.push(word.to_owned());
            }
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::Named::{Folder, Input};

    #[test]
    fn a_script_names_folders_and_inputs_but_not_in_comments_or_sections() {
        let script = "/* INPUT(old.a) */ SEARCH_DIR(\"=/a b\"); GROUP ( x.a, AS_NEEDED(-ly) z.o )
            SECTIONS { .text : { *(.text) INCLUDE part.ld } }";
        let mut expected = vec![Folder("/a b".into())];
        expected.extend(["x.a", "-ly", "z.o", "part.ld"].map(|name| Input(name.into())));
        assert_eq!(super::named_by_script(script), expected);
    }
}
