//! The process that lists a build tree's tests. It is ours rather than `ctest`, since one call may not be enough.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use xtask_base::{Error, IoContext, Result, files, stamps};
use xtask_model::NativeTest;

use super::args::Args;
use super::probe::{self, Probe, ProbedTest};
use super::program::add_shell;
use super::resources::{Spec, groups_of};
use super::shown::{ShownTest, show};
use super::verdict::Rules;
use super::version::Version;
use super::{Detail, environment, schedule, timeout, warnings};

pub const LIST_CTEST_COMMAND: &str = "__list-ctest-tests";

/// Runs in the build folder. `words` are the report's path, the `ctest` program, the configuration, and the flags.
pub fn list_ctest_tests(words: &[OsString]) -> Result<()> {
    let [report, ctest, configuration, flags @ ..] = words else {
        return Err(Error::usage(format!("usage: {LIST_CTEST_COMMAND} REPORT CTEST CONFIGURATION [FLAG]...")));
    };
    let report = Path::new(report);
    let flags: Vec<String> = flags.iter().map(|flag| flag.to_string_lossy().into_owned()).collect();
    let build_dir = std::env::current_dir().cannot("find", Path::new("the build folder"))?;
    let listed = Args::parse(&configuration.to_string_lossy(), &flags)
        .and_then(|args| list(Path::new(ctest), &build_dir, &args, &report.with_extension("probe")));
    stamps::save(report, &listed)
}

/// The result is read back as a `Listing`. The error is the reason why the suite is broken.
fn list(ctest: &Path, build_dir: &Path, args: &Args, scratch: &Path) -> Result<serde_json::Value, String> {
    let folder = files::resolve(build_dir, &args.test_dir);
    let shown = match show(ctest, build_dir, &args.for_listing) {
        Ok(shown) => shown,
        Err(reason) => {
            // An older CTest gives up at the build's resource file without saying why.
            let spec = probe::run(ctest, &folder, &args.configuration, scratch).unwrap_or_default().resource_spec;
            if !spec.is_empty() {
                Spec::read(&folder.join(spec))?;
            }
            return Err(reason);
        }
    };
    let mut warnings = args.warnings.clone();
    let mut probe = Probe::default();
    if probe::is_needed(&folder, &shown.tests) {
        match probe::run(ctest, &folder, &args.configuration, scratch) {
            Ok(found) => probe = found,
            Err(reason) => warnings.push(format!(
                "CTestCustom, variables that test scripts set, and programs that tests build are not honoured: {reason}"
            )),
        }
    }
    let spec = [&args.resource_spec, &probe.resource_spec].into_iter().find(|path| !path.is_empty());
    let spec = spec.map(|path| Spec::read(&folder.join(path))).transpose()?;
    warnings.append(&mut warnings::about(&shown, spec.is_some()));
    warnings.append(&mut probe.warnings);
    let timeout = timeout::run_wide(args, &folder);
    let suite = Suite { folder: &folder, args, probe: &probe, timeout, spec, version: Version::of(ctest)? };
    Ok(serde_json::json!({ "tests": suite.native_tests(&shown.tests), "inputs": [], "warnings": warnings }))
}

/// The second test of a name is `name#2`, unless another test is really called that.
fn ids(tests: &[ShownTest], places: &HashMap<&str, Vec<usize>>) -> Vec<String> {
    let mut ids: Vec<String> = tests.iter().map(|test| test.name.clone()).collect();
    for (name, namesakes) in places {
        let numbered = (2..).map(|number| format!("{name}#{number}")).filter(|id| !places.contains_key(id.as_str()));
        for (place, id) in namesakes[1..].iter().zip(numbered) {
            ids[*place] = id;
        }
    }
    ids
}

/// What holds for all tests.
struct Suite<'s> {
    folder: &'s Path,
    args: &'s Args,
    probe: &'s Probe,
    timeout: Option<f64>,
    spec: Option<Spec>,
    version: Version,
}

impl Suite<'_> {
    fn native_tests(&self, tests: &[ShownTest]) -> Vec<NativeTest> {
        // Tests of different folders may have one name.
        let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, test) in tests.iter().enumerate() {
            places.entry(&test.name).or_default().push(index);
        }
        let ids = ids(tests, &places);
        let schedules = schedule::schedules(tests, &ids, self.args);
        let mut native_tests = Vec::new();
        for (index, (test, mut schedule)) in tests.iter().zip(schedules).enumerate() {
            // When a filter left out some tests of this name, there is no telling which one this is.
            let namesakes = &places[test.name.as_str()];
            let probed = match self.probe.tests.get(&test.name) {
                Some(all) if all.len() == namesakes.len() => all.get(namesakes.partition_point(|place| *place < index)),
                _ => None,
            };
            let mut detail = self.detail(test, probed);
            if !detail.is_program_missing {
                add_shell(&mut detail.words);
            }
            let mut skip = test.is_on("DISABLED").then(|| "DISABLED".to_owned());
            if let (Some(spec), Some(groups)) = (&self.spec, &detail.resource_groups) {
                let action = test.property("RESOURCE_ERROR_ACTION").as_str();
                match spec.needs(groups) {
                    Ok(needs) => schedule.resources = needs,
                    Err(why) if action.unwrap_or(&self.probe.resource_error_action) == "SKIP" => {
                        skip = skip.or(Some(why))
                    }
                    Err(why) => detail.refusal = Some(why),
                }
            }
            native_tests.push(NativeTest {
                id: ids[index].clone(),
                marks: test.list("LABELS"),
                skip,
                schedule,
                detail: serde_json::json!(detail),
                ..NativeTest::default()
            });
        }
        native_tests
    }

    fn detail(&self, test: &ShownTest, probed: Option<&ProbedTest>) -> Detail {
        let cwd = test.property("WORKING_DIRECTORY").as_str();
        let timeout = test.property("TIMEOUT").as_f64().or_else(|| probed?.timeout);
        let mut detail = Detail {
            words: test.command.clone(),
            cwd: self.folder.join(cwd.unwrap_or_default()),
            configuration: self.args.configuration.clone(),
            is_program_missing: test.command.is_empty(),
            refusal: probed.and_then(|probed| probed.refusal.clone()),
            environment: [&self.args.environment[..], &self.probe.environment, &test.list("ENVIRONMENT")].concat(),
            modifications: test.list("ENVIRONMENT_MODIFICATION"),
            required_files: test.list("REQUIRED_FILES"),
            timeout: timeout.filter(|seconds| *seconds >= 0.0).or(self.timeout),
            resource_groups: self.spec.as_ref().map(|_| groups_of(test)),
            rules: Rules::of(test, self.version),
        };
        if self.version.forgets_unset() {
            detail.modifications = environment::without_forgotten_unsets(&detail.modifications);
        }
        if let Some(probed) = probed {
            // CTest looks for the program in the working folder, and that too may be another test's to make.
            detail.is_program_missing |= !detail.cwd.is_dir();
            if detail.is_program_missing {
                detail.words = [probed.words.clone(), self.args.for_tests.clone()].concat();
            }
        }
        if cwd.is_none() {
            detail.refusal = Some("its WORKING_DIRECTORY is empty".to_owned());
        }
        detail
    }
}
