//! The steps that `test` and `list` share: select, build, and list existing suites, until nothing more is needed.

use std::collections::BTreeSet;

use super::Invocation;
use super::build::BuildArgs;
use super::selection::{SelectionArgs, load_suites};
use crate::error::Result;
use crate::load::{Project, Suites};
use crate::plan::{self, Planner};
use crate::prepare::Machine;
use crate::report::console;
use crate::run::{Listed, Reuse, listings_dir};
use crate::select::{Case, Needs, Origin, Selected, Selection, Selector};
use crate::sys::interrupt;

pub struct Pipeline<'p> {
    pub project: &'p Project,
    pub machine: Machine<'p>,
    pub selection: Selection,
    pub settings: plan::Settings,
    pub listed: Listed<'p>,
    suites: Suites,
}

impl<'p> Pipeline<'p> {
    pub fn load(
        invocation: &'p Invocation,
        project: &'p Project,
        build: &BuildArgs,
        selection: &SelectionArgs,
        settings: plan::Settings,
        reuse: Reuse,
    ) -> Result<Self> {
        interrupt::watch();
        let machine = invocation.machine(project, build)?;
        let suites = load_suites(project, &machine)?;
        let bundled = build.bundles.iter().map(|bundle| bundle.manifest.name.clone()).collect();
        let selection = Selection { bundled, ..selection.resolve(project, &suites, invocation)? };
        let listed = Listed::new(reuse, &invocation.environment, &project.out_dir, build.jobs());
        Ok(Pipeline { project, machine, selection, settings, listed, suites })
    }

    pub fn select(&self) -> Result<Selected<'_>> {
        let (suites, discoveries, selection) = (&self.suites, &self.listed.discoveries, &self.selection);
        Selector { manifest: &self.project.manifest, suites, discoveries, selection, facts: &self.machine }.select()
    }

    pub fn planner(&self, run_dir: std::path::PathBuf) -> Planner<'_> {
        let (selection, settings, work_dir) = (&self.selection, &self.settings, self.project.out_dir.clone());
        Planner { manifest: &self.project.manifest, facts: &self.machine, selection, settings, run_dir, work_dir }
    }

    /// Lists the tests of the existing suites that the selection may reach, building only what that takes.
    pub fn discover(&mut self) -> Result<()> {
        if self.suites.suites.iter().flat_map(|suite| &suite.tests).all(|test| test.recipe.native().is_none()) {
            return Ok(());
        }
        let is_pending = |case: &&Case<'_>| matches!(case.origin, Origin::Unlisted) && case.skip.is_none();
        loop {
            let mut backends = BTreeSet::new();
            for case in self.select()?.cases.iter().filter(is_pending) {
                Needs::of(case, &self.project.manifest, &self.machine)?.add_builds(
                    None,
                    &self.project.manifest,
                    &mut backends,
                );
            }
            self.build_backends(backends)?;
            let planner = self.planner(listings_dir(&self.project.out_dir));
            let jobs = self
                .select()?
                .cases
                .iter()
                .filter(is_pending)
                .filter_map(|case| planner.listing(case).transpose())
                .collect::<Result<Vec<_>>>()?;
            if jobs.is_empty() {
                return Ok(());
            }
            self.project.create_out_dir()?;
            self.listed.discover(&jobs, &|id| console::status("Listing", id))?;
        }
    }

    fn build_backends(&self, backends: BTreeSet<&str>) -> Result<()> {
        let before = self.machine.built_count();
        self.machine.build_or_fail(&Vec::from_iter(backends))?;
        // They may have loaded what was there before.
        if self.machine.built_count() > before {
            self.listed.standbys.dismiss();
        }
        Ok(())
    }

    /// Builds what the selected cases need, and selects again now that `lib(…)` can be answered.
    pub fn build(&self) -> Result<Selected<'_>> {
        let selected = self.select()?;
        self.machine.check_options()?;
        if selected.backends.is_empty() {
            return Ok(selected);
        }
        self.build_backends(selected.backends)?;
        interrupt::check()?;
        self.select()
    }
}
