//! Whether initial-exec thread-local variables fit into the room that glibc keeps for libraries that come late.

use std::collections::BTreeSet;

use xtask_base::Finding;

use crate::binary::Binary;
use crate::binding::{Binding, bind};
use crate::problems::{Cause, Problem, Subject};

/// glibc keeps 1,664 bytes, and rounds the whole block up to its alignment.
const MOST_ROOM: u64 = 1664 + USUAL_ALIGNMENT;
/// It may give 512 of them to variables that do not need them.
const CERTAIN_ROOM: u64 = 1664 - 512;
const USUAL_ALIGNMENT: u64 = 64;

pub enum Fit {
    Yes,
    /// Says why we cannot tell.
    Unknown(String),
    No(Problem),
}

pub fn fit(subject: &Subject<'_>) -> Fit {
    let (mut own, mut of_hosts) = (Vec::new(), Vec::new());
    for place in owners(subject) {
        let owner = &subject.process.binaries[place];
        if subject.places.contains(&place) {
            own.push(owner);
        } else if place >= subject.process.started_with && !owner.linking.tls.is_static {
            of_hosts.push(owner.file_name());
        }
    }
    match fit_together(&own) {
        Fit::Yes if !of_hosts.is_empty() => Fit::Unknown(format!(
            "it reaches thread-local variables of {} by the initial-exec model, which may fail if dlopen loaded those",
            of_hosts.join(" and ")
        )),
        fit => fit,
    }
}

/// The places of the binaries whose variables the subject reaches by the initial-exec model.
fn owners(subject: &Subject<'_>) -> BTreeSet<usize> {
    let mut places = BTreeSet::new();
    for place in subject.places.clone() {
        let linking = &subject.process.binaries[place].linking;
        if linking.tls.is_static {
            places.insert(place);
        }
        for import in linking.imports.iter().filter(|import| import.needs_static_tls) {
            if let Binding::Found(owner) = bind(subject.process, import) {
                places.insert(owner);
            }
        }
    }
    places
}

fn fit_together(users: &[&Binary]) -> Fit {
    let Some(largest) = users.iter().max_by_key(|user| user.linking.tls.size) else { return Fit::Yes };
    let (mut size, mut padding) = (0_u64, 0_u64);
    for user in users {
        size = size.saturating_add(user.linking.tls.size);
        padding = padding.saturating_add(user.linking.tls.alignment);
    }
    let names: Vec<String> = users.iter().map(|user| user.file_name()).collect();
    let need = format!("the initial-exec thread-local variables of {} take {size} bytes", names.join(" and "));
    if size > MOST_ROOM {
        let finding = Finding::new(format!("no room in the static TLS block: {need}, and dlopen has about 1700"))
            .note("build without -ftls-model=initial-exec, or link the program to it");
        return Fit::No(Problem { cause: Cause::Dlopen, name: largest.file_name(), finding });
    }
    if users.iter().any(|user| user.linking.tls.alignment > USUAL_ALIGNMENT) {
        let doubt = "dlopen refuses their alignment unless the program's own is as large";
        return Fit::Unknown(format!("{need}, and {doubt}"));
    }
    if size.saturating_add(padding) > CERTAIN_ROOM {
        return Fit::Unknown(format!("{need}; whether dlopen has that much left depends on the program"));
    }
    Fit::Yes
}
