//! The page of `report --history`.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use xtask_base::{IoContext, Result, files};
use xtask_model::Trends;

use super::{STYLES, write_scripts};
use crate::history::{describe_case, describe_left_out, describe_metric, extent, title};

const SCRIPTS: [&str; 6] = [
    include_str!("../lists.js"),
    include_str!("../format.js"),
    include_str!("../parts.js"),
    include_str!("../plot.js"),
    include_str!("charts.js"),
    include_str!("main.js"),
];

#[derive(Serialize)]
struct Data<'d> {
    trends: &'d Trends,
    /// One for each series.
    words: Vec<Words>,
    warnings: Vec<String>,
}

/// What the terminal says of a series, of each of its cases and of each of its metrics.
#[derive(Serialize)]
struct Words {
    title: String,
    extent: String,
    cases: Vec<Vec<String>>,
    metrics: Vec<String>,
}

pub fn write_history(trends: &Trends, path: &Path) -> Result<()> {
    let warnings = describe_left_out(trends).iter().map(|line| format!("Left out: {line}")).collect();
    let mut data = Data { trends, words: Vec::new(), warnings };
    for series in &trends.series {
        data.words.push(Words {
            title: title(series),
            extent: extent(series),
            cases: series.cases.iter().map(|case| describe_case(case, &series.points)).collect(),
            metrics: series.metrics.iter().map(|metric| describe_metric(metric, &series.points)).collect(),
        });
    }
    let style = STYLES.join("\n") + include_str!("history.css");
    let page = include_str!("page.html").replace("{style}", &style);
    files::create_parent(path)?;
    let write = |file: &mut std::fs::File| {
        file.write_all(page.as_bytes())?;
        write_scripts(&data, &SCRIPTS, file)
    };
    files::replace(path, write).cannot("write", path)
}
