//! Builds TrustZone's secure images first, so that the non-secure ones can be linked with their import libraries.
//!
//! Cargo cannot make one executable wait for another, so the secure packages get a run of their own. That also keeps Cargo
//! from uniting the features of the two sides, which a HAL's `secure` and `non-secure` features would not survive.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cargo_metadata::{Metadata, Package};
use firmld_boards::{Area, Board};

use super::{Build, Builder, Executable};
use crate::flags::{CargoFlags, TARGETS};
use crate::options::LinkOptions;
use crate::setup::{self, Setup, Setups};
use crate::terminal;

/// The flags of Cargo's that choose packages and their features.
const PACKAGES: [&str; 4] = ["package", "workspace", "all", "exclude"];
const FEATURES: [&str; 3] = ["features", "all-features", "no-default-features"];

type Member<'a> = (&'a Package, &'a Setup);

/// Builds the selected packages, if any of them needs the gateways of another.
pub(super) fn build(builder: &Builder, flags: &CargoFlags, setups: &Setups) -> Result<Option<Build>> {
    let selected: Vec<Member> = setups.0.iter().map(|(package, setup)| (*package, setup)).collect();
    let callers: Vec<_> = selected.iter().copied().filter(|member| calls_gateways(member.1)).collect();
    let Some(first) = callers.first() else { return Ok(None) };
    let others = unselected(builder.metadata, setups, first.1)?;
    let others: Vec<Member> = others.0.iter().map(|(package, setup)| (*package, setup)).collect();
    let mut secure: Vec<Member> = Vec::new();
    for caller in &callers {
        for provider in providers(caller.1, &selected, &others)? {
            secure.extend(Some(provider).filter(|_| !holds(&secure, provider.0)));
        }
    }
    if secure.is_empty() {
        return Ok(None);
    }

    let has_selected = secure.iter().any(|member| holds(&selected, member.0));
    let own = flags.only(|name| !TARGETS.contains(&name) && (has_selected || !FEATURES.contains(&name)));
    let requests = secure.iter().map(|&(package, setup)| Ok((package, setup.request()?)));
    let mut requests = requests.collect::<Result<Vec<_>>>()?;
    let mut earlier = builder.run(&narrowed(&own, &secure, |_| true), &requests, false)?;
    if !earlier.status.success() {
        return Ok(Some(earlier));
    }
    let libraries = secure.iter().map(|&member| Library::of(member, &earlier.images)).collect::<Result<Vec<_>>>()?;

    // Where the flags choose targets, only Cargo can tell which of a secure package's are meant.
    let chooses_targets = TARGETS.iter().any(|&name| name != "bins" && flags.has(name));
    let (rest, done): (Vec<Member>, Vec<Member>) =
        selected.iter().partition(|member| chooses_targets || !holds(&secure, member.0));
    for &(package, setup) in rest.iter().filter(|member| !holds(&secure, member.0)) {
        let mut request = setup.request()?;
        for library in libraries.iter().filter(|library| calls_gateways(setup) && is_same_device(setup, library.setup))
        {
            request.arguments.push(library.path.display().to_string());
            request.import_libraries.push(library.digest);
        }
        requests.push((package, request));
    }
    let mut later = narrowed(flags, &rest, |feature| any_has(&done, feature));
    let is_outside = |spec: &&str| !builder.metadata.workspace_packages().iter().any(|own| setup::is_named(own, spec));
    flags.values("package").filter(is_outside).for_each(|spec| later.add("package", spec));
    let mut build = builder.run(&later, &requests, true)?;
    libraries.iter().try_for_each(|library| library.is_still_in(&build.images))?;
    earlier.images.retain(|image| done.iter().any(|member| member.0.manifest_path == image.manifest));
    build.images.append(&mut earlier.images);
    build.images.sort_by(|a, b| a.path.cmp(&b.path));
    build.artifacts.append(&mut earlier.artifacts);
    Ok(Some(build))
}

fn holds(members: &[Member], package: &Package) -> bool {
    members.iter().any(|member| member.0.id == package.id)
}

fn calls_gateways(setup: &Setup) -> bool {
    let has_gateways = |board: &Board| board.partitions.iter().any(|area| board.gateways_of(area).is_some());
    setup.board.as_ref().is_some_and(|board| board.is_non_secure() && has_gateways(board))
}

/// Whether two images are for one chip with the same partitions. Each may have a board file of its own.
fn is_same_device(one: &Setup, other: &Setup) -> bool {
    let layout = |board: &Board| {
        let mut partitions: Vec<Area> = board.partitions.iter().map(|area| board.in_own_alias(area)).collect();
        partitions.sort_by_key(|area| *area.origin);
        (board.chip.clone(), partitions)
    };
    one.board.as_ref().map(layout) == other.board.as_ref().map(layout)
}

/// The workspace's other packages that have executables. One that names no board has the caller's.
fn unselected<'a>(metadata: &'a Metadata, setups: &Setups, caller: &Setup) -> Result<Setups<'a>> {
    let (mut others, packages) = (Vec::new(), metadata.workspace_packages());
    for package in packages.into_iter().filter(|package| setups.of(package.manifest_path.as_ref()).is_none()) {
        let mut options = setup::options_of(package, metadata, &LinkOptions::default())?;
        let is_elsewhere =
            |name: &String| caller.board.iter().flat_map(|board| &board.partitions).all(|own| *own.name != *name);
        if !package.targets.iter().any(|target| target.is_bin()) || options.partition.as_ref().is_some_and(is_elsewhere)
        {
            continue;
        }
        if options.board.is_none() && options.partition.is_some() {
            (options.board, options.folder) = (caller.options.board.clone(), caller.options.folder.clone());
        }
        let setup = Setup::load(options).with_context(|| format!("cannot tell whether {} is secure", package.name))?;
        others.push((package, setup));
    }
    Ok(Setups(others))
}

/// The package of each secure partition that has gateways for a caller. Selected packages go before others.
fn providers<'a>(caller: &Setup, selected: &[Member<'a>], others: &[Member<'a>]) -> Result<Vec<Member<'a>>> {
    let Some(board) = &caller.board else { return Ok(Vec::new()) };
    let mut providers = Vec::new();
    for Area { name, .. } in board.partitions.iter().filter(|area| board.gateways_of(area).is_some()) {
        let provides = |(package, setup): &Member| {
            setup.board.as_ref().and_then(Board::partition).is_some_and(|own| own.name == *name)
                && is_same_device(caller, setup)
                && package.targets.iter().any(|target| target.is_bin())
        };
        let among = |members: &[Member<'a>]| Vec::from_iter(members.iter().copied().filter(provides));
        let found = Some(among(selected)).filter(|found| !found.is_empty()).unwrap_or_else(|| among(others));
        if let [(first, _), (second, _), ..] = found[..] {
            bail!(
                "{} and {} are both for the secure partition {name}, so it is unknown whose gateways to call\n\
                 help: select one of them, with `-p` or `--exclude`",
                first.name,
                second.name
            );
        }
        providers.extend(found);
    }
    Ok(providers)
}

/// The flags for a run that builds only these packages. Of the features that they lack, it gets those that are not
/// `foreign`, so that Cargo reports a misspelt one.
fn narrowed(flags: &CargoFlags, members: &[Member], foreign: impl Fn(&str) -> bool) -> CargoFlags {
    let mut narrowed = flags.only(|name| !PACKAGES.contains(&name) && name != "features");
    members.iter().for_each(|member| narrowed.add("package", &member.0.id.repr));
    for feature in flags.values("features").flat_map(|list| list.split([',', ' '])) {
        if any_has(members, feature) || !foreign(feature) {
            narrowed.add("features", feature);
        }
    }
    narrowed
}

fn any_has(members: &[Member], feature: &str) -> bool {
    members.iter().any(|member| has_feature(member.0, feature))
}

fn has_feature(package: &Package, feature: &str) -> bool {
    let Some((owner, _)) = feature.split_once('/') else { return package.features.contains_key(feature) };
    let owner = owner.trim_end_matches('?');
    *package.name == owner || package.dependencies.iter().any(|own| own.rename.as_ref().unwrap_or(&own.name) == owner)
}

/// The import library of a secure package.
struct Library<'a> {
    package: &'a Package,
    setup: &'a Setup,
    path: PathBuf,
    /// A hash of its bytes. The secure image changes far more often than its gateways do.
    digest: u64,
}

impl<'a> Library<'a> {
    fn of((package, setup): Member<'a>, images: &[Executable]) -> Result<Self> {
        let name = &package.name;
        let own: Vec<_> = images.iter().filter(|image| is_main(package, image)).collect();
        let [image] = own[..] else {
            bail!(
                "the secure package {name} has {} executables, so it is unknown whose gateways to call\n\
                 help: name one with `default-run` in its manifest",
                own.len()
            );
        };
        let library = image.record.import_library.as_ref().with_context(|| format!("{name} has no import library"))?;
        Ok(Self { package, setup, path: library.path.clone(), digest: digest(&library.path)? })
    }

    /// Refuses a secure image that the second run has built with other features, if its gateways have moved.
    fn is_still_in(&self, images: &[Executable]) -> Result<()> {
        let again = images.iter().filter(|image| is_main(self.package, image));
        for library in again.filter_map(|image| image.record.import_library.as_ref()) {
            if digest(&library.path)? != self.digest {
                let name = &self.package.name;
                bail!("the gateways of {name} differ when it is built beside other packages\nhelp: choose no targets");
            }
        }
        Ok(())
    }
}

/// Whether an executable is the binary that a package ships.
fn is_main(package: &Package, image: &Executable) -> bool {
    let is_it = |name: &str| image.name() == name;
    package.manifest_path == image.manifest
        && package.targets.iter().any(|target| target.is_bin() && is_it(&target.name))
        && package.default_run.as_deref().is_none_or(is_it)
}

fn digest(path: &Path) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    fs::read(path).with_context(|| format!("cannot read {}", terminal::relative(path)))?.hash(&mut hasher);
    Ok(hasher.finish())
}
