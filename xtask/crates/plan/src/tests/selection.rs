use std::collections::BTreeSet;

use xtask_base::{Exit, Span, locked};
use xtask_model::{Condition, Discovery, NativeTest, Shard};

use super::world::World;

const TARGETS: &str = "[target.cpu]\n[target.npu]\nhardware = true\nrequires = 'tool(driver)'\n";

#[test]
fn cases_multiply_and_hardware_goes_first() {
    let mut world = World::new(TARGETS, "[[test]]\nname = 't'\nparams.n = [1, 2]\nrun = 'x %{target}'");
    world.facts.answers.insert("driver", Some(true));
    assert_eq!(world.names(), ["t[npu,n:1]", "t[npu,n:2]", "t[cpu,n:1]", "t[cpu,n:2]"]);
}

#[test]
fn what_the_machine_lacks_is_a_skip_unless_it_was_asked_for() {
    let mut world = World::new(TARGETS, "[[test]]\nname = 't'\nrun = 'x %{target}'");
    assert_eq!(world.names(), ["t[npu] (target npu: requires tool(driver))", "t[cpu]"]);
    world.selection.targets = vec!["npu".to_owned()];
    assert_eq!(world.select().err().unwrap().exit, Exit::Missing);
}

#[test]
fn a_library_that_is_not_built_yet_gets_its_backend_built_and_decides_afterwards() {
    let suite = "[[test]]\nname = 't'\nrequires = 'lib(ops:fast)'\nrun = 'x'";
    let mut world = World::new("[backend.ops]\nsource = '.'\n[backend.other]\nsource = '.'", suite);
    world.facts.answers.insert("ops:fast", None);
    assert_eq!(world.names(), ["t"]);
    assert_eq!(world.select().unwrap().backends, BTreeSet::from([(None, "ops")]));
    world.facts.answers.insert("ops:fast", Some(false));
    assert_eq!(world.names(), ["t (requires lib(ops:fast))"]);
}

#[test]
fn a_skipped_or_filtered_case_builds_nothing_and_starts_no_probe() {
    let manifest = "[sdk.kit]\n[backend.a]\nsource = '.'\n[backend.b]\nsource = '.'";
    let suite = "[[test]]\nname = 'one'\nuses = ['a', 'kit']\nrun = 'x'\n\
                 [[test]]\nname = 'two'\nuses = ['b']\nrequires = 'probe(slow)'\nrun = 'x'";
    let mut world = World::new(manifest, suite);
    world.facts.absent_sdks.push("kit");
    world.selection.filters = vec!["one".to_owned()];
    assert_eq!(world.names(), ["one (no kit)"]);
    assert!(world.select().unwrap().backends.is_empty());
    assert!(locked(&world.facts.asked).is_empty());
}

#[test]
fn a_compared_case_brings_its_reference_past_any_filter() {
    let suite = "[[test]]\nname = 't'\nparams.k = ['npu']\ncompare.against = 'cpu'\nrun = 'x'";
    let mut world = World::new(TARGETS, suite);
    world.facts.answers.insert("driver", Some(true));
    world.selection.targets = vec!["npu".to_owned()];
    assert_eq!(world.names(), ["t[npu,k:npu]", "t[cpu,k:npu]"]);
}

#[test]
fn a_mark_that_a_listing_may_bring_is_not_yet_false() {
    let mut world = World::new("", "[[test]]\nname = 't'\nfake = 'runner'");
    world.selection.condition = Some(Condition::parse("mark(slow)", &Span::of("-E", "mark(slow)")).unwrap());
    assert_eq!(world.names(), ["t"]);
    let slow = NativeTest { id: "b".to_owned(), marks: vec!["slow".to_owned()], ..NativeTest::default() };
    let tests = vec![NativeTest { id: "a".to_owned(), ..NativeTest::default() }, slow];
    world.discoveries.insert("s::t".to_owned(), Discovery::Tests(tests));
    assert_eq!(world.names(), ["t::b"]);
}

#[test]
fn shards_have_every_case_once_and_keep_a_case_with_its_reference() {
    let suite =
        "[[test]]\nname = 't'\nparams = { a = [1, 2, 3, 4, 5], b = [1, 2, 3] }\ncompare.against = 'cpu'\nrun = 'x'";
    let mut world = World::new("[target.cpu]\n[target.npu]", suite);
    let whole = BTreeSet::from_iter(world.names());
    for count in 1..6 {
        let mut left = whole.clone();
        for index in 1..=count {
            world.selection.shard = Some(Shard { index, count });
            let names = world.names();
            for name in &names {
                assert!(left.remove(name), "{name} is in two shards");
                assert!(names.contains(&name.replace("npu", "cpu")));
            }
        }
        assert!(left.is_empty());
    }
}
