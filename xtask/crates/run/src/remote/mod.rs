//! Runs a process on a device that is reached through `connect`: its files go there, and its outputs come back.
//!
//! A connection is one kept shell, which runs one case at a time, as a rule in one round trip.

mod command;
mod link;
mod needs;
mod outputs;
mod pipefail;
mod store;
mod working_folder;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use xtask_base::{Error, Result, locked};
use xtask_model::{DevicePlan, Process, Remote};
use xtask_process::{End, Supervisor, interrupt};

use self::command::Watched;
use self::link::{Link, Request};
pub use self::needs::Finder;
use self::needs::Needs;
use self::store::{BATCH, Store};
use crate::context::RunContext;
use crate::reading::Reading;
use crate::site::{Loss, Remains, Site, Trip, Watch};

/// A device's shell as a site.
pub struct Shell<'s> {
    pub board: &'s Board,
    pub plan: &'s DevicePlan,
    pub finder: &'s Finder,
    pub context: &'s RunContext<'s>,
}

impl Trip<'_> {
    fn remote(&self) -> &Remote {
        static NOTHING: LazyLock<Remote> = LazyLock::new(Remote::default);
        self.process.remote.as_ref().unwrap_or(&NOTHING)
    }
}

enum Failure {
    Lost(io::Error),
    /// The device answers, but the process cannot start there, or its files cannot come back.
    Refused(String),
    Here(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Lost(error)
    }
}

/// The connections to one device, and its files.
#[derive(Default)]
pub struct Board {
    idle: Mutex<Vec<Link>>,
    store: Mutex<Store>,
    /// The names of the folders of lost connections, whose processes may live on.
    abandoned: Mutex<String>,
}

impl Board {
    fn connect(&self, plan: &DevicePlan, context: &RunContext<'_>) -> Result<Link, String> {
        let abandoned = locked(&self.abandoned).clone();
        let mut link = Link::open(plan, &abandoned, context)?;
        match locked(&self.store).load(&mut link) {
            Ok(()) => Ok(link),
            Err(error) => Err(self.lose(link, &error)),
        }
    }

    fn abandon(&self, link: &Link) {
        locked(&self.abandoned).extend([link.about.prefix.rsplit('/').next().unwrap_or_default(), " "]);
    }

    fn lose(&self, mut link: Link, error: &io::Error) -> String {
        self.abandon(&link);
        link.explain("the connection was lost", error)
    }

    /// Whether the device answers. The error says why not.
    pub fn answers(&self, plan: &DevicePlan, context: &RunContext<'_>) -> Result<(), String> {
        let idle = locked(&self.idle).pop();
        let mut link = idle.map_or_else(|| self.connect(plan, context), Ok)?;
        if let Err(error) = link.ask(&mut Request::of(":")) {
            return Err(self.lose(link, &error));
        }
        locked(&self.idle).push(link);
        Ok(())
    }

    /// For a device that has failed.
    pub fn disconnect(&self) {
        for link in std::mem::take(&mut *locked(&self.idle)) {
            self.abandon(&link);
        }
    }

    /// Ends the connections. With `tidies`, the device also loses the files that are of no more use.
    pub fn close(&self, tidies: bool) {
        let mut links = std::mem::take(&mut *locked(&self.idle));
        if tidies && let Some(link) = links.last_mut() {
            // A later run does what this one could not.
            let _ = locked(&self.store).tidy(link);
        }
        for link in links {
            link.close();
        }
    }

    /// How many files, and how many bytes, have been sent.
    pub fn sent(&self) -> (u64, u64) {
        let store = locked(&self.store);
        (store.sent_files, store.sent_bytes)
    }
}

impl Site for Shell<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let (board, mut supervisor) = (self.board, self.context.supervisor(trip.log)?);
        let unstarted = |end| Ok((end, Remains::default()));
        if let Some(why) = &trip.process.obstacle {
            return unstarted(End::NotStarted(why.clone()));
        }
        let mut idle = locked(&board.idle).pop();
        loop {
            // A kept connection may have been dropped, or its files lost, with no fault of the device.
            let may_try_again = idle.is_some();
            let why = match idle.take().map_or_else(|| board.connect(self.plan, self.context), Ok) {
                Err(why) => why,
                Ok(mut link) => match self.start(trip, &mut link) {
                    Ok(()) => {
                        let watch = Watch::start(trip.process.timeout, reading, &mut supervisor);
                        return self.finish(trip, link, watch, &mut supervisor);
                    }
                    Err(Failure::Lost(error)) => board.lose(link, &error),
                    Err(Failure::Refused(why)) => {
                        link.close();
                        if may_try_again {
                            continue;
                        }
                        return unstarted(End::NotStarted(why));
                    }
                    Err(Failure::Here(error)) => {
                        locked(&board.idle).push(link);
                        return unstarted(End::NotStarted(error.message));
                    }
                },
            };
            if interrupt::requested() {
                return unstarted(End::Interrupted);
            }
            if !may_try_again {
                return Ok(lost(why, false));
            }
        }
    }
}

impl Shell<'_> {
    fn start(&self, trip: &Trip<'_>, link: &mut Link) -> Result<(), Failure> {
        let mut process = trip.process.clone();
        if process.is_script && !link.about.shell.ends_with("pipefail") {
            pipefail::do_without(&mut process).map_err(Failure::Here)?;
        }
        let mut files = std::mem::take(&mut process.files);
        for (_, contents) in &mut files {
            *contents = trip.remote().translate(contents, &link.about.prefix);
        }
        self.context.lay_out(&Process { files, ..Process::default() }).map_err(Failure::Here)?;
        self.send_working_folder(trip, link)?;
        let own = [trip.sent, trip.returned].concat();
        let mut needs =
            self.finder.needs_of(trip.process, trip.remote(), &own, trip.libraries).map_err(Failure::Here)?;
        needs.folders.extend(trip.report.and_then(Path::parent).map(Path::to_owned));
        let mut request = self.place(&needs, &own, trip.run_dir, link)?;
        link.cases += 1;
        request.code(&format!("\nthen xt_begin {}\n", link.cases));
        command::add_steps(&mut request, &process, trip, &needs, &link.about);
        request.code("\nxt_end\n");
        for path in trip.returned.iter().map(PathBuf::as_path).chain(trip.report) {
            request.code("xt_return").path(path).code("\n");
        }
        if !trip.keeps_children && (!own.is_empty() || trip.report.is_some()) {
            request.code("xt_remove $xt_name");
            for path in own.iter().map(PathBuf::as_path).chain(trip.report) {
                request.path(path);
            }
        }
        link.send(request.code("\nelse xt_say failed; fi"))?;
        if link.answer()?.1 == "started" { Ok(()) } else { Err(not_placed(link)) }
    }

    /// Once for each connection, since cases may hand files on to each other there.
    fn send_working_folder(&self, trip: &Trip<'_>, link: &mut Link) -> Result<(), Failure> {
        let Some(folder) = &trip.remote().working_folder else { return Ok(()) };
        if link.working_folders.contains_key(folder) {
            return Ok(());
        }
        let data = working_folder::data_in(folder);
        let needs = self.finder.needs_of_folder(&data).map_err(|error| Failure::Refused(error.message));
        let sent = needs.and_then(|needs| finish_placing(&mut self.place(&needs, &[], trip.run_dir, link)?, link));
        let why_unsent = match sent {
            Ok(()) => data.why_unsent,
            // The test may well need none of it.
            Err(Failure::Refused(why)) => {
                link.folders.clear();
                Some(format!("its working folder {} was not sent whole: {why}", folder.display()))
            }
            Err(failure) => return Err(failure),
        };
        link.working_folders.insert(folder.clone(), why_unsent);
        Ok(())
    }

    /// Puts the files in their places. The last of that work is returned, as the start of an `if`.
    fn place(&self, needs: &Needs, own: &[PathBuf], run_dir: &Path, link: &mut Link) -> Result<Request, Failure> {
        let mut store = locked(&self.board.store);
        store.supply(needs, run_dir, link)?;
        let (mut checked, mut new) = (Vec::new(), Vec::new());
        for (path, source) in &needs.shared {
            if link.placed.insert(path.clone(), source.name.clone()).is_some_and(|name| name == source.name) {
                checked.push(path);
            } else {
                new.push((if store.may_link(source) { " && xt_link" } else { " && xt_copy" }, path, source));
            }
        }
        drop(store);
        new.extend(needs.own.iter().map(|(path, source)| (" && xt_copy", path, source)));
        new.extend(needs.offered.iter().map(|(path, source)| (" && xt_offer", path, source)));
        let is_own = |folder: &Path| own.iter().any(|own| folder.starts_with(own));
        let folders: Vec<&PathBuf> =
            needs.folders.iter().filter(|folder| is_own(folder) || link.folders.insert((*folder).clone())).collect();

        let mut request = Request::of("if :");
        let mut count = 0;
        let mut flush = |request: &mut Request, more: usize| -> Result<(), Failure> {
            count += more;
            if count >= BATCH {
                finish_placing(request, link)?;
                (*request, count) = (Request::of("if :"), 0);
            }
            Ok(())
        };
        for (command, paths) in [(" && mkdir -p", folders), (" && xt_intact", checked)] {
            for batch in paths.chunks(BATCH) {
                request.code(command);
                for path in batch {
                    request.path(path);
                }
                flush(&mut request, batch.len())?;
            }
        }
        for (command, path, source) in new {
            // A copy takes longer than a link, by its size.
            flush(request.code(command).word(&source.name).path(path), 1 + (source.stat.size >> 20) as usize)?;
        }
        Ok(request)
    }

    fn finish(
        &self,
        trip: &Trip<'_>,
        mut link: Link,
        watch: Watch<'_, '_>,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<(End, Remains)> {
        let (prefix, unsent) = (Some(link.about.prefix.clone()), unsent(trip.remote(), &link));
        let watched = command::follow(trip.process, &mut link, watch, supervisor);
        let (end, leftovers) = match watched.and_then(|watched| bring_back(trip, watched, &mut link)) {
            Ok(Watched { end, leftovers, is_stuck }) => {
                if is_stuck {
                    self.board.abandon(&link);
                } else if end == End::Interrupted {
                    link.close();
                } else {
                    link.dialogue.is_interruptible = true;
                    // What the shell has said so far explains no later failure.
                    link.dialogue.complaints();
                    locked(&self.board.idle).push(link);
                }
                (end, leftovers)
            }
            Err(Failure::Here(error)) => return Err(error),
            Err(_) if interrupt::requested() => (End::Interrupted, Vec::new()),
            Err(Failure::Lost(error)) => return Ok(lost(self.board.lose(link, &error), true)),
            Err(Failure::Refused(why)) => (End::NotStarted(why), Vec::new()),
        };
        Ok((supervisor.unless_over_limit(end), Remains { leftovers, prefix, unsent, ..Remains::default() }))
    }
}

fn lost(why: String, had_started: bool) -> (End, Remains) {
    Loss { why, had_started }.into_result()
}

fn unsent(remote: &Remote, link: &Link) -> Vec<String> {
    let mut sentences = Vec::new();
    for path in remote.outside.iter().filter(|path| path.exists()) {
        sentences.push(format!("{} was not sent, since it is outside the project", path.display()));
    }
    if let Some(folder) = &remote.working_folder {
        sentences.extend(link.working_folders.get(folder).cloned().flatten());
    }
    sentences
}

/// Runs the start of an `if` from [`Shell::place`] by itself.
fn finish_placing(request: &mut Request, link: &mut Link) -> Result<(), Failure> {
    if link.ask(request.code("; then :; else false; fi"))? { Ok(()) } else { Err(not_placed(link)) }
}

fn not_placed(link: &mut Link) -> Failure {
    Failure::Refused(link.with_complaints("its files could not be put in their places on the device".to_owned()))
}

fn bring_back(trip: &Trip<'_>, mut watched: Watched, link: &mut Link) -> Result<Watched, Failure> {
    if watched.is_stuck || watched.end == End::Interrupted {
        return Ok(watched);
    }
    let folders = trip.returned.iter().map(|folder| (folder.as_path(), true));
    for (path, is_folder) in folders.chain(trip.report.map(|report| (report, false))) {
        match outputs::receive(path, is_folder, link) {
            Err(Failure::Refused(why)) => watched.end = End::NotStarted(why),
            received => received?,
        }
    }
    Ok(watched)
}
