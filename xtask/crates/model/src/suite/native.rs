//! The keys of a `[[test]]` that drives a suite that exists already.

use std::sync::Arc;

use xtask_base::{Result, quoted_list};

use crate::driver::{Driver, DriverEntry, Drivers, Isolation};
use crate::syntax::{Fields, List, Node, Read, Template, Words};

#[derive(Clone, Debug)]
pub struct Native {
    /// It has read its own keys.
    pub driver: Arc<dyn Driver>,
    /// The value of the driver's key: paths, a binary, a backend or packages.
    pub subjects: List<Template>,
    pub args: Option<Words>,
}

impl Native {
    /// The one key that every driver takes.
    pub const ARGS: &str = "args";

    pub fn from_fields(entry: &DriverEntry, node: &Node, fields: &mut Fields<'_, '_>) -> Result<Native> {
        Ok(Native {
            subjects: List::read(node, fields.context)?,
            args: fields.optional(Native::ARGS)?,
            driver: (entry.read)(node, fields)?,
        })
    }

    /// Only a driver with a server has one.
    pub fn isolation(&self) -> Option<Isolation> {
        self.driver.server().map(|server| server.isolation())
    }

    /// `args`, and the keys that some driver has of its own.
    pub fn keys(drivers: Drivers) -> Vec<&'static str> {
        drivers.iter().flat_map(|driver| driver.own_keys).copied().chain([Native::ARGS]).collect()
    }

    /// Which of those keys go with which driver.
    pub fn explain_keys(drivers: Drivers) -> String {
        let mut text = String::new();
        for driver in drivers.iter().filter(|driver| !driver.own_keys.is_empty()) {
            text += &format!("{} go with `{}`, ", quoted_list(driver.own_keys), driver.key);
        }
        text + "and `args` with any suite that exists already"
    }
}
