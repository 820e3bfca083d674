//! Judges exit codes and logs. It reads what it is handed, and neither starts processes nor prints.

mod closest;
mod finding;
mod lines;
mod pattern;
mod rules;

pub use finding::{Excerpt, Finding, printable};
pub use lines::{Log, strip_decoration};
pub use pattern::Pattern;
pub use rules::{Rules, validate_needle};

/// The exit codes that count as success.
#[derive(Clone, Debug, PartialEq)]
pub enum ExitRule {
    NonZero,
    OneOf(Vec<i32>),
}

impl Default for ExitRule {
    fn default() -> Self {
        ExitRule::OneOf(vec![0])
    }
}

impl ExitRule {
    pub fn judge(&self, code: i32) -> Option<Finding> {
        let wanted = match self {
            ExitRule::NonZero if code == 0 => "a non-zero one".to_owned(),
            ExitRule::OneOf(codes) if !codes.contains(&code) => {
                codes.iter().map(i32::to_string).collect::<Vec<_>>().join(" or ")
            }
            _ => return None,
        };
        Some(Finding::new(format!("exit code {code}, expected {wanted}")))
    }
}
