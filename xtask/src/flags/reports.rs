//! The flags that name report files.

use std::path::PathBuf;

use xtask_base::Environment;
use xtask_report::{Format, ReportFiles, cobertura, html, junit, lcov, markdown};

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportArgs {
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the support table: tests by target, with totals
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Count the lines of C and C++ that run, and make the map for --affected; FILE is lcov, or Cobertura if *.xml
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    pub coverage: Option<Option<PathBuf>>,
}

/// What a run in which no case ran comes to.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum NoTests {
    Fail,
    #[value(alias = "warn")]
    Pass,
}

impl ReportArgs {
    pub fn resolve(&self, environment: &Environment) -> ReportFiles {
        let coverage = self.coverage.clone().flatten();
        let is_xml = coverage.iter().filter_map(|path| path.extension()).any(|it| it.eq_ignore_ascii_case("xml"));
        let formats: [(_, Format); 4] = [
            (&self.junit, junit::write),
            (&self.html, html::write),
            (&self.markdown, markdown::write),
            (&coverage, if is_xml { cobertura::write } else { lcov::write }),
        ];
        let named = formats.into_iter().filter_map(|(path, format)| Some((environment.path(path.as_ref()?), format)));
        ReportFiles(named.collect())
    }
}
