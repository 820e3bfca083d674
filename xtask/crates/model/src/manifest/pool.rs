//! Devices that cases take turns on, and the commands that reach, check and revive them.

use xtask_base::{Result, Spanned};

use super::project_mentions;
use crate::syntax::{Fields, Kind, List, Read, Template, Words};

#[derive(Debug)]
pub struct Pool {
    pub name: Spanned<String>,
    pub slots: Slots,
    pub env: Option<String>,
    /// With `sh` appended, it gives a shell on the device.
    pub connect: Option<Words>,
    /// Where files go on the device.
    pub dir: Option<Template>,
    pub health: Option<Words>,
    pub reset: Option<Words>,
}

#[derive(Debug)]
pub enum Slots {
    Written(List<String>),
    /// A command that prints one a line.
    Printed(Words),
}

impl Pool {
    pub const CUDA_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
    pub const CUDA_ORDER_VARIABLE: &str = "CUDA_DEVICE_ORDER";
    pub const ORDER_OF_SMI: &str = "PCI_BUS_ID";

    pub fn read(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Pool> {
        let slots = match fields.node("slots") {
            Some(node) if node.entries().is_ok() && !node.is_conditional() => {
                let mut table = Fields::of(node, fields.context)?;
                let command = table.optional("run")?;
                table.finish()?;
                Some(Slots::Printed(table.require("run", command)?))
            }
            Some(node) => Some(Slots::Written(List::read(node, fields.context)?)),
            None => None,
        };
        project_mentions(fields.context, &[Kind::Sdk, Kind::Python])?;
        let (env, connect, dir) = (fields.optional("env")?, fields.optional("connect")?, fields.optional("dir")?);
        let (health, reset) = (fields.optional("health")?, fields.optional("reset")?);
        fields.finish()?;
        project_mentions(fields.context, &[Kind::Slot, Kind::Sdk, Kind::Python])?;
        let pool = Pool { name, slots: fields.require("slots", slots)?, env, connect, dir, health, reset };
        pool.check_keys()?;
        Ok(pool)
    }

    fn check_keys(&self) -> Result<()> {
        if let (Some(dir), None) = (&self.dir, &self.connect) {
            return Err(dir.span.error("`dir` is a folder on a device, and this pool has no `connect`"));
        }
        if let Some(reset) = &self.reset
            && !self.is_watched()
        {
            let error = reset.span.error("nothing would ever call for this `reset`");
            return Err(error.help("add `health`, whose failure does"));
        }
        if let Slots::Written(slots) = &self.slots {
            for slot in slots.all() {
                self.check_slot(slot)?;
            }
        }
        Ok(())
    }

    /// Whether there is a way to tell that one of its devices has failed.
    pub fn is_watched(&self) -> bool {
        self.connect.is_some() || self.health.is_some()
    }

    /// Whether its cases find their cards through CUDA on this machine.
    pub fn is_of_local_cuda_cards(&self) -> bool {
        self.env.as_deref() == Some(Pool::CUDA_VARIABLE) && self.connect.is_none()
    }

    /// The variables that give a process `devices`, a list of slots.
    pub fn variables(&self, devices: &str) -> Vec<(String, String)> {
        let mut variables = Vec::from_iter(self.env.clone().map(|name| (name, devices.to_owned())));
        if self.is_of_local_cuda_cards() {
            // CUDA would count from the fastest card. Our locks go by nvidia-smi's numbers.
            variables.push((Pool::CUDA_ORDER_VARIABLE.to_owned(), Pool::ORDER_OF_SMI.to_owned()));
        }
        variables
    }

    /// Refuses a name that the pool's commands would not take for one.
    pub fn check_slot(&self, slot: &str) -> Result<()> {
        let is_passed_on = self.is_watched() || matches!(self.slots, Slots::Printed(_));
        if is_passed_on && (slot.is_empty() || slot.starts_with('-') || slot.contains(char::is_control)) {
            let error = self.name.span.error(format!("{slot:?} cannot be a slot of the pool `{}`", self.name));
            return Err(error.help("a slot is one line of text; with `-` at its start it would be taken for an option"));
        }
        Ok(())
    }
}
