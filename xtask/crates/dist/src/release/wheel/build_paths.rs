//! Finds the paths by which a wheel reaches back into its build. They work only on the builder's machine.

use std::fs::File;
use std::path::Path;

use xtask_base::{Area, Finding, IoContext, Result, files};

use crate::release::Packer;
use crate::release::staging::Staging;

/// Other mentions, such as a source's name in an assertion or a record of the flags, do no harm.
pub fn check(packer: &Packer<'_>, staging: &Staging) -> Result<Vec<Finding>> {
    let builds = packer.project.work.path(Area::Backends);
    let start = builds.as_os_str().as_encoded_bytes();
    let mut findings = Vec::new();
    for file in staging.entries().filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()) {
        let Some(contents) = files::map_file(&File::open(&file).cannot("read", &file)?) else { continue };
        let is_python = file.extension().is_some_and(|extension| extension == "py");
        for place in memchr::memmem::find_iter(&contents, start) {
            let rest = contents[place + start.len()..].iter().take_while(|byte| !b"\0\n\r\"'".contains(byte));
            let named = String::from_utf8_lossy(&[start, &Vec::from_iter(rest.copied())].concat()).into_owned();
            let is_python_string = is_python && matches!(contents[..place].last(), Some(b'"' | b'\''));
            let is_library = named.ends_with(".so") || named.contains(".so.");
            if (is_python_string || is_library) && Path::new(&named).exists() {
                let finding = staging.about(&file, format!("it names {named}, which its users do not have"));
                let note = "put what it needs into the wheel, and find that from the package's folder";
                findings.push(finding.note(note));
                break;
            }
        }
    }
    Ok(findings)
}
