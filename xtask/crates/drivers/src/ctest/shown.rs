//! Asks `ctest --show-only=json-v1` for a folder's tests.

use std::io::Write;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use xtask_base::Result;
use xtask_process::output_of;

#[derive(Deserialize)]
pub struct Shown {
    pub tests: Vec<ShownTest>,
    /// Whether CTest could not compile some regular expression. It does not say which.
    #[serde(skip)]
    pub has_rejected_regex: bool,
}

#[derive(Deserialize)]
pub struct ShownTest {
    pub name: String,
    /// Empty if CTest cannot find the program.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl ShownTest {
    pub fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |property| &property.value)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        match self.property(name) {
            Value::Array(items) => items.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.property(name).as_bool() == Some(true)
    }
}

/// CTest's own error messages go to our stderr, which is the listing's log.
pub fn show(ctest: &Path, folder: &Path, args: &[String]) -> Result<Shown, String> {
    let words = [&["--show-only=json-v1".to_owned()], args].concat();
    let output = output_of(ctest, &words, folder).map_err(|why| format!("cannot start {}: {why}", ctest.display()))?;
    let _ = std::io::stderr().write_all(&output.stderr);
    if !output.status.success() {
        return Err(match output.status.code() {
            Some(code) => format!("ctest exited with {code}"),
            None => format!("ctest was ended by {}", output.status),
        });
    }
    // Messages may stand before and after the document.
    let text = String::from_utf8_lossy(&output.stdout);
    let start = if text.starts_with('{') { 0 } else { text.rfind("\n{\n").or_else(|| text.find("\n{")).unwrap_or(0) };
    let (messages, document) = text.split_at(start);
    let shown = Shown::deserialize(&mut serde_json::Deserializer::from_str(document));
    let shown = shown.map_err(|error| format!("cannot read ctest's list of tests: {error}"))?;
    Ok(Shown { has_rejected_regex: messages.contains("RegularExpression::compile()"), ..shown })
}
