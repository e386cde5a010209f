//! How each package is linked: its options, with the board loaded.

use std::path::{Path, PathBuf};
use std::{fs, path};

use anyhow::{Result, anyhow, bail, ensure};
use cargo_metadata::{Metadata, Package};
use firmld_boards::Board;
use firmld_linker::options::{self, Options};

use crate::config::Config;
use crate::flags::CargoFlags;
use crate::options::{LinkOptions, Table};
use crate::record::{FileVersion, Request};

/// The options of one link, and their board.
#[derive(Default)]
pub struct Setup {
    /// The options, merged.
    pub options: LinkOptions,
    /// The board, with its partition chosen.
    pub board: Option<Board>,
    /// The stamp file, likewise.
    pub stamp_file: Option<Board>,
    /// The key that signs the image, or that checks its signature.
    pub key_file: Option<PathBuf>,
}

impl Setup {
    /// Loads the board that the options name.
    pub fn load(options: LinkOptions) -> Result<Self> {
        if let Some(file) = &options.stamp_file {
            ensure!(
                options.board.is_none(),
                "a stamp file is for a link with scripts\nhelp: move its tables into the board"
            );
            let partition = options.partition.as_deref();
            let stamp_file = firmld_boards::load_stamp_file(&path::absolute(file)?, partition, |path| fs::read(path))?;
            return Ok(Self { options, stamp_file: Some(stamp_file), ..Self::default() });
        }
        let Some(name) = &options.board else {
            ensure!(options.partition.is_none(), "a partition needs a board\nhelp: name one with `--board`");
            return Ok(Self { options, ..Self::default() });
        };
        let mut board = firmld_boards::load(name, |path| fs::read(options.folder.join(path)))?;
        if let Some(partition) = &options.partition {
            board = board.with_partition(partition)?;
        }
        Ok(Self { options, board: Some(board), ..Self::default() })
    }

    /// What gives the stamps and `[mcuboot]`: the board, or the stamp file.
    pub fn stamping(&self) -> Option<&Board> {
        self.board.as_ref().or(self.stamp_file.as_ref())
    }

    /// The board's own file, unless it comes from the catalogue.
    pub fn board_file(&self) -> Option<PathBuf> {
        Some(self.options.folder.join(self.board.as_ref()?.sources.first()?.path.as_ref()?))
    }

    /// The board's file or the stamp file, and the files that it extends.
    pub fn board_files(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self.stamping().into_iter().flat_map(|board| &board.sources);
        sources.filter_map(|source| Some(self.options.folder.join(source.path.as_ref()?)))
    }

    /// The board's target.
    pub fn target(&self) -> Option<&str> {
        Some(self.board.as_ref()?.target.as_ref()?)
    }

    /// firmld's arguments, with `locate` spelling the path of a board file.
    pub fn arguments(&self, locate: impl Fn(&Path) -> Result<PathBuf>) -> Result<Vec<String>> {
        let options = &self.options;
        let board = self.board_file().map(|file| locate(&file)).transpose()?.or_else(|| options.board.clone());
        let mut arguments = Vec::from_iter(board.map(|board| format!("--board={}", board.display())));
        let stamp_file = options.stamp_file.as_deref().map(locate).transpose()?;
        arguments.extend(stamp_file.map(|file| format!("--stamp-file={}", file.display())));
        arguments.extend(options.partition.iter().map(|name| format!("--partition={name}")));
        arguments.extend((options.stack_guard == Some(true)).then(|| "--stack-guard".to_owned()));
        arguments.extend((options.optimize_size == Some(true)).then(|| "--optimize-size".to_owned()));
        arguments.extend(options.size_without.iter().map(|name| format!("--size-without={name}")));
        arguments.extend(options.allow.iter().map(|check| format!("--allow={check}")));
        arguments.extend(options.link_arg.iter().cloned());
        Ok(arguments)
    }

    /// What firmld makes of the further arguments and the allowed checks.
    pub fn linker_options(&self) -> Result<Options> {
        let allowed = self.options.allow.iter().map(|check| format!("--allow={check}"));
        let arguments = allowed.chain(["input.o".into()]).chain(self.options.link_arg.iter().cloned());
        match options::parse(arguments.map(Into::into)).map_err(|message| anyhow!(message))? {
            options::Request::Link(given) => Ok(*given),
            _ => bail!("these link arguments ask for no link"),
        }
    }

    /// What the wrapper of rustc has to know.
    pub fn request(&self) -> Result<Request> {
        Ok(Request {
            arguments: self.arguments(|file| Ok(path::absolute(file)?))?,
            board_files: self
                .board_files()
                .chain(self.key_file.clone())
                .map(|file| FileVersion::of(&file))
                .collect::<Result<_>>()?,
            refuses_stack_guard: self.options.stack_guard == Some(false),
            has_gateways: self.board.as_ref().is_some_and(|board| board.gateways().is_some()),
            import_libraries: Vec::new(),
        })
    }
}

/// The command line's options over the package's, over the workspace's.
pub fn options_of(package: &Package, metadata: &Metadata, given: &LinkOptions) -> Result<LinkOptions> {
    let root = metadata.workspace_root.join("Cargo.toml");
    let mut options = LinkOptions::default();
    for (tools, manifest, table) in [
        (&metadata.workspace_metadata, &root, Table::Workspace),
        (&package.metadata, &package.manifest_path, Table::Package),
    ] {
        if tools.get("link").is_some() {
            options = LinkOptions::from_manifest(manifest.as_std_path(), table)?.over(options);
        }
    }
    Ok(given.clone().over(options))
}

/// The workspace's packages that the flags select.
pub fn selected<'a>(metadata: &'a Metadata, flags: &CargoFlags) -> Vec<&'a Package> {
    let named_by = |flag, package: &Package| flags.values(flag).any(|spec| is_named(package, spec));
    let mut packages = metadata.workspace_packages();
    if flags.has("workspace") || flags.has("all") {
        packages.retain(|package| !named_by("exclude", package));
    } else if flags.has("package") {
        packages.retain(|package| named_by("package", package));
    } else {
        packages = metadata.workspace_default_packages();
    }
    packages
}

/// The one package that the flags select.
pub fn only_selected<'a>(metadata: &'a Metadata, flags: &CargoFlags) -> Result<&'a Package> {
    match selected(metadata, flags)[..] {
        [package] => Ok(package),
        _ => bail!("this command needs one package\nhelp: run it in that package's folder, or name it with `-p`"),
    }
}

/// Whether a value of `--package` names this one.
pub fn is_named(package: &Package, spec: &str) -> bool {
    let pattern = spec.rsplit('#').next().and_then(|tail| tail.split(['@', ':']).next()).unwrap_or(spec);
    spec == package.id.repr || glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&package.name))
}

/// The set-up of each package in a build.
pub struct Setups<'a>(pub Vec<(&'a Package, Setup)>);

impl<'a> Setups<'a> {
    /// Loads the selected packages' boards.
    pub fn load(metadata: &'a Metadata, flags: &CargoFlags, given: &LinkOptions) -> Result<Self> {
        for spec in flags.values("package").filter(|_| *given != LinkOptions::default()) {
            let is_member = metadata.workspace_packages().iter().any(|package| is_named(package, spec));
            ensure!(is_member, "`{spec}` is no package of this workspace, so the link's options cannot apply to it");
        }
        let load = |package| Ok((package, Setup::load(options_of(package, metadata, given)?)?));
        Ok(Self(selected(metadata, flags).into_iter().map(load).collect::<Result<_>>()?))
    }

    /// The set-up of the package with this Cargo.toml.
    pub fn of(&self, manifest: &Path) -> Option<&Setup> {
        self.0.iter().find(|(package, _)| package.manifest_path == manifest).map(|(_, setup)| setup)
    }

    /// The target that the boards call for, if there are any.
    pub fn target(&self, config: &Config) -> Result<Option<String>> {
        let mut targets = self.0.iter().filter_map(|(package, setup)| Some((&package.name, setup.target()?)));
        let Some((first, target)) = targets.next() else { return Ok(None) };
        if let Some((second, other)) = targets.find(|other| other.1 != target) {
            bail!(
                "the board of {first} is for {target}, and that of {second} for {other}\n\
                 help: build one at a time with `-p`"
            );
        }
        Ok(Some(config.target_for_board(target)))
    }
}
