//! A source as its functions' bodies, and a hash of all the rest.
//!
//! Nothing is preprocessed, so this can take a table for a body. That does no harm: a body counts as a function only if
//! the compiler's notes say that one starts there.

use std::ops::Range;

use xtask_base::files;

use super::tokens::{Token, tokens};

const TYPE_KEYWORDS: [&str; 5] = ["struct", "class", "union", "enum", "namespace"];
/// Words that come before a parenthesis, and are not the function's name.
const NOT_NAMES: [&str; 6] = ["__attribute__", "__declspec", "alignas", "decltype", "requires", "__launch_bounds__"];
/// What is declared with one of these takes room in its library, whether or not its function runs.
const LASTING_STORAGE: [&str; 4] = ["static", "thread_local", "_Thread_local", "__thread"];
/// The pragmas that concern only the statement after them.
const LOCAL_PRAGMAS: [&str; 7] = ["omp", "unroll", "nounroll", "loop", "ivdep", "simd", "diagnostic"];

pub struct Outline {
    /// Of everything outside the bodies. While it holds, the file has the same functions in the same order.
    pub rest: String,
    pub functions: Vec<Function>,
}

pub struct Function {
    pub name: String,
    /// Of its body.
    pub hash: String,
    pub first_line: u32,
    /// The line of its opening brace.
    pub body_line: u32,
    pub last_line: u32,
    /// Whether its body matters only to those who run it, and has its lines to itself.
    pub is_contained: bool,
}

impl Outline {
    pub fn of(text: &str) -> Outline {
        let tokens = tokens(text);
        let source = Source { partners: partners(&tokens), tokens };
        let (mut rest, mut functions, mut done) = (String::new(), Vec::new(), 0);
        for (head, body) in source.bodies() {
            source.spell(done..body.start, &mut rest);
            // A macro that a body defines lives on after it.
            for place in body.clone().filter(|place| source.outlives_body(*place)) {
                source.spell(place..place + 1, &mut rest);
            }
            source.spell_lasting_parts(body.clone(), &mut rest);
            done = body.end;
            functions.push(source.function(&head, body));
        }
        source.spell(done..source.tokens.len(), &mut rest);
        Outline { rest: files::short_hash(rest), functions }
    }

    /// The places of the functions that have this line.
    pub fn functions_at(&self, line: u32) -> Range<usize> {
        let first = self.functions.partition_point(|function| function.last_line < line);
        first..self.functions.partition_point(|function| function.first_line <= line).max(first)
    }
}

struct Source<'t> {
    tokens: Vec<Token<'t>>,
    /// For each opening bracket, the place of the one that surely closes it.
    partners: Vec<Option<usize>>,
}

fn directive_at<'t>(tokens: &[Token<'t>], place: usize) -> Option<&'t str> {
    let start = tokens[place].directive?;
    Some(tokens.get(start + 1).filter(|name| name.directive == Some(start)).map_or("", |name| name.text))
}

/// The branches of an `#if` may each open a bracket that one mark closes. So each branch starts with the brackets that
/// were open at the `#if`, and a pair counts only if both its marks lie in the same branch.
fn partners(tokens: &[Token<'_>]) -> Vec<Option<usize>> {
    let mut partners = vec![None; tokens.len()];
    // For each opening bracket: the one around it, and the directive that begins its branch.
    let mut around = vec![(None, 0); tokens.len()];
    let (mut innermost, mut branch): (Option<usize>, usize) = (None, 0);
    let mut conditionals = Vec::new();
    for (place, token) in tokens.iter().enumerate() {
        if token.directive.is_some_and(|start| start != place) {
            continue;
        }
        match (directive_at(tokens, place), token.text) {
            (Some("if" | "ifdef" | "ifndef"), _) => {
                conditionals.push((innermost, branch));
                branch = place + 1;
            }
            (Some("else" | "elif" | "elifdef" | "elifndef"), _) => {
                innermost = conditionals.last().and_then(|(innermost, _)| *innermost);
                branch = place + 1;
            }
            (Some("endif"), _) => branch = conditionals.pop().map_or(0, |(_, outer)| outer),
            (None, "(" | "[" | "{") => {
                around[place] = (innermost, branch);
                innermost = Some(place);
            }
            (None, ")" | "]" | "}") => {
                let Some(open) = innermost else { continue };
                let is_pair = matches!((tokens[open].text, token.text), ("(", ")") | ("[", "]") | ("{", "}"));
                partners[open] = (is_pair && around[open].1 == branch).then_some(place);
                innermost = around[open].0;
            }
            _ => {}
        }
    }
    partners
}

/// What has been seen of a declaration, outside its brackets.
#[derive(Default)]
struct Head {
    start: Option<usize>,
    /// The place of the parenthesis that follows the name.
    parameters: Option<usize>,
    has_type_keyword: bool,
    has_value: bool,
    has_member_initialisers: bool,
    has_arrow: bool,
    is_operator: bool,
    /// How many `<` of `template <` are open.
    template_depth: usize,
}

impl Source<'_> {
    fn text(&self, place: usize) -> &str {
        self.tokens.get(place).map_or("", |token| token.text)
    }

    fn before(&self, place: usize) -> &str {
        self.text(place.wrapping_sub(1))
    }

    /// Each function's head, and the places of its body with both braces.
    fn bodies(&self) -> Vec<(Head, Range<usize>)> {
        let (mut bodies, mut head, mut place) = (Vec::new(), Head::default(), 0);
        while let Some(token) = self.tokens.get(place) {
            let (text, close) = (token.text, self.partners[place]);
            if token.directive.is_some() {
                // After `#line`, the compiler's lines are not the file's.
                let name = directive_at(&self.tokens, place).unwrap_or_default();
                if name == "line" || name.starts_with(|first: char| first.is_ascii_digit()) {
                    return Vec::new();
                }
            } else if text == ";" || text == "}" {
                head = Head::default();
            } else if text == "{" && !self.is_initialiser(&head, place) {
                let head = std::mem::take(&mut head);
                if let Some(close) = close
                    && self.is_body(&head, place, close)
                {
                    bodies.push((head, place..close + 1));
                    place = close;
                }
            } else {
                self.add_to_head(&mut head, place);
                place = close.unwrap_or(place);
            }
            place += 1;
        }
        bodies
    }

    fn add_to_head(&self, head: &mut Head, place: usize) {
        head.start.get_or_insert(place);
        let before = self.before(place);
        match self.text(place) {
            "<" if before == "template" || head.template_depth > 0 => head.template_depth += 1,
            ">" if head.template_depth > 0 => head.template_depth -= 1,
            _ if head.template_depth > 0 => {}
            "operator" => head.is_operator = true,
            "=" if !head.is_operator => head.has_value = true,
            ">" if before == "-" && head.parameters.is_some() => head.has_arrow = true,
            ":" if before != ":" && self.text(place + 1) != ":" && head.parameters.is_some() => {
                head.has_member_initialisers = !head.has_type_keyword
            }
            // A macro with arguments may stand before the function, so the last parenthesis that may follow a name wins.
            "(" if !NOT_NAMES.contains(&before) && !["noexcept", "throw"].contains(&before) => {
                if !head.has_member_initialisers && !head.has_arrow {
                    head.parameters = Some(place);
                }
            }
            word => head.has_type_keyword |= TYPE_KEYWORDS.contains(&word) && head.parameters.is_none(),
        }
    }

    /// Whether the brace begins a value, as in `int table[] = {` or `Tile() : size{`.
    fn is_initialiser(&self, head: &Head, brace: usize) -> bool {
        head.has_value || head.has_member_initialisers && ![")", "}", "."].contains(&self.before(brace))
    }

    fn is_body(&self, head: &Head, brace: usize, close: usize) -> bool {
        let Some(parameters) = head.parameters else { return false };
        // A macro may open a class, whose implicit constructor then starts on that line.
        let may_be_type = head.has_type_keyword || head.start == parameters.checked_sub(1);
        let ends_like_function = [")", "const", "noexcept", "override"].contains(&self.before(brace));
        (ends_like_function || !head.has_type_keyword) && !(may_be_type && self.text(close + 1) == ";")
    }

    fn outlives_body(&self, place: usize) -> bool {
        let Some(start) = self.tokens[place].directive else { return false };
        match self.text(start + 1) {
            "pragma" => !(2..4).any(|word| LOCAL_PRAGMAS.contains(&self.text(start + word))),
            name => !name.starts_with("if") && !name.starts_with("el") && name != "endif",
        }
    }

    /// The declarations of a body's static variables, and each `__COUNTER__`, which changes all that follow it.
    fn spell_lasting_parts(&self, body: Range<usize>, into: &mut String) {
        let mut place = body.start;
        while place < body.end {
            let start = place;
            if LASTING_STORAGE.contains(&self.text(place)) {
                while place + 1 < body.end && self.text(place) != ";" {
                    place = self.partners[place].unwrap_or(place + 1).min(body.end - 1);
                }
            }
            place += 1;
            if place > start + 1 || self.text(start) == "__COUNTER__" {
                self.spell(start..place, into);
            }
        }
    }

    fn spell(&self, places: Range<usize>, into: &mut String) {
        for place in places {
            let token = &self.tokens[place];
            // A line break matters only around a directive.
            if place > 0 && token.directive != self.tokens[place - 1].directive {
                into.push('\n');
            } else if token.is_spaced {
                into.push(' ');
            }
            into.push_str(token.text);
            if token.text == "__LINE__" && token.directive.is_none() {
                into.push_str(&token.line.to_string());
            }
        }
    }

    fn function(&self, head: &Head, body: Range<usize>) -> Function {
        let (start, mut spelt) = (head.start.unwrap_or(body.start), String::new());
        self.spell(body.clone(), &mut spelt);
        let line_of = |place: usize| self.tokens.get(place).map(|token| token.line);
        let next = body.end + usize::from(self.text(body.end) == ";");
        let shares_line = line_of(start.wrapping_sub(1)) == line_of(start) || line_of(next) == line_of(body.end - 1);
        let mut is_contained = !shares_line;
        for place in start..head.parameters.unwrap_or(body.start) {
            // The compiler may run the body, or take the function's type from it. Macros count, such as `MY_CONSTEXPR`.
            let word = self.text(place).to_ascii_lowercase();
            is_contained &= !word.contains("constexpr") && !word.contains("consteval");
            is_contained &= word != "auto" || head.has_arrow && self.before(body.start) != "auto";
        }
        // A conditional that chooses between a body's `#define`s is not among the directives that the rest has.
        let has_conditional = body.clone().any(|place| directive_at(&self.tokens, place) == Some("endif"));
        is_contained &= !has_conditional || !body.clone().any(|place| self.outlives_body(place));
        Function {
            name: self.name(head),
            hash: files::short_hash(spelt),
            first_line: self.tokens[start].line,
            body_line: self.tokens[body.start].line,
            last_line: self.tokens[body.end - 1].line,
            is_contained,
        }
    }

    /// Such as `Tile::fill`, `operator+=` or `TEST(Conv, Strided)`.
    fn name(&self, head: &Head) -> String {
        let (start, parameters) = (head.start.unwrap_or_default(), head.parameters.unwrap_or_default());
        let mut first = parameters.saturating_sub(1).max(start);
        while first > start && (!self.tokens[first].is_word() || head.is_operator && self.text(first) != "operator") {
            first -= 1;
        }
        if !head.is_operator && self.before(parameters) == ">" {
            first = (start..parameters).rfind(|place| self.text(place + 1) == "<").unwrap_or(first);
        }
        first -= usize::from(self.before(first) == "~");
        while first >= start + 3 && self.before(first) == ":" && self.tokens[first - 3].is_word() {
            first -= 3;
        }
        let is_macro = first == start && !self.text(first).contains(char::is_lowercase) && first + 1 == parameters;
        let end = if is_macro { self.partners[parameters].map_or(parameters, |close| close + 1) } else { parameters };
        let mut name = String::new();
        self.spell(first..end, &mut name);
        name.trim().replace('\n', " ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"#include <a.h>
#define TWICE(x) ((x) * 2)
static const int TABLE[] = {1, 2};
namespace ops {
struct alignas(16) Tile {
    int size = 3;
    Tile() : size{4}, next(nullptr) {
        puts("}");
    }
    bool operator==(const Tile &other) const { return '}' == 1'000; }
};
template <class T = int>
__attribute__((hot)) T add(T a) noexcept {
#if FAST
    if (a) {
#else
    if (!a) {
#endif
        return R"x(})x"[0]; // }
    }
}
constexpr int width() { return 8; }
auto deduced() { return 1; }
struct Tile *Tile::make(void) {
#define LATER 1
}
}
TEST(Conv, Strided) { auto f = [] { return 1; }; }
int a() { return 1; } int b() { return 2; }
"#;

    fn changes(from: &str, to: &str) -> Vec<String> {
        assert!(SOURCE.contains(from), "{from}");
        let (old, new) = (Outline::of(SOURCE), Outline::of(&SOURCE.replace(from, to)));
        if old.rest != new.rest {
            return vec!["rest".to_owned()];
        }
        old.functions.into_iter().zip(new.functions).filter(|(a, b)| a.hash != b.hash).map(|(a, _)| a.name).collect()
    }

    #[test]
    fn functions_are_found_with_their_lines() {
        let describe = |it: &Function| format!("{} {}-{} {}", it.name, it.first_line, it.last_line, it.is_contained);
        let expected = [
            "Tile 7-9 true",
            "operator== 10-10 true",
            "add 12-21 true",
            "width 22-22 false",
            "deduced 23-23 false",
            "Tile::make 24-26 true",
            "TEST(Conv, Strided) 28-28 true",
            "a 29-29 false",
            "b 29-29 false",
        ];
        assert_eq!(Vec::from_iter(Outline::of(SOURCE).functions.iter().map(describe)), expected);
    }

    #[test]
    fn an_edit_belongs_to_a_body_or_to_the_rest_and_a_comment_to_neither() {
        assert_eq!(changes("if (!a)", "if (a > 1)"), ["add"]);
        assert_eq!(changes("puts(\"}\")", "puts(\"} \")"), ["Tile"]);
        for (from, to) in [("{1, 2}", "{1, 3}"), ("size{4}", "size{5}"), ("LATER 1", "LATER 2"), ("TWICE(", "TWICE (")]
        {
            assert_eq!(changes(from, to), ["rest"], "{to}");
        }
        for lasting in ["static char pool[64] = {1};", "__thread int depth;", "log(__COUNTER__);"] {
            assert_eq!(changes("puts(", &format!("{lasting} puts(")), ["rest"], "{lasting}");
        }
        let rest_of = |value: &str| Outline::of(&format!("int f() {{ static int a[] = {{1}}; return {value}; }}")).rest;
        assert_eq!(rest_of("1"), rest_of("2"));
        assert_eq!(changes("* 2)\nstatic", "* 2) static"), ["rest"]);
        assert_eq!(changes("// }", "// } \\"), ["rest"]);
        for (from, to) in [("\n", "\r\n"), ("    ", "\t"), ("// }", "")] {
            assert!(changes(from, to).is_empty(), "{to}");
        }
        let hash_of = |text: &str| Outline::of(text).functions.remove(0).hash;
        assert_ne!(hash_of("int f() { return __LINE__; }"), hash_of("\nint f() { return __LINE__; }"));
        assert!(changes("namespace ops {\n", "/* one\n two { */\n\nnamespace ops { // ops\n").is_empty());
    }

    #[test]
    fn no_edit_of_a_token_goes_unseen_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(3);
        let hashes = |text: &str| {
            let outline = Outline::of(text);
            (outline.rest, Vec::from_iter(outline.functions.into_iter().map(|function| function.hash)))
        };
        let marks = ["{", "}", "(", ")", "\"", "'", "\\", "#", "é", "R\"", "=", ";", ":", "operator", "\n#else\n", "~"];
        for _ in 0..3000 {
            let mut text = SOURCE.replace("// }", "");
            let before = hashes(&text);
            for _ in 0..random.usize(1..4) {
                let at = text.floor_char_boundary(random.usize(..text.len()));
                text.insert_str(at, marks[random.usize(..marks.len())]);
            }
            assert!(hashes(&text) != before || text.contains("\\\n"), "{text}");
        }
    }
}
