//! Whose fault it is when a board that seems well does not take an image. Only another board can tell.

use xtask_base::Finding;
use xtask_check::{Attempt, Fault};

use super::open_case::OpenCase;
use crate::device::Lease;

/// `refusal` and `was_flashed` are what the site has said of this attempt.
pub fn weigh_refusal(
    refusal: Option<String>,
    was_flashed: bool,
    attempt: &mut Attempt,
    open: &mut OpenCase<'_>,
    lease: &Lease<'_>,
) {
    let Some(device) = lease.device() else { return };
    let slot = device.plan.slot.clone();
    if was_flashed {
        device.note_start();
        for (other, why) in open.refusals.drain(..).filter(|(other, _)| other.plan.slot != slot) {
            let why = format!("{why}; {slot} took the same image");
            if let Attempt::Made(evidence) = attempt {
                evidence.notes.push(format!("the device {} failed before it: {why}", other.plan.slot));
            }
            other.blame_for_refusal(&why);
        }
    }
    let Some(why) = refusal else { return };
    match attempt {
        // The board is unwell, and an image that never ran is not the cause.
        Attempt::Lost(fault) => fault.had_started = false,
        Attempt::Made(evidence) => {
            let has_refused_before = open.refusing_slots().contains(&slot);
            open.refusals.push((device, why.clone()));
            if !has_refused_before && lease.has_other_than(&open.refusing_slots()) {
                *attempt = Attempt::Lost(Fault { device: slot, why, had_started: false, log: None });
            } else {
                let slots = open.refusing_slots().join(", ");
                evidence.verdict.findings.push(Finding::new(format!("no board took its image; tried: {slots}")));
            }
        }
        Attempt::Prevented(_) => {}
    }
}
