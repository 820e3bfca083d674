//! A driver for each runner whose suites can be used as they are.

mod cargo;
mod ctest;
mod gtest;
mod inherited;
pub mod lit;
pub mod pytest;
mod python;
mod startup;
mod test_output;

pub use self::cargo::{CARGO, DESCRIBE_COMMAND, describe_test_binary};
pub use self::ctest::{CTEST, LIST_CTEST_COMMAND, list_ctest_tests};
pub use self::gtest::GTEST;
