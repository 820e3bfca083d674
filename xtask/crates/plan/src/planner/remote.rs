//! What differs for a process that runs on a device, and the commands of the devices themselves.

use std::path::{Path, PathBuf};

use xtask_base::{Result, Span, files};
use xtask_model::{Action, Case, DevicePlan, Kind, Mention, Placeholder, Pool, Process, Remote, Values};

use super::scope::CaseScope;
use super::{Planner, plan_devices};
use crate::conditions::PoolScope;

/// These and all above them mean the device's own, also where an SDK is installed in one.
const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/bin", "/usr/local/lib", "/lib", "/lib64", "/tmp"];
/// A path in one of these is meant for the machine that the case runs on.
const SYSTEM_TREES: [&str; 10] = ["/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"];

impl Planner<'_> {
    pub fn devices(&self, pool: &Pool) -> Result<Vec<DevicePlan>> {
        plan_devices(pool, self.facts, &self.run_dir, self.settings.timeout_scale)
    }

    /// Whether the commands of a case's test run on its device. An error says why the case cannot have one.
    pub(super) fn runs_on_device(&self, case: &Case<'_>) -> Result<bool> {
        let test = case.test;
        if matches!(test.recipe.action, Action::Nothing) {
            return Ok(false);
        }
        let of_target = case.target.and_then(|target| self.manifest.pool_of_boards(target));
        if let Some(name) = &test.pool {
            if let Some(pool) = self.manifest.pools.get(name).filter(|pool| pool.runs_cases()) {
                let key = if pool.console.is_some() { "console" } else { "connect" };
                let error = name.span.error(format!("the pool `{name}` has `{key}`, so only a target can name it"));
                return Err(error.help("give a target this `pool`, and the test that target"));
            }
            if let Some(pool) = of_target {
                let message = format!("this would take the place of `{}`, where the case's target runs", pool.name);
                return Err(name
                    .span
                    .error(message)
                    .help("remove it, or leave that target out of the test's `targets`"));
            }
        }
        let Some(pool) = of_target else { return Ok(false) };
        if test.cards.is_some_and(|cards| cards > 1) {
            let message =
                format!("`{}` has `cards`, but a case gets one device of the pool `{}`", test.name, pool.name);
            return Err(test.name.span.error(message).help("remove `cards`, or leave that target out"));
        }
        Ok(match test.recipe.native() {
            Some(native)
                if pool.console.is_some() && native.driver.runs_on_device() && !native.driver.has_plain_commands() =>
            {
                let error = test.name.span.error(format!("a board of the pool `{}` cannot list its tests", pool.name));
                return Err(error.help("`run` the image, and find its tests with `cases_from`"));
            }
            Some(native) => {
                native.driver.runs_on_device() && !(case.stands_for_suite() && native.driver.lists_without_launcher())
            }
            None => true,
        })
    }
}

/// CTest puts the platform's launcher before its programs. On the device they need none.
pub fn remove_emulator(process: &mut Process, scope: &CaseScope<'_, '_>) -> Result<()> {
    let emulator = scope.judge.facts.emulator_words()?;
    let Some((program, arguments)) = emulator.split_first() else { return Ok(()) };
    for step in process.steps.iter_mut().filter(|step| step.len() > emulator.len()) {
        if Path::new(&step[0]).ends_with(program) && step[1..].starts_with(arguments) {
            step.drain(..emulator.len());
        }
    }
    Ok(())
}

/// Completes a process that is to run on its device. `mentions` are its own and its target's.
pub fn make_remote(process: &mut Process, mentions: &[&Mention], scope: &CaseScope<'_, '_>) -> Result<()> {
    let (planner, case) = (scope.planner, scope.case);
    for variable in ["PATH", "LD_LIBRARY_PATH"] {
        if let (Some(value), Some(callers)) = (process.env.get_mut(variable), planner.facts.environment().get(variable))
        {
            let replaced = format!(":{value}:").replace(&format!(":{callers}:"), &format!(":{}:", Remote::OWN_VALUE));
            *value = replaced[1..replaced.len() - 1].to_owned();
        }
    }
    let mut remote = Remote::default();
    if let Some(target) = case.target {
        for glob in target.push.active(&scope.judge)? {
            remote.push.push((glob.span.folder().to_owned(), glob.fill(scope)?));
        }
        if let Some(pool @ Pool { connect: Some(connect), .. }) = planner.manifest.remote_pool(target) {
            for slot in planner.facts.slots(pool)? {
                remote.connections.extend(PoolScope { pool, slot, facts: planner.facts }.command(connect)?);
                remote.connections.push(slot.clone());
            }
        }
    }
    let roots = roots(process, &remote, mentions, scope)?;
    add_named(&mut remote, process, &roots, scope);
    add_working_folder(&mut remote, process, &roots, scope);
    remote.roots = roots.iter().map(|root| root.display().to_string()).collect();
    process.traces_loads = false;
    process.remote = Some(remote);
    Ok(())
}

fn roots(process: &Process, remote: &Remote, mentions: &[&Mention], scope: &CaseScope<'_, '_>) -> Result<Vec<PathBuf>> {
    let (planner, span) = (scope.planner, &scope.case.test.name.span);
    let mut roots = vec![planner.work.root().to_owned(), planner.run_dir.clone(), scope.case.suite.folder.clone()];
    roots.push(scope.collate.to_owned());
    let mut wanted = vec![Placeholder::new(Kind::Root, ""), Placeholder::new(Kind::Datasets, "")];
    let mut mentions = mentions.to_vec();
    for backend in scope.judge.lookup.named.iter().filter_map(|name| planner.manifest.backends.get(name)) {
        roots.push(backend.source.value.clone());
        mentions.extend(&backend.mentions);
    }
    let platform = scope.case.target.and_then(|target| planner.manifest.platforms.get(target.platform.as_ref()?));
    let all = mentions.into_iter().chain(platform.iter().flat_map(|platform| &platform.mentions));
    wanted.extend(all.map(|it| &it.placeholder).filter(|it| matches!(it.kind, Kind::Sdk | Kind::Lib)).cloned());
    wanted
        .extend(scope.sdks_used_by(&scope.case.test.recipe)?.iter().map(|sdk| Placeholder::new(Kind::Sdk, &*sdk.name)));
    for placeholder in wanted {
        // A backend may mention an SDK only under a condition.
        if let Ok(value) = scope.value(&placeholder, span) {
            let path = Path::new(&value);
            roots.push(path.parent().filter(|_| placeholder.kind == Kind::Lib).unwrap_or(path).to_owned());
        }
    }
    for (base, glob) in process.inputs.iter().chain(&remote.push) {
        let fixed: String = glob.split_inclusive('/').take_while(|part| !files::is_glob(part)).collect();
        roots.push(files::resolve(base, fixed));
    }
    roots.retain(|root| !SYSTEM_FOLDERS.iter().any(|folder| Path::new(folder).starts_with(root)));
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(roots)
}

fn add_named(remote: &mut Remote, process: &Process, roots: &[PathBuf], scope: &CaseScope<'_, '_>) {
    let is_ours = |path: &Path| roots.iter().any(|root| path.starts_with(root));
    let path = process.env.get("PATH").map_or("", String::as_str);
    let program_folders: Vec<&Path> = path.split(':').map(Path::new).filter(|folder| is_ours(folder)).collect();
    let datasets = process.env.get("XTASK_DATASETS").map_or("", String::as_str);
    for candidate in scope.planner.possible_paths(process) {
        let word = candidate.path.as_ref();
        let path = files::resolve(&process.cwd, word);
        if !word.contains('/') {
            remote.named.extend(program_folders.iter().map(|folder| folder.join(word)));
        }
        if !is_ours(&path) {
            if word.contains('/') && !is_of_system(&path) {
                remote.outside.push(path);
            }
            continue;
        }
        if path.starts_with(scope.tmp) {
            continue;
        }
        // A folder's name among the words of a script may well be chance.
        let is_meant = word.contains('/') || process.steps.iter().flatten().any(|whole| whole == word);
        let is_too_much = roots.contains(&path)
            || [&process.cwd, &scope.case.suite.folder, &scope.planner.run_dir].iter().any(|it| it.starts_with(&path))
            || path == Path::new(datasets);
        if is_meant && !is_too_much {
            remote.whole.push(path.clone());
        }
        remote.named.push(path);
    }
    remote.named.extend_from_slice(&process.required_files);
    remote.sort_paths();
}

fn is_of_system(path: &Path) -> bool {
    SYSTEM_TREES.iter().any(|tree| path.starts_with(tree)) || path.parent().and_then(Path::parent).is_none()
}

/// A CTest test's working folder travels. So does a `cwd`, unless it is a root, the suite's folder or the data sets.
fn add_working_folder(remote: &mut Remote, process: &Process, roots: &[PathBuf], scope: &CaseScope<'_, '_>) {
    let cwd = &process.cwd;
    let is_datasets = process.env.get("XTASK_DATASETS").is_some_and(|datasets| cwd == Path::new(datasets));
    let is_too_much = roots.contains(cwd) || scope.case.suite.folder.starts_with(cwd) || is_datasets;
    let travels_anyway = cwd.starts_with(&scope.planner.run_dir) || cwd.starts_with(scope.collate);
    if is_too_much && !process.reads_cwd || travels_anyway {
        return;
    }
    if roots.iter().any(|root| cwd.starts_with(root)) {
        remote.working_folder = Some(cwd.clone());
    } else if !is_of_system(cwd) {
        remote.outside.push(cwd.clone());
    }
}

/// Gives placeholders the values that they have on a device, for assertions on what a case prints there.
pub struct OnDevice<'v> {
    pub values: &'v dyn Values,
    /// With the folder below which the roots lie. None for a case that runs here.
    pub place: Option<(&'v Remote, &'v str)>,
}

impl Values for OnDevice<'_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        let value = self.values.value(placeholder, span)?;
        Ok(match self.place {
            Some((remote, prefix)) => remote.translate(&value, prefix),
            None => value,
        })
    }
}
