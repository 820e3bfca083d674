//! The wheel format: a zip archive with a `.dist-info` folder, whose `RECORD` lists every file.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};
use xtask_base::files::{self, Walk};
use xtask_base::{Error, Exit, IoContext, Result};

use crate::release::Packer;
use crate::release::staging::TOOL_TIMEOUT;

pub const RECORD_NAME: &str = "RECORD";
const WRITE_ZIP: &str = include_str!("write_zip.py");
/// The first and the last second that a zip archive can hold.
const ZIP_SECONDS: (u64, u64) = (315_532_800, 4_354_819_198);
/// More than deflate can reach, unless members overlap.
const LARGEST_RATIO: u64 = 1100;

pub fn is_wheel(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"PK"
}

/// What its debug files' names begin with: its own name, with our `platform` in the place of its last tag.
pub fn stem(file_name: &str, platform: &str) -> String {
    format!("{}-{platform}", file_name.rsplit_once('-').map_or(file_name, |(start, _)| start))
}

pub fn zip_date(seconds: u64) -> String {
    seconds.clamp(ZIP_SECONDS.0, ZIP_SECONDS.1).to_string()
}

pub fn unpack(wheel: File, folder: &Path) -> io::Result<()> {
    let mut room = wheel.metadata()?.len().saturating_mul(LARGEST_RATIO);
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(wheel, &mut buffer).map_err(io::Error::other)?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry().map_err(io::Error::other)? {
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        if !files::stays_inside(name.as_ref()) {
            return Err(io::Error::other(format!("{name} would lie outside it")));
        }
        if entry.is_dir() {
            continue;
        }
        let size = entry.uncompressed_size_hint();
        room = room.checked_sub(size).ok_or_else(|| io::Error::other("its members overlap"))?;
        let member = archive.get_entry(entry.wayfinder()).map_err(io::Error::other)?;
        let contents: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::STORE => Box::new(member.reader()),
            _ => Box::new(flate2::read::DeflateDecoder::new(member.reader())),
        };
        let path = folder.join(&name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let copied = File::create_new(&path)
            .and_then(|mut file| io::copy(&mut member.verifying_reader(contents.take(size + 1)), &mut file));
        copied.map_err(|error| io::Error::other(format!("{name}: {error}")))?;
        if entry.mode().value() & 0o100 != 0 {
            files::make_executable(&path)?;
        }
    }
    Ok(())
}

/// Writes the `RECORD` anew, and then the archive.
pub fn pack(packer: &Packer<'_>, folder: &Path, archive: &Path) -> Result<()> {
    let python = packer.helper(&packer.locator.python_of(packer.sdk())?).args(["-I", "-B", "-c", WRITE_ZIP]);
    files::write_atomically(&dist_info(folder)?.join(RECORD_NAME), record_of(folder)?)?;
    files::create_parent(archive)?;
    let ran = python.args([folder, archive]).args([zip_date(packer.revision.seconds)]).capture(TOOL_TIMEOUT)?;
    if ran.succeeded() { Ok(()) } else { Err(ran.failure(Exit::Build, &format!("cannot write {}", archive.display()))) }
}

pub fn dist_info(folder: &Path) -> Result<PathBuf> {
    xtask_prepare::only_entry(folder, "dist-info")
}

/// The `RECORD` that the files in `folder` call for.
pub fn record_of(folder: &Path) -> Result<String> {
    let (own, mut record) = (dist_info(folder)?.join(RECORD_NAME), String::new());
    let field = |path: &Path| {
        let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        if name.contains([',', '"', '\n', '\r']) {
            format!("\"{}\"", name.replace('"', "\"\""))
        } else {
            name.into_owned()
        }
    };
    for entry in Walk::new(folder).files().filter(|entry| entry.path() != own) {
        let (size, hash) = files::sha256(entry.path())?;
        record += &format!("{},sha256={},{size}\n", field(entry.path()), base64_of_hex(&hash));
    }
    Ok(record + &field(&own) + ",,\n")
}

/// For URLs, and without padding.
fn base64_of_hex(hex: &str) -> String {
    let bytes = (0..hex.len()).step_by(2).filter_map(|at| u8::from_str_radix(&hex[at..at + 2], 16).ok());
    BASE64_URL_SAFE_NO_PAD.encode(Vec::from_iter(bytes))
}

/// The `Version` of its metadata.
pub fn version(folder: &Path) -> Result<String> {
    let path = dist_info(folder)?.join("METADATA");
    let metadata = std::fs::read_to_string(&path).cannot("read", &path)?;
    let version = metadata.lines().find_map(|line| line.strip_prefix("Version:"));
    Ok(version.ok_or_else(|| Error::new(Exit::Build, format!("{} has no version", path.display())))?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hash_is_spelt_as_pip_spells_it() {
        let of_nothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        assert_eq!(super::base64_of_hex(of_nothing), "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU");
    }
}
