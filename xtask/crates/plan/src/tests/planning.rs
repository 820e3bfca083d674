use std::collections::BTreeSet;
use std::path::Path;

use xtask_model::History;

use super::world::World;
use crate::planner::{plan_command, plan_tasks};

#[test]
fn values_stay_one_word_and_the_launcher_goes_first() {
    let manifest = "[backend.ops]\nsource = '.'\n[target.sim]\nbackend = 'ops'\nlauncher = 'sim --slot %{slot}'\npool = 'p'\n\
                    [pool.p]\nslots = ['a']";
    let world = World::new(manifest, "[[test]]\nname = 't'\nparams.v = ['x; y']\nrun = 'host %{plugin} %{param.v}'");
    let job = world.job("t[sim,v:x; y]", &["a"]).unwrap();
    assert_eq!(job.process.steps, [["sim", "--slot", "a", "host", "/built/libops.so", "x; y"]]);
}

#[test]
fn the_test_wins_over_its_target_and_sdks_lead_the_path() {
    let manifest = "[sdk.kit]\n[target.cpu]\nenv = { A = 'target', B = 'target' }";
    let suite = "[[test]]\nname = 't'\ntargets = ['cpu']\nuses = ['kit']\nenv.B = 'test'\nrun = 'x'";
    let mut world = World::new(manifest, suite);
    world.facts.environment.variables.insert("PATH".into(), "/usr/bin".into());
    let env = world.job("t[cpu]", &[]).unwrap().process.env;
    let values = ["A", "B", "PATH", "XTASK_TARGET"].map(|name| env[name].as_str());
    assert_eq!(values, ["target", "test", "/sdk/kit/bin:/usr/bin", "cpu"]);
}

#[test]
fn a_cached_fixture_is_shared_by_the_cases_that_agree_on_what_it_mentions() {
    let suite = "[fixture.f]\ncache = true\nrun = 'make %{param.a}'\n\
                 [[test]]\nname = 't'\nparams = { a = [1, 2], b = [1, 2] }\nrun = 'x %{fixture.f}'";
    let world = World::new("", suite);
    let folder = |name| world.job(name, &[]).unwrap().fixtures.remove(0).folder;
    assert_eq!(folder("t[a:1,b:1]"), folder("t[a:1,b:2]"));
    assert_ne!(folder("t[a:1,b:1]"), folder("t[a:2,b:1]"));
}

#[test]
fn a_target_has_the_same_marks_under_exec_as_in_a_case() {
    let manifest = "[marks]\nextended = ['nightly']\n[target.npu]\nhardware = true\nmarks = ['nightly']\n\
                    env.BOTH = { if = 'mark(hardware) & mark(extended)', value = 'yes' }";
    let mut world = World::new(manifest, "[[test]]\nname = 't'\nrun = 'x %{target}'");
    world.selection.tiers.extended = true;
    let target = world.manifest.targets.get("npu");
    let command = plan_command(&world.manifest, &world.facts, target, Path::new("/base"), &mut Vec::new()).unwrap();
    assert_eq!(command.env["BOTH"], "yes");
    assert_eq!(world.job("t[npu]", &[]).unwrap().process.env["BOTH"], "yes");
}

#[test]
fn devices_are_filled_into_a_plan_that_was_made_without_them() {
    let manifest = "[pool.gpu]\nslots = [0, 1]\nenv = 'CARDS'\n[target.t]\npool = 'gpu'";
    let suite = "[fixture.f]\ncache = false\nrun = 'x'\n[[test]]\nname = 'a'\nrun = 'x %{target} %{fixture.f}'";
    let world = World::new(manifest, suite);
    let job = world.job("a[t]", &["1", "0", "1"]).unwrap();
    assert!(!job.names_slot);
    for process in [&job.process, &job.fixtures[0].process] {
        assert_eq!([&process.env["CARDS"], &process.env["XTASK_SLOT"]], ["1,0", "1,0"]);
    }
}

#[test]
fn a_mistake_in_the_last_case_is_found_before_any_runs() {
    let world = World::new("[target.a]\nvars.v = 1\n[target.b]", "[[test]]\nname = 't'\nrun = 'x %{var.v}'");
    let error = world.planner("/run").plan_all(&world.select().unwrap(), 2).err().unwrap();
    assert_eq!(error.message, "the target `b` has no variable `v`");
}

#[test]
fn serial_cases_wait_for_each_other_and_a_compared_one_for_its_reference() {
    let suite = "[[test]]\nname = 'row'\nserial = true\nparams.n = [1, 2]\nrun = 'x'\n\
                 [[test]]\nname = 'same'\ncompare.against = 'cpu'\nrun = 'x'";
    let world = World::new("[target.npu]\n[target.cpu]", suite);
    let cases = world.select().unwrap().cases;
    for shuffle in [None, Some(1), Some(2), Some(3)] {
        let tasks = plan_tasks(&cases, &world.manifest, &History::default(), shuffle, &BTreeSet::new()).unwrap();
        let name = |task: usize| cases[tasks[task].cases[0]].name();
        let waits =
            (0..tasks.len()).flat_map(|task| tasks[task].after.iter().map(move |first| (name(*first), name(task))));
        assert_eq!(BTreeSet::from_iter(waits), [("row[n:1]", "row[n:2]"), ("same[cpu]", "same[npu]")].into());
    }
}
