//! `rows_from`: rows that are known only once files have been looked for, a command has run, or the seed is given.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Result, Span};
use xtask_check::Pattern;

use super::draw::Draw;
use crate::row::{ParamValue, Row};
use crate::syntax::{Context, Fields, Kind, List, Names, Node, PatternTemplate, Read, Template, Value, When, Words};

#[derive(Clone, Debug)]
pub enum RowsFrom {
    Glob(Template),
    /// With the pattern of the lines that are rows, if not all are.
    Run(Words, Option<PatternTemplate>),
    Draw(Draw),
}

impl Read for RowsFrom {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        const FORMS: &str = "write { glob = \"models/*.onnx\" }, { run = \"COMMAND\" } or { draw = { m = \"1..9\" } }";
        let first_mention = context.mentions.len();
        let mut fields = Fields::of(node, context).map_err(|error| error.help(FORMS))?;
        let (glob, run): (_, Option<Words>) = (fields.optional("glob")?, fields.optional("run")?);
        let grep: Option<PatternTemplate> = fields.optional("grep")?;
        fields.allow(&["draw"]);
        let (draw, count) = (node.get("draw"), fields.bounded("count", 1..=Draw::MOST)?);
        fields.finish()?;
        if let (None, Some(count)) = (draw, node.get("count")) {
            return Err(count.span.error("`count` is the number of rows to `draw`").help("remove it"));
        }
        if let Some(early) = context.mentions[first_mention..].iter().find(|it| RowsFrom::lacks(it.placeholder.kind)) {
            let error = early.span.error(format!("`{}` has no value before the rows are known", early.placeholder));
            return Err(error.help("rows are found once for each target, before any case or fixture runs"));
        }
        if let (Some(grep), None) = (&grep, &run) {
            let help = if glob.is_some() { "narrow the glob instead" } else { "remove it" };
            return Err(grep.0.span.error("`grep` picks among the lines of `run`").help(help));
        }
        match (glob, run, draw) {
            (Some(glob), None, None) => Ok(RowsFrom::Glob(glob)),
            (None, Some(run), None) if run.words.is_empty() => Err(run.span.error("`run` has nothing to run")),
            (None, Some(run), None) => Ok(RowsFrom::Run(run, grep)),
            (None, None, Some(draw)) => {
                Draw::read(draw, count.unwrap_or(Draw::DEFAULT_COUNT), context).map(RowsFrom::Draw)
            }
            _ => Err(node.span.error("`rows_from` takes either `glob` or `run` or `draw`").help(FORMS)),
        }
    }
}

impl RowsFrom {
    pub const PATH: &str = "path";
    pub const LINE: &str = "line";

    /// Whether only a case has a value for such a placeholder.
    pub fn lacks(kind: Kind) -> bool {
        matches!(kind, Kind::Param | Kind::Tmp | Kind::Collate | Kind::Fixture | Kind::Slot | Kind::SlotField)
    }

    pub fn span(&self) -> &Span {
        match self {
            RowsFrom::Glob(glob) => &glob.span,
            RowsFrom::Run(command, _) => &command.span,
            RowsFrom::Draw(draw) => &draw.span,
        }
    }

    /// A command may print what the backends have built, through its words or its environment.
    pub fn needs_builds(&self) -> bool {
        let RowsFrom::Glob(glob) = self else { return matches!(self, RowsFrom::Run(..)) };
        let built = [Kind::Build, Kind::Lib, Kind::Exe, Kind::Image, Kind::Plugin, Kind::Var];
        glob.placeholders().any(|it| built.contains(&it.kind))
    }
}

fn row_with(id: String, name: &str, value: &str, span: Span) -> When<Row> {
    let values = vec![(name.to_owned(), ParamValue(value.to_owned()))];
    When::always(Row { id: Some(id), values, marks: List::default(), select: None, problem_level: None, span })
}

/// A row for each of `paths`, which a glob at `span` found below `folder`.
pub fn rows_of_paths(paths: &[PathBuf], folder: &Path, span: &Span) -> Result<List<Row>> {
    let (mut rows, mut owners) = (Vec::new(), HashMap::new());
    for path in paths {
        let Some(text) = path.to_str() else {
            return Err(span.error(format!("the name of {} is not UTF-8", path.display())).help("rename it"));
        };
        let id = path.strip_prefix(folder).unwrap_or(path).with_extension("").display().to_string();
        if let Some(other) = owners.insert(id.clone(), text) {
            let error = span.error(format!("{other} and {text} would both be the row `{id}`"));
            return Err(error.help("match one extension in each test"));
        }
        rows.push(row_with(id, RowsFrom::PATH, text, span.clone()));
    }
    Ok(List(rows))
}

/// The rows in what a command printed. Each has an id. With `grep`, they are lines, whatever they look like.
pub fn rows_of_output(
    output: &Span,
    grep: Option<&Pattern>,
    names: &Names,
    warnings: &mut Vec<Diagnostic>,
) -> Result<List<Row>> {
    let after_bracket = output.text().trim_start().strip_prefix('[');
    // A line such as `[conv] 3x3` is no JSON.
    let is_json = grep.is_none() && after_bracket.is_some_and(|rest| rest.trim_start().starts_with(['{', '"', ']']));
    let rows = if is_json { json_rows(output, names, warnings)? } else { line_rows(output, grep) };
    let mut seen = std::collections::HashSet::new();
    for When { value: row, .. } in rows.0.iter().filter(|row| row.condition.is_none()) {
        if !seen.insert(&row.id) {
            let error = row.span.error(format!("the row `{}` is printed twice", row.id.as_deref().unwrap_or_default()));
            return Err(error.help("have the command print each once"));
        }
    }
    Ok(rows)
}

fn json_rows(output: &Span, names: &Names, warnings: &mut Vec<Diagnostic>) -> Result<List<Row>> {
    let mut context = Context::new(names);
    let array = Node { value: Value::Array(Node::from_json_array(output)?), span: output.clone() };
    let rows = List::<Row>::read(&array, &mut context)?;
    warnings.append(&mut context.warnings);
    rows.map(|row| Ok(row.with_id()))
}

fn line_rows(output: &Span, grep: Option<&Pattern>) -> List<Row> {
    let (mut rows, mut start) = (Vec::new(), 0);
    for whole in output.text().split_inclusive('\n') {
        let line = whole.trim();
        if !line.is_empty()
            && grep.is_none_or(|grep| grep.matches_line(whole.trim_end_matches(['\r', '\n']).as_bytes()))
        {
            let span = output.slice(start..start + whole.trim_end().len());
            rows.push(row_with(line.to_owned(), RowsFrom::LINE, line, span));
        }
        start += whole.len();
    }
    List(rows)
}
