//! One kept shell on a device, and the messages that `agent.sh` sends through it.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem::Finder;
use xtask_base::{files, shell_line};
use xtask_model::{DevicePlan, scaled_timeout};
use xtask_process::{Dialogue, Launch, daemons, end_of_output};

use crate::context::RunContext;

const AGENT: &str = include_str!("agent.sh");
/// A device that says nothing for so long is lost.
const SILENT_SECONDS: f64 = 60.0;
const CLOSING_PATIENCE: Duration = Duration::from_secs(20);
const MOST_KEPT_OF_AN_ANSWER: usize = 1 << 26;

/// Shell text, as bytes, since file names need not be UTF-8.
#[derive(Default)]
pub struct Request(Vec<u8>);

impl Request {
    pub fn of(code: &str) -> Request {
        Request(code.into())
    }

    pub fn code(&mut self, code: &str) -> &mut Request {
        self.0.extend_from_slice(code.as_bytes());
        self
    }

    pub fn word(&mut self, word: &str) -> &mut Request {
        self.quote(" '", word.as_bytes())
    }

    /// The device's copy of an absolute path of this machine.
    pub fn path(&mut self, path: &Path) -> &mut Request {
        self.quote(" './", path.strip_prefix("/").unwrap_or(path).as_os_str().as_encoded_bytes())
    }

    fn quote(&mut self, opening: &str, bytes: &[u8]) -> &mut Request {
        let pieces = Vec::from_iter(bytes.split(|byte| *byte == b'\''));
        self.code(opening).0.extend(pieces.join(br"'\''".as_slice()));
        self.code("'")
    }
}

pub enum Piece<'l> {
    Data(&'l [u8]),
    Message(String),
}

/// What a device has said of itself.
#[derive(Default)]
pub struct About {
    /// This connection's own folder.
    pub prefix: String,
    /// The words that run a `script`.
    pub shell: String,
    pub path: String,
    pub library_path: String,
}

pub struct Link {
    pub dialogue: Dialogue,
    pub about: About,
    pub patience: Duration,
    /// The files in its folder that outlast a case, each with the name of its content.
    pub placed: HashMap<PathBuf, String>,
    pub folders: HashSet<PathBuf>,
    /// Those that have been seen to, each with the reason if it was not sent.
    pub working_folders: HashMap<PathBuf, Option<String>>,
    pub cases: u64,
    token: Finder<'static>,
    buffer: Vec<u8>,
    /// What is in `buffer`, and has not been handed out.
    unread: std::ops::Range<usize>,
}

fn random_digits() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

impl Link {
    /// `abandoned` are the folders of connections that were lost. The error says why there is no connection.
    pub fn open(plan: &DevicePlan, abandoned: &str, context: &RunContext<'_>) -> Result<Link, String> {
        daemons::adopt_during(|| Link::greet(plan, abandoned, context))
    }

    fn greet(plan: &DevicePlan, abandoned: &str, context: &RunContext<'_>) -> Result<Link, String> {
        let mut words = plan.connect.clone().unwrap_or_default();
        words.push("sh".to_owned());
        let token = format!("~{}{}:", random_digits(), random_digits());
        let launch = Launch::in_folder(&plan.cwd);
        let mut link = Link {
            dialogue: Dialogue::start(&context.supervision.launcher, &words, launch, Some(daemons::mark()))?,
            about: About::default(),
            patience: scaled_timeout(SILENT_SECONDS, plan.timeout_scale.max(1.0)),
            placed: HashMap::new(),
            folders: HashSet::new(),
            working_folders: HashMap::new(),
            cases: 0,
            token: Finder::new(&token).into_owned(),
            buffer: vec![0; 1 << 17],
            unread: 0..0,
        };
        // In two parts, so that a terminal's echo of it is no message.
        let mut request = Request::of(&format!("xt_token='~'{}\n{AGENT}\nxt_open", &token[1..]));
        let group = format!("d{}", &files::short_hash(&plan.slot)[..4]);
        request.word(plan.dir.as_deref().unwrap_or_default()).word(&group).word(&random_digits()[..4]).word(abandoned);
        match link.send(&request).and_then(|()| link.read_greeting()) {
            Ok(None) => Ok(link),
            Ok(Some(refusal)) => Err(link.with_complaints(refusal)),
            Err(error) => Err(link.explain(&format!("`{}` gave no shell", shell_line(&words)), &error)),
        }
    }

    /// Returns why the device cannot be used, if it cannot.
    fn read_greeting(&mut self) -> io::Result<Option<String>> {
        let mut values: [String; 4] = Default::default();
        for value in &mut values {
            // A login script may print anything first.
            let message = self.answer()?.1;
            if message.ends_with('\r') {
                return Ok(Some("`connect` gives a terminal, which garbles data; remove its -t".to_owned()));
            }
            match message.strip_prefix("is ") {
                Some(text) => *value = text.to_owned(),
                None => return Ok(Some(message.trim_start_matches("refused ").to_owned())),
            }
        }
        let [prefix, shell, path, library_path] = values;
        self.about = About { prefix, shell, path, library_path };
        let has_colon = self.about.prefix.contains(':');
        Ok(has_colon.then(|| format!("{} has a `:`, which LD_LIBRARY_PATH cannot hold", self.about.prefix)))
    }

    /// How much more patient than usual we are with it.
    pub fn scale(&self) -> f64 {
        self.patience.as_secs_f64() / SILENT_SECONDS
    }

    /// In braces, so that a request which is cut short does nothing.
    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.dialogue.write(&[b"{ ", &request.0[..], b"\n}\n"].concat(), self.patience)
    }

    /// Runs a request, and says whether it succeeded.
    pub fn ask(&mut self, request: &mut Request) -> io::Result<bool> {
        self.send(request.code("\nxt_say $?"))?;
        Ok(self.answer()?.1 == "0")
    }

    /// The data up to the next message, and that message.
    pub fn answer(&mut self) -> io::Result<(Vec<u8>, String)> {
        let mut data = Vec::new();
        loop {
            match self.next(self.patience, usize::MAX)? {
                Piece::Data(_) if data.len() > MOST_KEPT_OF_AN_ANSWER => return Err(io::ErrorKind::InvalidData.into()),
                Piece::Data(bytes) => data.extend_from_slice(bytes),
                Piece::Message(message) => return Ok((data, message)),
            }
        }
    }

    /// A message, or at most `most` bytes of data.
    pub fn next(&mut self, patience: Duration, most: usize) -> io::Result<Piece<'_>> {
        loop {
            let (start, token) = (self.unread.start, self.token.needle());
            let unread = &self.buffer[self.unread.clone()];
            // A message may begin in one read and end in the next.
            let searched = &unread[..unread.len().min(most.saturating_add(token.len()))];
            let found = self.token.find(searched);
            let may_begin = || {
                let tail = searched.len().saturating_sub(token.len());
                let last = memchr::memrchr(token[0], &searched[tail..]).map(|at| tail + at);
                last.filter(|at| token.starts_with(&searched[*at..])).unwrap_or(searched.len())
            };
            let length = found.unwrap_or_else(may_begin).min(most);
            if length > 0 {
                self.unread.start += length;
                return Ok(Piece::Data(&self.buffer[start..start + length]));
            }
            if let Some(end) = found.and_then(|_| memchr::memchr(b'\n', unread)) {
                self.unread.start += end + 1;
                return Ok(Piece::Message(String::from_utf8_lossy(&unread[token.len()..end]).into_owned()));
            }
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            match self.dialogue.read(&mut self.buffer[self.unread.end..], patience)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => self.unread.end += length,
            }
        }
    }

    pub fn with_complaints(&mut self, what: String) -> String {
        match end_of_output(&self.dialogue.complaints()) {
            complaints if complaints.is_empty() => what,
            complaints => format!("{what}: {complaints}"),
        }
    }

    /// `what`, with all that is known of why the connection has failed.
    pub fn explain(&mut self, what: &str, error: &io::Error) -> String {
        if error.kind() == io::ErrorKind::TimedOut {
            return self.with_complaints(format!("{what}: the device does not answer"));
        }
        // Its last words may come after the end of its output.
        daemons::adopt_during(|| self.dialogue.finish(Duration::from_secs(1)));
        self.with_complaints(what.to_owned())
    }

    /// The shell ends its processes and removes its folder as its input ends.
    pub fn close(mut self) {
        // What `connect` has started in the background becomes an orphan only now.
        daemons::adopt_during(|| self.dialogue.finish(CLOSING_PATIENCE));
    }
}

/// The data up to the next message.
pub struct Incoming<'l> {
    link: &'l mut Link,
    /// That message, or how the connection has failed.
    end: Option<io::Result<String>>,
}

impl<'l> Incoming<'l> {
    pub fn new(link: &'l mut Link) -> Self {
        Incoming { link, end: None }
    }

    /// Skips the rest, and returns the message.
    pub fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        self.end.unwrap_or_else(|| Ok(String::new()))
    }
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.end.is_none() && !buffer.is_empty() {
            match self.link.next(self.link.patience, buffer.len()) {
                Ok(Piece::Data(bytes)) => {
                    buffer[..bytes.len()].copy_from_slice(bytes);
                    return Ok(bytes.len());
                }
                Ok(Piece::Message(message)) => self.end = Some(Ok(message)),
                Err(error) => self.end = Some(Err(error)),
            }
        }
        Ok(0)
    }
}
