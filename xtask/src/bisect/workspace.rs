//! A clone with a work folder of its own, in which the cases of one commit after another run.

use std::fs::File;
use std::path::{Path, PathBuf};

use xtask_base::{Area, Error, Exit, IoContext, Result, files};
use xtask_model::{Project, Results, RunStore};
use xtask_plan::Selection;
use xtask_process::interrupt;
use xtask_report::console;

use super::clone::SharedClone;
use super::today::Today;
use crate::drivers::DRIVERS;
use crate::pipeline::run_tests;
use crate::request::{Output, Screen};

pub struct Workspace<'w> {
    today: &'w Today<'w>,
    folder: PathBuf,
    pub clone: SharedClone,
    /// The commit that is checked out, and its project.
    current: Option<(String, Project)>,
    /// Each run replaces the last one of this name.
    pub run_name: &'static str,
}

pub enum Run {
    Made(Box<Results>),
    /// The commit cannot be checked out, built or planned.
    Impossible(Error),
}

impl<'w> Workspace<'w> {
    pub fn create(today: &'w Today<'w>, folder: PathBuf) -> Result<Workspace<'w>> {
        // Hidden, so that a `pytest` in the checkout does not collect its tests.
        let clone = SharedClone::create(&folder.join(".clone"), &today.checkout.git_dir, &today.checkout.top)?;
        files::create_ignored_dir(&folder.join("work"))?;
        Ok(Workspace { today, folder, clone, current: None, run_name: "run" })
    }

    /// The file with all that the last run would have printed.
    pub fn transcript(&self) -> PathBuf {
        self.folder.join("run.log")
    }

    pub fn run(&mut self, commit: &str, selection: Selection) -> Result<Run> {
        let transcript = self.transcript();
        let log = File::create(&transcript).cannot("create", &transcript)?;
        let ran = if self.today.request.run.echoes_output {
            self.try_to_run(commit, selection)
        } else {
            console::logging_to(log, || self.try_to_run(commit, selection))
        };
        interrupt::check()?;
        Ok(ran.map(Box::new).map_or_else(Run::Impossible, Run::Made))
    }

    fn try_to_run(&mut self, commit: &str, selection: Selection) -> Result<Results> {
        let today = self.today;
        let project = match self.current.take() {
            Some((current, project)) if current == commit => project,
            _ => self.move_to(commit)?,
        };
        let (_, project) = &*self.current.insert((commit.to_owned(), project));
        let mut request = today.request.clone();
        request.selection = selection;
        // An option's default may be a folder of the project.
        request.prepare.options = today.invocation.options(project)?;
        request.plan.clone_and_checkout = Some((self.clone.top.clone(), today.checkout.top.clone()));
        request.run.skips_unchanged = false;
        request.shrink_runs = 0;
        request.output = Output { screen: Screen::Stderr, ..Output::default() };

        let run_dir = self.folder.join(self.run_name);
        files::remove(&run_dir)?;
        let mut store = RunStore::begin(Some(&run_dir), None, DRIVERS, &console::Console)?;
        let (exit, results) = run_tests(&request, project, &today.invocation, &mut store)?;
        if exit == Exit::Build {
            let reason = results.records.iter().find(|it| it.status.is_failure()).and_then(|it| it.reason.clone());
            return Err(Error::new(exit, reason.unwrap_or_else(|| "a build failed".to_owned())));
        }
        Ok(results)
    }

    fn move_to(&mut self, commit: &str) -> Result<Project> {
        self.clone.check_out(commit)?;
        let project = self.today.lay_over(&self.clone.top, &self.folder.join("work"))?;
        share(&self.today.project.work.path(Area::Tools), &project.work.path(Area::Tools))?;
        Ok(project)
    }
}

/// So that CMake is installed once.
fn share(folder: &Path, link: &Path) -> Result<()> {
    files::create_dir(folder)?;
    files::remove(link)?;
    files::symlink(folder, link).cannot("create the link", link)
}
