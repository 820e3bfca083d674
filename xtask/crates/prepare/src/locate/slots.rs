//! Which devices a pool has, which of them the caller may use, and which card a name stands for.

use std::time::Duration;

use xtask_base::{Environment, Error, Result, files, shell_line};
use xtask_model::{BackendScope, Facts, Pool, Slots, Words};
use xtask_plan::{Evaluator, IfUnknown, PoolScope};
use xtask_process::interrupt;

use crate::host::Host;

const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
const CUDA_VARIABLE: &str = Pool::CUDA_VARIABLE;
/// The variables whose numbers are `nvidia-smi`'s.
const NVIDIA_VARIABLES: [&str; 2] = [CUDA_VARIABLE, "NVIDIA_VISIBLE_DEVICES"];
/// Those that Slurm sets to a job's GPUs, numbered as the job sees them.
const SLURM_VARIABLES: [&str; 4] = [CUDA_VARIABLE, "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"];

/// The number and the UUID of each NVIDIA card that this process can see.
pub struct Cards(Vec<(String, String)>);

/// Asking starts a program, which most pools have no need of.
type AskForCards<'a, 'c> = &'a dyn Fn() -> &'c Cards;

impl Cards {
    pub fn find(host: &Host<'_>) -> Cards {
        let query = host.helper("nvidia-smi".as_ref()).args(["--query-gpu=index,uuid", "--format=csv,noheader"]);
        let output = query.capture(LISTING_TIMEOUT).map(|output| output.text).unwrap_or_default();
        let pairs = output.lines().filter_map(|line| line.split_once(','));
        let cards = pairs.map(|(number, uuid)| (number.trim().to_owned(), uuid.trim().to_owned()));
        Cards(cards.filter(|(_, uuid)| is_uuid(uuid)).collect())
    }

    /// CUDA also takes the start of a UUID.
    fn uuid_of(&self, name: &str) -> Option<&str> {
        let card = self.0.iter().find(|(number, uuid)| number == name || is_uuid(name) && uuid.starts_with(name));
        card.map(|(_, uuid)| uuid.as_str())
    }
}

fn is_uuid(name: &str) -> bool {
    name.starts_with("GPU-") || name.starts_with("MIG-")
}

fn is_number(name: &str) -> bool {
    name.parse::<u32>().is_ok()
}

pub fn usable(pool: &Pool, host: &Host<'_>, facts: &dyn Facts, cards: AskForCards<'_, '_>) -> Result<Vec<String>> {
    let slots = match &pool.slots {
        Slots::Written(slots) => {
            let judge = Evaluator::for_machine(facts, BackendScope::default()).if_unknown(IfUnknown::DoesNotHold);
            slots.active(&judge)?.into_iter().map(|slot| slot.id.clone()).collect()
        }
        Slots::Printed(command) => printed(pool, command, host, facts)?,
    };
    let Some((variable, list)) = pool.env.as_ref().and_then(|name| Some((name, host.environment.raw(name)?))) else {
        return Ok(slots);
    };
    let allowed = allowed_by(variable, &list.to_string_lossy(), &slots);
    let order = host.environment.get(Pool::CUDA_ORDER_VARIABLE).unwrap_or(Pool::ORDER_OF_SMI);
    if pool.is_of_local_cuda_cards() && order != Pool::ORDER_OF_SMI && allowed.iter().any(|name| is_number(name)) {
        let is_every_card = cards().0.iter().all(|(number, _)| allowed.contains(number));
        if !is_every_card {
            let message = format!("under CUDA_DEVICE_ORDER={order}, it is not known which cards {variable} numbers");
            let help = "name them by UUID, or unset CUDA_DEVICE_ORDER and number them as nvidia-smi does";
            return Err(Error::usage(message).at(&pool.name.span).help(help));
        }
    }
    Ok(narrowed(&slots, &Vec::from_iter(allowed.iter().map(String::as_str)), cards))
}

/// The devices that the caller's `list` names.
fn allowed_by(variable: &str, list: &str, slots: &[String]) -> Vec<String> {
    let names = list.split(',').map(str::trim);
    if variable == CUDA_VARIABLE {
        // CUDA sees nothing from an invalid entry on.
        return names.take_while(|name| !name.starts_with('-')).map(str::to_owned).collect();
    }
    // Container runtimes also take `all`, ranges, and the names of the Container Device Interface.
    let mut allowed = Vec::new();
    for name in names {
        let bare = name.strip_prefix("nvidia.com/gpu=").unwrap_or(name);
        let range =
            bare.split_once('-').and_then(|(first, last)| Some(first.parse::<u32>().ok()?..=last.parse().ok()?));
        if slots.iter().any(|slot| slot == name) {
            allowed.push(name.to_owned());
        } else if bare == "all" {
            allowed.extend_from_slice(slots);
        } else if let Some(range) = range {
            allowed.extend(slots.iter().filter(|slot| slot.parse().is_ok_and(|it| range.contains(&it))).cloned());
        } else {
            allowed.push(bare.to_owned());
        }
    }
    allowed
}

fn printed(pool: &Pool, command: &Words, host: &Host<'_>, facts: &dyn Facts) -> Result<Vec<String>> {
    let words = PoolScope { pool, slot: "", facts }.command(command)?;
    let failed = |why: &str| {
        let message = format!("the pool `{}` has no slots: `{}` {why}", pool.name, shell_line(&words));
        let help = "to skip its cases on a machine without such devices, give their target or test a `requires`";
        Error::missing(message).at(&command.span).help(help)
    };
    let output = host.helper(words[0].as_ref()).args(&words[1..]).adopting_daemons().capture_stdout(LISTING_TIMEOUT);
    interrupt::check()?;
    let output = output.map_err(|why| failed(&format!("failed\n{why}")))?;
    let lines = output.trim_start_matches(files::BOM).lines().map(str::trim);
    let slots: Vec<String> = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    for slot in &slots {
        pool.check_slot(slot)?;
    }
    if slots.is_empty() { Err(failed("printed no line")) } else { Ok(slots) }
}

/// The slots that the caller allows. A card that the two call differently goes by the caller's name for it.
fn narrowed(slots: &[String], allowed: &[&str], cards: AskForCards<'_, '_>) -> Vec<String> {
    let mut usable: Vec<String> = slots.iter().filter(|slot| allowed.contains(&slot.as_str())).cloned().collect();
    let has_uuids = slots.iter().any(|slot| is_uuid(slot));
    for &name in allowed {
        if usable.iter().any(|slot| slot == name) || !(is_uuid(name) || has_uuids && is_number(name)) {
            continue;
        }
        let uuid = cards().uuid_of(name);
        let is_same = |slot: &&String| match uuid {
            Some(uuid) => cards().uuid_of(slot) == Some(uuid),
            None => is_uuid(name) && slot.starts_with(name),
        };
        let mut shares = slots.iter().filter(is_same).count();
        // Nothing says which slot this is, but the caller has been given it.
        if shares == 0 && (name.starts_with("MIG-") || uuid.is_none() && is_uuid(name) && !has_uuids) {
            let shares_of = |slot| slots.iter().filter(|other| *other == slot).count();
            shares = slots.iter().map(shares_of).min().unwrap_or(0);
        }
        usable.extend(std::iter::repeat_n(name.to_owned(), shares));
    }
    usable
}

pub fn identity(pool: &Pool, slot: &str, environment: &Environment, cards: AskForCards<'_, '_>) -> Option<String> {
    if is_uuid(slot) {
        return Some(cards().uuid_of(slot).unwrap_or(slot).to_owned());
    }
    let (Some(variable), None) = (pool.env.as_deref(), &pool.connect) else { return None };
    if NVIDIA_VARIABLES.contains(&variable)
        && let Some(uuid) = cards().uuid_of(slot)
    {
        return Some(uuid.to_owned());
    }
    // A job that is confined to its cards counts them from 0. Slurm also gives the node's numbers for them.
    let on_node = environment.get("SLURM_STEP_GPUS").or_else(|| environment.get("SLURM_JOB_GPUS"))?;
    let count = on_node.split(',').count();
    let counts_from_zero = environment.get(variable)?.split(',').all(|it| it.parse().is_ok_and(|n: usize| n < count));
    if !SLURM_VARIABLES.contains(&variable) || !counts_from_zero {
        return None;
    }
    Some(format!("{variable},{}", on_node.split(',').nth(slot.parse().ok()?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_handed_out_under_the_callers_name_for_it() {
        let two = Cards(vec![("0".into(), "GPU-aaaa".into()), ("1".into(), "GPU-bbbb".into())]);
        let none = Cards(Vec::new());
        for (cards, slots, allowed, expected) in [
            (&none, "0 1", "1 7", "1"),
            (&none, "0 1", "GPU-cc MIG-dd GPU-cc", "GPU-cc MIG-dd"),
            (&none, "0 0 1 1", "GPU-cc", "GPU-cc GPU-cc"),
            (&none, "GPU-aaaa GPU-bbbb", "GPU-bb GPU-cc", "GPU-bb"),
            (&two, "0 1 1", "GPU-bb", "GPU-bb GPU-bb"),
            (&two, "1", "GPU-aaaa", ""),
            (&two, "GPU-aaaa GPU-bbbb", "1 2", "1"),
            (&two, "GPU-aaaa", "MIG-dd", "MIG-dd"),
        ] {
            let slots: Vec<String> = slots.split(' ').map(str::to_owned).collect();
            assert_eq!(narrowed(&slots, &Vec::from_iter(allowed.split(' ')), &|| cards).join(" "), expected);
        }
    }
}
