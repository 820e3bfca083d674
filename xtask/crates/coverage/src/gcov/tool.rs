//! Finds the gcov that belongs to a compiler, and has it count an object's lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::files::{self, TempFolder};
use xtask_base::{Environment, Error, IoContext, Result, split_words};
use xtask_process::{Helper, end_of_output, output_of};

use super::{Counts, Notes};

const TIMEOUT: Duration = Duration::from_secs(60);

/// By file and line: how often it ran.
pub type LineCounts = BTreeMap<PathBuf, BTreeMap<u32, u64>>;

pub struct Gcov {
    /// A build may mix compilers, so each is tried in turn.
    commands: Vec<(PathBuf, Vec<String>)>,
}

impl Gcov {
    /// `GCOV` names another, as it does for gcovr.
    pub fn of(compilers: &[PathBuf], environment: &Environment) -> Result<Gcov> {
        let mut lines = Vec::new();
        match environment.get("GCOV") {
            Some(given) => lines.push(split_words(given)?),
            None => lines.extend(compilers.iter().flat_map(|compiler| commands_for(compiler, environment))),
        }
        let mut commands = Vec::new();
        for words in &lines {
            if let Some((name, arguments)) = words.split_first()
                && let Some(program) = environment.which(name)
                && commands.iter().all(|(known, _)| *known != program)
            {
                commands.push((program, arguments.to_owned()));
            }
        }
        if commands.is_empty() {
            let wanted = lines.first().map_or("gcov".to_owned(), |words| words.join(" "));
            let error = Error::missing(format!("--coverage needs `{wanted}`, which is not installed"));
            return Err(error.help("install it, or name the compiler's gcov, as in GCOV='llvm-cov-19 gcov'"));
        }
        Ok(Gcov { commands })
    }

    /// Without `counts`, no process has loaded the object.
    pub fn lines(&self, path: &Path, notes: &Notes, counts: Option<&Counts>, scratch: &Path) -> Result<LineCounts> {
        let folder = TempFolder::new_in(scratch, "gcov-")?;
        let (link, data) = (folder.path().join("object.gcno"), folder.path().join("object.gcda"));
        files::symlink(path, &link).cannot("write", &link)?;
        if let Some(counts) = counts {
            std::fs::write(&data, counts.to_bytes()).cannot("write", &data)?;
        }
        let mut failures = Vec::new();
        for (program, arguments) in &self.commands {
            let arguments = [&arguments[..], &["--stdout".to_owned(), files::path_text(&link)]].concat();
            let output = output_of(program, &arguments, &notes.folder).map_err(Error::missing)?;
            let (listing, complaints) =
                (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            // One of another version may succeed, and list nothing.
            if output.status.success() && listing.contains(":Source:") {
                return Ok(parse(&listing, &notes.folder));
            }
            failures.push(format!("{}: {}", program.display(), end_of_output(&complaints)));
        }
        let error = Error::missing(format!("gcov cannot read {}\n{}", path.display(), failures.join("\n")));
        Err(error.help("set GCOV to the gcov of the compiler's version, as in GCOV='llvm-cov-19 gcov'"))
    }
}

/// Beside the compiler, with its prefix and version: `arm-linux-gcc-12` has `arm-linux-gcov-12`.
fn commands_for(compiler: &Path, environment: &Environment) -> Vec<Vec<String>> {
    let version = Helper::new(compiler, environment, &environment.cwd).args(["--version"]).capture_stdout(TIMEOUT);
    let is_clang = version.is_ok_and(|text| text.contains("clang"));
    let (compilers, tool) = if is_clang { (["clang++", "clang"], "llvm-cov") } else { (["g++", "gcc"], "gcov") };
    let mut programs = Vec::new();
    for path in [compiler.to_owned()].into_iter().chain(compiler.canonicalize()) {
        let name = files::name_of(&path);
        if let Some((prefix, suffix)) = compilers.iter().find_map(|it| name.rsplit_once(it)) {
            let own = format!("{prefix}{tool}{suffix}");
            // A compiler cache's folder of links has only compilers.
            programs.extend([files::path_text(&path.with_file_name(&own)), own]);
            programs.push(files::path_text(&path.with_file_name(tool)));
        }
    }
    programs.push(tool.to_owned());
    programs
        .into_iter()
        .map(|program| if is_clang { vec![program, "gcov".to_owned()] } else { vec![program] })
        .collect()
}

/// Each line is `count:number:text`. GCC repeats a template's lines for each instance, after their sum.
fn parse(listing: &str, folder: &Path) -> LineCounts {
    let (mut counts, mut file) = (LineCounts::new(), None);
    for line in listing.lines() {
        let mut parts = line.splitn(3, ':');
        let (Some(count), Some(number), Some(text)) = (parts.next(), parts.next(), parts.next()) else { continue };
        let Ok(number) = number.trim().parse::<u32>() else { continue };
        if number == 0 {
            if let Some(name) = text.strip_prefix("Source:") {
                file = Some(counts.entry(files::resolve(folder, name)).or_default());
            }
            continue;
        }
        let count = match count.trim().trim_end_matches('*') {
            "#####" | "=====" => Ok(0),
            digits => digits.parse(),
        };
        if let (Some(lines), Ok(count)) = (&mut file, count) {
            lines.entry(number).or_insert(count);
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_templates_instances_do_not_replace_their_sum() {
        let listing = "  -:  0:Source:../a.h\n  -:  1:// 5: 6:\n 3*:  2:T f() {\n#####:  3:}\n------\n_Z1fIiE:\n  1:  2:T f() {\n";
        let counts = parse(listing, Path::new("/src/build"));
        assert_eq!(counts[Path::new("/src/a.h")], BTreeMap::from([(2, 3), (3, 0)]));
    }
}
