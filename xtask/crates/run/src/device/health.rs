//! Whether a device is well: its `health`, its connection, its `reset`, and when it is given up.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use xtask_base::{Diagnostic, locked};
use xtask_check::Fault;
use xtask_model::{DevicePlan, Event, Recovery, SetAside, scaled_timeout};
use xtask_process::{interrupt, running_time, wait_readable};

use crate::console::{Console, Port};
use crate::context::RunContext;
use crate::remote::{Board, Finder, Shell};
use crate::site::Loss;

const HEALTH_SECONDS: f64 = 60.0;
const RESET_SECONDS: f64 = 600.0;
/// For how long after its `reset` a device may still be coming up.
const RECOVERY_SECONDS: f64 = 10.0;
const RECOVERY_POLL: Duration = Duration::from_millis(500);
/// A device that seems well, but is lost so often in a row before a case can start, is given up.
const MOST_FALSE_STARTS: u32 = 3;

#[derive(Default)]
pub struct Device {
    pub plan: DevicePlan,
    /// Unused without `connect`.
    board: Board,
    /// Unused without `console`.
    port: Mutex<Port>,
    /// Locked while the device is examined or reset, so that its other cases wait for the result.
    state: Mutex<State>,
    false_starts: AtomicU32,
    set_aside: OnceLock<String>,
    news: Mutex<Vec<Event>>,
    warned: Mutex<HashSet<String>>,
    recoveries: Mutex<Vec<Recovery>>,
}

#[derive(Default)]
struct State {
    was_examined: bool,
    failures: u32,
    last_failure: String,
    /// Why it is to be reset before its next case.
    refusal: Option<String>,
}

impl Device {
    pub fn new(plan: DevicePlan) -> Device {
        Device { plan, ..Device::default() }
    }

    pub fn shell<'s>(&'s self, finder: &'s Finder, context: &'s RunContext<'s>) -> Shell<'s> {
        Shell { board: &self.board, plan: &self.plan, finder, context }
    }

    pub fn console<'c>(&'c self, context: &'c RunContext<'c>) -> Option<Console<'c>> {
        Some(Console { device: &self.plan, plan: self.plan.console.as_ref()?, port: &self.port, context })
    }

    /// Whether cases can run on it, and not only hold it.
    pub fn runs_cases(&self) -> bool {
        self.plan.connect.is_some() || self.plan.console.is_some()
    }

    pub fn is_watched(&self) -> bool {
        self.runs_cases() || self.plan.health.is_some()
    }

    /// Why it has been set aside, if it has.
    pub fn set_aside(&self) -> Option<&str> {
        self.set_aside.get().map(String::as_str)
    }

    pub fn news(&self) -> Vec<Event> {
        std::mem::take(&mut locked(&self.news))
    }

    /// Those since the last call.
    pub fn recoveries(&self) -> Vec<Recovery> {
        std::mem::take(&mut locked(&self.recoveries))
    }

    /// Before a case. Returns how often it has failed so far, or None if it is set aside.
    pub fn make_ready(&self, examines_again: bool, context: &RunContext<'_>) -> Option<u32> {
        let mut state = locked(&self.state);
        if let Some(why) = state.refusal.take() {
            self.recover(&mut state, why, context);
        }
        if (!state.was_examined || examines_again) && self.set_aside().is_none() {
            state.was_examined = true;
            if let Err(why) = self.examine(context) {
                self.recover(&mut state, why, context);
            }
        }
        self.set_aside().is_none().then_some(state.failures)
    }

    /// After a case that did not pass: whether the device has failed since [`Device::make_ready`] gave `failures`.
    ///
    /// `before_reset` lets go of the device.
    pub fn find_fault(
        &self,
        failures: u32,
        loss: Option<&Loss>,
        before_reset: &mut dyn FnMut(),
        context: &RunContext<'_>,
    ) -> Option<Fault> {
        let had_started = loss.is_none_or(|loss| loss.had_started);
        let mut state = locked(&self.state);
        // Otherwise another case on it has met the same failure first.
        if state.failures == failures {
            let why = loss.map(|loss| loss.why.clone()).or_else(|| self.examine(context).err())?;
            if !had_started {
                self.note_false_start(&why);
            }
            before_reset();
            self.recover(&mut state, why, context);
        }
        let fault = Fault { device: self.plan.slot.clone(), why: state.last_failure.clone(), had_started, log: None };
        (state.failures != failures).then_some(fault)
    }

    /// Another board has taken an image that this one did not. The caller no longer holds it, and so cannot reset it.
    pub fn blame_for_refusal(&self, why: &str) {
        if self.plan.reset.is_none() {
            return self.give_up(why.to_owned());
        }
        self.note_false_start(why);
        locked(&self.state).refusal = Some(why.to_owned());
    }

    fn note_false_start(&self, why: &str) {
        if self.false_starts.fetch_add(1, Ordering::Relaxed) + 1 == MOST_FALSE_STARTS {
            self.give_up(format!("{MOST_FALSE_STARTS} cases in a row could not start on it: {why}"));
        }
    }

    /// Has the run warn of this, unless it has.
    pub fn warn_once(&self, message: &str) {
        if locked(&self.warned).insert(message.to_owned()) {
            locked(&self.news).push(Event::Diagnostic(Diagnostic::warning(message)));
        }
    }

    pub fn note_start(&self) {
        self.false_starts.store(0, Ordering::Relaxed);
    }

    /// The error says what is wrong with it.
    pub fn examine(&self, context: &RunContext<'_>) -> Result<(), String> {
        if let Some(words) = &self.plan.health {
            self.run("health", words, HEALTH_SECONDS, context)?;
        }
        if let Some(console) = &self.plan.console {
            locked(&self.port).examine(&console.port, &self.plan, context)?;
        }
        if self.plan.connect.is_some() { self.board.answers(&self.plan, context) } else { Ok(()) }
    }

    fn recover(&self, state: &mut State, why: String, context: &RunContext<'_>) {
        // Ctrl-C fails every command, whatever the device is like.
        if interrupt::requested() {
            return;
        }
        state.failures += 1;
        state.last_failure.clone_from(&why);
        self.board.disconnect();
        if self.set_aside().is_some() {
            return;
        }
        let (slot, pool, started) = (&self.plan.slot, &self.plan.pool, running_time());
        let reset = self.plan.reset.as_ref().map(|words| {
            locked(&self.news).push(Event::Status { verb: "Resetting", subject: format!("{slot}: {why}") });
            self.run("reset", words, RESET_SECONDS, context)
        });
        let patience = if let Some(Ok(())) = reset { RECOVERY_SECONDS } else { 0.0 };
        let deadline = running_time() + scaled_timeout(patience, self.plan.timeout_scale);
        // Without a `reset`, only a new connection could change what `health` has just said.
        let mut found = if reset.is_some() || self.runs_cases() { self.examine(context) } else { Err(why.clone()) };
        while found.is_err() && running_time() < deadline && !interrupt::requested() {
            wait_readable([interrupt::wake()], RECOVERY_POLL);
            found = self.examine(context);
        }
        locked(&self.recoveries).push(Recovery {
            device: slot.clone(),
            why: why.clone(),
            was_reset: reset.is_some(),
            is_back: found.is_ok(),
            started,
            duration: running_time().duration_since(started),
        });
        match (found, reset) {
            (Ok(()), _) => {
                let message = format!("the device {slot} of the pool {pool} failed, and is back: {why}");
                locked(&self.news).push(Event::Diagnostic(Diagnostic::warning(message)));
            }
            (Err(_), _) if interrupt::requested() => {}
            (Err(_), Some(Err(failure))) => self.give_up(format!("{why}; then {failure}")),
            (Err(still), Some(Ok(()))) => self.give_up(format!("{why}; after its `reset`, {still}")),
            (Err(still), None) if still == why => self.give_up(why),
            (Err(still), None) => self.give_up(format!("{why}; then {still}")),
        }
    }

    fn give_up(&self, reason: String) {
        if self.set_aside.set(reason.clone()).is_ok() {
            let (pool, device) = (self.plan.pool.clone(), self.plan.slot.clone());
            locked(&self.news).push(Event::SetAside(SetAside { pool, device, reason }));
        }
    }

    fn run(&self, key: &str, words: &[String], seconds: f64, context: &RunContext<'_>) -> Result<(), String> {
        let timeout = scaled_timeout(seconds, self.plan.timeout_scale.max(1.0));
        context.run_pool_command(&self.plan, key, words, &self.plan.logs, timeout)
    }

    pub fn close(&self, is_end_of_run: bool) {
        self.board.close(is_end_of_run);
        let (files, bytes) = self.board.sent();
        if is_end_of_run && files > 0 {
            let subject = format!("{files} file(s), {} KiB, to {}", bytes.div_ceil(1024), self.plan.slot);
            locked(&self.news).push(Event::Status { verb: "Sent", subject });
        }
    }
}
