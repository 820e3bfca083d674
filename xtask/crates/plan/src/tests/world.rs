//! A project from text, and facts that a test sets by hand.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use xtask_base::{Environment, Result, Span, WorkDir, locked};
use xtask_check::CaseEnd;
use xtask_model::{
    Artifact, Atom, BackendScope, Case, Condition, Discoveries, Driver, DriverEntry, Drivers, Facts, Job, Kind, Known,
    Listing, Manifest, NativeTest, OptionValue, Placeholder, Process, Setup, Suites, Traces, Truth,
};

use crate::planner::{PlanSettings, Planner};
use crate::select::{Selected, Selection, Selector};

pub const ROOT: &str = "/repo";
const DRIVERS: Drivers =
    &[DriverEntry { key: "fake", own_keys: &[], config_files: &[], read: |_, _| Ok(Arc::new(Fake)) }];

#[derive(Debug)]
struct Fake;

impl Driver for Fake {
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        process.steps = vec![vec![setup.subjects[0].clone(), "--list".to_owned()]];
        Ok(())
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        process.steps = vec![vec![setup.subjects[0].clone(), test.id.clone()]];
        Ok(())
    }

    fn read_listing(&self, _: &Traces<'_>) -> Result<Listing, String> {
        unreachable!("planning runs nothing")
    }

    fn judge(&self, _: &NativeTest, _: &Traces<'_>) -> Result<CaseEnd> {
        unreachable!("planning runs nothing")
    }
}

#[derive(Default)]
pub struct MadeUp {
    pub environment: Environment,
    /// By an atom's argument. Any other is false.
    pub answers: HashMap<&'static str, Truth>,
    pub absent_sdks: Vec<&'static str>,
    /// The arguments of the atoms that were asked about.
    pub asked: Mutex<Vec<String>>,
    option: OptionValue,
}

impl Facts for MadeUp {
    fn slots(&self, _: &xtask_model::Pool) -> Result<&[String]> {
        Ok(&[])
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }

    fn option(&self, _: &str) -> &OptionValue {
        &self.option
    }

    fn answer(&self, atom: &Atom, _: BackendScope<'_>) -> Result<Truth> {
        locked(&self.asked).push(atom.argument.clone());
        Ok(self.answers.get(atom.argument.as_str()).copied().unwrap_or(Some(false)))
    }

    fn sdk_absence(&self, sdk: &str) -> Result<Option<String>> {
        Ok(self.absent_sdks.contains(&sdk).then(|| format!("no {sdk}")))
    }

    fn backend_absence(&self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn sdk_bin(&self, sdk: &str) -> Result<Vec<PathBuf>> {
        Ok(vec![format!("/sdk/{sdk}/bin").into()])
    }

    fn sdk_python(&self, _: &str) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn library(&self, _: &str) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn artifacts(&self, _: &str) -> Option<&[Artifact]> {
        None
    }

    fn value(&self, placeholder: &Placeholder, _: &Span, _: BackendScope<'_>) -> Result<String> {
        Ok(if placeholder.kind == Kind::Root { ROOT.to_owned() } else { format!("<{}>", placeholder.variable()) })
    }

    fn plugin(&self, backend: &str, _: Option<&str>) -> Result<PathBuf> {
        Ok(format!("/built/lib{backend}.so").into())
    }

    fn artifact_variables(&self, _: BackendScope<'_>) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    fn bundles(&self) -> Vec<(&str, &Path)> {
        Vec::new()
    }

    fn bundled_library_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn ctest(&self, _: &str) -> Result<(PathBuf, PathBuf, String)> {
        unreachable!("only its driver asks")
    }

    fn own_cmake_folder(&self) -> Option<PathBuf> {
        None
    }

    fn file(&self, path: &Path) -> Result<Span> {
        Ok(Span::of(path, ""))
    }

    fn explain_unmet(&self, condition: &Condition) -> String {
        format!("requires {condition}")
    }
}

pub struct World {
    pub manifest: Manifest,
    pub facts: MadeUp,
    pub selection: Selection,
    pub settings: PlanSettings,
    pub known: Known,
    pub discoveries: Discoveries,
    pub suites: Suites,
    work: WorkDir,
}

impl World {
    /// The suite's id is `s`.
    pub fn new(manifest: &str, suite: &str) -> World {
        let root = Path::new(ROOT);
        let (manifest, _) = Manifest::parse(&Span::of(root.join("xtask.toml"), manifest)).unwrap();
        let suites = Suites::parse(&[Span::of(root.join("s.test.toml"), suite)], root, &manifest, DRIVERS).unwrap();
        World {
            manifest,
            suites,
            facts: MadeUp::default(),
            selection: Selection { test_level: 2, problem_level: 2, ..Selection::default() },
            settings: PlanSettings { repeat: 1, timeout_scale: 1.0, cache_fixtures: true, ..PlanSettings::default() },
            known: Known::default(),
            discoveries: Discoveries::new(),
            work: WorkDir::of_project(root, &Environment::default()),
        }
    }

    pub fn select(&self) -> Result<Selected<'_>> {
        let World { manifest, suites, discoveries, selection, facts, known, .. } = self;
        Selector { manifest, suites, known, discoveries, selection, facts }.select()
    }

    /// Each selected case's name, and the reason if it is skipped.
    pub fn names(&self) -> Vec<String> {
        let describe = |case: &Case<'_>| match &case.skip {
            Some(skip) => format!("{} ({})", case.name(), skip.reason),
            None => case.name().to_owned(),
        };
        self.select().unwrap().cases.iter().map(describe).collect()
    }

    pub fn planner(&self, run_dir: &str) -> Planner<'_> {
        let World { manifest, selection, settings, facts, known, work, .. } = self;
        Planner { manifest, facts, known, selection, settings, run_dir: run_dir.into(), root: "/".as_ref(), work }
    }

    pub fn job(&self, name: &str, slots: &[&str]) -> Result<Job<'_>> {
        let selected = self.select()?;
        let (planner, case) = (self.planner("/run"), selected.cases.iter().find(|case| case.name() == name).unwrap());
        planner.with_devices(case, &planner.job(case)?, &Vec::from_iter(slots.iter().map(|slot| slot.to_string())))
    }
}
