//! Devices that cases take turns on, and the commands that reach, check and revive them.

use xtask_base::{Error, Result, Spanned};

use super::console::Console;
use super::project_mentions;
use crate::syntax::{Context, Fields, Kind, List, Node, Placeholder, Read, Template, Words, respell};

#[derive(Debug)]
pub struct Pool {
    pub name: Spanned<String>,
    pub slots: Slots,
    pub env: Option<String>,
    /// With `sh` appended, it gives a shell on the device.
    pub connect: Option<Words>,
    pub console: Option<Console>,
    /// Where files go on the device.
    pub dir: Option<Template>,
    pub health: Option<Words>,
    pub reset: Option<Words>,
}

#[derive(Debug)]
pub enum Slots {
    Written(List<Slot>),
    /// A command that prints one a line.
    Printed(Words),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub id: String,
    /// The values of `%{slot.N}`.
    fields: Vec<(String, String)>,
}

impl Read for Slot {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let Ok(entries) = node.entries() else {
            return Ok(Slot { id: String::read(node, context)?, fields: Vec::new() });
        };
        let id = node.get("id").ok_or_else(|| node.span.error("this slot has no `id`"))?;
        let mut fields = Vec::new();
        for (key, value) in entries.iter().filter(|(key, _)| key.as_str() != "id") {
            fields.push((key.value.clone(), String::read(value, context)?));
        }
        Ok(Slot { id: String::read(id, context)?, fields })
    }
}

impl Pool {
    /// What its commands can use, beside the project's basics.
    pub(super) const PLACEHOLDERS: [Kind; 4] = [Kind::Slot, Kind::SlotField, Kind::Sdk, Kind::Python];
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
        project_mentions(fields.context, &Pool::PLACEHOLDERS)?;
        let console = Console::from_fields(fields)?;
        let pool = Pool { name, slots: fields.require("slots", slots)?, env, connect, console, dir, health, reset };
        pool.check_keys()?;
        Ok(pool)
    }

    fn check_keys(&self) -> Result<()> {
        if let (Some(dir), None) = (&self.dir, &self.connect) {
            return Err(dir.span.error("`dir` is a folder on a device, and this pool has no `connect`"));
        }
        if let (Some(connect), Some(_)) = (&self.connect, &self.console) {
            return Err(connect.span.error("`connect` and `console` exclude each other").help("keep one of them"));
        }
        if let Some(reset) = &self.reset
            && !self.is_watched()
        {
            let error = reset.span.error("nothing would ever call for this `reset`");
            return Err(error.help("add `health`, whose failure does"));
        }
        for slot in self.written_slots() {
            self.check_slot(&slot.id)?;
            if !slot.fields.is_empty() && self.written_slots().any(|other| other.id == slot.id && other != slot) {
                let error = self.name.span.error(format!("two different slots have the id `{}`", slot.id));
                return Err(error.help("give each an id of its own"));
            }
        }
        Ok(())
    }

    fn written_slots(&self) -> impl Iterator<Item = &Slot> {
        let written = if let Slots::Written(slots) = &self.slots { Some(slots) } else { None };
        written.into_iter().flat_map(List::all)
    }

    fn fields_of(&self, slot: &str) -> &[(String, String)] {
        self.written_slots().find(|written| written.id == slot).map_or(&[], |written| &written.fields)
    }

    /// The value of `%{slot.N}`. A script spells the name in capitals.
    pub fn field<'f>(&'f self, slot: &'f str, name: &str) -> Result<&'f str> {
        let fields = self.fields_of(slot).iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut fields = fields.chain([("id", slot)]);
        let key = respell(name, fields.clone().map(|(key, _)| key));
        fields.find(|(own, _)| Some(*own) == key).map(|(_, value)| value).ok_or_else(|| {
            let error = Error::usage(format!("the slot `{slot}` of the pool `{}` has no `{name}`", self.name));
            error.help(format!("write it as {{ id = \"{slot}\", {name} = \"…\" }}"))
        })
    }

    /// `XTASK_SLOT` and `XTASK_SLOT_*`, for the pool's own commands.
    pub fn variables_of_slot(&self, slot: &str) -> Vec<(String, String)> {
        let mut variables = vec![(Placeholder::new(Kind::Slot, "").variable(), slot.to_owned())];
        for (key, value) in self.fields_of(slot) {
            variables.push((Placeholder::new(Kind::SlotField, key).variable(), value.clone()));
        }
        variables
    }

    /// Whether its cases run on its devices, and not here.
    pub fn runs_cases(&self) -> bool {
        self.connect.is_some() || self.console.is_some()
    }

    /// Whether there is a way to tell that one of its devices has failed.
    pub fn is_watched(&self) -> bool {
        self.runs_cases() || self.health.is_some()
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
