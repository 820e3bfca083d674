//! Unpacks the `bundle` of each target that is about to be used.

use std::cell::RefCell;

use xtask_base::{Error, Result};
use xtask_dist::{Bundle, native_platform};
use xtask_model::{Facts, Target};
use xtask_prepare::{Builds, Locator};

/// The unpacked files last as long as this does.
#[derive(Default)]
pub struct Releases(RefCell<Vec<Bundle>>);

impl Releases {
    /// Does nothing for a target without a `bundle`, or the second time.
    pub fn open(&self, target: Option<&Target>, locator: &Locator<'_>) -> Result<()> {
        let Some(target @ Target { bundle: Some(path), .. }) = target else { return Ok(()) };
        let locator = locator.on(target.platform.as_ref().map(|name| name.as_str()));
        if locator.for_release(&target.name).is_some() {
            return Ok(());
        }
        if !path.is_file() {
            let message = format!("the bundle of the target `{}` is missing: {}", target.name, path.display());
            return Err(Error::missing(message)
                .at(&path.span)
                .help("put the release there, or give the target a `requires`"));
        }
        // What lies in the work folder travels to a device.
        let bundle = Bundle::open_in_work(path, &locator.host.project.work).map_err(|error| error.at(&path.span))?;
        let (name, platform) = (bundle.manifest.backend(), &bundle.manifest.platform);
        let backend = target.backend_name().unwrap_or_default();
        if name != backend {
            let message = format!("this is a bundle of `{name}`, but the target's backend is `{backend}`");
            return Err(path.span.error(message));
        }
        let wanted = locator.variant().platform.unwrap_or_else(native_platform);
        if *platform != wanted {
            return Err(Error::missing(format!("this bundle is for {platform}, not for {wanted}")).at(&path.span));
        }
        bundle.check_kind(path, locator.host.backend(backend)?)?;
        if !bundle.manifest.static_products().is_empty() && has_programs_in_builds(&bundle, locator)? {
            let message =
                format!("the programs of `{}` would link the build's static library, not this bundle's", target.name);
            return Err(path.span.error(message).help("use `test --bundle`, which links them against the bundle"));
        }
        Builds::new(locator).add_release(target, bundle.for_testing())?;
        self.0.borrow_mut().push(bundle);
        Ok(())
    }
}

/// Whether a case could get a program that was linked in this run's builds, which all targets share.
fn has_programs_in_builds(bundle: &Bundle, locator: &Locator<'_>) -> Result<bool> {
    let own = bundle.manifest.backend();
    for other in locator.host.manifest().backends.iter().filter(|other| other.name.value != own) {
        if locator.with_dependencies(&[&other.name])?.contains(&own) {
            return Ok(true);
        }
    }
    Ok(!bundle.manifest.unbundled_artifacts.is_empty())
}
