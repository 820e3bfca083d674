//! The condition language of `-E`, `if`, `select`, `requires`, `skip_if` and `xfail_if`.

use std::fmt;
use std::sync::Arc;

use xtask_base::{Error, Result, Span};

use super::node::{Node, Value};
use super::read::{Context, Read};

const DEEPEST_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Target,
    Backend,
    Mark,
    Name,
    Param,
    Option,
    Tool,
    Lib,
    Sdk,
    Env,
    Os,
    Arch,
    Probe,
}

const PREDICATES: [(&str, Predicate); 13] = [
    ("target", Predicate::Target),
    ("backend", Predicate::Backend),
    ("mark", Predicate::Mark),
    ("name", Predicate::Name),
    ("param", Predicate::Param),
    ("option", Predicate::Option),
    ("tool", Predicate::Tool),
    ("lib", Predicate::Lib),
    ("sdk", Predicate::Sdk),
    ("env", Predicate::Env),
    ("os", Predicate::Os),
    ("arch", Predicate::Arch),
    ("probe", Predicate::Probe),
];

impl Predicate {
    /// Whether it asks about a case rather than about the machine.
    pub fn is_about_case(self) -> bool {
        matches!(self, Predicate::Target | Predicate::Backend | Predicate::Mark | Predicate::Name | Predicate::Param)
    }
}

/// One question, such as `tool(ninja)`.
#[derive(Clone, Debug)]
pub struct Atom {
    pub predicate: Predicate,
    pub argument: String,
    pub span: Span,
}

impl Atom {
    /// Splits `key=value`; a bare `key` has no value.
    pub fn key_and_value(&self) -> (&str, Option<&str>) {
        match self.argument.split_once('=') {
            Some((key, value)) => (key.trim(), Some(unquote(value.trim()))),
            None => (&self.argument, None),
        }
    }
}

/// True, false, or not known until more has been built.
pub type Truth = Option<bool>;

#[derive(Clone, Debug)]
enum Expression {
    Constant(bool),
    Atom(Atom),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

/// Displays as it was written.
#[derive(Clone, Debug)]
pub struct Condition(Arc<(Expression, String)>);

impl Condition {
    pub fn parse(text: &str, span: &Span) -> Result<Condition> {
        let start = span.text().find(text);
        let mut parser = Parser { text, at: 0, span, start };
        let expression = parser.any(0)?;
        if parser.peek().is_some() {
            return Err(parser.unexpected("`&`, `|` or the end"));
        }
        Ok(Condition(Arc::new((expression, text.trim().to_owned()))))
    }

    /// One condition that holds when all of `conditions` do, unless there are none.
    pub fn all(conditions: Vec<Condition>) -> Option<Condition> {
        let text = conditions.iter().map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" & ");
        let terms: Vec<Expression> = conditions.iter().map(|condition| condition.0.0.clone()).collect();
        (!terms.is_empty()).then(|| Condition(Arc::new((Expression::All(terms), text))))
    }

    /// Asks left to right, and only as far as needed: `tool(x) & probe(x)` starts no absent tool.
    pub fn judge(&self, ask: &mut dyn FnMut(&Atom) -> Result<Truth>) -> Result<Truth> {
        self.0.0.judge(ask)
    }

    /// The arguments of its `lib(…)` atoms.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.atoms().into_iter().filter(|atom| atom.predicate == Predicate::Lib).map(|atom| atom.argument.as_str())
    }

    pub fn atoms(&self) -> Vec<&Atom> {
        let mut atoms = Vec::new();
        let mut pending = vec![&self.0.0];
        while let Some(expression) = pending.pop() {
            match expression {
                Expression::Constant(_) => {}
                Expression::Atom(atom) => atoms.push(atom),
                Expression::Not(inner) => pending.push(inner),
                Expression::All(terms) | Expression::Any(terms) => pending.extend(terms.iter().rev()),
            }
        }
        atoms
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl Read for Condition {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        if !matches!(node.value, Value::String(_) | Value::Bool(_)) {
            return Err(node.expected("a condition, such as \"tool(ninja) & os(linux)\""));
        }
        let condition = Condition::parse(&node.scalar()?, &node.span)?;
        context.names.check_condition(&condition)?;
        context.judged_libraries.extend(condition.libraries().map(str::to_owned));
        context.conditions.push(condition.clone());
        Ok(condition)
    }
}

impl Expression {
    fn judge(&self, ask: &mut dyn FnMut(&Atom) -> Result<Truth>) -> Result<Truth> {
        let (terms, decisive) = match self {
            Expression::Constant(value) => return Ok(Some(*value)),
            Expression::Atom(atom) => return ask(atom).map_err(|error| error.at(&atom.span)),
            Expression::Not(inner) => return Ok(inner.judge(ask)?.map(|value| !value)),
            Expression::All(terms) => (terms, false),
            Expression::Any(terms) => (terms, true),
        };
        let mut verdict = Some(!decisive);
        for term in terms {
            match term.judge(ask)? {
                Some(value) if value == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => verdict = None,
            }
        }
        Ok(verdict)
    }
}

struct Parser<'t> {
    text: &'t str,
    at: usize,
    span: &'t Span,
    /// Where `text` starts in `span`, unless escapes hide it.
    start: Option<usize>,
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Expression> {
        let mut terms = vec![self.all(depth)?];
        while self.eat("||") || self.eat("|") {
            terms.push(self.all(depth)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { Expression::Any(terms) })
    }

    fn all(&mut self, depth: usize) -> Result<Expression> {
        let mut terms = vec![self.term(depth)?];
        while self.eat("&&") || self.eat("&") {
            terms.push(self.term(depth)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { Expression::All(terms) })
    }

    fn term(&mut self, depth: usize) -> Result<Expression> {
        if depth > DEEPEST_NESTING {
            let message = format!("the condition is nested deeper than the limit of {DEEPEST_NESTING}");
            return Err(self.since(self.at).error(message));
        }
        if self.eat("!") {
            return Ok(Expression::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.any(depth + 1)?;
            return if self.eat(")") { Ok(inner) } else { Err(self.unexpected("`)`")) };
        }
        let start = self.at;
        let rest = &self.text[start..];
        let word = &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').unwrap_or(rest.len())];
        if word.is_empty() {
            return Err(self.unexpected("a condition, such as `mark(slow)`"));
        }
        self.at += word.len();
        if let Ok(constant) = word.parse() {
            return Ok(Expression::Constant(constant));
        }
        let name_span = self.since(start);
        if !self.eat("(") {
            return Err(name_span.error(format!("`{word}` is not a condition")).help(match word {
                "not" => "write `!` for `not`".to_owned(),
                _ => format!("conditions look like `mark({word})` or `name({word})`"),
            }));
        }
        let Some(&(_, predicate)) = PREDICATES.iter().find(|(name, _)| *name == word) else {
            return Err(Error::unknown("condition", word, PREDICATES.map(|(name, _)| name)).at(&name_span));
        };
        let argument = self.argument(start)?;
        Ok(Expression::Atom(Atom { predicate, argument, span: self.since(start) }))
    }

    /// Reads up to the bracket that closes the atom. Brackets inside nest, and quotes hide them.
    fn argument(&mut self, atom_start: usize) -> Result<String> {
        let rest = &self.text[self.at..];
        let (mut open, mut quote) = (1_usize, None);
        for (offset, c) in rest.char_indices() {
            match (quote, c) {
                (Some(opening), _) if c == opening => quote = None,
                (None, '"' | '\'') => quote = Some(c),
                (None, '(') => open += 1,
                (None, ')') => open -= 1,
                _ => {}
            }
            if open == 0 {
                self.at += offset + 1;
                return match unquote(rest[..offset].trim()) {
                    "" => Err(self.since(atom_start).error("this condition needs an argument between its brackets")),
                    argument => Ok(argument.to_owned()),
                };
            }
        }
        self.at = self.text.len();
        Err(self.since(atom_start).error(format!("a closing `{}` is missing", quote.unwrap_or(')'))))
    }

    fn peek(&mut self) -> Option<char> {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        self.text[self.at..].chars().next()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let found = self.text[self.at..].starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn since(&self, start: usize) -> Span {
        self.start.map_or_else(|| self.span.clone(), |offset| self.span.slice(offset + start..offset + self.at))
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let found = self.peek().map_or("the end".to_owned(), |c| format!("`{c}`"));
        let error = self.since(self.at).error(format!("expected {wanted}, found {found}"));
        error.help("conditions are joined by `&`, `|`, `!` and brackets")
    }
}

/// Drops one pair of quotes that encloses the whole text.
fn unquote(text: &str) -> &str {
    let enclosed = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    enclosed('"').or_else(|| enclosed('\'')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Condition> {
        Condition::parse(text, &Span::of("-E", text))
    }

    fn judge(text: &str) -> Truth {
        parse(text).unwrap().judge(&mut |atom| Ok(atom.argument.parse().ok())).unwrap()
    }

    #[test]
    fn and_binds_tighter_than_or() {
        assert_eq!(judge("env(true) | env(true) & env(false)"), Some(true));
        assert_eq!(judge("(env(true) | env(true)) & env(false)"), Some(false));
        assert_eq!(judge("!env(true) | true"), Some(true));
    }

    #[test]
    fn an_unknown_answer_matters_only_when_nothing_else_decides() {
        assert_eq!(judge("lib(x) & env(false)"), Some(false));
        assert_eq!(judge("lib(x) | env(true)"), Some(true));
        assert_eq!(judge("!lib(x) & env(true)"), None);
    }

    #[test]
    fn arguments_may_hold_brackets_and_operators() {
        let condition = parse(r#"probe(sh -c 'a | b)') & name("x)") | param(shape=(1,2))"#).unwrap();
        let arguments: Vec<_> = condition.atoms().iter().map(|atom| atom.argument.as_str()).collect();
        assert_eq!(arguments, ["sh -c 'a | b)'", "x)", "shape=(1,2)"]);
    }

    #[test]
    fn errors_point_at_the_slip() {
        let error = parse("os(linux) & mrak(x)").unwrap_err();
        assert_eq!((error.span.unwrap().text(), error.help[0].as_str()), ("mrak", "did you mean `mark`?"));
        for bad in ["", "mark(", "mark()", "mark(a) mark(b)", "(mark(a)", "slow", "mark(a) &"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
        assert!(parse(&"(!".repeat(100_000)).unwrap_err().message.contains("limit of 64"));
    }

    #[test]
    fn random_expressions_mean_what_they_were_built_to_mean() {
        fn generate(random: &mut fastrand::Rng, depth: u8) -> (String, bool) {
            if depth == 0 {
                let value = random.bool();
                return (format!("env({value})"), value);
            }
            let ((left, a), (right, b)) = (generate(random, depth - 1), generate(random, depth - 1));
            match random.u8(..3) {
                0 => (format!("!{left}"), !a),
                1 => (format!("({left} & {right})"), a && b),
                _ => (format!("({left}|{right})"), a || b),
            }
        }
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let (text, value) = generate(&mut random, 4);
            assert_eq!(judge(&text), Some(value), "{text}");
        }
    }
}
