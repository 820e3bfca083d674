//! `rows_from.draw`: the ranges that rows are drawn from, and how a point in them is written as a row and in an id.

use std::collections::HashSet;

use xtask_base::{Result, Span, Spanned, Wildcard};

use crate::row::{ParamValue, Row};
use crate::syntax::{Context, List, Node, Read, Value};

/// For each axis, a number of its range or a place in its list.
pub type DrawnPoint = Vec<i64>;

#[derive(Clone, Debug)]
pub struct Draw {
    pub axes: Vec<Axis>,
    pub count: u32,
    pub span: Span,
}

/// One drawn parameter. Both ends are included.
#[derive(Clone, Debug)]
pub struct Axis {
    pub name: Spanned<String>,
    pub low: i64,
    pub high: i64,
    /// Empty for a range.
    choices: Vec<Spanned<String>>,
}

impl Axis {
    const FORMS: &str = "write a range of whole numbers, such as \"1..300\", or a list, such as [\"f32\", \"i8\"]";
    /// So that no difference of two values overflows.
    const LARGEST: i64 = 10_i64.pow(18);

    fn read(name: &Spanned<String>, node: &Node, context: &mut Context<'_>) -> Result<Axis> {
        if Row::OWN_KEYS.contains(&name.as_str()) || name.as_str() == "if" {
            return Err(name.span.error(format!("`{name}` is a row's own key, and cannot be drawn")).help("rename it"));
        }
        let Value::Array(items) = &node.value else { return Axis::read_range(name, node) };
        if items.is_empty() {
            return Err(node.span.error(format!("`{name}` has no values to draw from")).help(Axis::FORMS));
        }
        let (mut choices, mut seen) = (Vec::new(), HashSet::new());
        for item in items {
            let ParamValue(value) = ParamValue::read(item, context)?;
            if !seen.insert(value.clone()) {
                return Err(item
                    .span
                    .error(format!("`{name}` has the value `{value}` twice"))
                    .help("keep one of them"));
            }
            choices.push(Spanned { value, span: item.span.clone() });
        }
        Ok(Axis { name: name.clone(), low: 0, high: choices.len() as i64 - 1, choices })
    }

    fn read_range(name: &Spanned<String>, node: &Node) -> Result<Axis> {
        let text = node.string("a range or a list").map_err(|error| error.help(Axis::FORMS))?;
        let ends = text.split_once("..").map(|(low, high)| (low.trim().parse::<i128>(), high.trim().parse::<i128>()));
        let Some((Ok(low), Ok(high))) = ends else {
            return Err(node.span.error(format!("`{text}` is not a range")).help(Axis::FORMS));
        };
        if low > high {
            let help = format!("write \"{high}..{low}\"; both ends are included");
            return Err(node.span.error(format!("the range `{text}` is empty")).help(help));
        }
        if low < (-Axis::LARGEST).into() || high > Axis::LARGEST.into() {
            return Err(node.span.error(format!("the range `{text}` goes beyond ±10^18")).help("narrow it"));
        }
        Ok(Axis { name: name.clone(), low: low as i64, high: high as i64, choices: Vec::new() })
    }

    pub fn is_range(&self) -> bool {
        self.choices.is_empty()
    }

    /// What shrinking aims at: the number that is nearest to zero, or the first of a list.
    pub fn smallest(&self) -> i64 {
        0.clamp(self.low, self.high)
    }

    fn text(&self, value: i64) -> String {
        if self.is_range() { value.to_string() } else { self.choices[value as usize].value.clone() }
    }

    /// The value that `text` starts with, if `next` follows it, and the text from `next` on.
    fn parse<'t>(&self, text: &'t str, next: &str) -> Option<(i64, &'t str)> {
        let rest_after = |value: i64| Some((value, text.strip_prefix(&self.text(value))?));
        let is_whole = |(_, rest): &(i64, &str)| rest.starts_with(next);
        if !self.is_range() {
            return (self.low..=self.high).filter_map(rest_after).filter(is_whole).min_by_key(|(_, rest)| rest.len());
        }
        let value: i64 = text[..text.find([',', ']'])?].parse().ok()?;
        if (self.low..=self.high).contains(&value) { rest_after(value).filter(is_whole) } else { None }
    }
}

impl Draw {
    pub const DEFAULT_COUNT: u32 = 100;
    pub const MOST: u32 = 100_000;

    pub fn read(node: &Node, count: u32, context: &mut Context<'_>) -> Result<Draw> {
        let help = "write draw = { m = \"1..300\", dtype = [\"f32\", \"i8\"] }";
        let mut axes = Vec::new();
        for (name, values) in node.entries().map_err(|error| error.help(help))? {
            axes.push(Axis::read(name, values, context)?);
        }
        if axes.is_empty() {
            return Err(node.span.error("`draw` has no parameter").help(help));
        }
        Ok(Draw { axes, count, span: node.span.clone() })
    }

    pub fn row(&self, point: &[i64]) -> Row {
        let value = |(axis, value): (&Axis, &i64)| (axis.name.value.clone(), ParamValue(axis.text(*value)));
        let (values, span) = (self.axes.iter().zip(point).map(value).collect(), self.span.clone());
        Row { id: None, values, marks: List::default(), select: None, problem_level: None, span }.with_id()
    }

    /// The row as a suite would have it in `rows`.
    pub fn written_row(&self, point: &[i64]) -> String {
        let mut entries = Vec::new();
        for (axis, &value) in self.axes.iter().zip(point) {
            let value = if axis.is_range() { &value.to_string() } else { axis.choices[value as usize].span.text() };
            entries.push(format!("{} = {value}", axis.name.span.text()));
        }
        format!("{{ {} }}", entries.join(", "))
    }

    /// Whether the glob matches the row that has the values which it spells out, and the lowest for the rest.
    pub fn may_match(&self, glob: &Wildcard) -> bool {
        let text = format!("{},", glob.as_str().replace('*', ","));
        let value_of = |axis: &Axis| {
            let label = format!("{}:", axis.name);
            let mut values =
                text.match_indices(&label).filter_map(|(at, _)| axis.parse(&text[at + label.len()..], ","));
            values.next().map_or(axis.low, |(value, _)| value)
        };
        let point: DrawnPoint = self.axes.iter().map(value_of).collect();
        self.row(&point).id.is_some_and(|id| glob.matches(&id))
    }

    /// Reads the end of a case's id, from its row on: `m:17,n:1]`, and then nothing or `::` and a name.
    pub fn parse(&self, end_of_id: &str) -> Option<DrawnPoint> {
        let (mut point, mut rest) = (DrawnPoint::new(), end_of_id);
        for (place, axis) in self.axes.iter().enumerate() {
            let next = self.axes.get(place + 1).map_or("]".to_owned(), |next| format!(",{}:", next.name));
            let (value, after) = axis.parse(rest.strip_prefix(axis.name.as_str())?.strip_prefix(':')?, &next)?;
            point.push(value);
            rest = &after[1..];
        }
        (rest.is_empty() || rest.starts_with("::")).then_some(point)
    }
}
