//! The way of events from the workers to the thread that reports them.
//!
//! That thread takes them in batches: waking it for each would slow short cases down.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::{self, Thread};

use xtask_model::Event;

/// Past this, workers wait for the reporting thread, which may itself be waiting for a pager.
pub const MOST_PENDING: usize = 512;

pub struct Events {
    sender: SyncSender<Event>,
    reporter: Thread,
}

impl Events {
    /// For the calling thread, which parks between batches.
    pub fn open() -> (Events, Receiver<Event>) {
        let (sender, receiver) = mpsc::sync_channel(MOST_PENDING);
        (Events { sender, reporter: thread::current() }, receiver)
    }

    pub fn send(&self, event: Event) {
        // The receiver lives as long as the workers do, so there is no other error.
        if let Err(TrySendError::Full(event)) = self.sender.try_send(event) {
            self.wake_reporter();
            let _ = self.sender.send(event);
        }
    }

    pub fn wake_reporter(&self) {
        self.reporter.unpark();
    }
}
