//! `xtask.toml`: SDKs, backends, libraries, targets, pools, options and marks.

mod collate;
mod console;
mod coverage;
mod options;
mod packaging;
mod pool;
mod profile;
mod release;

use std::path::PathBuf;

use xtask_base::{Diagnostic, Result, Span, Spanned, files};

pub use self::collate::CollateProfiles;
pub use self::console::{Console, PortKeys};
use self::coverage::CoverageKeys;
pub use self::options::{OptionType, OptionValue, ProjectOption};
use self::packaging::Packaging;
pub use self::pool::{Pool, Slots};
use self::profile::Profile;
pub use self::release::Platform;
use self::release::Release;
use crate::syntax::{
    Condition, Context, Fields, Kind, List, Map, Mention, NameSet, Named, Names, Needle, Node, PatternTemplate, Read,
    Template, Value, When, Words, check_names, check_variable_names, refuse_cycles, tables,
};

#[derive(Debug, Default)]
pub struct Manifest {
    pub suites: Option<List<Spanned<String>>>,
    /// The folder of known results.
    pub known: Option<Spanned<PathBuf>>,
    pub sdks: Named<Sdk>,
    pub backends: Named<Backend>,
    /// Whether any of them is a Python package.
    pub has_packages: bool,
    pub libraries: Named<Library>,
    pub targets: Named<Target>,
    pub pools: Named<Pool>,
    pub profiles: Named<Profile>,
    pub platforms: Named<Platform>,
    pub options: Named<ProjectOption>,
    pub marks: Marks,
    /// Text that no case's log may have.
    pub absent: List<Needle>,
    pub absent_matches: List<PatternTemplate>,
    pub collate: CollateProfiles,
    pub coverage: CoverageKeys,
    pub names: Names,
}

/// Something that somebody else built.
#[derive(Debug)]
pub struct Sdk {
    pub name: Spanned<String>,
    pub env: Option<String>,
    pub search: List<Template>,
    pub python: Option<String>,
    pub contains: List<String>,
    pub pip: List<Template>,
}

/// One CMake build tree, or one Python package.
#[derive(Debug)]
pub struct Backend {
    pub name: Spanned<String>,
    pub source: Spanned<PathBuf>,
    pub defines: Map<Define>,
    pub cmake_targets: List<Spanned<String>>,
    pub depends: List<Spanned<String>>,
    pub requires: Option<Condition>,
    pub plugin: Option<Spanned<String>>,
    /// A configure preset of the source's CMakePresets.json.
    pub preset: Option<String>,
    pub packaging: Option<Packaging>,
    pub release: Release,
    pub mentions: Vec<Mention>,
}

impl Backend {
    /// For a Python package, its SDK.
    pub fn install_into(&self) -> Option<&str> {
        self.packaging.as_ref().map(|packaging| packaging.install_into.as_str())
    }
}

/// A CMake cache value: booleans are `ON` and `OFF`, and a list is joined by `;`.
#[derive(Debug)]
pub struct Define(pub List<Template>);

#[derive(Debug)]
pub struct Library {
    pub key: Spanned<String>,
    /// The file's name, less `lib` and the extension.
    pub name: String,
    pub env: Option<String>,
    pub search: List<Template>,
    pub python: Option<String>,
    pub mentions: Vec<Mention>,
}

/// Somewhere that a test can run.
#[derive(Debug)]
pub struct Target {
    pub name: Spanned<String>,
    pub kind: String,
    pub backend: Option<Spanned<String>>,
    pub plugin: Option<Spanned<String>>,
    pub requires: Option<Condition>,
    pub hardware: bool,
    pub marks: List<String>,
    pub vars: Map<Template>,
    pub env: Map<Template>,
    pub launcher: Option<When<Words>>,
    pub crash_matches: List<PatternTemplate>,
    pub pool: Option<Spanned<String>>,
    /// What its backends are built for, unless that is the run's own platform.
    pub platform: Option<Spanned<String>>,
    /// An earlier release, which takes the place of its backend's build.
    pub bundle: Option<Spanned<PathBuf>>,
    /// Globs of further files for its device.
    pub push: List<Template>,
    pub mentions: Vec<Mention>,
    /// The libraries that its conditions ask about.
    pub judged_libraries: Vec<String>,
}

impl Target {
    pub fn backend_name(&self) -> Option<&str> {
        self.backend.as_ref().map(|backend| backend.as_str())
    }

    pub fn is(&self, name_or_kind: &str) -> bool {
        self.name.as_str() == name_or_kind || self.kind == name_or_kind
    }
}

pub const HARDWARE: &str = "hardware";
pub const FULL_ONLY: &str = "full_only";
pub const EXTENDED: &str = "extended";

#[derive(Debug, Default)]
pub struct Marks {
    /// Each built-in mark, and the project's own names for it.
    pub aliases: Vec<(&'static str, List<String>)>,
    pub hardware_present: Option<Condition>,
}

impl Manifest {
    /// Returns the manifest and its warnings.
    pub fn parse(file: &Span) -> Result<(Manifest, Vec<Diagnostic>)> {
        let document = Node::from_toml(file)?;
        check_version(&document)?;
        let names = collect_names(&document)?;
        let mut context = Context::new(&names);
        let mut fields = Fields::of(&document, &mut context)?;
        fields.allow(&["version", "suites", "known", "marks", "expect", "collate", "coverage"]);
        fields.allow(&["sdk", "backend", "library", "target", "pool", "platform", "profile", "option"]);
        // A misspelt table is the cause of any unknown name, so it is reported first.
        fields.finish()?;
        let (absent, absent_matches) = match document.get("expect") {
            Some(expect) => read_global_expect(expect, fields.context)?,
            None => Default::default(),
        };
        let mut manifest = Manifest {
            suites: fields.optional("suites")?,
            known: fields.optional("known")?.map(resolved),
            sdks: Named::read(&document, "sdk", fields.context, read_sdk)?,
            backends: Named::read(&document, "backend", fields.context, read_backend)?,
            has_packages: false,
            libraries: Named::read(&document, "library", fields.context, read_library)?,
            targets: Named::read(&document, "target", fields.context, read_target)?,
            pools: Named::read(&document, "pool", fields.context, Pool::read)?,
            platforms: Named::read(&document, "platform", fields.context, Platform::read)?,
            profiles: Named::read(&document, "profile", fields.context, Profile::read)?,
            options: Named::read(&document, "option", fields.context, ProjectOption::read)?,
            marks: fields.or_default("marks")?,
            absent,
            absent_matches,
            collate: fields.or_default("collate")?,
            coverage: fields.or_default("coverage")?,
            names: names.clone(),
        };
        manifest.has_packages = manifest.backends.iter().any(|backend| backend.packaging.is_some());
        manifest.refuse_dependency_cycles()?;
        for target in manifest.targets.iter() {
            manifest.check_machine_of(target)?;
        }
        Ok((manifest, context.warnings))
    }

    /// The backends that a placeholder names outright, or through a library's `search`.
    pub fn backends_behind<'m>(&'m self, kind: Kind, name: &'m str) -> Vec<&'m str> {
        match (kind, name.split_once(':'), self.libraries.get(name)) {
            (Kind::Build, ..) => vec![name],
            (Kind::Lib | Kind::Exe | Kind::Image, Some((backend, _)), _) => vec![backend],
            (Kind::Lib, None, Some(library)) => {
                let built = library.mentions.iter().filter(|mention| mention.placeholder.kind == Kind::Build);
                built.map(|mention| mention.placeholder.name.as_str()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A target's pool, if that reaches its devices through `connect`.
    pub fn remote_pool(&self, target: &Target) -> Option<&Pool> {
        self.pools.get(target.pool.as_ref()?).filter(|pool| pool.connect.is_some())
    }

    /// A target's pool, if its cases run on that pool's devices and not here.
    pub fn pool_of_boards(&self, target: &Target) -> Option<&Pool> {
        self.pools.get(target.pool.as_ref()?).filter(|pool| pool.runs_cases())
    }

    fn check_machine_of(&self, target: &Target) -> Result<()> {
        if let Some(name) = &target.platform {
            self.platforms.find("platform", name).map_err(|error| error.at(&name.span))?;
        }
        match target.push.all().next() {
            Some(glob) if self.remote_pool(target).is_none() => {
                let error = glob.span.error(format!("the target `{}` has no device to `push` to", target.name));
                Err(error.help("give it a `pool` that has `connect`"))
            }
            _ => Ok(()),
        }
    }

    fn refuse_dependency_cycles(&self) -> Result<()> {
        let names = self.backends.iter().map(|backend| backend.name.as_str());
        refuse_cycles("backends depend on each other", names, |name| {
            let Some(backend) = self.backends.get(name) else { return Vec::new() };
            let listed = backend.depends.all().map(|name| (name.as_str(), name.span.clone()));
            let mentioned = backend.mentions.iter().flat_map(|mention| {
                let behind = self.backends_behind(mention.placeholder.kind, &mention.placeholder.name);
                behind.into_iter().filter(|other| *other != name).map(|other| (other, mention.span.clone()))
            });
            listed.chain(mentioned).collect()
        })
    }
}

/// A file of a later format may have keys that this release does not know, so this comes first.
pub fn check_version(document: &Node) -> Result<()> {
    match document.get("version") {
        None | Some(Node { value: Value::Integer(1), .. }) => Ok(()),
        Some(node) => Err(node.expected("format version 1").help("a later version needs a later backend-xtask")),
    }
}

fn collect_names(document: &Node) -> Result<Names> {
    let keys = |table: &str| -> Result<NameSet> {
        Ok(tables(document, table)?.into_iter().map(|(name, _)| name.value).collect())
    };
    let mut names = Names {
        sdks: keys("sdk")?,
        backends: keys("backend")?,
        libraries: keys("library")?,
        targets: keys("target")?,
        vars: NameSet::new(),
        pools: keys("pool")?,
        options: keys("option")?,
    };
    for (_, target) in tables(document, "target")? {
        names.targets.extend(target.get("kind").map(Node::scalar).transpose()?);
        let vars = target.get("vars").map(Node::entries).transpose()?.unwrap_or_default();
        names.vars.extend(vars.iter().map(|(key, _)| key.value.clone()));
    }
    Ok(names)
}

/// Takes the mentions of a table that no case is involved in, which may name only `more` and the project's basics.
pub fn project_mentions(context: &mut Context<'_>, more: &[Kind]) -> Result<Vec<Mention>> {
    let mentions = context.take_mentions();
    let allowed = [&[Kind::Root, Kind::Here, Kind::Env, Kind::Option, Kind::Datasets], more].concat();
    if let Some(Mention { placeholder, span, .. }) = mentions.iter().find(|it| !allowed.contains(&it.placeholder.kind))
    {
        return Err(span.find(&placeholder.to_string()).error(format!("`{placeholder}` has no value in this table")));
    }
    let conditions = std::mem::take(&mut context.conditions);
    match conditions.iter().flat_map(Condition::atoms).find(|atom| atom.predicate.is_about_case()) {
        Some(atom) => Err(atom.span.error("this condition is about a case, and no case is involved here")),
        None => Ok(mentions),
    }
}

fn resolved(path: Spanned<String>) -> Spanned<PathBuf> {
    Spanned { value: files::resolve(path.span.folder(), &path.value), span: path.span }
}

fn read_sdk(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Sdk> {
    let sdk = Sdk {
        name,
        env: fields.optional("env")?,
        search: fields.or_default("search")?,
        python: fields.optional("python")?,
        contains: fields.or_default("contains")?,
        pip: fields.or_default("pip")?,
    };
    project_mentions(fields.context, &[])?;
    Ok(sdk)
}

fn read_backend(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Backend> {
    let source: Option<Spanned<String>> = fields.optional("source")?;
    let (defines, cmake_targets) = (fields.or_default("defines")?, fields.or_default("cmake_targets")?);
    let (depends, requires): (List<_>, _) = (fields.or_default("depends")?, fields.optional("requires")?);
    let (plugin, preset, release) =
        (fields.optional("plugin")?, fields.optional("preset")?, Release::from_fields(fields)?);
    let packaging = Packaging::from_fields(fields)?;
    fields.finish()?;
    check_names("backend", depends.all(), &fields.context.names.backends)?;
    let source = resolved(fields.require("source", source)?);
    let usable = [Kind::Sdk, Kind::Python, Kind::Build, Kind::Lib, Kind::Exe, Kind::Image];
    let mentions = project_mentions(fields.context, &usable)?;
    Ok(Backend {
        name,
        source,
        defines,
        cmake_targets,
        depends,
        requires,
        plugin,
        preset,
        packaging,
        release,
        mentions,
    })
}

impl Read for Define {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let Value::Bool(flag) = node.value else { return List::read(node, context).map(Define) };
        Ok(Define(List(vec![When::always(Template::parse(if flag { "ON" } else { "OFF" }, &node.span)?)])))
    }
}

fn read_library(key: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Library> {
    Ok(Library {
        name: fields.optional("name")?.unwrap_or_else(|| key.value.clone()),
        key,
        env: fields.optional("env")?,
        search: fields.or_default("search")?,
        python: fields.optional("python")?,
        mentions: project_mentions(fields.context, &[Kind::Sdk, Kind::Build])?,
    })
}

fn read_target(name: Spanned<String>, fields: &mut Fields<'_, '_>) -> Result<Target> {
    fields.context.judged_libraries.clear();
    let vars = fields.or_default("vars")?;
    if let Some(mention) = first_of_kinds(&fields.context.mentions, [Kind::Var, Kind::Launcher]) {
        return Err(mention.span.error(format!("a variable cannot be made from `{}`", mention.placeholder)));
    }
    let target = Target {
        kind: fields.optional("kind")?.unwrap_or_else(|| name.value.clone()),
        name,
        backend: fields.optional("backend")?,
        plugin: fields.optional("plugin")?,
        requires: fields.optional("requires")?,
        hardware: fields.or_default("hardware")?,
        marks: fields.or_default("marks")?,
        vars,
        launcher: fields.optional("launcher")?,
        crash_matches: fields.or_default("crash_matches")?,
        env: fields.or_default("env")?,
        pool: fields.optional("pool")?,
        platform: fields.optional("platform")?,
        bundle: fields.optional("bundle")?.map(resolved),
        push: fields.or_default("push")?,
        mentions: fields.context.take_mentions(),
        judged_libraries: std::mem::take(&mut fields.context.judged_libraries),
    };
    if let Some(mention) = first_of_kinds(&target.mentions, [Kind::Fixture, Kind::Launcher]) {
        return Err(mention.span.error(format!("`{}` has no value in a target", mention.placeholder)));
    }
    if let (Some(bundle), None) = (&target.bundle, &target.backend) {
        return Err(bundle.span.error("this bundle takes the place of no backend").help("give the target a `backend`"));
    }
    check_variable_names(&target.env)?;
    check_names("backend", &target.backend, &fields.context.names.backends)?;
    check_names("pool", &target.pool, &fields.context.names.pools)?;
    fields.context.conditions.clear();
    Ok(target)
}

fn first_of_kinds(mentions: &[Mention], kinds: [Kind; 2]) -> Option<&Mention> {
    mentions.iter().find(|mention| kinds.contains(&mention.placeholder.kind))
}

impl Read for Marks {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let aliases = [HARDWARE, FULL_ONLY, EXTENDED].into_iter().map(|mark| Ok((mark, fields.or_default(mark)?)));
        let marks =
            Marks { aliases: aliases.collect::<Result<_>>()?, hardware_present: fields.optional("hardware_present")? };
        fields.finish()?;
        Ok(marks)
    }
}

fn read_global_expect(node: &Node, context: &mut Context<'_>) -> Result<(List<Needle>, List<PatternTemplate>)> {
    let mut fields = Fields::of(node, context)?;
    let absent = (fields.or_default("absent")?, fields.or_default("absent_matches")?);
    fields.finish()?;
    context.conditions.clear();
    project_mentions(context, &[])?;
    Ok(absent)
}
