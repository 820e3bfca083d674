//! The reasons for which the loader would refuse what a `Process` has loaded on paper.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;
use xtask_base::Finding;

use crate::binary::Binary;
use crate::binding::{Binding, bind};
use crate::linking::Import;
use crate::loader::Process;
use crate::symbols::{self, demangle};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Architecture,
    /// A program, or a file with a header that glibc refuses.
    NotALibrary,
    /// Its header or its segments cannot be loaded.
    Damaged,
    /// It is not found, or the first file of its name is unusable.
    MissingDependency,
    MissingVersion,
    UndefinedSymbol,
    /// An undefined symbol that exists under the other C++ string ABI.
    StringAbi,
    /// A program can be linked to it, but `dlopen` refuses it.
    Dlopen,
    /// The members of a static library pass floats in different ways.
    FloatAbi,
    /// A member of a static library has no machine code.
    LtoOnly,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub cause: Cause,
    /// The library, version or symbol, as the loader would name it.
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
}

/// The part of a process that is audited.
pub struct Subject<'p> {
    pub process: &'p Process,
    /// The audited file's place among the process's binaries, then those of the libraries that came with it.
    pub places: Range<usize>,
}

impl<'p> Subject<'p> {
    pub fn binaries(&self) -> &'p [Binary] {
        &self.process.binaries[self.places.clone()]
    }

    pub fn missing_dependencies(&self) -> Vec<Problem> {
        let (mut problems, mut seen) = (Vec::new(), HashSet::new());
        for missing in &self.process.missing {
            if !self.places.contains(&missing.needed_by) || !seen.insert(&missing.name) {
                continue;
            }
            let (name, needer) = (missing.name.clone(), self.process.binaries[missing.needed_by].file_name());
            let summary = match &missing.obstacle {
                Some(why) => format!("unusable dependency: {name}, which {needer} needs: {why}"),
                None => format!("missing dependency: {name}, which {needer} needs"),
            };
            let finding = Finding { notes: missing.notes.clone(), ..Finding::new(summary) };
            problems.push(Problem { cause: Cause::MissingDependency, name, finding });
        }
        problems
    }

    pub fn missing_versions(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for version in self.binaries().iter().flat_map(|binary| &binary.linking.needed_versions) {
            let Some(place) = self.process.by_name.get(&version.library) else { continue };
            let library = &self.process.binaries[*place];
            let defined = &library.linking.defined_versions;
            // At this stage the loader only warns about a library that defines no versions at all.
            if !version.is_weak && !defined.is_empty() && !defined.contains(&version.name) {
                let finding =
                    Finding::new(format!("missing version: {} has no {}", library.path.display(), version.name))
                        .note("build against the oldest system that must load it");
                problems.push(Problem { cause: Cause::MissingVersion, name: version.name.clone(), finding });
            }
        }
        problems
    }

    pub fn unbound_symbols(&self, knows_hosts: bool) -> Vec<Problem> {
        // Looking for a twin demangles many names.
        const MOST_DIAGNOSED: usize = 50;
        let lacks_library = self.process.missing.iter().any(|missing| self.places.contains(&missing.needed_by));
        let (mut problems, mut undefined) = (Vec::new(), 0);
        for importer in self.binaries() {
            for import in importer.linking.imports.iter().filter(|import| import.is_used) {
                match bind(self.process, import) {
                    Binding::Unversioned(place) => problems.push(self.lost_versions(importer, import, place)),
                    Binding::Undefined if !import.is_weak => {
                        undefined += 1;
                        let mut problem = self.undefined(importer, import, undefined <= MOST_DIAGNOSED);
                        // The missing library most likely has it.
                        if lacks_library && problem.cause == Cause::UndefinedSymbol {
                            continue;
                        }
                        if !knows_hosts && undefined == 1 && problem.finding.notes.is_empty() {
                            let hint = "if the program that loads it defines this, name that with --host";
                            problem.finding.notes.push(hint.to_owned());
                        }
                        problems.push(problem);
                    }
                    _ => {}
                }
            }
        }
        problems
    }

    fn lost_versions(&self, importer: &Binary, import: &Import, place: usize) -> Problem {
        let version = import.version.as_ref().map(|version| version.name.clone()).unwrap_or_default();
        let library = self.process.binaries[place].path.display();
        let need = format!("{} needs {}, version {version}", importer.file_name(), demangle(&import.name));
        let finding = Finding::new(format!("missing version: {library} has no symbol versions, but {need}"))
            .note("link against the library that is loaded");
        Problem { cause: Cause::MissingVersion, name: version, finding }
    }

    fn undefined(&self, importer: &Binary, import: &Import, seeks_twin: bool) -> Problem {
        let name = import.name.clone();
        let mut summary = format!("undefined symbol: {}", demangle(&name));
        if let Some(version) = &import.version {
            summary += &format!(", version {}", version.name);
        }
        if !std::ptr::eq(importer, &self.binaries()[0]) {
            summary += &format!(", which {} needs", importer.file_name());
        }
        let mut finding = Finding::new(summary);
        for binary in &self.process.binaries {
            let path = binary.path.display();
            if let Some(definitions) = binary.linking.definitions.get(&name) {
                let versions: Vec<&str> = definitions.iter().filter_map(|it| it.version.as_deref()).collect();
                finding = finding.note(format!("{path} has it only in the version {}", versions.join(", ")));
            } else if seeks_twin
                && name.starts_with("_Z")
                && let Some(twin) = symbols::abi_twin(&name, binary.exports.iter())
            {
                let finding = finding
                    .note(format!("{path} has {}, which differs only in the C++ string ABI", demangle(twin)))
                    .note(format!("rebuild with -D_GLIBCXX_USE_CXX11_ABI={}", u8::from(symbols::has_new_abi(twin))));
                return Problem { cause: Cause::StringAbi, name, finding };
            }
        }
        Problem { cause: Cause::UndefinedSymbol, name, finding }
    }

    pub fn forbidden_to_dlopen(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for binary in self.binaries().iter().filter(|binary| binary.linking.forbids_dlopen) {
            let name = binary.file_name();
            let finding = Finding::new(format!("dlopen refuses {name}: it is linked with -z nodlopen"));
            problems.push(Problem { cause: Cause::Dlopen, name, finding });
        }
        problems
    }
}
