//! Where a suite's staged mirror goes.

use std::path::PathBuf;

use xtask_base::{Result, files, fingerprint};
use xtask_model::{Entry, Kind, Map, Origin, Placeholder, Stage, Template, Values};

use super::scope::CaseScope;

pub fn plan_stage(links: &Map<Template>, scope: &CaseScope<'_, '_>) -> Result<Stage> {
    let (case, planner) = (scope.case, scope.planner);
    let link = |entry: &Entry<Template>| {
        Ok((entry.key.as_str().into(), files::resolve(entry.value.span.folder(), entry.value.fill(scope)?)))
    };
    let links: Vec<(PathBuf, PathBuf)> = links.active(&scope.judge)?.into_iter().map(link).collect::<Result<_>>()?;

    let root = PathBuf::from(scope.value(&Placeholder::new(Kind::Root, ""), &case.test.name.span)?);
    let owner = if let Origin::Native { suite, .. } = case.origin { suite } else { case.id.as_str() };
    Ok(Stage {
        root: if case.suite.folder.starts_with(&root) { root } else { case.suite.folder.clone() },
        folder: case.suite.folder.clone(),
        mirror: planner.run_dir.join(files::escaped_name("stage", &fingerprint(&[&owner, &links]))),
        links,
        work_dir: planner.work.root().to_owned(),
        config_files: case.suite.drivers.iter().flat_map(|driver| driver.config_files).copied().collect(),
    })
}
