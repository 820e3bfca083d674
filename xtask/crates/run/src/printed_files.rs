//! The files that firmware prints, having no others: base64 between the lines `xtask-file NAME` and `xtask-file-end SIZE`.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use xtask_base::{IoContext, Result, abridged, files, printable};
use xtask_check::{FileLine, strip_decoration};

const MOST_DOUBTFUL_LINES: usize = 20;
const MOST_PROBLEMS: usize = 5;
const LONGEST_NAME: usize = 200;

/// Returns what is wrong with the files, none of which is then kept.
pub fn unpack(log: &Path, tmp: &Path) -> io::Result<Vec<String>> {
    let Some(output) = File::open(log).ok().and_then(|file| files::map_file(&file)) else { return Ok(Vec::new()) };
    if memchr::memmem::find(&output, b"xtask-file").is_none() {
        return Ok(Vec::new());
    }
    let mut unpacker = Unpacker { tmp, file: None, names: HashSet::new(), problems: Vec::new() };
    files::replace(log, |rest| {
        let mut rest = BufWriter::new(rest);
        // A lone CR ends a line too.
        for line in output.chunk_by(|byte, next| *byte != b'\n' && (*byte != b'\r' || *next == b'\n')) {
            unpacker.take(line, &mut rest)?;
        }
        unpacker.close(None, &mut rest)?;
        rest.flush()
    })?;
    Ok(unpacker.problems)
}

struct Unpacker<'u> {
    tmp: &'u Path,
    file: Option<PrintedFile<'u>>,
    names: HashSet<PathBuf>,
    problems: Vec<String>,
}

struct PrintedFile<'u> {
    name: String,
    /// Or why the file cannot be had.
    contents: Result<Contents, String>,
    /// The last lines that were taken for data, but go back into the log if the file has no end.
    doubtful: VecDeque<&'u [u8]>,
}

struct Contents {
    path: PathBuf,
    file: BufWriter<File>,
    size: usize,
    /// Base64 comes in groups of four, which a line may part.
    undecoded: Vec<u8>,
}

impl<'u> Unpacker<'u> {
    fn take(&mut self, line: &'u [u8], rest: &mut impl Write) -> io::Result<()> {
        let mut clean = line.trim_ascii().to_vec();
        let length = strip_decoration(&mut clean);
        match (FileLine::of(&clean[..length], self.file.is_some()), &mut self.file) {
            (FileLine::Data(data) | FileLine::DataOrText(data), Some(file)) => {
                file.doubtful.push_back(line);
                file.doubtful.drain(..file.doubtful.len().saturating_sub(MOST_DOUBTFUL_LINES));
                return file.add(data);
            }
            (FileLine::Begin(name), _) => {
                self.close(None, rest)?;
                let (contents, name) = (self.create(name), abridged(&printable(name), LONGEST_NAME));
                self.file = Some(PrintedFile { name, contents, doubtful: VecDeque::new() });
            }
            (FileLine::End(size), Some(_)) => self.close(Some(&printable(size)), rest)?,
            (FileLine::End(_), None) => {
                self.note("a printed file has no line `xtask-file NAME` at its start".to_owned())
            }
            _ => {}
        }
        rest.write_all(line)
    }

    fn create(&mut self, name: &[u8]) -> Result<Contents, String> {
        let name = std::str::from_utf8(name).map(Path::new).ok().filter(|name| files::stays_inside(name));
        let path = files::resolve(self.tmp, name.ok_or("would not be inside %{tmp}")?);
        if path == self.tmp || path.ancestors().take_while(|it| *it != self.tmp).any(Path::is_symlink) {
            return Err("would not be inside %{tmp}".to_owned());
        } else if !self.names.insert(path.clone()) {
            return Err("came twice".to_owned());
        }
        let file = files::create_parent(&path).and_then(|()| File::create(&path).cannot("write", &path));
        let file = BufWriter::new(file.map_err(|error| format!("was lost: {}", error.message))?);
        Ok(Contents { path, file, size: 0, undecoded: Vec::new() })
    }

    /// `size` is that of the file's last line, if it has one.
    fn close(&mut self, size: Option<&str>, rest: &mut impl Write) -> io::Result<()> {
        let Some(PrintedFile { name, contents, doubtful }) = self.file.take() else { return Ok(()) };
        let why = match (contents, size) {
            (Err(why), _) => why,
            (Ok(mut contents), Some(size)) if size.parse() == Ok(contents.size) && contents.undecoded.is_empty() => {
                return contents.file.flush();
            }
            (Ok(contents), _) => {
                files::remove(&contents.path).map_err(|error| io::Error::other(error.message))?;
                match size {
                    Some(size) => {
                        format!("is truncated or damaged: {} bytes came, and its end says `{size}`", contents.size)
                    }
                    None => "is truncated: it has no line `xtask-file-end SIZE`".to_owned(),
                }
            }
        };
        self.note(format!("the printed file {name} {why}"));
        if size.is_none() {
            rest.write_all(&Vec::from(doubtful).concat())?;
        }
        Ok(())
    }

    fn note(&mut self, problem: String) {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(problem);
        }
    }
}

impl PrintedFile<'_> {
    fn add(&mut self, data: &[u8]) -> io::Result<()> {
        let Ok(contents) = &mut self.contents else { return Ok(()) };
        contents.undecoded.extend_from_slice(data);
        let whole = contents.undecoded.len() / 4 * 4;
        // What cannot be decoded is missing from the size, which the file's end tells.
        let bytes = BASE64_STANDARD.decode(contents.undecoded.drain(..whole)).unwrap_or_default();
        contents.size += bytes.len();
        contents.file.write_all(&bytes)
    }
}
