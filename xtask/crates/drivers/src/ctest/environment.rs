//! A test's variables: CTest's own, then `ENVIRONMENT`, then `ENVIRONMENT_MODIFICATION`.

use std::collections::BTreeMap;

use xtask_base::{Environment, Result};
use xtask_model::Process;

use super::Detail;
use super::resources::COUNT_VARIABLE;

/// The error is the reason why CTest would not start the test.
pub fn apply(detail: &Detail, inherited: &Environment, process: &mut Process) -> Result<(), String> {
    set(process, "CTEST_INTERACTIVE_DEBUG_MODE", Some("1".to_owned()));
    for entry in &detail.environment {
        match entry.split_once('=') {
            Some((name, value)) => set(process, name, Some(value.to_owned())),
            None => set(process, entry, None),
        }
    }
    // Kept apart until the end, so that `reset` can go back to what ENVIRONMENT left.
    let mut modified: BTreeMap<&str, Option<String>> = BTreeMap::new();
    for modification in &detail.modifications {
        let malformed = || format!("it has a malformed ENVIRONMENT_MODIFICATION: {modification}");
        let (name, change) = modification.split_once('=').ok_or_else(malformed)?;
        let (operation, operand) = change.split_once(':').ok_or_else(malformed)?;
        let current = modified.remove(name).unwrap_or_else(|| get(process, inherited, name)).unwrap_or_default();
        let separator = |separator| if current.is_empty() { "" } else { separator };
        let value = match operation {
            "reset" => continue,
            "unset" => None,
            "set" => Some(operand.to_owned()),
            "string_append" => Some([&current, operand].concat()),
            "string_prepend" => Some([operand, &current].concat()),
            "path_list_append" => Some([&current, separator(":"), operand].concat()),
            "path_list_prepend" => Some([operand, separator(":"), &current].concat()),
            "cmake_list_append" => Some([&current, separator(";"), operand].concat()),
            "cmake_list_prepend" => Some([operand, separator(";"), &current].concat()),
            _ => return Err(malformed()),
        };
        modified.insert(name, value);
    }
    for (name, value) in modified {
        set(process, name, value);
    }
    // Tests look at this to learn whether they were given resources.
    set(process, COUNT_VARIABLE, detail.resource_groups.as_ref().map(|groups| groups.len().to_string()));
    Ok(())
}

/// For an older CTest, under which an `unset` acts as a `reset` if another operation on that variable follows.
pub fn without_forgotten_unsets(modifications: &[String]) -> Vec<String> {
    let mut changed = modifications.to_vec();
    for (index, modification) in modifications.iter().enumerate() {
        let Some((name, change)) = modification.split_once('=') else { continue };
        let is_followed = modifications[index + 1..].iter().any(|later| later.split('=').next() == Some(name));
        if change.starts_with("unset:") && is_followed {
            changed[index] = format!("{name}=reset:");
        }
    }
    changed
}

fn get(process: &Process, inherited: &Environment, name: &str) -> Option<String> {
    if let Some(value) = process.env.get(name) {
        return Some(value.clone());
    }
    if process.unset.iter().any(|unset| unset == name) {
        return None;
    }
    inherited.raw(name).map(|value| value.to_string_lossy().into_owned())
}

fn set(process: &mut Process, name: &str, value: Option<String>) {
    if let Some(value) = value {
        process.env.insert(name.to_owned(), value);
    } else {
        process.env.remove(name);
        process.unset.push(name.to_owned());
    }
}
