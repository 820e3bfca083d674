//! What every command starts from: the environment, the project if there is one, and the global flags.

use std::collections::{BTreeMap, HashMap};

use xtask_base::{Diagnostic, Environment, Error, Result, nearest, own_program, program};
use xtask_model::{MANIFEST_NAME, OptionValue, Project, ProjectOption};
use xtask_prepare::{Host, Locator, PrepareSettings};
use xtask_report::console;

const OPTION_PREFIX: &str = "XTASK_OPTION_";

pub struct Invocation {
    pub environment: Environment,
    /// A broken manifest is an error only for the commands that need one.
    pub project: Result<Option<Project>>,
    /// Project options as given on the command line.
    pub option_arguments: HashMap<String, String>,
    /// A warning for each built-in flag that a project option replaces.
    pub shadowed: Vec<Diagnostic>,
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
        for warning in project.iter().flat_map(|project| &project.warnings).chain(&self.shadowed) {
            console::report(warning);
        }
        Ok(project)
    }

    pub fn project(&self) -> Result<&Project> {
        self.optional_project()?.ok_or_else(|| {
            let message = format!("there is no {MANIFEST_NAME} in {} or above it", self.environment.cwd.display());
            Error::usage(message).help(format!("run `{} init` in the repository's root, or pass `-C DIR`", program()))
        })
    }

    /// How to start this tool again in the same folder. An installed binary has no `cargo xtask` alias.
    pub fn program_words(&self) -> Vec<String> {
        let mut words = match std::env::args_os().next() {
            Some(program) if self.environment.get("CARGO").is_none() => vec![program.to_string_lossy().into_owned()],
            _ => vec!["cargo".to_owned(), "xtask".to_owned()],
        };
        if let Some(folder) = &self.directory {
            words.extend(["-C".to_owned(), folder.display().to_string()]);
        }
        words
    }

    pub fn locator<'p>(&'p self, project: &'p Project, settings: PrepareSettings) -> Locator<'p> {
        Locator::new(Host { project, environment: &self.environment, settings, progress: &console::Console })
    }

    /// This very command, split where more flags can go: before any `--`.
    pub fn own_command(&self) -> Result<(Vec<String>, Vec<String>)> {
        let mut words = vec![own_program()?];
        words.extend(self.words.iter().map(|word| word.to_string_lossy().into_owned()));
        let after = words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        Ok((words, after))
    }

    /// The value of each of the project's options.
    pub fn options(&self, project: &Project) -> Result<BTreeMap<String, OptionValue>> {
        let known: Vec<String> = project.manifest.options.iter().map(ProjectOption::variable).collect();
        // Any other may come from an outer run, in another project.
        for name in self.environment.variables.keys().filter_map(|name| name.to_str()?.strip_prefix(OPTION_PREFIX)) {
            let meant = nearest(name, known.iter().filter_map(|known| known.strip_prefix(OPTION_PREFIX)));
            if let Some(meant) = meant.filter(|meant| *meant != name) {
                let warning = Diagnostic::warning(format!("{OPTION_PREFIX}{name} is no option of this project"));
                console::report(&warning.help(format!("did you mean {OPTION_PREFIX}{meant}?")));
            }
        }
        let values = project.manifest.options.iter().map(|option| {
            let argument = self.option_arguments.get(option.name.as_str()).map(String::as_str);
            Ok((option.name.value.clone(), option.resolve(argument, &self.environment)?))
        });
        values.collect()
    }
}
