//! How a backend is released, and the platforms that it can be built for.

use xtask_audit::version_numbers;
use xtask_base::{Result, Spanned};

use super::{Define, project_mentions};
use crate::syntax::{ARCHITECTURES, Fields, Kind, List, Map, Mention, Template, Words};

/// The keys of a `[backend]` that only `dist` reads.
#[derive(Debug)]
pub struct Release {
    pub version: Option<Spanned<String>>,
    /// Names or globs.
    pub exports: List<String>,
    pub strict_exports: bool,
    /// Whether code for the builder's own processor may be released.
    pub allow_native: bool,
    pub max_glibc: Option<Spanned<String>>,
    pub allowed_dependencies: Option<List<String>>,
    /// What is loaded before the plugin.
    pub hosts: List<Template>,
    pub license: Option<Spanned<String>>,
    pub extra_files: List<Spanned<String>>,
}

impl Release {
    pub fn from_fields(fields: &mut Fields<'_, '_>) -> Result<Release> {
        let release = Release {
            version: fields.optional("version")?,
            exports: fields.or_default("exports")?,
            strict_exports: fields.or_default("strict_exports")?,
            allow_native: fields.or_default("allow_native")?,
            max_glibc: fields.optional("max_glibc")?,
            allowed_dependencies: fields.optional("allowed_dependencies")?,
            hosts: fields.or_default("hosts")?,
            license: fields.optional("license")?,
            extra_files: fields.or_default("extra_files")?,
        };
        match release.max_glibc.as_ref().filter(|version| version_numbers(version).is_none()) {
            Some(version) => Err(version.span.error("write a version such as \"2.28\"")),
            None => Ok(release),
        }
    }
}

/// Another machine to build for, and to run tests as.
#[derive(Debug)]
pub struct Platform {
    pub name: Spanned<String>,
    pub toolchain: Option<Template>,
    /// For every backend, before its own.
    pub defines: Map<Define>,
    pub launcher: Option<Words>,
    /// What `arch(…)` is true for.
    pub arch: String,
    /// Whether that is this machine's only because neither the key nor the name gives one.
    pub is_arch_assumed: bool,
    /// Those of `toolchain` and `defines`, without which nothing can be built.
    pub mentions: Vec<Mention>,
}

impl Platform {
    pub fn read(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Platform> {
        let named = name.split('-').find(|part| ARCHITECTURES.contains(part));
        let arch: Option<String> = fields.optional("arch")?.or(named.map(str::to_owned));
        let platform = Platform {
            toolchain: fields.optional("toolchain")?,
            defines: fields.or_default("defines")?,
            mentions: project_mentions(fields.context, &[Kind::Sdk])?,
            launcher: fields.optional("launcher")?,
            is_arch_assumed: arch.is_none(),
            arch: arch.unwrap_or_else(|| std::env::consts::ARCH.to_owned()),
            name,
        };
        project_mentions(fields.context, &[Kind::Sdk, Kind::Program, Kind::Arguments])?;
        Ok(platform)
    }
}
