//! Every figure of the HTML report stands beside the case that it belongs to, and the worst comes first.

use crate::browser::Browser;
use crate::compare::floats;
use crate::sandbox::Sandbox;

/// A model of 40 layers. On each target it has this value, and not 1, from this layer on.
fn diverging(targets: &[(&str, usize, f32)]) -> Sandbox {
    let names = Vec::from_iter(targets.iter().map(|(name, ..)| *name));
    let manifest = String::from_iter(names.iter().chain(&["cpu"]).map(|name| format!("target.{name} = {{}}\n")));
    let suite = format!(
        "[[test]]\nname = 'net'\ntargets = {names:?}\nscript = 'cp $XTASK_TARGET/*.npy \"$XTASK_TMP\"'
         compare = {{ files = '*.npy', against = 'cpu', min_snr_db = 30 }}"
    );
    let sandbox = Sandbox::project(&manifest, &suite);
    for (target, first, wrong) in targets.iter().chain(&[("cpu", 0, 1.0)]) {
        for layer in 0..40 {
            let value = if layer < *first { 1.001 } else { *wrong };
            sandbox.write(&format!("tests/{target}/l{layer:02}.npy"), floats(&[value, 1.0]));
        }
    }
    sandbox.run("test --html r.html").exits(1);
    sandbox
}

#[test]
#[ignore = "needs Chromium"]
fn a_case_has_its_own_layer_and_one_with_nan_is_the_least_accurate() {
    let sandbox = diverging(&[("dsp", 10, 1.5), ("npu", 30, 2.0), ("tpu", 35, f32::NAN)]);
    let mut page = Browser::start(&sandbox);
    page.open("r.html#view=failures").shows("summary", "l10.npy").shows("summary .example", "net[dsp]");
    for view in ["summary", "failures"] {
        let cause = page.open(&format!("r.html#view={view}&target=npu")).texts(".cause").concat();
        assert!(cause.contains("l30.npy") && !cause.contains("l10.npy"), "{cause}");
    }

    let rows = page.open("r.html#view=accuracy").texts("table.list tbody tr");
    assert!(rows[0].contains("net[tpu] 40 none") && rows[1].contains("net[npu]"), "{rows:#?}");

    let rows = page.open("r.html#case=tests/s::net[npu]").texts("dialog tbody tr");
    assert!(rows[0].starts_with("✓ l27.npy") && rows[3].starts_with("✕ l30.npy"), "{rows:#?}");
    assert_eq!(page.click("dialog .more button").texts("dialog tbody tr").len(), 40);
}

#[test]
#[ignore = "needs Chromium"]
fn a_ratio_that_was_not_judged_is_no_regression_and_the_worst_is_first() {
    let suite = r#"[[test]]
        name = 'op'
        targets = ['new']
        rounds = 3
        rows = [{ n = 'fine', ms = '90 90 90' }, { n = 'noisy', ms = '50 150 300' },
                { n = 'barely', ms = '100.02 100.02 100.02' }, { n = 'slow', ms = '200 200 200' }]
        script = """
            echo >> $XTASK_TARGET$XTASK_PARAM_N
            [ $XTASK_TARGET = old ] || echo $XTASK_PARAM_MS | cut -d ' ' -f $(wc -l < new$XTASK_PARAM_N)
            [ $XTASK_TARGET = new ] || echo 100"""
        metrics.ms = { regex = '^([0-9.]+)$', against = 'old', max_ratio = 1 }"#;
    let sandbox = Sandbox::project("target.new = {}\ntarget.old = {}", suite);
    sandbox.run("test --html r.html").exits(1);
    let mut page = Browser::start(&sandbox);
    page.open("r.html#view=speed").shows(".head", "2 not within the limits, 1 not judged");
    assert_eq!(page.texts(".ratio b"), ["2.000×", "1.0002×", "1.500×", "0.900×"]);
    assert_eq!(page.shows(".metric.error", "too much spread to tell").texts(".metric.failed").len(), 2);
}

#[test]
#[ignore = "needs Chromium"]
fn a_program_shows_the_failures_among_its_cases_and_a_value_differs_from_its_limit() {
    let suite = "[[test]]\nname = 't'\nscript = 'echo 1..2; echo ok a; echo not ok b'\ncases_from = 'tap'
        [[test]]\nname = 'm'\nrun = 'echo 1000000.4'\nmetrics.latency_ms = { regex = '(.+)', max = 1000000 }";
    let sandbox = Sandbox::project("", suite);
    sandbox.run("test --html r.html").exits(1);
    let mut page = Browser::start(&sandbox);
    page.open("r.html#case=tests/s::t").shows("dialog .found", "failures: 1, passed: 1").shows("dialog td", "t::b");
    page.open("r.html#view=timeline&text=::b").shows("main td", "tests/s::t");
    assert_eq!(page.eval("kindWithFound(cases[0])"), "failed");
    page.open("r.html#view=speed").shows(".value", "1,000,000.4");
}

#[test]
#[ignore = "needs Chromium"]
fn rates_are_of_all_results_and_skips_and_like_names_show() {
    let targets = ["corstone-300-ethos-u55-fast-model", "corstone-300-ethos-u65-fast-model"];
    let manifest = format!("target.{} = {{}}\ntarget.{} = {{}}", targets[0], targets[1]);
    let suite = format!(
        "[[test]]\nname = 'op'\ntargets = {targets:?}\nparams.code = [0, 1, 77]
         script = 'exit $XTASK_PARAM_CODE'\nexpect.skip_exit = 77"
    );
    let sandbox = Sandbox::project(&manifest, &suite);
    sandbox.run("test --html r.html").exits(1);
    let mut page = Browser::start(&sandbox);
    page.open("r.html#view=summary&kind=failed").shows(".targets .share", "50%");
    page.shows("#run", " UTC · debug · ");
    page.open("r.html#view=support&kind=failed").shows(".suite td", "1 of 2 1 skipped");
    assert!(page.eval("document.title").as_str().unwrap().starts_with("2 failures · my project · 6 cases"));

    page.set_width(375);
    assert_eq!(page.open("r.html#view=support").shows(".suite td", "–1").texts("thead span"), targets);
    page.click(".grid td a").click("dialog button").click("h1").eval("history.back()");
    page.click("h1").shows("dialog[open] h2", "tests/s::op[");
}
