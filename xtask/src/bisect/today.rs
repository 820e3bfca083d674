//! What every commit gets from the checkout: the manifest, suites and known files, SDKs, data sets and the flags.

use std::path::{Path, PathBuf};

use xtask_base::{Environment, IoContext, Result, Span, WorkDir, files};
use xtask_model::{Facts, Kind, MANIFEST_NAME, Manifest, Node, Part, Placeholder, Project, Template, When};
use xtask_report::console;

use super::checkout::Checkout;
use crate::invocation::Invocation;
use crate::request::TestRequest;

/// These would lead a run back to the user's repository or builds, or make it report to CI.
const WITHHELD: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "XTASK_OUT_DIR",
    "CARGO_TARGET_DIR",
    "TOSA_TESTCASES_BASE_PATH",
    "GITHUB_ACTIONS",
];

pub struct Today<'t> {
    pub project: &'t Project,
    pub checkout: &'t Checkout,
    pub request: TestRequest,
    /// With the environment of the runs.
    pub invocation: Invocation,
    /// The manifest, the suites and their files of rows, from the top of the checkout. Later edits do not count.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// By name, where the checkout's `search` leads.
    sdks: Vec<(String, PathBuf)>,
    libraries: Vec<(String, PathBuf)>,
}

impl<'t> Today<'t> {
    pub fn read(
        project: &'t Project,
        invocation: &Invocation,
        request: &TestRequest,
        checkout: &'t Checkout,
    ) -> Result<Today<'t>> {
        let (manifest, locator) = (&project.manifest, invocation.locator(project, request.prepare.clone()));
        let mut environment = invocation.environment.clone();
        environment.variables.retain(|name, _| !WITHHELD.iter().any(|withheld| name == withheld));
        let (mut sdks, mut libraries) = (Vec::new(), Vec::new());
        for sdk in manifest.sdks.iter() {
            if !sdk.pip.is_empty() {
                let variable = Placeholder::new(Kind::Python, sdk.name.as_str()).variable();
                match locator.python_of(&sdk.name) {
                    Ok(python) if project.work.contains(&python) => {
                        environment.variables.insert(variable.into(), python.into());
                    }
                    Ok(_) => {}
                    Err(error) => console::report(&error.into_warning()),
                }
            }
            if !sdk.search.is_empty()
                && let Ok(folder) = locator.sdk_folder(&sdk.name)
            {
                sdks.push((sdk.name.value.clone(), folder));
            }
        }
        for library in manifest.libraries.iter() {
            if library.python.is_none()
                && manifest.backends_behind(Kind::Lib, &library.key).is_empty()
                && let Ok(Some(file)) = locator.library(&library.key)
            {
                libraries.push((library.key.value.clone(), file));
            }
        }
        let mut request = request.clone();
        request.prepare.datasets = Some(locator.host.datasets());
        let invocation = Invocation {
            environment,
            project: Ok(None),
            option_arguments: invocation.option_arguments.clone(),
            shadowed: Vec::new(),
            directory: None,
            words: Vec::new(),
            json: false,
            offline: invocation.offline,
        };
        Ok(Today { project, checkout, request, invocation, files: read_files(project, checkout)?, sdks, libraries })
    }

    /// Puts today's files into a clone, and returns its project, which has `work` as its work folder.
    pub fn lay_over(&self, clone: &Path, work: &Path) -> Result<Project> {
        let mut kept = Vec::new();
        for (below, contents) in &self.files {
            let path = clone.join(below);
            make_way(&path, clone)?;
            files::write_atomically(&path, contents)?;
            kept.push(path.canonicalize().cannot("find", &path)?);
        }
        let root = files::resolve(clone, self.project.root.strip_prefix(&self.checkout.top).unwrap_or("".as_ref()));
        let (mut manifest, _) = Manifest::parse(&Span::read(&root.join(MANIFEST_NAME))?)?;
        self.lend_to(&mut manifest);
        let variables = [("XTASK_OUT_DIR".into(), work.into())].into();
        let work = WorkDir::of_project(&root, &Environment { variables, cwd: root.clone() });
        let project = Project { root, work, manifest, warnings: Vec::new() };
        for suite in project.all_suite_files()? {
            let is_in_clone = suite.parent().is_some_and(|folder| leads_into(folder, clone));
            if is_in_clone && !suite.canonicalize().is_ok_and(|real| kept.contains(&real)) {
                files::remove(&suite)?;
            }
        }
        Ok(project)
    }

    /// An SDK or a library that the commit has itself comes before the checkout's.
    fn lend_to(&self, manifest: &mut Manifest) {
        let entry = |lent: &[(String, PathBuf)], name: &str| {
            let (_, path) = lent.iter().find(|(own, _)| own == name)?;
            let text = files::path_text(path);
            Some(When::always(Template { span: Span::of(path, text.clone()), parts: vec![Part::Text(text)] }))
        };
        for sdk in manifest.sdks.iter_mut() {
            sdk.search.0.extend(entry(&self.sdks, &sdk.name));
        }
        for library in manifest.libraries.iter_mut() {
            library.search.0.extend(entry(&self.libraries, &library.key));
        }
        for target in manifest.targets.iter_mut() {
            target.bundle = self.project.manifest.targets.get(&target.name).and_then(|today| today.bundle.clone());
        }
        manifest.known.clone_from(&self.project.manifest.known);
    }
}

fn read_files(project: &Project, checkout: &Checkout) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut paths = vec![project.root.join(MANIFEST_NAME)];
    for suite in project.all_suite_files()? {
        let text = Span::read(&suite)?;
        let document = Node::from_toml(&text)?;
        for table in ["defaults", "test"].into_iter().filter_map(|key| document.get(key)).flat_map(Node::items) {
            let rows = table.get("rows").map(Node::strings).unwrap_or_default();
            paths.extend(rows.iter().map(|path| files::resolve(text.folder(), path)).filter(|path| path.is_file()));
        }
        paths.push(suite);
    }
    let mut contents = Vec::new();
    for path in paths {
        if let Ok(below) = path.strip_prefix(&checkout.top) {
            contents.push((below.to_owned(), std::fs::read(&path).cannot("read", &path)?));
        }
    }
    Ok(contents)
}

fn leads_into(folder: &Path, clone: &Path) -> bool {
    folder.is_dir() && folder.canonicalize().is_ok_and(|real| real.starts_with(clone))
}

/// A commit may have a link on the way to `path`, through which a write would leave the clone.
fn make_way(path: &Path, clone: &Path) -> Result<()> {
    let folders: Vec<&Path> = path.ancestors().skip(1).take_while(|folder| *folder != clone).collect();
    for folder in folders.into_iter().rev() {
        if !leads_into(folder, clone) {
            files::remove(folder)?;
            files::create_dir(folder)?;
        }
    }
    files::remove(path)
}
