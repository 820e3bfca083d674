//! One self-contained page. It holds the results as JSON, and its scripts draw only what is on show.

mod data;

use std::io::{self, Write};

use xtask_model::Results;

use self::data::Data;
use crate::terminal::last_line;

const PAGE: &str = include_str!("page.html");
const STYLES: [&str; 6] = [
    include_str!("style/colours.css"),
    include_str!("style/page.css"),
    include_str!("style/lists.css"),
    include_str!("style/grid.css"),
    include_str!("style/charts.css"),
    include_str!("style/narrow.css"),
];
/// They share one scope. The last starts the page.
const SCRIPTS: [&str; 14] = [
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
    include_str!("detail.js"),
    include_str!("main.js"),
];

pub fn write(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    let page = PAGE.replace("{totals}", &last_line(&results.summary())).replace("{style}", &STYLES.join("\n"));
    // Without a `<`, no text can end the script element that holds it.
    let data = serde_json::to_string(&Data::of(results))?.replace('<', "\\u003c");
    writeln!(out, "{page}<script type=\"application/json\" id=\"results\">{data}</script>")?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>\n</html>", SCRIPTS.join("\n"))
}
