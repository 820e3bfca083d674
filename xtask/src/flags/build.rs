//! The flags of every command that may build.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use xtask_base::{Diagnostic, Error, Result};
use xtask_model::{Project, Variant};
use xtask_prepare::{Locator, PrepareSettings};
use xtask_process::make_room_for;
use xtask_report::console;

use crate::invocation::Invocation;

#[derive(clap::Args, Default)]
pub struct BuildArgs {
    /// How many things to do at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Build with optimisation, in folders of its own
    #[arg(long)]
    release: bool,
    /// Build for this [platform] of the manifest, and run its programs under its launcher
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// Build with these sanitizers, in folders of their own; any report fails its case. `cuda` runs cases under compute-sanitizer
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["address", "undefined", "thread", "leak", "memory", "cuda"])]
    sanitize: Vec<String>,
    /// Put a program such as ccache or sccache before the compiler [env: XTASK_COMPILER_CACHE]
    #[arg(long, value_name = "PROGRAM")]
    compiler_cache: Option<String>,
    /// The folder behind %{datasets} [default: .datasets in the root]
    #[arg(long, value_name = "DIR")]
    external_datasets_dir: Option<PathBuf>,
}

impl BuildArgs {
    pub fn resolve(&self, project: &Project, invocation: &Invocation) -> Result<PrepareSettings> {
        let environment = &invocation.environment;
        if let Some(name) = &self.platform {
            project.manifest.platforms.find("platform", name)?;
        }
        let mut compiler_cache = None;
        if let Some(name) = self.compiler_cache.as_deref().or_else(|| environment.get("XTASK_COMPILER_CACHE")) {
            let absent = || Error::missing(format!("the compiler cache `{name}` is not on PATH"));
            compiler_cache = Some(environment.which(name).ok_or_else(absent)?);
        }
        Ok(PrepareSettings {
            options: invocation.options(project)?,
            datasets: self.external_datasets_dir.as_ref().map(|folder| environment.path(folder)),
            jobs: self.jobs(),
            has_given_jobs: self.jobs.is_some(),
            variant: Variant {
                release: self.release,
                is_dist: false,
                platform: self.platform.clone(),
                sanitizers: BTreeSet::from_iter(self.sanitize.iter().cloned()).into_iter().collect(),
                counts_coverage: false,
                compiler_cache,
            },
            bundles: HashMap::new(),
            offline: invocation.offline,
            shared_builds: None,
        })
    }

    fn jobs(&self) -> usize {
        let wanted = self.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let jobs = make_room_for(wanted);
        if jobs < wanted {
            let warning = Diagnostic::warning(format!("the limit on open files allows {jobs} job(s), not {wanted}"));
            console::report(&warning.help("raise it with `ulimit -n`"));
        }
        jobs
    }

    pub fn locator<'p>(&self, project: &'p Project, invocation: &'p Invocation) -> Result<Locator<'p>> {
        Ok(invocation.locator(project, self.resolve(project, invocation)?))
    }
}
