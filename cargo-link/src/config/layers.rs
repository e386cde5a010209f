//! The sources of Cargo's configuration, in the order of their precedence.
//!
//! The `cargo-config2` crate finds the files, but reads neither their `include`s nor `--config`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

/// One file, or one `--config KEY=VALUE`.
struct Layer {
    table: Value,
    /// Where its relative paths start.
    root: PathBuf,
}

/// Every source that applies in a folder. In each list, the first counts most.
pub struct Layers {
    folder: PathBuf,
    command_line: Vec<Layer>,
    files: Vec<Layer>,
}

impl Layers {
    /// Reads the files that apply in a folder, and these values of `--config`.
    pub fn load(folder: &Path, overrides: &[&str]) -> Result<Self> {
        let (mut command_line, mut files) = (Vec::new(), Vec::new());
        for given in overrides.iter().rev() {
            if folder.join(given).is_file() {
                add_file(&folder.join(given), &[], &mut command_line)?;
            } else {
                let table = toml::from_str(given);
                let table = table.with_context(|| format!("`--config {given}` is neither TOML nor a file of TOML"))?;
                add(Layer { table, root: folder.to_owned() }, folder, &[], &mut command_line)?;
            }
        }
        cargo_config2::Walk::new(folder).try_for_each(|path| add_file(&path, &[], &mut files))?;
        Ok(Self { folder: folder.to_owned(), command_line, files })
    }

    /// A key's values, each with the folder that a path in it starts from. The environment ranks above the files.
    pub fn values(&self, key: &[&str]) -> Vec<(Value, &Path)> {
        let variable = format!("CARGO_{}", key.join("_").replace(['-', '.'], "_").to_uppercase());
        let of_environment = env::var(variable).ok().map(|text| (Value::String(text), &*self.folder));
        let [above, below] = [&self.command_line, &self.files].map(|layers| {
            let value = |layer: &Layer| key.iter().try_fold(&layer.table, |table, part| table.get(part)).cloned();
            layers.iter().filter_map(move |layer| Some((value(layer)?, &*layer.root)))
        });
        above.chain(of_environment).chain(below).collect()
    }

    /// The value that counts.
    pub fn value(&self, key: &[&str]) -> Option<(Value, &Path)> {
        self.values(key).into_iter().next()
    }

    /// The keys of a table, from all sources, in order.
    pub fn keys(&self, table: &str) -> Vec<String> {
        let tables = self.values(&[table]).into_iter().filter_map(|(value, _)| value.try_into::<Table>().ok());
        let mut keys: Vec<_> = tables.flatten().map(|(key, _)| key).collect();
        keys.sort();
        keys.dedup();
        keys
    }
}

/// `includers` are the files that led here.
fn add_file(path: &Path, includers: &[&Path], layers: &mut Vec<Layer>) -> Result<()> {
    let read = || {
        let real = path.canonicalize()?;
        ensure!(!includers.contains(&&*real), "it includes itself");
        Ok((real, toml::from_str(&fs::read_to_string(path)?)?))
    };
    let (real, table) = read().with_context(|| format!("cannot read Cargo's configuration {}", path.display()))?;
    let folder = path.parent().unwrap_or(path);
    add(
        Layer { table, root: folder.parent().unwrap_or(folder).to_owned() },
        folder,
        &[includers, &[&real]].concat(),
        layers,
    )
}

/// A layer counts more than what it includes, and a later include more than an earlier one.
fn add(layer: Layer, folder: &Path, includers: &[&Path], layers: &mut Vec<Layer>) -> Result<()> {
    let includes = layer.table.get("include").and_then(Value::as_array).cloned().unwrap_or_default();
    layers.push(layer);
    for include in includes.iter().rev() {
        let path = include.get("path").unwrap_or(include).as_str().context("an `include` names no file")?;
        if folder.join(path).exists() || include.get("optional") != Some(&Value::Boolean(true)) {
            add_file(&folder.join(path), includers, layers)?;
        }
    }
    Ok(())
}
