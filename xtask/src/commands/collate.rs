//! `collate`: the tree of TOSA test cases.

use std::path::{Path, PathBuf};

use xtask_base::{Area, Diagnostic, Environment, Error, Exit, Finding, IoContext, Result, files, program};
use xtask_dist::archive::{self, ArchiveEntry};
use xtask_dist::tosa::{self, INDEX_NAME, Index, REFERENCE_MODEL};
use xtask_model::{BASE_VARIABLE, CollateProfiles, Facts, Project, TestName};
use xtask_process::interrupt;
use xtask_report::{console, print_findings};

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

/// Work with the TOSA test cases under $TOSA_TESTCASES_BASE_PATH
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  cargo xtask collate verify --replay")]
pub enum Command {
    /// Create a test's folder for intermediate files, and print it
    #[command(after_help = "Example:\n  cargo xtask collate path --test 'ops/test_add.py::test_add_tosa_INT[randn]'")]
    Path {
        /// The test's pytest node id [env: PYTEST_CURRENT_TEST]
        #[arg(long, value_name = "NODEID")]
        test: Option<String>,
        /// Use this very folder, whatever the environment says
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
    },
    /// Write index.json: every case, with its files' sizes and hashes
    #[command(after_help = "Example:\n  cargo xtask collate index tosa-cases")]
    Index(Base),
    /// Find missing, empty, changed and malformed files
    #[command(after_help = "Example:\n  cargo xtask collate verify tosa-cases --replay")]
    Verify {
        #[command(flatten)]
        base: Base,
        /// Also run each desc.json on the reference model, from an SDK of the project or from PATH
        #[arg(long)]
        replay: bool,
    },
    /// Verify the tree, and make a reproducible archive of it
    #[command(after_help = "Example:\n  cargo xtask collate pack tosa-cases -o cases.tar.gz")]
    Pack {
        #[command(flatten)]
        base: Base,
        /// The archive [default: the tree's path with .tar.gz]
        #[arg(short, long, alias = "out", value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Base {
    /// The tree [env: TOSA_TESTCASES_BASE_PATH]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Base {
    fn find(&self, environment: &Environment) -> Result<PathBuf> {
        let given = self.folder.as_ref().map(|folder| environment.path(folder));
        let Some(base) = given.or_else(|| environment.get_path(BASE_VARIABLE)) else {
            return Err(Error::usage("no tree is named").help(format!("pass its folder, or set {BASE_VARIABLE}")));
        };
        base.read_dir().cannot("read", &base).map(|_| base)
    }
}

pub fn run(command: &Command, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    match command {
        Command::Path { test, path } => print_folder(test.as_deref(), path.as_deref(), invocation),
        Command::Index(base) => index(&base.find(environment)?, invocation),
        Command::Verify { base, replay } => verify(&base.find(environment)?, *replay, invocation),
        Command::Pack { base, output } => {
            let base = base.find(environment)?;
            let output = output.as_ref().map_or(base.with_added_extension("tar.gz"), |path| environment.path(path));
            pack(&base, &output, invocation)
        }
    }
}

fn index(base: &Path, invocation: &Invocation) -> Result<Exit> {
    // Somebody else's file of that name is not ours to replace.
    Index::load(base)?;
    let index = Index::of(base)?;
    if index.cases.is_empty() {
        return Err(Error::new(Exit::Failed, format!("there is no test case in {}", base.display())));
    }
    index.save(base)?;
    console::status("Indexed", format!("{} case(s)", index.cases.len()));
    if invocation.json { console::out_json(&index) } else { console::out_path(&base.join(INDEX_NAME)) }
        .map(|()| Exit::Success)
}

fn verify(base: &Path, replays: bool, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let (present, stored) = (Index::of(base)?, Index::load(base)?);
    if stored.is_none() {
        let warning = Diagnostic::warning("there is no index, so changed files cannot be noticed");
        console::report(&warning.help(format!("run `{} collate index`", program())));
    }
    let mut findings = tosa::verify(base, &present, stored.as_ref());
    let descriptions = if replays && findings.is_empty() { tosa::descriptions(&present) } else { Vec::new() };
    if !descriptions.is_empty() {
        findings = tosa::replay(base, &descriptions, &find_reference_model(invocation)?, &invocation.environment)?;
        if let count @ 1.. = tosa::count_without_outputs(base, &descriptions) {
            let message = format!("{count} case(s) lack a stored output to compare the model's with");
            console::report(&Diagnostic::warning(message));
        }
    } else if replays && findings.is_empty() {
        findings.push(Finding::new("no case has a desc.json, so none was replayed"));
    }
    if findings.is_empty() {
        let (cases, replayed) = (present.cases.len(), descriptions.len());
        console::status("Verified", format!("{cases} case(s), {replayed} of them replayed"));
    }
    print_findings(&base.display().to_string(), &findings, invocation.json)
}

/// SDKs may each bring a model of another version, so the first one in the manifest that has any decides.
fn find_reference_model(invocation: &Invocation) -> Result<PathBuf> {
    if let Some(project) = invocation.optional_project()? {
        let locator = BuildArgs::default().locator(project, invocation)?;
        let folders = project.manifest.sdks.iter().filter_map(|sdk| locator.sdk_bin(&sdk.name).ok()).flatten();
        let mut models = folders.map(|folder| folder.join(REFERENCE_MODEL));
        if let Some(model) = models.find(|model| files::is_executable(model)) {
            return Ok(model);
        }
    }
    invocation.environment.which(REFERENCE_MODEL).ok_or_else(|| {
        Error::missing(format!("{REFERENCE_MODEL} is neither in an SDK nor on PATH"))
            .help(format!("install tosa-tools with pip, or through `{} setup`", program()))
    })
}

fn pack(base: &Path, output: &Path, invocation: &Invocation) -> Result<Exit> {
    let index = Index::of(base)?;
    let findings = tosa::verify(base, &index, Index::load(base)?.as_ref());
    if !findings.is_empty() {
        return print_findings(&base.display().to_string(), &findings, invocation.json);
    }
    let mut listing = tempfile::NamedTempFile::new().cannot("create a temporary file for", output)?;
    std::io::Write::write_all(&mut listing, &index.to_json(base)?).cannot("write the index for", output)?;
    let paths = index.cases.iter().flat_map(|case| case.files.iter().map(|file| case.case.join(&file.path)));
    let entries = paths
        .map(|path| (path.clone(), ArchiveEntry::File(base.join(path))))
        .chain([(INDEX_NAME.into(), ArchiveEntry::File(listing.path().into()))]);
    files::create_parent(output)?;
    archive::write(output, &entries.collect(), 0)?;
    print_path(output, invocation)
}

fn print_path(path: &Path, invocation: &Invocation) -> Result<Exit> {
    let document = serde_json::json!({ "format": 1, "path": path.to_string_lossy() });
    if invocation.json { console::out_json(&document) } else { console::out_path(path) }.map(|()| Exit::Success)
}

fn print_folder(test: Option<&str>, path: Option<&Path>, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.optional_project()?;
    let environment = &invocation.environment;
    let folder = match (path, environment.get_path(BASE_VARIABLE)) {
        (Some(path), _) => environment.path(path),
        (None, Some(base)) => {
            let Some(node_id) = test.or_else(|| environment.get("PYTEST_CURRENT_TEST")) else {
                return Err(Error::usage("no test is named").help("pass --test NODEID, or set PYTEST_CURRENT_TEST"));
            };
            let default = CollateProfiles::default();
            TestName::from_node_id(node_id)?.folder(&base, project.map_or(&default, |it| &it.manifest.collate))
        }
        (None, None) => fresh_folder(project, invocation)?,
    };
    files::create_dir(&folder)?;
    print_path(&folder, invocation)
}

fn fresh_folder(project: Option<&Project>, invocation: &Invocation) -> Result<PathBuf> {
    let parent = match project {
        Some(project) => project.work.create().map(|()| project.work.path(Area::Collate))?,
        None => invocation.environment.get_path("TMPDIR").unwrap_or_else(|| "/tmp".into()),
    };
    files::create_dir(&parent)?;
    let folder = tempfile::Builder::new().prefix("xtask-collate-").tempdir_in(&parent);
    Ok(folder.cannot("create a folder in", &parent)?.keep())
}
