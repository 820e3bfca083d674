//! The registry of drivers. The crates below learn of them only from here.

use xtask_drivers::{CARGO, CTEST, GTEST, lit, pytest};
use xtask_model::Drivers;

pub const DRIVERS: Drivers = &[pytest::PYTEST, GTEST, CTEST, CARGO, lit::LIT];
