//! Numeric substitution blocks, `[[#%x,NAME:==EXPRESSION]]`: their syntax and their arithmetic.

use xtask_base::Result;

use crate::directive::eat;
use crate::format::Format;
use crate::variables::{Declarations, LINE, Values, read_name};

const DEEPEST_NESTING: usize = 100;
pub const OUT_OF_RANGE: &str = "a number does not fit in 128 bits";

type Operator = fn(i128, i128) -> Option<i128>;

#[derive(Clone, Debug)]
enum Step {
    Number(i128),
    Variable(String),
    Apply(Operator),
}

/// In postfix order, so that neither evaluating nor dropping a long one recurses.
#[derive(Clone, Debug, Default)]
pub struct Expression(Vec<Step>);

impl Expression {
    pub fn evaluate(&self, values: &Values) -> Result<i128, String> {
        let mut stack = Vec::new();
        for step in &self.0 {
            let value = match step {
                Step::Number(number) => *number,
                Step::Variable(name) => values.number(name)?,
                Step::Apply(operator) => {
                    let (right, left) = (stack.pop().unwrap_or(0), stack.pop().unwrap_or(0));
                    operator(left, right).ok_or(if right == 0 { "it divides by zero" } else { OUT_OF_RANGE })?
                }
            };
            stack.push(value);
        }
        Ok(stack.pop().unwrap_or(0))
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| if let Step::Variable(name) = step { Some(name.as_str()) } else { None })
    }
}

pub struct Block {
    pub format: Format,
    pub defines: Option<String>,
    pub expression: Option<Expression>,
}

impl Block {
    /// `text` is what follows the `#`. `line` is where it stands, if it is in the check file.
    pub fn parse(mut text: &[u8], line: Option<usize>, declarations: &mut Declarations) -> Result<Block, String> {
        let (mut explicit, mut precision) = (None, 0);
        if let Some(comma) = text.iter().position(|byte| b",(".contains(byte)).filter(|at| text[*at] == b',') {
            (explicit, precision) =
                parse_format(trim(&text[..comma])).ok_or("a format looks like `%u`, `%d`, `%.8X` or `%#x`")?;
            text = &text[comma + 1..];
        }
        let colon = text.iter().position(|byte| *byte == b':');
        let mut rest = trim(&text[colon.map_or(0, |colon| colon + 1)..]);
        let has_constraint = eat(&mut rest, "==");
        let mut parser = Parser { rest: trim(rest), line, declarations, steps: Vec::new() };
        if has_constraint || !parser.rest.is_empty() {
            parser.sum(0)?;
            parser.expect_end()?;
        }
        let expression = (!parser.steps.is_empty()).then_some(Expression(parser.steps));

        let formats: Vec<Format> =
            expression.iter().flat_map(Expression::variables).map(|name| declarations.format_of(name)).collect();
        let implicit = formats.first().copied();
        if explicit.is_none() && formats.iter().any(|other| Some(*other) != implicit) {
            return Err("its variables have different formats; give one, as in `[[#%x,A+B]]`".to_owned());
        }
        let format = explicit.or(implicit).unwrap_or(Format { precision, ..Format::UNSIGNED });
        let defines = colon.map(|colon| {
            let mut written = trim(&text[..colon]);
            let name = read_name(&mut written).filter(|name| written.is_empty() && !name.starts_with('@'));
            let name = name.ok_or("what stands before the colon is not a variable's name")?;
            declarations.define_number(name, format, line)
        });
        Ok(Block { format, defines: defines.transpose()?, expression })
    }

    /// The older `[[@LINE]]`, `[[@LINE+n]]` and `[[@LINE-n]]`.
    pub fn parse_line_offset(mut text: &[u8]) -> Result<Block, String> {
        let offset = eat(&mut text, LINE).then_some(text).and_then(|text| match text {
            [] => Some(0),
            [sign @ (b'+' | b'-'), number @ ..] if !number.starts_with(b"+") => {
                std::str::from_utf8(number).ok()?.parse::<i128>().ok()?.checked_mul(if *sign == b'-' { -1 } else { 1 })
            }
            _ => None,
        });
        let offset =
            offset.ok_or("write `[[@LINE]]`, `[[@LINE+n]]` or `[[@LINE-n]]`; other expressions start with `[[#`")?;
        let steps = vec![Step::Variable(LINE.to_owned()), Step::Number(offset), Step::Apply(i128::checked_add)];
        Ok(Block { format: Format::UNSIGNED, defines: None, expression: Some(Expression(steps)) })
    }
}

pub fn trim(text: &[u8]) -> &[u8] {
    let start = text.iter().take_while(|byte| b" \t".contains(byte)).count();
    let end = text.iter().rposition(|byte| !b" \t".contains(byte)).map_or(start, |last| last + 1);
    &text[start..end]
}

/// Returns the format, unless only a precision is given, and the precision.
fn parse_format(mut text: &[u8]) -> Option<(Option<Format>, usize)> {
    eat(&mut text, "%").then_some(())?;
    let has_radix_prefix = eat(&mut text, "#");
    let mut precision = 0;
    if eat(&mut text, ".") {
        let digits = text.split_off(..text.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
        precision = std::str::from_utf8(digits).ok()?.parse::<u32>().ok()? as usize;
    }
    match (text, has_radix_prefix) {
        ([], false) => Some((None, precision)),
        (&[conversion @ (b'x' | b'X')], _) | (&[conversion @ (b'u' | b'd')], false) => {
            Some((Some(Format { conversion, precision, has_radix_prefix }), precision))
        }
        _ => None,
    }
}

struct Parser<'t, 'd> {
    rest: &'t [u8],
    line: Option<usize>,
    declarations: &'d mut Declarations,
    steps: Vec<Step>,
}

impl Parser<'_, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = trim(self.rest);
        eat(&mut self.rest, token)
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn expect_end(&self) -> Result<(), String> {
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(self.unexpected("`+`, `-` or the end (`mul` and `div` are functions)"))
        }
    }

    fn unexpected(&self, wanted: &str) -> String {
        let found = self.rest.first().map_or("the end".to_owned(), |byte| format!("`{}`", byte.escape_ascii()));
        format!("expected {wanted} in the expression, found {found}")
    }

    fn sum(&mut self, depth: usize) -> Result<(), String> {
        if depth > DEEPEST_NESTING {
            return Err(format!("the expression is nested deeper than the limit of {DEEPEST_NESTING}"));
        }
        self.operand(depth)?;
        let operators: [(&str, Operator); 2] = [("+", i128::checked_add), ("-", i128::checked_sub)];
        while let Some((_, operator)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            self.operand(depth)?;
            self.steps.push(Step::Apply(*operator));
        }
        Ok(())
    }

    fn operand(&mut self, depth: usize) -> Result<(), String> {
        if self.eat("(") {
            return self.sum(depth + 1).and_then(|()| self.expect(")"));
        }
        let step = match read_name(&mut self.rest) {
            Some(name) if self.eat("(") => {
                let function: Operator = match name {
                    "add" => i128::checked_add,
                    "sub" => i128::checked_sub,
                    "mul" => i128::checked_mul,
                    "div" => i128::checked_div,
                    "max" => |left, right| Some(left.max(right)),
                    "min" => |left, right| Some(left.min(right)),
                    _ => return Err(format!("`{name}` is not one of the functions add, sub, mul, div, max and min")),
                };
                for closer in [",", ")"] {
                    self.sum(depth + 1).and_then(|()| self.expect(closer))?;
                }
                Step::Apply(function)
            }
            Some(name) => Step::Variable(self.declarations.use_number(name, self.line)?),
            None => Step::Number(self.number()?),
        };
        self.steps.push(step);
        Ok(())
    }

    fn number(&mut self) -> Result<i128, String> {
        let is_negative = eat(&mut self.rest, "-");
        let (radix, prefix) = match self.rest {
            [b'0', b'x' | b'X', _, ..] => (16, 2),
            [b'0', b'b' | b'B', _, ..] => (2, 2),
            [b'0', b'o', _, ..] => (8, 2),
            [b'0', b'0'..=b'9', ..] => (8, 1),
            [b'0'..=b'9', ..] => (10, 0),
            _ => return Err(self.unexpected("a number or a variable")),
        };
        self.rest = &self.rest[prefix..];
        let mut value = 0_i128;
        while let Some(digit) = self.rest.first().and_then(|byte| char::from(*byte).to_digit(radix)) {
            let shifted = value.checked_mul(radix.into()).ok_or(OUT_OF_RANGE)?;
            value = shifted.checked_add(digit.into()).ok_or(OUT_OF_RANGE)?;
            self.rest = &self.rest[1..];
        }
        Ok(if is_negative { -value } else { value })
    }
}
