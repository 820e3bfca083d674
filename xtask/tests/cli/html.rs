//! `--html`, as Chromium shows it.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::compare::floats;
use crate::sandbox::Sandbox;

const VIEWS: [&str; 6] = ["summary", "failures", "support", "accuracy", "speed", "timeline"];

/// `npu` has two new failures of one cause, a new pass and a known failure.
fn changed_run() -> Sandbox {
    let manifest = "known = 'known'\ntarget.cpu.env.LACKS = ''\ntarget.npu.env.LACKS = 'conv pool topk'";
    let suite = r#"[[test]]
        name = 'op'
        targets = ['cpu', 'npu']
        params.name = ['add', 'conv', 'erf', 'pool', 'topk']
        script = 'case "$LACKS" in *$XTASK_PARAM_NAME*) echo "error: no kernel"; exit 1; esac'"#;
    let known = "[status]\n'tests/s::op[npu,name:erf]' = 'failed'\n'tests/s::op[npu,name:topk]' = 'failed'";
    let sandbox = Sandbox::project(manifest, suite);
    sandbox.write("known/npu.toml", known).run("test --html r.html").exits(1);
    sandbox
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_what_changed_and_why_and_a_link_opens_one_case() {
    let sandbox = changed_run();
    let mut page = Browser::start(&sandbox);
    page.open("r.html").shows("h1", "2 new failures, 1 new pass");
    assert_eq!(page.texts(".targets tbody tr"), ["✕ npu 2 1 1 1 40%", "✓ cpu · · · 5 100%"]);
    assert_eq!(page.texts(".urgent h2"), ["✕ New failures", "▲ New passes", "○ Known failures"]);

    page.click("nav a:nth-child(2)").shows("[open] summary", "2 exit code 1, expected 0; error: no kernel");
    page.shows("[open] .command", "tests/s::op[npu,name:conv]").shows("[open] .log", "error: no kernel");
    page.shows(".command", "report --update-known");

    page.open("r.html#view=support");
    let rows = page.texts(".grid tr");
    assert_eq!(rows[..3], ["Test cpu npu", "tests/s 5 tests 5 of 5 ✕2 · 2 of 5", "op[name:conv] ✓ passed ✕ failed"]);
    assert_eq!(page.click(".suite button").texts(".grid tr").len(), 2);
    page.open("r.html#conv").shows("#count", "2 of 10 cases");

    page.open("r.html#case=tests/s::op[npu,name:topk]").shows("dialog", "known failure");
    page.shows("dialog .log", "error: no kernel");
    page.open("r.html#case=gone").shows("dialog", "This run has no case gone");

    sandbox.run("report --update-known").exits(0);
    sandbox.run("test --html r.html").exits(0);
    page.open("r.html").shows("h1", "Passed, with known failures");
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_filters_moves_in_the_grid_and_opens_a_case() {
    let sandbox = changed_run();
    let mut page = Browser::start(&sandbox);
    page.open("r.html").press("Tab", 9).press("Tab", 9).press("Tab", 9).shows(":focus", "Support").press("Enter", 13);
    page.press("/", 191).press("p", 80).press("o", 79).shows("#count", "2 of 10 cases");
    // Past two lists, a link, two buttons and the suite.
    for _ in 0..7 {
        page.press("Tab", 9);
    }
    page.shows(":focus", "passed").press("ArrowRight", 39).shows(":focus", "failed");
    page.press("Enter", 13).shows("dialog[open] h2", "tests/s::op[npu,name:pool]");
    assert!(page.press("Escape", 27).texts("dialog[open]").is_empty());
    page.shows(":focus", "failed").press("ArrowUp", 38).shows(":focus", "tests/s");
    assert_eq!(page.eval("location.hash"), "#view=support&text=po");
}

/// Something for every view. The first case on `npu` takes its device down once.
fn measured_run() -> (Sandbox, Value) {
    let manifest = "
        target.cpu.vars.ms = 10
        target.npu = { vars.ms = 8, pool = 'boards' }
        pool.boards = { slots = ['board'], health = 'test ! -e dead', reset = 'rm dead' }";
    let suite = "
        [[test]]
        name = 'net'
        targets = ['npu']
        script = 'cp $XTASK_TARGET/*.npy \"$XTASK_TMP\"'
        compare = { files = '*.npy', against = 'cpu', min_snr_db = 30 }
        [[test]]
        name = 'quick'
        targets = ['npu']
        run = 'echo took %{var.ms}'
        rounds = 3
        metrics.latency = { regex = 'took (.*)', against = 'cpu', max_ratio = 0.5 }";
    let sandbox = Sandbox::project(manifest, suite);
    for (layer, error) in [("a", 0.001), ("b", 0.01), ("c", 0.1), ("d", 0.5)] {
        sandbox.write(&format!("tests/cpu/{layer}.npy"), floats(&[1.0, 1.0]));
        sandbox.write(&format!("tests/npu/{layer}.npy"), floats(&[1.0 + error, 1.0 - error]));
    }
    let results = sandbox.write("dead", "").run("test --json -j1 --html r.html").exits(1).json();
    (sandbox, results)
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_plots_layers_metrics_and_resets() {
    let (sandbox, _) = measured_run();
    let mut page = Browser::start(&sandbox);
    page.open("r.html#view=accuracy")
        .shows("main", "First divergence at c.npy, with an SNR of 20 dB. 2 of 4 tensors failed.");
    page.shows("figure:first-child svg", "bound 30").shows("svg", "first divergence");
    let marks = ["point", "cross"].map(|mark| page.texts(&format!("figure:first-child .{mark}")).len());
    assert_eq!(marks, [2, 2]);

    page.open("r.html#view=speed").shows(".metric.failed", "npu 8 cpu 10 0.800×").shows(".ratio", "max_ratio 0.5");
    assert_eq!(page.texts(".metric.failed .round").len(), 6);

    page.open("r.html#view=timeline").shows(".lanes", "device board").shows(".list", "board was reset, and came back");
    let is_painted = "it => it.getContext('2d').getImageData(0, 0, it.width, it.height).data.some(Boolean)";
    let painted = page.eval(&format!("[...document.querySelectorAll('canvas')].map({is_painted})"));
    assert_eq!(painted, json!([true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn users_text_stays_text_and_long_names_do_not_widen_a_phone() {
    let (sandbox, results) = measured_run();
    let markup = format!("</script><!--<img src=x onerror=alert(1)>&amp;{}", "w".repeat(150));
    let mut text = results.to_string();
    for name in ["npu", "board", "latency", "c.npy", "tests/s"] {
        text = text.replace(name, &format!("{name}{markup}"));
    }
    sandbox.write("odd.json", text).run("report odd.json --html odd.html").exits(1);
    let mut page = Browser::start(&sandbox);
    page.set_width(375);
    for view in VIEWS {
        page.open(&format!("odd.html#view={view}")).shows("main", &markup);
        assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true, "{view}");
        page.click("main a[href*='case=']").shows("dialog[open] h2", &markup);
        assert_eq!(page.eval("document.querySelector('dialog').scrollWidth <= innerWidth"), true, "{view}");
        assert!(page.texts("img").is_empty());
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_large_run_draws_only_what_is_on_show_and_the_grid_keeps_its_headers_in_view() {
    let sandbox = Sandbox::project("target.t = {}", "test = [{ name = 'op', run = 'echo %{target}' }]");
    let mut results = sandbox.run("test --json").json();
    let mut cases = Vec::new();
    for number in 0..21_000 {
        let mut case = results["cases"][0].clone();
        let target = format!("t{}", number % 30);
        case["id"] = json!(format!("tests/s::op{}[{target}]", number / 30));
        case["target"] = json!(target);
        cases.push(case);
    }
    results["cases"] = json!(cases);
    sandbox.write("many.json", results.to_string()).run("report many.json --html many.html").exits(0);
    let mut page = Browser::start(&sandbox);
    page.open("many.html#view=support").shows("#totals", "21,000 cases on 30 targets");
    assert_eq!(page.texts("th.id").len(), 100);
    assert_eq!(page.shows(".more", "100 of the other 600").click(".more button").texts("th.id").len(), 200);

    page.eval("document.querySelector('.frame').scrollTo(9999, 2000)");
    for header in ["thead th:last-child", ".suite th"] {
        let in_view = format!(
            "(header => {{
                const {{ x, y, width, height }} = header.getBoundingClientRect();
                return header.contains(document.elementFromPoint(x + width / 2, y + height / 2));
            }})(document.querySelector('{header}'))"
        );
        assert_eq!(page.eval(&in_view), true, "{header}");
    }
}
