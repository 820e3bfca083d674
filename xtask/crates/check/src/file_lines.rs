//! Tells the lines of a file that firmware prints from its other output.

const BEGIN: &[u8] = b"xtask-file ";
const END: &[u8] = b"xtask-file-end";
/// A shorter line may be a word such as `HardFault` or `DONE`, which has cut a file short.
const SHORTEST_SURE_DATA: usize = 20;

/// What a line of output is to a printed file.
pub enum FileLine<'l> {
    Begin(&'l [u8]),
    End(&'l [u8]),
    Data(&'l [u8]),
    /// Data if the file goes on to its end.
    DataOrText(&'l [u8]),
    Text,
}

impl FileLine<'_> {
    /// For a reader of one line after another, which keeps `is_in_file`: whether this is surely no text.
    pub fn is_data(line: &[u8], is_in_file: &mut bool) -> bool {
        match FileLine::of(line, *is_in_file) {
            FileLine::Begin(_) => *is_in_file = true,
            FileLine::End(_) => *is_in_file = false,
            FileLine::Data(_) => return true,
            FileLine::DataOrText(_) | FileLine::Text => {}
        }
        false
    }

    /// `line` has no colour.
    pub fn of(line: &[u8], is_in_file: bool) -> FileLine<'_> {
        let line = line.trim_ascii();
        let is_base64 = || line.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte));
        if let Some(name) = line.strip_prefix(BEGIN) {
            FileLine::Begin(name.trim_ascii())
        } else if let Some(size) = line.strip_prefix(END) {
            FileLine::End(size.trim_ascii())
        } else if !is_in_file || line.is_empty() || !is_base64() {
            FileLine::Text
        } else if line.len() < SHORTEST_SURE_DATA {
            FileLine::DataOrText(line)
        } else {
            FileLine::Data(line)
        }
    }
}
