//! `--dump-path`: one file a run with every case's verdict and log. The newest ten are kept.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result, files};
use xtask_model::Record;

use crate::recap::label;

const DUMPS_KEPT: usize = 10;

/// How a dump is told from other people's files, from a saved copy and from another prefix's: any date may have named it.
fn header(prefix: &str, path: &Path) -> String {
    format!("# backend-xtask run log {} of the series `{prefix}`", files::name_of(path))
}

pub struct Dump {
    folder: PathBuf,
    prefix: String,
    path: PathBuf,
    file: BufWriter<File>,
}

/// Where this run's dump will go. It is checked before anything is built.
#[derive(Clone)]
pub struct DumpFile {
    folder: PathBuf,
    prefix: String,
    /// Less its extension.
    name: String,
}

impl DumpFile {
    pub fn new(folder: PathBuf, prefix: &str, date_format: &str) -> Result<DumpFile> {
        if !folder.is_dir() {
            return Err(Error::usage(format!("--dump-path: {} is not a folder", folder.display()))
                .help("create it, or name another"));
        }
        let date = jiff::fmt::strtime::format(date_format, &jiff::ZonedDateTime::now());
        let name = prefix.to_owned()
            + &date.map_err(|error| Error::usage(format!("--date-format `{date_format}`: {error}")))?;
        if name.contains('/') {
            return Err(Error::usage(format!("the dump's name `{name}` has a `/`"))
                .help("change --date-format or --dump-prefix"));
        }
        Ok(DumpFile { folder, prefix: prefix.to_owned(), name })
    }

    /// With which the path of each dump of this series starts.
    pub fn start_of_paths(&self) -> String {
        format!("{}/{}", self.folder.display(), self.prefix)
    }
}

impl Dump {
    pub fn create(DumpFile { folder, prefix, name }: &DumpFile) -> Result<Dump> {
        let mut path = folder.join(format!("{name}.log"));
        let mut number = 1;
        let file = loop {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                created => break created.cannot("create", &path)?,
            }
            path = folder.join(format!("{name}-{number}.log"));
        };
        let mut dump = Dump { folder: folder.to_owned(), prefix: prefix.to_owned(), path, file: BufWriter::new(file) };
        writeln!(dump.file, "{}, {}", header(prefix, &dump.path), jiff::Timestamp::now())
            .and_then(|()| dump.file.flush())
            .cannot("write", &dump.path)?;
        Ok(dump)
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let reason = record.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        writeln!(self.file, "\n=== {} {}{reason}", label(record.status).1, record.id).cannot("write", &self.path)?;
        if let Some(log) = record.log.as_ref().and_then(|log| File::open(log).ok()) {
            files::copy_masked(&log, &mut self.file).cannot("write", &self.path)?;
        }
        Ok(())
    }

    pub fn finish(mut self, last_line: &str) -> Result<()> {
        writeln!(self.file, "\n{last_line}").and_then(|()| self.file.flush()).cannot("write", &self.path)?;
        let entries = self.folder.read_dir().cannot("read", &self.folder)?.flatten();
        let others = entries.filter(|entry| entry.path() != self.path && self.is_dump(entry));
        // By modification time, since the date in a name may lack its year.
        let mut others: Vec<_> =
            others.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
        others.sort_unstable();
        // Another run may be removing the same ones.
        for (_, old) in others.iter().rev().skip(DUMPS_KEPT - 1) {
            let _ = files::remove(old);
        }
        Ok(())
    }

    fn is_dump(&self, entry: &std::fs::DirEntry) -> bool {
        let header = header(&self.prefix, &entry.path());
        let mut start = vec![0; header.len()];
        entry.file_name().to_string_lossy().starts_with(&self.prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == header.as_bytes()
    }
}
