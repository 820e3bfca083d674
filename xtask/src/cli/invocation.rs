//! What every command starts from: the environment, the project if there is one, and the global flags.

use std::collections::{BTreeSet, HashMap};

use super::build::BuildArgs;
use crate::error::{Error, IoContext, Result, nearest, program};
use crate::load::{Environment, MANIFEST_NAME, OptionValue, Project, ProjectOption};
use crate::prepare::{Machine, Settings, Unpacked, Variant};
use crate::report::console;

const OPTION_PREFIX: &str = "XTASK_OPTION_";

pub struct Invocation {
    pub environment: Environment,
    /// A broken manifest is an error only for the commands that need one.
    pub project: Result<Option<Project>>,
    /// Project options as given on the command line.
    pub option_arguments: HashMap<String, String>,
    /// A warning for each built-in flag that a project option replaces.
    pub shadowed: Vec<Error>,
    /// `-C`, as given.
    pub directory: Option<std::path::PathBuf>,
    /// The command line, less the program.
    pub words: Vec<std::ffi::OsString>,
    pub json: bool,
    pub offline: bool,
}

impl Invocation {
    /// The project, if there is one. Call it once: it prints the manifest's warnings.
    pub fn optional_project(&self) -> Result<Option<&Project>> {
        let project = self.project.as_ref().map_err(Error::clone)?.as_ref();
        project.iter().flat_map(|project| &project.warnings).chain(&self.shadowed).for_each(console::warning);
        Ok(project)
    }

    pub fn project(&self) -> Result<&Project> {
        self.optional_project()?.ok_or_else(|| {
            let message = format!("there is no {MANIFEST_NAME} in {} or above it", self.environment.cwd.display());
            Error::usage(message).help(format!("run `{} init` in the repository's root, or pass `-C DIR`", program()))
        })
    }

    /// How to start this tool again. An installed binary has no `cargo xtask` alias.
    pub fn program_words(&self) -> Vec<String> {
        match std::env::args_os().next().filter(|_| self.environment.get("CARGO").is_none()) {
            Some(program) => vec![program.to_string_lossy().into_owned()],
            None => vec!["cargo".to_owned(), "xtask".to_owned()],
        }
    }

    /// This very command, split where more flags can go: before any `--`.
    pub fn own_command(&self) -> Result<(Vec<String>, Vec<String>)> {
        let program = std::env::current_exe().cannot("find", "this program".as_ref())?.into_os_string();
        let mut words: Vec<String> =
            [&program].into_iter().chain(&self.words).map(|word| word.to_string_lossy().into_owned()).collect();
        let after = words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        Ok((words, after))
    }

    /// The value of each of the project's options.
    pub fn options(&self, project: &Project) -> Result<HashMap<String, OptionValue>> {
        let known: Vec<String> = project.manifest.options.iter().map(ProjectOption::variable).collect();
        // Any other may come from an outer run, in another project.
        for name in self.environment.variables.keys().filter_map(|name| name.to_str()?.strip_prefix(OPTION_PREFIX)) {
            let meant = nearest(name, known.iter().filter_map(|known| known.strip_prefix(OPTION_PREFIX)));
            if let Some(meant) = meant.filter(|meant| *meant != name) {
                let warning = Error::usage(format!("{OPTION_PREFIX}{name} is no option of this project"));
                console::warning(&warning.help(format!("did you mean {OPTION_PREFIX}{meant}?")));
            }
        }
        let values = project.manifest.options.iter().map(|option| {
            let argument = self.option_arguments.get(option.name.as_str()).map(String::as_str);
            Ok((option.name.value.clone(), option.resolve(argument, &self.environment)?))
        });
        values.collect()
    }

    pub fn machine<'p>(&'p self, project: &'p Project, build: &BuildArgs) -> Result<Machine<'p>> {
        Ok(Machine::new(project, &self.environment, self.prepare_settings(project, build)?))
    }

    pub fn prepare_settings(&self, project: &Project, build: &BuildArgs) -> Result<Settings> {
        let datasets = build.external_datasets_dir.as_ref().map(|folder| self.environment.path(folder));
        build.platform.iter().try_for_each(|name| project.manifest.platforms.find("platform", name).map(drop))?;
        let cache = build.compiler_cache.as_deref().or_else(|| self.environment.get("XTASK_COMPILER_CACHE"));
        let find = |name| {
            self.environment
                .which(name)
                .ok_or_else(|| Error::missing(format!("the compiler cache `{name}` is not on PATH")))
        };
        let variant = Variant {
            release: build.release,
            is_dist: false,
            platform: build.platform.clone(),
            sanitizers: BTreeSet::from_iter(build.sanitize.iter().cloned()).into_iter().collect(),
            compiler_cache: cache.map(find).transpose()?,
        };
        let bundles = build.bundles.iter().map(|bundle| {
            let is_whole = bundle.manifest.unbundled_artifacts.is_empty();
            (
                bundle.manifest.name.clone(),
                Unpacked { folder: bundle.folder.clone(), artifacts: bundle.artifacts(), is_whole },
            )
        });
        Ok(Settings {
            options: self.options(project)?,
            datasets: datasets.unwrap_or_else(|| project.root.join(".datasets")),
            jobs: build.jobs(),
            variant,
            bundles: bundles.collect(),
            offline: self.offline,
        })
    }
}
