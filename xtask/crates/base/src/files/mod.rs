//! Files and folders: naming, walking, hashing, locking, writing and removing them.

mod access;
mod globs;
mod hash;
mod lock;
mod masked;
mod names;
mod read;
mod remove;
mod stat;
mod walk;
mod write;

pub use self::access::{is_executable, make_executable, map_file, symlink};
pub use self::globs::{files_of_input, glob, glob_with_hidden, is_glob};
pub use self::hash::{Hashes, hash_of_regular, sha256, short_hash};
pub use self::lock::{Lock, open_shared_lock};
pub use self::masked::{copy_masked, mask_file, mask_folder, masked_copy};
pub use self::names::{
    brief_name, escaped_name, is_generated_name, name_of, path_text, resolve, safe_name, stays_inside,
};
pub use self::read::{BOM, entries, read_text, without_bom};
pub use self::remove::{TempFolder, remove};
pub use self::stat::{Stat, is_same_file};
pub use self::walk::{DirEntry, Walk, is_generated_folder};
pub use self::write::{
    append, create_dir, create_ignored_dir, create_parent, is_own_dir, mark_as_own, replace, write_atomically,
    write_if_changed,
};
