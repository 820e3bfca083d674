//! CTest's verdict on a test that has exited.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::Traces;

use super::output;
use super::shown::ShownTest;
use super::version::Version;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    will_fail: bool,
    skip_code: Option<i64>,
    pass: Vec<String>,
    fail: Vec<String>,
    skip: Vec<String>,
    version: Version,
}

impl Rules {
    pub fn of(test: &ShownTest, version: Version) -> Rules {
        Rules {
            will_fail: test.is_on("WILL_FAIL"),
            skip_code: test.property("SKIP_RETURN_CODE").as_i64(),
            pass: test.list("PASS_REGULAR_EXPRESSION"),
            fail: test.list("FAIL_REGULAR_EXPRESSION"),
            skip: test.list("SKIP_REGULAR_EXPRESSION"),
            version,
        }
    }

    pub fn judge(&self, traces: &Traces<'_>) -> Result<CaseEnd> {
        let code = traces.code;
        if self.skip_code == Some(code.into()) {
            return Ok(CaseEnd::reported(Status::Skipped, format!("SKIP_RETURN_CODE {code}")));
        }
        let found = self.expressions_found(traces.log)?;
        let first_found = |expressions: &[String]| expressions.iter().find(|it| found.contains(it)).cloned();
        if let Some(expression) = first_found(&self.skip) {
            let reason = format!("the output matches SKIP_REGULAR_EXPRESSION `{expression}`");
            return Ok(CaseEnd::reported(Status::Skipped, reason));
        }
        let failure = if let Some(expression) = first_found(&self.fail) {
            Some(format!("the output matches FAIL_REGULAR_EXPRESSION `{expression}`"))
        } else if self.pass.is_empty() && code != 0 {
            Some(format!("exit code {code}"))
        } else if !self.pass.is_empty() && first_found(&self.pass).is_none() {
            Some(format!("the output lacks PASS_REGULAR_EXPRESSION `{}`", self.pass.join("` or `")))
        } else {
            None
        };
        Ok(match (failure, self.will_fail) {
            (None, false) | (Some(_), true) => CaseEnd::reported(Status::Passed, ""),
            (None, true) => CaseEnd::reported(Status::Failed, "it succeeded, but has WILL_FAIL"),
            (Some(failure), false) => CaseEnd::reported(Status::Failed, failure),
        })
    }

    fn expressions_found(&self, log: &Path) -> Result<Vec<&String>> {
        let all: Vec<&String> = self.pass.iter().chain(&self.fail).chain(&self.skip).collect();
        if all.is_empty() {
            return Ok(all);
        }
        let reader = BufReader::new(File::open(log).cannot("read", log)?);
        let found = output::search(reader, &all, self.version).cannot("read", log)?;
        Ok(all.into_iter().zip(found).filter(|(_, is_found)| *is_found).map(|(expression, _)| expression).collect())
    }
}
