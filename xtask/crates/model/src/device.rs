//! A device's own commands, and what a process needs to run on one.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::{Result, fingerprint_fields, shell_line};

use crate::launcher::{LauncherLine, check_arguments};

/// One slot of a pool, with its commands filled in.
#[derive(Clone, Debug, Default)]
pub struct DevicePlan {
    pub pool: String,
    pub slot: String,
    /// The same for this device in every pool and project.
    pub lock_name: String,
    pub connect: Option<Vec<String>>,
    pub console: Option<ConsolePlan>,
    pub dir: Option<String>,
    pub health: Option<Vec<String>>,
    pub reset: Option<Vec<String>>,
    /// What tells the pool's commands their device.
    pub variables: Vec<(String, String)>,
    /// Where the commands start.
    pub cwd: PathBuf,
    /// Their logs lie beside this path, with extensions.
    pub logs: PathBuf,
    pub timeout_scale: f64,
}

/// How one board is flashed and heard.
#[derive(Clone, Debug)]
pub struct ConsolePlan {
    pub port: PortPlan,
    pub flash: LauncherLine,
    pub start: Option<LauncherLine>,
}

#[derive(Clone, Debug)]
pub enum PortPlan {
    Serial { path: PathBuf, baud: u32 },
    Run(Vec<String>),
}

impl ConsolePlan {
    /// `flash` and `start` for one image.
    pub fn commands(&self, image: &str, arguments: &[String]) -> Result<(Vec<String>, Option<Vec<String>>)> {
        let takes_arguments = self.start.iter().chain([&self.flash]).any(LauncherLine::takes_arguments);
        check_arguments("the pool's `flash`", takes_arguments, arguments)?;
        Ok((self.flash.fill(image, arguments), self.start.as_ref().map(|start| start.fill(image, arguments))))
    }
}

impl fmt::Display for PortPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PortPlan::Serial { path, .. } => write!(f, "{}", path.display()),
            PortPlan::Run(words) => write!(f, "`{}`", shell_line(words)),
        }
    }
}

/// What a process that runs on a device takes along. Its own paths stay this machine's until it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// What reaches the pool's devices.
    pub connections: Vec<String>,
    /// The folders whose files can travel. On the device each lies at its own path, below one folder of ours.
    pub roots: Vec<String>,
    /// What its words and variables may name there.
    pub named: Vec<PathBuf>,
    /// Those of `named` that travel whole if they are folders.
    pub whole: Vec<PathBuf>,
    /// Its working folder, if the data in that travels too.
    pub working_folder: Option<PathBuf>,
    /// What it may name outside the roots and the system's folders. These mean the device's own files.
    pub outside: Vec<PathBuf>,
    /// The target's globs, each with the folder that it starts from.
    pub push: Vec<(PathBuf, String)>,
}

impl Remote {
    /// Stands for the device's own value in a variable such as PATH.
    pub const OWN_VALUE: &'static str = "%{device}";

    /// For a process that runs the tests of several others, and so needs the files of all.
    pub fn set_paths_to_those_of<'r>(&mut self, others: impl IntoIterator<Item = &'r Remote>) {
        (self.named, self.whole, self.outside) = Default::default();
        for other in others {
            self.named.extend_from_slice(&other.named);
            self.whole.extend_from_slice(&other.whole);
            self.outside.extend_from_slice(&other.outside);
        }
        self.sort_paths();
    }

    pub fn sort_paths(&mut self) {
        for paths in [&mut self.named, &mut self.whole, &mut self.outside] {
            paths.sort();
            paths.dedup();
        }
    }

    /// `text` with `prefix` before each path that is within a root.
    pub fn translate(&self, text: &str, prefix: &str) -> String {
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.+~".contains(&byte) || !byte.is_ascii();
        let bytes = text.as_bytes();
        let (mut translated, mut copied, mut at) = (String::new(), 0, 0);
        // Whether a path has begun, of which a root would be the middle. `-I/x` and `file:///x` begin at `/x`.
        let mut is_in_path = false;
        while at < bytes.len() {
            if bytes[at] == b'/' && !is_in_path && !bytes[..at].ends_with(b".") {
                let is_here = |root: &&String| {
                    text[at..].starts_with(*root) && !bytes.get(at + root.len()).copied().is_some_and(is_in_name)
                };
                if let Some(root) = self.roots.iter().find(is_here) {
                    translated.extend([&text[copied..at], prefix]);
                    (copied, at, is_in_path) = (at, at + root.len(), true);
                    continue;
                }
            }
            is_in_path = match bytes[at] {
                b'/' => is_in_path || bytes.get(at + 1) != Some(&b'/'),
                byte => is_in_path && is_in_name(byte),
            };
            at += 1;
        }
        translated + &text[copied..]
    }
}

fingerprint_fields!(Remote { connections, roots, named, whole, working_folder, outside, push });

/// A device that failed and stayed bad, so that the run went on without it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetAside {
    pub pool: String,
    pub device: String,
    pub reason: String,
}

impl SetAside {
    pub fn describe(&self) -> String {
        format!("the device {} of the pool {} was set aside: {}", self.device, self.pool, self.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_within_a_root_are_translated() {
        let remote = Remote { roots: vec!["/w/my p".into(), "/sdk".into()], ..Remote::default() };
        for expected in [
            "@/w/my p",
            "-I@/w/my p/sdk/é",
            "--in=@/sdk/a:/lib:@/sdk,'@/w/my p/b' file://@/sdk/c",
            "/sdk2 /opt/sdk/a /sdk.old ./sdk ../sdk http://host/sdk",
        ] {
            assert_eq!(remote.translate(&expected.replace('@', ""), "@"), expected);
        }
    }
}
