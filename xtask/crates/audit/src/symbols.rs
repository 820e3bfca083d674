//! C++ names, and the two string ABIs of libstdc++.

use cpp_demangle::{DemangleOptions, Symbol};

pub fn demangle(name: &str) -> String {
    demangle_with(name, DemangleOptions::new())
}

fn demangle_with(name: &str, options: DemangleOptions) -> String {
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

pub fn has_new_abi(name: &str) -> bool {
    name.contains("7__cxx11") || name.contains("B5cxx11")
}

/// Whether strings are those of `_GLIBCXX_USE_CXX11_ABI=1`, if any symbol has one.
pub fn string_abi<'s>(mut names: impl Iterator<Item = &'s String> + Clone) -> Option<bool> {
    if names.clone().any(|name| has_new_abi(name)) {
        return Some(true);
    }
    // `Ss` is the old string, but may also be part of a name.
    let is_old = |name: &str| ["std::string", "std::basic_string<char"].iter().any(|old| demangle(name).contains(old));
    names.any(|name| name.contains("Ss") && is_old(name)).then_some(false)
}

fn without_abi(name: &str) -> String {
    let plain = demangle(name).replace("[abi:cxx11]", "").replace("__cxx11::", "").replace(' ', "");
    plain.replace("std::basic_string<char,std::char_traits<char>,std::allocator<char>>", "std::string")
}

/// The export that `wanted` would be under the other ABI.
pub fn abi_twin<'s>(wanted: &str, exports: impl Iterator<Item = &'s String>) -> Option<&'s String> {
    // Demangling every export of a framework would take seconds.
    let name = demangle_with(wanted, DemangleOptions::new().no_params().no_return_type());
    let mut words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.retain(|word| wanted.contains(word) && !word.contains("cxx11"));
    words.retain(|word| !["basic_string", "char_traits", "allocator", "char", "string"].contains(word));
    let plain = without_abi(wanted);
    let of_other_abi = exports.filter(|export| has_new_abi(export) != has_new_abi(wanted));
    of_other_abi.filter(|export| words.iter().all(|word| export.contains(word))).find(|it| without_abi(it) == plain)
}
