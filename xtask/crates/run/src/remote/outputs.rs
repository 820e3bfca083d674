//! Puts what a device sends back in the place of a folder or a file of this machine.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tar::EntryType;
use xtask_base::files;

use super::Failure;
use super::link::{Incoming, Link};
use super::needs::mode_of_copy;

/// Reads the answer to one `xt_return`. A refusal says why `path` has not come back whole.
pub fn receive(path: &Path, is_folder: bool, link: &mut Link) -> Result<(), Failure> {
    let prefix = link.about.prefix.clone();
    let mut incoming = Incoming::new(link);
    let written = match files::remove(path) {
        Err(error) => Err(io::Error::other(error.message)),
        Ok(()) if is_folder => unpack(&mut incoming, path, &prefix),
        Ok(()) => File::create(path).and_then(|mut file| io::copy(&mut incoming, &mut file)).map(drop),
    };
    let failed = format!("{} could not be brought back", path.display());
    match (incoming.finish()?.as_str(), written) {
        ("absent", _) => files::remove(path).map_err(|error| Failure::Refused(error.message)),
        ("done 0", Ok(())) => Ok(()),
        ("done 0", Err(error)) => Err(Failure::Refused(format!("{failed}: {error}"))),
        _ => Err(Failure::Refused(link.with_complaints(failed))),
    }
}

/// Nothing is written outside `folder`. Links are made last, so that no file is written through one.
fn unpack(archive: &mut dyn Read, folder: &Path, prefix: &str) -> io::Result<()> {
    let inside = |name: &Path| {
        let outside = || io::Error::other(format!("{} is outside it", name.display()));
        files::stays_inside(name).then(|| files::resolve(folder, name)).ok_or_else(outside)
    };
    fs::create_dir_all(folder)?;
    let mut links: Vec<(PathBuf, PathBuf)> = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if name == Path::new(".") {
            continue;
        }
        let (path, target) = (inside(&name)?, entry.link_name()?.unwrap_or_default().into_owned());
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        match kind {
            EntryType::Directory => {
                DirBuilder::new().recursive(true).mode(mode_of_copy(entry.header().mode()? | 0o100)).create(&path)?;
            }
            EntryType::Regular => {
                let mode = mode_of_copy(entry.header().mode()?);
                let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(&path)?;
                io::copy(&mut entry, &mut file)?;
            }
            EntryType::Link => drop(fs::copy(inside(&target)?, &path)?),
            EntryType::Symlink => match target.strip_prefix(prefix) {
                Ok(original) => links.push((Path::new("/").join(original), path)),
                Err(_) if target.is_relative() => links.push((target, path)),
                // Here it would lead to this machine's file of that name.
                Err(_) => {}
            },
            _ => {}
        }
    }
    for (target, path) in links {
        files::symlink(&target, &path)?;
    }
    Ok(())
}
