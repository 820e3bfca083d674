//! What the formats of files share. The program writes its results into a file, which is read once it has ended.

use std::path::Path;

use xtask_base::files;
use xtask_model::{Account, Found, Heard, Reader};

const LARGEST_FILE: u64 = 128 << 20;

pub struct FileReader<'f> {
    pub path: &'f Path,
    /// Adds the results that it can read, even if there is an error. That says what is wrong with the file.
    pub parse: fn(&str, &mut Vec<Found>, &mut Account) -> Result<(), String>,
}

impl FileReader<'_> {
    fn text(&self) -> Result<String, String> {
        // Reading a FIFO could wait for ever, and a link may lead to an earlier run's file.
        match self.path.symlink_metadata() {
            Err(_) => Err("was not written".to_owned()),
            Ok(file) if !file.is_file() => Err("is no plain file".to_owned()),
            Ok(file) if file.len() > LARGEST_FILE => Err(format!("is over the limit of {} MiB", LARGEST_FILE >> 20)),
            Ok(_) => files::read_text(self.path).map_err(|error| format!("cannot be read: {error}")),
        }
        .and_then(|text| {
            if text.contains('\0') { Err("is not UTF-8 text; is it UTF-16?".to_owned()) } else { Ok(text) }
        })
    }
}

impl Reader for FileReader<'_> {
    fn read(&mut self, output: &[u8], offset: u64, _: bool, heard: &mut Vec<Heard>) -> Option<usize> {
        if output.is_empty() {
            return None;
        }
        heard.push(Heard::Text(None, offset..offset + output.len() as u64));
        Some(output.len())
    }

    fn finish(&mut self, _: bool, heard: &mut Vec<Heard>) {
        let (mut found, mut account) = (Vec::new(), Account::default());
        if let Err(why) = self.text().and_then(|text| (self.parse)(&text, &mut found, &mut account)) {
            account.problems.push(format!("the file {} {why}", self.path.display()));
        }
        heard.extend(found.into_iter().map(Heard::Found));
        heard.push(Heard::Done(account));
    }
}
