//! A case's id: `suite::test[target,labels]::native`, where all but the suite and the test may be absent.

use std::borrow::Cow;
use std::fmt;

use xtask_base::secrets;

/// Parts may hold any text, separators too, so an id is made from its parts and never taken apart.
#[derive(Clone, Debug)]
pub struct CaseId<'p> {
    suite: &'p str,
    test: &'p str,
    target: Option<&'p str>,
    /// Its parameters and its row, joined by commas.
    labels: Option<String>,
    /// The id that an existing suite's own runner has for it.
    native: Option<&'p str>,
    /// With the secrets in its labels and its native id masked, since a program or a file may have put one there.
    text: String,
    /// Only if that differs.
    unmasked: Option<String>,
}

impl<'p> CaseId<'p> {
    pub fn new(
        suite: &'p str,
        test: &'p str,
        target: Option<&'p str>,
        labels: &[String],
        native: Option<&'p str>,
    ) -> Self {
        let labels = (!labels.is_empty()).then(|| labels.join(","));
        CaseId { suite, test, target, labels, native, text: String::new(), unmasked: None }.written()
    }

    fn written(mut self) -> Self {
        self.text = [self.suite, "::", self.test, &self.brackets()].concat();
        if let Some(native) = self.native {
            self.text.push_str("::");
            self.text.push_str(native);
        }
        let written_length = self.suite.len() + "::".len() + self.test.len();
        let (written, found) = self.text.split_at(written_length);
        self.unmasked = None;
        if let Cow::Owned(masked) = secrets::mask_id(found) {
            let masked = [written, &masked].concat();
            self.unmasked = Some(std::mem::replace(&mut self.text, masked));
        }
        self
    }

    /// For matching what users have written, in which a word may happen to be a secret on this machine.
    pub fn unmasked(&self) -> Option<&str> {
        self.unmasked.as_deref()
    }

    pub fn on_target(&self, target: &'p str) -> Self {
        CaseId { target: Some(target), ..self.clone() }.written()
    }

    /// Another test of the same existing suite or, with none, the case that stands for that suite.
    pub fn with_native(&self, native: Option<&'p str>) -> Self {
        CaseId { native, ..self.clone() }.written()
    }

    /// The case that stands for all rows of its test on its target.
    pub fn for_all_rows(&self) -> Self {
        CaseId { labels: None, native: None, ..self.clone() }.written()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// All but the suite.
    pub fn name(&self) -> &str {
        &self.text[self.suite.len() + "::".len()..]
    }

    /// `suite::test`, with which the ids of all its test's cases start.
    pub fn test_prefix(&self) -> String {
        [self.suite, "::", self.test].concat()
    }

    /// `[target,labels]`, or nothing.
    pub fn brackets(&self) -> String {
        match (self.target, self.labels.as_deref()) {
            (None, None) => String::new(),
            (Some(only), None) | (None, Some(only)) => ["[", only, "]"].concat(),
            (Some(target), Some(labels)) => ["[", target, ",", labels, "]"].concat(),
        }
    }
}

impl fmt::Display for CaseId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<CaseId<'_>> for String {
    fn from(id: CaseId<'_>) -> String {
        id.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_change_one_at_a_time_whatever_they_hold() {
        let id =
            CaseId::new("a::b", "t[x]", Some("cpu"), &["k:[cpu,".to_owned(), "row".to_owned()], Some("f.py::t[1]"));
        assert_eq!(id.as_str(), "a::b::t[x][cpu,k:[cpu,,row]::f.py::t[1]");
        assert_eq!(id.on_target("npu").name(), "t[x][npu,k:[cpu,,row]::f.py::t[1]");
        assert_eq!(id.with_native(None).as_str(), "a::b::t[x][cpu,k:[cpu,,row]");
        assert_eq!(id.test_prefix(), "a::b::t[x]");
    }

    #[test]
    fn brackets_appear_only_around_something() {
        assert_eq!(CaseId::new("s", "t", None, &[], None).as_str(), "s::t");
        assert_eq!(CaseId::new("s", "t", None, &[String::new()], None).as_str(), "s::t[]");
    }
}
