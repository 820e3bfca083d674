//! The keys of a pool whose boards are flashed, and then heard through a console.

use xtask_base::Result;

use super::pool::Pool;
use super::project_mentions;
use crate::syntax::{Context, Fields, Kind, Node, Read, Template, Words};

const USUAL_BAUD: u32 = 115_200;
const HIGHEST_BAUD: u32 = 100_000_000;

#[derive(Debug)]
pub struct Console {
    pub port: PortKeys,
    pub flash: Words,
    /// Without it, `flash` also starts the image.
    pub start: Option<Words>,
}

#[derive(Debug)]
pub enum PortKeys {
    Serial {
        path: Template,
        baud: u32,
    },
    /// A command that prints what the board does.
    Run(Words),
}

impl Console {
    /// Call it when the mentions of the pool's other keys have been taken.
    pub(super) fn from_fields(fields: &mut Fields<'_, '_>) -> Result<Option<Console>> {
        let port: Option<PortKeys> = fields.optional("console")?;
        project_mentions(fields.context, &Pool::PLACEHOLDERS)?;
        let (flash, start): (Option<Words>, Option<Words>) = (fields.optional("flash")?, fields.optional("start")?);
        fields.finish()?;
        project_mentions(fields.context, &[&Pool::PLACEHOLDERS[..], &[Kind::Program, Kind::Arguments]].concat())?;
        let Some(port) = port else {
            let Some(command) = flash.or(start) else { return Ok(None) };
            let error = command.span.error("this pool has no `console`, so nobody would hear its boards");
            return Err(error.help("add `console = { port = \"/dev/ttyACM0\" }`"));
        };
        let flash = fields.require("flash", flash)?;
        if !flash.words.all().flat_map(Template::placeholders).any(|it| it.kind == Kind::Program) {
            let error = flash.span.error("this command is not told the image, so every case would test the same one");
            return Err(error.help("add `%{program}`, as in `pyocd load %{program}`"));
        }
        Ok(Some(Console { port, flash, start }))
    }
}

impl Read for PortKeys {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let (path, baud) = (fields.optional("port")?, fields.bounded("baud", 1..=HIGHEST_BAUD)?);
        let command = fields.optional("run")?;
        fields.finish()?;
        match (path, baud, command) {
            (Some(path), _, None) => Ok(PortKeys::Serial { path, baud: baud.unwrap_or(USUAL_BAUD) }),
            (None, None, Some(command)) => Ok(PortKeys::Run(command)),
            _ => Err(node.span.error("a console has either a `port`, with its `baud`, or a command to `run`")),
        }
    }
}
