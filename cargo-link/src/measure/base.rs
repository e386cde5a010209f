//! `cargo link diff --base REV`: a copy of an earlier revision, and the pairing of its executables with today's.
//!
//! The copy lies outside the repository, since today's `.cargo/config.toml` and workspace would apply to any folder
//! inside it. Git writes it through an index of its own, so the repository does not change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Metadata;
use clap::Arg;
use firmld_front::inspect::Subject;
use tempfile::TempDir;

use crate::build::Build;
use crate::flags::CargoFlags;
use crate::setup::Setups;

/// The flag.
pub fn argument() -> Arg {
    Arg::new("base").long("base").value_name("REV").help("Build this Git revision aside, and compare with that")
}

/// The files of one revision, in a temporary folder.
pub struct Checkout {
    scratch: TempDir,
    repository: PathBuf,
}

impl Checkout {
    /// Copies a revision of the repository that holds this workspace.
    pub fn new(revision: &str, workspace: &Metadata) -> Result<Self> {
        let root = workspace.workspace_root.as_std_path();
        let repository =
            git(root, &["rev-parse", "--show-toplevel"], None).context("`--base` needs a Git repository")?;
        let checkout = Self { scratch: tempfile::tempdir()?, repository: Path::new(&repository).canonicalize()? };
        let commit = git(root, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")], None);
        let commit = commit.with_context(|| format!("the repository has no revision `{revision}`"))?;
        checkout.copy(&checkout.repository, &commit)?;

        // Without the lock file, newer dependencies would pass for a change.
        let (lock, copy) = (root.join("Cargo.lock"), checkout.twin(root)?.join("Cargo.lock"));
        if lock.exists() && !copy.exists() && copy.with_file_name("").exists() {
            fs::copy(lock, copy)?;
        }
        // The configuration in the folders above the repository applies to the revision too.
        let above = cargo_config2::Walk::with_cargo_home(checkout.repository.parent().unwrap_or(root), None);
        let shared: Vec<_> = cargo_config2::Walk::new(checkout.scratch.path()).collect();
        let mut includes: Vec<_> = above.filter(|file| !shared.contains(file)).collect();
        includes.reverse();
        fs::create_dir(checkout.scratch.path().join(".cargo"))?;
        let text = format!("include = {}\n", serde_json::to_string(&includes)?);
        fs::write(checkout.scratch.path().join(".cargo/config.toml"), text)?;
        Ok(checkout)
    }

    /// Writes a commit of the repository or of a submodule, and then its own submodules.
    fn copy(&self, repository: &Path, commit: &str) -> Result<()> {
        let (copy, index) = (self.twin(repository)?, self.scratch.path().join("index"));
        fs::create_dir_all(&copy)?;
        git(repository, &["read-tree", "--no-sparse-checkout", commit], Some(&index))?;
        git(repository, &["checkout-index", "--all", &format!("--prefix={}/", copy.display())], Some(&index))?;
        for entry in git(repository, &["ls-tree", "-r", "-z", commit], None)?.split('\0') {
            let submodule = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'));
            // One that is not checked out is no part of today's build either.
            if let Some((commit, path)) = submodule.filter(|(_, path)| repository.join(path).join(".git").exists()) {
                self.copy(&repository.join(path), commit)
                    .with_context(|| format!("cannot copy the submodule {path}"))?;
            }
        }
        Ok(())
    }

    /// Where a file or folder of the repository is in the copy. What lies outside stays where it is.
    pub fn twin(&self, path: &Path) -> Result<PathBuf> {
        let path = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
        Ok(path.strip_prefix(&self.repository).map_or(path.clone(), |rest| self.scratch.path().join("base").join(rest)))
    }

    /// The flags that build the copy. Its target folder is kept, so that its dependencies are compiled only once.
    pub fn flags(&self, flags: &CargoFlags, workspace: &Metadata) -> Result<CargoFlags> {
        let mut own =
            flags.only(|name| !["manifest-path", "target-dir", "artifact-dir", "message-format"].contains(&name));
        own.add("target-dir", workspace.target_directory.join("diff-base").as_str());
        if let Some(manifest) = flags.values("manifest-path").last() {
            own.add("manifest-path", &self.twin(Path::new(manifest))?.to_string_lossy());
        }
        Ok(own)
    }

    /// Does something in the copy of the current folder, where the paths on the command line mean the revision's files.
    pub fn within<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let here = env::current_dir()?;
        env::set_current_dir(self.twin(&here)?).context("it lacks the current folder")?;
        let outcome = work();
        env::set_current_dir(here)?;
        outcome
    }
}

fn git(folder: &Path, arguments: &[&str], index: Option<&Path>) -> Result<String> {
    let mut command = Command::new("git");
    command.current_dir(folder).args(arguments).envs(index.map(|index| ("GIT_INDEX_FILE", index)));
    let output = command.output().context("cannot start git")?;
    ensure!(output.status.success(), "git says: {}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

/// Every link of one build, by the flag that selects it.
pub struct Side {
    subjects: BTreeMap<(String, bool), Subject>,
    /// Whether the build came to its end, so that an executable that is missing does not exist.
    is_whole: bool,
}

impl Side {
    /// Reads the reports of a build. A link that does not fit has one too.
    pub fn of(build: &Build, setups: &Setups) -> Result<Self> {
        let mut subjects = BTreeMap::new();
        for image in &build.images {
            subjects.insert((image.unit.flag(), image.record.test), super::of_image(build, image, setups)?);
        }
        for link in build.failures.iter().filter(|_| !build.status.success()) {
            subjects.insert((link.unit.flag(), link.record.test), super::of_failure(build, link)?);
        }
        ensure!(build.status.success() || !build.failures.is_empty(), "Cargo failed");
        Ok(Self { subjects, is_whole: build.status.success() })
    }

    /// Pairs each of these old executables with its new version.
    pub fn paired_with(mut self, new: Self) -> Vec<(Option<Subject>, Option<Subject>)> {
        let pairs = new.subjects.into_iter().map(|(key, subject)| (self.subjects.remove(&key), Some(subject)));
        let mut pairs: Vec<_> = pairs.filter(|pair| pair.0.is_some() || self.is_whole).collect();
        pairs.extend(self.subjects.into_values().filter(|_| new.is_whole).map(|old| (Some(old), None)));
        pairs
    }
}
