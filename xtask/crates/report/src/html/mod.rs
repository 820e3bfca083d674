//! One self-contained page. It holds the results as JSON, and its scripts draw only what is on show.

mod data;
mod history;

use std::io::{self, Write};

use xtask_model::Results;

use self::data::Data;
pub use self::history::write_history;
use crate::terminal::last_line;

const PAGE: &str = include_str!("page.html");
const STYLES: [&str; 7] = [
    include_str!("style/colours.css"),
    include_str!("style/page.css"),
    include_str!("style/lists.css"),
    include_str!("style/grid.css"),
    include_str!("style/charts.css"),
    include_str!("style/coverage.css"),
    include_str!("style/narrow.css"),
];
/// They share one scope. The last starts the page.
const SCRIPTS: [&str; 16] = [
    include_str!("lists.js"),
    include_str!("cases.js"),
    include_str!("place.js"),
    include_str!("format.js"),
    include_str!("parts.js"),
    include_str!("summary.js"),
    include_str!("failures.js"),
    include_str!("support.js"),
    include_str!("accuracy.js"),
    include_str!("plot.js"),
    include_str!("speed.js"),
    include_str!("lanes.js"),
    include_str!("timeline.js"),
    include_str!("coverage.js"),
    include_str!("detail.js"),
    include_str!("main.js"),
];

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let page = PAGE.replace("{totals}", &last_line(&results.summary())).replace("{style}", &STYLES.join("\n"));
    out.write_all(page.as_bytes())?;
    write_scripts(&Data::of(results), &SCRIPTS, out)
}

/// Ends a page with its data and its scripts.
fn write_scripts(data: &impl serde::Serialize, scripts: &[&str], out: &mut dyn Write) -> io::Result<()> {
    // Without a `<`, no text can end the script element that holds it.
    let data = serde_json::to_string(data)?.replace('<', "\\u003c");
    writeln!(out, "<script type=\"application/json\" id=\"results\">{data}</script>")?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>\n</html>", scripts.join("\n"))
}
