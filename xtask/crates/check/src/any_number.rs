//! Widens a metric's pattern to the values that its group cannot take, so that no earlier line stands in for them.

use regex_syntax::hir::{Capture, Hir, HirKind, Repetition};

const SIGN: &str = "[-+\u{2212}]";
/// Plain digits are left out: a group that refuses them is there to choose among lines.
const NUMBER: &str = r"(?:[0-9]+(?:[.,:_'hm \u{a0}\u{2009}\u{202f}][0-9]+)+|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?";
const WITH_EXPONENT: &str = r"[0-9]+\.?[eE][-+]?[0-9]+";

/// `expression` with its first group, or that of each alternative, widened. `is_before_text` is for units: `nanms`.
pub fn widen(expression: &Hir, is_before_text: bool) -> Hir {
    match expression.kind() {
        HirKind::Capture(group) => {
            let sub = Hir::alternation(vec![(*group.sub).clone(), other_values(is_before_text)]);
            Hir::capture(Capture { sub: Box::new(sub), ..group.clone() })
        }
        HirKind::Concat(parts) => {
            let mut parts = parts.clone();
            if let Some(first) = parts.iter().position(|part| part.properties().explicit_captures_len() > 0) {
                let is_text = |next: &Hir| matches!(next.kind(), HirKind::Literal(_));
                parts[first] = widen(&parts[first], parts.get(first + 1).map_or(is_before_text, is_text));
            }
            Hir::concat(parts)
        }
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(|part| widen(part, is_before_text)).collect()),
        HirKind::Repetition(repeated) => {
            Hir::repetition(Repetition { sub: Box::new(widen(&repeated.sub, is_before_text)), ..repeated.clone() })
        }
        _ => expression.clone(),
    }
}

fn other_values(is_before_text: bool) -> Hir {
    let unit = if is_before_text { "" } else { r"[mun]?s(?-u:\b)" };
    let not_finite = format!(r"(?-u:\b)(?:(?i-u:nan|inf|infinity)(?-u:\b)|(?:nan|inf){unit})|∞");
    let values = format!(" *{SIGN}?(?:{not_finite})|{SIGN}?(?:{NUMBER}|{WITH_EXPONENT})|{SIGN}[0-9]+");
    regex_syntax::parse(&values).expect("the pattern is valid")
}
