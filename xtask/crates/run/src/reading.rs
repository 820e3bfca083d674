//! Feeds a process's log, as it grows, to a [`Reader`], and tells a [`Listener`] what the reader hears.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use xtask_base::{IoContext, Result};
use xtask_check::Endings;
use xtask_model::{Heard, Reader};
use xtask_process::{Echo, End};

use crate::last_line::{GRACE, LastLine};

const BLOCK: usize = 1 << 16;

pub trait Listener {
    fn hear(&mut self, heard: Heard, output: &Output) -> Result<Order>;

    /// All output so far has been heard.
    fn pause(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What a listener wants of the process.
pub enum Order {
    GoOn,
    /// From now on the process has this long, and a whole log, for what it has begun.
    Allow(Duration),
    Stop,
}

/// The reader and the listener of a process that is followed only for its last line.
pub struct PlainText;

impl Reader for PlainText {
    fn read(&mut self, output: &[u8], offset: u64, _: bool, heard: &mut Vec<Heard>) -> Option<usize> {
        heard.push(Heard::Text(None, offset..offset + output.len() as u64));
        (!output.is_empty()).then_some(output.len())
    }

    fn finish(&mut self, _: bool, _: &mut Vec<Heard>) {}
}

impl Listener for PlainText {
    fn hear(&mut self, _: Heard, _: &Output) -> Result<Order> {
        Ok(Order::GoOn)
    }
}

/// The process's log.
pub struct Output {
    file: File,
    /// What has been read from the file and not yet understood, and where that starts.
    pending: Vec<u8>,
    offset: u64,
}

impl Output {
    pub fn copy(&self, range: Range<u64>, to: &mut dyn Write) -> io::Result<()> {
        if let Some(bytes) = self.in_memory(&range) {
            return to.write_all(bytes);
        }
        for start in range.clone().step_by(BLOCK) {
            let mut block = vec![0; (range.end - start).min(BLOCK as u64) as usize];
            // The log's last number may have been dropped since.
            let length = self.file.read_at(&mut block, start)?;
            to.write_all(&block[..length])?;
        }
        Ok(())
    }

    fn in_memory(&self, range: &Range<u64>) -> Option<&[u8]> {
        self.pending.get(range.start.checked_sub(self.offset)? as usize..(range.end - self.offset) as usize)
    }
}

pub struct Reading<'r> {
    log: &'r Path,
    reader: &'r mut dyn Reader,
    listener: &'r mut dyn Listener,
    echo: Option<&'r Echo<'r>>,
    output: Output,
    last_line: Option<LastLine<'r>>,
    /// The latest [`Order::Allow`], until the site has taken it.
    pub allowance: Option<Duration>,
    /// After [`Order::Stop`] no more is read.
    pub is_stopped: bool,
}

impl<'r> Reading<'r> {
    pub fn new(
        log: &'r Path,
        reader: &'r mut dyn Reader,
        listener: &'r mut dyn Listener,
        echo: Option<&'r Echo<'r>>,
    ) -> Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(true).open(log).cannot("create", log)?;
        let output = Output { file, pending: Vec::new(), offset: 0 };
        Ok(Reading { log, reader, listener, echo, output, last_line: None, allowance: None, is_stopped: false })
    }

    /// Has the process ended soon after a line that `endings` name.
    pub fn ending_at(self, endings: &'r Endings) -> Self {
        Reading { last_line: (!endings.is_empty()).then(|| LastLine::new(endings)), ..self }
    }

    /// Takes in what the process has printed since the last call.
    pub fn catch_up(&mut self) -> Result<()> {
        let had_come = self.has_last_line();
        self.read(false)?;
        if !had_come && self.has_last_line() {
            self.allowance = Some(GRACE);
        }
        self.listener.pause()
    }

    pub fn has_last_line(&self) -> bool {
        self.last_line.as_ref().is_some_and(LastLine::has_come)
    }

    /// How many lines have said that the process is done.
    pub fn ends(&self) -> usize {
        self.last_line.as_ref().map_or(0, |last_line| last_line.ends)
    }

    /// Takes in the rest. Returns how the process has ended, which is `Interrupted` if the listener has stopped it.
    pub fn finish(mut self, end: End) -> Result<(End, Output)> {
        // This comes first, since what a process prints while it is being ended must not excuse its timeout.
        let is_cut_off = matches!(end, End::TimedOut(_)) && self.ends() > 0;
        let end = self.settle(end);
        let is_overdue = matches!(end, End::TimedOut(_) | End::LogTooLarge(_));
        if is_overdue {
            self.reader.note_overdue();
        }
        self.read(true)?;
        if is_cut_off {
            self.drop_unfinished_number().cannot("write", self.log)?;
        }
        let end = match end {
            _ if is_overdue => end,
            _ if self.is_stopped => End::Interrupted,
            _ => self.settle(end),
        };
        let mut heard = Vec::new();
        self.reader.finish(matches!(end, End::Exited(_)), &mut heard);
        self.pass_on(&mut heard)?;
        self.listener.pause().map(|()| (end, self.output))
    }

    /// We have ended the process in the middle of a line, so `cycles 900` must not be left as `cycles 9`.
    fn drop_unfinished_number(&self) -> io::Result<()> {
        let Some(length @ 1..) = self.last_line.as_ref().map(LastLine::unfinished_number) else { return Ok(()) };
        let log = File::options().write(true).open(self.log)?;
        log.set_len(log.metadata()?.len().saturating_sub(length as u64))
    }

    fn settle(&self, end: End) -> End {
        match &self.last_line {
            Some(last_line) => last_line.settle(end),
            None => end,
        }
    }

    fn read(&mut self, is_complete: bool) -> Result<()> {
        let (mut heard, mut is_at_end) = (Vec::new(), false);
        while !self.is_stopped && !is_at_end {
            let known = self.output.pending.len();
            let read = (&self.output.file).take(BLOCK as u64).read_to_end(&mut self.output.pending);
            is_at_end = read.cannot("read", self.log)? < BLOCK;
            if let Some(last_line) = &mut self.last_line {
                last_line.read(&self.output.pending[known..]);
            }
            let mut used = 0;
            while !self.is_stopped {
                let (rest, offset) = (&self.output.pending[used..], self.output.offset + used as u64);
                let Some(length) = self.reader.read(rest, offset, is_complete && is_at_end, &mut heard) else { break };
                used += length;
                self.pass_on(&mut heard)?;
            }
            self.output.pending.drain(..used);
            self.output.offset += used as u64;
        }
        Ok(())
    }

    fn pass_on(&mut self, heard: &mut Vec<Heard>) -> Result<()> {
        for heard in heard.drain(..) {
            if let (Some(echo), Heard::Text(_, range)) = (self.echo, &heard) {
                echo(self.output.in_memory(range).unwrap_or_default());
            }
            if let (Some(last_line), Heard::LastLine) = (&mut self.last_line, &heard) {
                last_line.note_formats_end();
            }
            match self.listener.hear(heard, &self.output)? {
                Order::GoOn => {}
                Order::Allow(timeout) => self.allowance = Some(timeout),
                Order::Stop => self.is_stopped = true,
            }
        }
        Ok(())
    }
}
