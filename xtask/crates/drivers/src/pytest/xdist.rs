//! The variables that pytest-xdist gives its workers.

use std::sync::LazyLock;
use std::time::SystemTime;

use xtask_base::files;
use xtask_model::{Process, Seat};

const VARIABLES: [&str; 3] = ["PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID"];

pub fn set_variables(seat: &Seat<'_>, process: &mut Process) {
    static RUN: LazyLock<String> = LazyLock::new(|| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        files::short_hash(format!("{} {}", std::process::id(), now.as_nanos()))
    });
    // Workers share data under this name, and each target needs its own.
    let run = format!("{}{}", *RUN, files::short_hash(seat.suite));
    for (name, value) in VARIABLES.into_iter().zip([format!("gw{}", seat.worker), seat.workers.to_string(), run]) {
        process.env.insert(name.to_owned(), value);
    }
}
