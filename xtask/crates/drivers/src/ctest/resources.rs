//! `RESOURCE_GROUPS`: the file that says what the machine has, what each test needs of it, and the variables that tell
//! a test what it got.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use xtask_model::{Process, ResourceNeed};

use super::shown::ShownTest;

pub const COUNT_VARIABLE: &str = "CTEST_RESOURCE_GROUP_COUNT";

/// A test's groups, each with the kind and the slots of its requirements.
pub type Groups = Vec<Vec<(String, u32)>>;

pub struct Spec {
    path: String,
    /// The slots, by kind and id.
    units: BTreeMap<String, BTreeMap<String, u32>>,
}

impl Spec {
    pub fn read(path: &Path) -> Result<Spec, String> {
        let problem = |why: String| format!("cannot use the resource spec file {}: {why}", path.display());
        let text = xtask_base::files::read_text(path).map_err(|error| problem(error.to_string()))?;
        let json = serde_json::from_str(&text);
        let units = read_units(&json.map_err(|error| problem(error.to_string()))?).map_err(problem)?;
        Ok(Spec { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()).display().to_string(), units })
    }

    /// The error is the reason why these groups can never be served.
    pub fn needs(&self, groups: &Groups) -> Result<Vec<ResourceNeed>, String> {
        let mut amounts: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
        for (kind, slots) in groups.iter().flatten() {
            amounts.entry(kind).or_default().push(*slots);
        }
        let mut needs = Vec::new();
        for (kind, amounts) in amounts {
            let units = Vec::from_iter(self.units.get(kind).cloned().unwrap_or_default());
            let need = ResourceNeed { source: self.path.clone(), kind: kind.to_owned(), units, amounts };
            let slots: Vec<u32> = need.units.iter().map(|(_, slots)| *slots).collect();
            if need.fit(slots.clone()).is_none() {
                let has = if slots.is_empty() { "none".to_owned() } else { format!("units with {slots:?}") };
                let wanted = format!("{:?} slots of {kind}", need.amounts);
                return Err(format!("insufficient resources: it needs {wanted}, and {} has {has}", self.path));
            }
            needs.push(need);
        }
        Ok(needs)
    }
}

fn read_units(json: &Value) -> Result<BTreeMap<String, BTreeMap<String, u32>>, String> {
    if json["version"]["major"] != 1 || json["version"]["minor"] != 0 {
        return Err(r#"it needs "version": {"major": 1, "minor": 0}"#.to_owned());
    }
    let kinds = match json["local"].as_array().map(Vec::as_slice) {
        Some([]) => return Ok(BTreeMap::new()),
        Some([Value::Object(kinds)]) => kinds,
        _ => return Err(r#""local" must be an array of one object, such as [{"gpus": [{"id": "0"}]}]"#.to_owned()),
    };
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    let mut all = BTreeMap::new();
    // CTest passes over any other key, so that it can be a comment.
    for (kind, listed) in kinds.iter().filter(|(kind, _)| is_name(kind) && !kind.starts_with(char::is_numeric)) {
        let mut units = BTreeMap::new();
        for unit in listed.as_array().ok_or_else(|| format!(r#""{kind}" must be an array"#))? {
            let id = unit["id"].as_str().filter(|id| is_name(id));
            let id = id.ok_or_else(|| format!(r#"{unit} in "{kind}" needs an "id": a string of a-z, 0-9 and _"#))?;
            let slots = unit.get("slots").map_or(Some(1.0), Value::as_f64);
            let slots = slots.filter(|slots| f64::from(*slots as u32) == *slots);
            let slots = slots.ok_or_else(|| format!(r#"the "slots" of {unit} in "{kind}" must be a whole number"#))?;
            units.insert(id.to_owned(), slots as u32);
        }
        all.insert(kind.clone(), units);
    }
    Ok(all)
}

pub fn groups_of(test: &ShownTest) -> Groups {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let requirement = |it: &Value| Some((it[".type"].as_str()?.to_owned(), it["slots"].as_u64()? as u32));
    let group = |group: &Value| items(&group["requirements"]).iter().filter_map(requirement).collect();
    items(test.property("RESOURCE_GROUPS")).iter().map(group).collect()
}

/// `granted` has, for each need, the unit of each of its amounts.
pub fn set_variables(groups: &Groups, needs: &[ResourceNeed], granted: &[Vec<usize>], process: &mut Process) {
    let mut ids = BTreeMap::new();
    for (need, units) in needs.iter().zip(granted) {
        ids.insert(&need.kind, units.iter().map(|unit| &need.units[*unit].0));
    }
    for (number, group) in groups.iter().enumerate() {
        let mut shares: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (kind, slots) in group {
            let id = ids.get_mut(kind).and_then(Iterator::next);
            shares.entry(kind).or_default().extend(id.map(|id| format!("id:{id},slots:{slots}")));
        }
        let name = format!("CTEST_RESOURCE_GROUP_{number}");
        for (kind, shares) in &shares {
            process.env.insert(format!("{name}_{}", kind.to_uppercase()), shares.join(";"));
        }
        process.env.insert(name, Vec::from_iter(shares.into_keys()).join(","));
    }
}
