//! The files that a device keeps between runs, by content, and how they get there and go again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Stat};

use super::Failure;
use super::link::{Link, Request};
use super::needs::{Needs, Source};

/// Every stored file has this time, so any other shows that it has been written to. `agent.sh` has it too.
const STAMP: u64 = 1_000_000_000;
/// Of the files that the last run did not use.
const MOST_SPARE_BYTES: u64 = 1 << 30;
const MOST_SPARE_FILES: usize = 10_000;
/// Keeps a command within any limit on its length, and a request within the time that a device may be silent.
pub const BATCH: usize = 200;
const BLOCK: u64 = 512;

#[derive(Default)]
struct Stored {
    size: u64,
    /// Greater is later. Above 0 for those that this run has used.
    last_use: i64,
    /// A hash of the path that it was last sent for.
    origin: String,
    /// The one file that it is linked as. Any other of its content gets a copy, since a case may write to one.
    linked_as: Option<PathBuf>,
}

/// What is known of one device's files. All connections to it share this.
#[derive(Default)]
pub struct Store {
    files: HashMap<String, Stored>,
    bytes: u64,
    /// It leaves a quarter of the room to others.
    most_bytes: u64,
    clock: i64,
    /// Those of the files that this run has needed.
    origins: HashSet<String>,
    pub sent_files: u64,
    pub sent_bytes: u64,
}

impl Store {
    /// Asks the device what it has, and removes what is damaged.
    pub fn load(&mut self, link: &mut Link) -> io::Result<()> {
        link.send(&Request::of("xt_list"))?;
        let mut text = || link.answer().map(|(data, _)| String::from_utf8_lossy(&data).into_owned());
        let (listing, index, room) = (text()?, text()?, text()?);
        let mut known = std::mem::take(&mut self.files);
        for (age, (name, origin)) in index.lines().filter_map(|line| line.split_once(' ')).enumerate() {
            let stored = Stored { last_use: -(age as i64), origin: origin.to_owned(), ..Stored::default() };
            known.entry(name.to_owned()).or_insert(stored);
        }
        let mut damaged = Vec::new();
        for line in listing.lines() {
            let [name, size, time] = line.trim_start_matches("./").split(' ').collect::<Vec<_>>()[..] else { continue };
            match size.parse() {
                Ok(bytes) if name.split('-').nth(1) == Some(size) && time.parse() == Ok(STAMP) => {
                    let stored = known.remove(name).unwrap_or(Stored { last_use: i64::MIN, ..Stored::default() });
                    self.files.insert(name.to_owned(), Stored { size: bytes, ..stored });
                }
                _ => damaged.push(name.to_owned()),
            }
        }
        self.bytes = self.files.values().map(|stored| stored.size).sum();
        let free: Option<u64> = room.lines().nth(1).and_then(|line| line.split_whitespace().nth(3)?.parse().ok());
        self.most_bytes =
            free.map_or(4 * MOST_SPARE_BYTES, |kib| kib.saturating_mul(1024).saturating_add(self.bytes) / 4 * 3);
        self.remove(&damaged, link)
    }

    fn remove(&mut self, names: &[String], link: &mut Link) -> io::Result<()> {
        for name in names {
            self.bytes -= self.files.remove(name).map_or(0, |stored| stored.size);
        }
        remove_files(&Vec::from_iter(names.iter().map(|name| Path::new("../files").join(name))), link)
    }

    /// Sends what the device lacks of `needs`. A path in `run_dir` counts as the same in every run.
    pub fn supply(&mut self, needs: &Needs, run_dir: &Path, link: &mut Link) -> Result<(), Failure> {
        self.clock += 1;
        let mut missing = BTreeMap::new();
        for (path, source) in needs.shared.iter().chain(&needs.own).chain(&needs.offered) {
            let origin = files::short_hash(path.strip_prefix(run_dir).unwrap_or(path).as_os_str().as_encoded_bytes());
            self.origins.insert(origin.clone());
            match self.files.get_mut(&source.name) {
                Some(stored) => (stored.last_use, stored.origin) = (self.clock, origin),
                None => drop(missing.insert(&source.name, (source, origin))),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        self.make_room(missing.values().map(|(source, _)| source.stat.size).sum(), link)?;
        for batch in Vec::from_iter(missing.into_values()).chunks(BATCH) {
            send(&Vec::from_iter(batch.iter().map(|(source, _)| *source)), link)?;
            for (source, origin) in batch {
                let size = source.stat.size;
                let stored = Stored { size, last_use: self.clock, origin: origin.clone(), linked_as: None };
                self.files.insert(source.name.clone(), stored);
                self.bytes += size;
                self.sent_bytes += size;
                self.sent_files += 1;
            }
        }
        Ok(())
    }

    /// The most recently used first.
    fn by_use(&self) -> Vec<(&String, &Stored)> {
        let mut all = Vec::from_iter(&self.files);
        all.sort_by_key(|(_, stored)| std::cmp::Reverse(stored.last_use));
        all
    }

    fn make_room(&mut self, bytes: u64, link: &mut Link) -> io::Result<()> {
        let mut excess = (self.bytes + bytes).saturating_sub(self.most_bytes);
        if excess == 0 {
            return Ok(());
        }
        let mut unwanted = HashSet::new();
        for (name, stored) in self.by_use().into_iter().rev() {
            if excess > 0 && stored.last_use < self.clock {
                excess = excess.saturating_sub(stored.size);
                unwanted.insert(name.clone());
            }
        }
        let placed = Vec::from_iter(link.placed.extract_if(|_, name| unwanted.contains(name)).map(|(path, _)| path));
        remove_files(&placed, link)?;
        self.remove(&Vec::from_iter(unwanted), link)
    }

    /// Whether this file can be a hard link to its content.
    pub fn may_link(&mut self, source: &Source) -> bool {
        let stored = self.files.get_mut(&source.name);
        stored.is_some_and(|stored| *stored.linked_as.get_or_insert_with(|| source.real.clone()) == source.real)
    }

    /// At the end of a run: removes earlier versions of its files, and what has long been unused, and notes the rest.
    pub fn tidy(&mut self, link: &mut Link) -> io::Result<()> {
        let (mut unwanted, mut lines) = (Vec::new(), Vec::new());
        let (mut spare_bytes, mut spare_files) = (0, 0);
        for (name, stored) in self.by_use() {
            if stored.last_use <= 0 {
                let is_too_much = spare_bytes + stored.size > MOST_SPARE_BYTES || spare_files == MOST_SPARE_FILES;
                if is_too_much || self.origins.contains(&stored.origin) {
                    unwanted.push(name.clone());
                    continue;
                }
                (spare_bytes, spare_files) = (spare_bytes + stored.size, spare_files + 1);
            }
            lines.push(format!("{name} {}", stored.origin));
        }
        self.remove(&unwanted, link)?;
        let mut request = Request::of(": >.index\n");
        for batch in lines.chunks(BATCH) {
            request.code("echo").word(&batch.join("\n")).code(" >>.index\n");
        }
        link.ask(request.code("mv -f .index ../index")).map(drop)
    }
}

fn remove_files(paths: &[PathBuf], link: &mut Link) -> io::Result<()> {
    for batch in paths.chunks(BATCH) {
        link.ask(batch.iter().fold(&mut Request::of("rm -f"), |request, path| request.path(path)))?;
    }
    Ok(())
}

/// Writes one archive, whose length the device is told first.
fn send(sources: &[&Source], link: &mut Link) -> Result<(), Failure> {
    let length: u64 = sources.iter().map(|it| BLOCK + it.stat.size.next_multiple_of(BLOCK)).sum();
    link.send(&Request::of(&format!("xt_receive {}; xt_say $?", length + 2 * BLOCK)))?;
    // Until it is ready, the shell may read ahead.
    link.answer()?;
    let (mut block, mut unsteady) = (vec![0; 1 << 16], None);
    for source in sources {
        let mut header = tar::Header::new_ustar();
        header.set_path(&source.name)?;
        header.set_size(source.stat.size);
        header.set_mode(source.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(STAMP);
        header.set_cksum();
        link.dialogue.write(header.as_bytes(), link.patience)?;
        let mut file = File::open(&source.real).ok();
        let mut left = source.stat.size;
        // The promised length is kept even if the file fails.
        while left > 0 {
            let part = &mut block[..left.min(1 << 16) as usize];
            file.take_if(|file| file.read_exact(part).is_err());
            link.dialogue.write(part, link.patience)?;
            left -= part.len() as u64;
        }
        let padding = source.stat.size.next_multiple_of(BLOCK) - source.stat.size;
        link.dialogue.write(&[0; BLOCK as usize][..padding as usize], link.patience)?;
        if file.is_none() || Stat::of(&source.real) != Some(source.stat) {
            unsteady = Some(&source.real);
        }
    }
    link.dialogue.write(&[0; 2 * BLOCK as usize], link.patience)?;
    let has_arrived = link.answer()?.1 == "0";
    if let Some(path) = unsteady {
        return Err(Failure::Refused(format!("{} changed, or could not be read, while it was sent", path.display())));
    }
    if has_arrived && link.ask(&mut Request::of("mv -f .incoming/* ../files/"))? {
        return Ok(());
    }
    Err(Failure::Refused(link.with_complaints("its files could not be stored on the device".to_owned())))
}
