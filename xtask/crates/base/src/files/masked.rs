//! Masks the secrets in files that have been judged.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::Path;

use super::walk::Walk;
use super::write::replace;
use crate::diagnostics::{IoContext, Result};
use crate::secrets::{StreamMasker, exist};

const BLOCK: usize = 1 << 16;

/// Copies `file` with its secrets masked, and says whether it had any.
pub fn copy_masked(file: &File, into: &mut dyn Write) -> io::Result<bool> {
    let (mut reader, mut masker) = (BufReader::with_capacity(BLOCK, file), StreamMasker::default());
    reader.rewind()?;
    loop {
        let block = reader.fill_buf()?;
        let length = block.len();
        if length == 0 {
            into.write_all(&masker.finish())?;
            return Ok(masker.has_masked);
        }
        into.write_all(&masker.push(block))?;
        reader.consume(length);
    }
}

/// A nameless file with the masked contents, unless there is nothing to mask.
pub fn masked_copy(path: &Path) -> io::Result<Option<File>> {
    if !exist() || !path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Ok(None);
    }
    let file = File::open(path)?;
    if !copy_masked(&file, &mut io::sink())? {
        return Ok(None);
    }
    let mut masked = tempfile::tempfile_in(path.parent().unwrap_or(path))?;
    copy_masked(&file, &mut masked)?;
    masked.rewind().map(|()| Some(masked))
}

/// Replaces the file, so that one which a test has linked to keeps its contents.
pub fn mask_file(path: &Path) -> Result<()> {
    let action = "mask the secrets in";
    let Some(mut masked) = masked_copy(path).cannot(action, path)? else { return Ok(()) };
    let write = |file: &mut File| {
        file.set_permissions(path.metadata()?.permissions())?;
        io::copy(&mut masked, file).map(drop)
    };
    replace(path, write).cannot(action, path)
}

/// Masks the logs and other text files below `folder`, as far as it may. Tensors and programs would be damaged.
pub fn mask_folder(folder: &Path, is_left_out: impl Fn(&Path) -> bool) {
    if !exist() {
        return;
    }
    let walk = Walk::new(folder).on_one_file_system().without(|entry| is_left_out(entry.path()));
    for entry in walk.files().filter(|entry| entry.file_type().is_file()) {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "log") || is_text(path) {
            // A test may leave a file that we cannot read or replace.
            let _ = mask_file(path);
        }
    }
}

fn is_text(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| BufReader::new(file).fill_buf().is_ok_and(|start| !start.contains(&0)))
}
