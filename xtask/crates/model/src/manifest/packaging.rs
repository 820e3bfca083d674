//! The keys of a `[backend]` that is a Python package.

use xtask_base::{Result, Spanned};

use crate::syntax::{Fields, Kind, List, Placeholder};

/// Keys that the package's own build backend has the last word on.
const FOREIGN_KEYS: [&str; 4] = ["preset", "version", "license", "extra_files"];

#[derive(Debug)]
pub struct Packaging {
    /// The SDK whose interpreter builds and imports it.
    pub install_into: Spanned<String>,
    /// Globs from the root, for what its build does not need.
    pub exclude: List<Spanned<String>>,
    /// The modules that `dist` imports with only the wheel's requirements. Default: its outermost public ones.
    pub imports: Option<List<Spanned<String>>>,
}

impl Packaging {
    pub fn from_fields(fields: &mut Fields<'_, '_>) -> Result<Option<Packaging>> {
        let install_into: Option<Spanned<String>> = fields.optional("install_into")?;
        let exclude: List<Spanned<String>> = fields.or_default("exclude")?;
        let imports: Option<List<Spanned<String>>> = fields.optional("imports")?;
        let Some(install_into) = install_into else {
            for (key, list) in [("imports", &imports.unwrap_or_default()), ("exclude", &exclude)] {
                if let Some(item) = list.all().next() {
                    return Err(item.span.error(format!("`{key}` is for a Python package")).help("set `install_into`"));
                }
            }
            return Ok(None);
        };
        for key in FOREIGN_KEYS {
            if let Some(node) = fields.node(key) {
                let error = node.span.error(format!("a Python package has no `{key}` here"));
                return Err(error.help("its own build backend decides that; set it in pyproject.toml"));
            }
        }
        // Without the SDK, the backend is skipped like any other that names one.
        fields.context.mention(Placeholder::new(Kind::Python, install_into.as_str()), install_into.span.clone())?;
        Ok(Some(Packaging { install_into, exclude, imports }))
    }
}
