//! Changes files. TOML is edited in a way that keeps its comments, order and line ends.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, mem};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use crate::terminal;

/// A file's new text.
pub struct Change {
    path: PathBuf,
    /// Nothing, for a file that does not exist yet.
    old: Option<String>,
    new: String,
}

impl Change {
    /// A file to create.
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, old: None, new: text }
    }

    /// A file that has this text, or else does not exist yet.
    pub fn from_old(path: PathBuf, old: Option<String>, new: String) -> Self {
        Self { path, old, new }
    }

    /// Whether anything differs.
    pub fn is_needed(&self) -> bool {
        self.old.as_ref() != Some(&self.new)
    }

    /// Writes the file.
    pub fn write(&self) -> Result<()> {
        let (verb, written) = if self.old.is_some() { ("Updated", self.replace()) } else { ("Created", self.create()) };
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        terminal::status(verb, terminal::relative(&self.path));
        Ok(())
    }

    fn create(&self) -> io::Result<()> {
        fs::create_dir_all(self.path.with_file_name(""))?;
        fs::File::create_new(&self.path)?.write_all(self.new.as_bytes())
    }

    /// The old text stays until the new is whole; links and permissions stay for good.
    fn replace(&self) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        let mut file = NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(self.new.as_bytes())?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        Ok(file.persist(path).map(drop)?)
    }
}

/// A TOML file that is being edited.
pub struct Document {
    path: PathBuf,
    old: Option<String>,
    /// How the library prints the file before any edit.
    unedited: String,
    toml: DocumentMut,
}

impl Document {
    /// Reads a file, or starts it.
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let old = path.exists().then(|| fs::read_to_string(path)).transpose().with_context(unreadable)?;
        let toml: DocumentMut = old.as_deref().unwrap_or("").parse().with_context(unreadable)?;
        Ok(Self { path: path.to_owned(), old, unedited: toml.to_string(), toml })
    }

    /// A key's value.
    pub fn get(&mut self, table: &[&str], key: &str) -> Option<&mut Value> {
        let mut keys = table.iter().chain([&key]);
        keys.try_fold(self.toml.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))?.as_value_mut()
    }

    /// A key's value, if it is a list.
    pub fn array(&mut self, table: &[&str], key: &str) -> Option<&mut Array> {
        self.get(table, key)?.as_array_mut()
    }

    /// Sets a key, making its table if need be.
    pub fn set(&mut self, table: &[&str], key: &str, value: impl Into<Value>) -> Result<()> {
        let mut value = value.into();
        if let Some(old) = self.get(table, key) {
            if value.as_str().is_none() || value.as_str() != old.as_str() {
                *value.decor_mut() = mem::take(old.decor_mut());
                *old = value;
            }
            return Ok(());
        }
        let not_a_table = || format!("`{}` in {} is not a table", table.join("."), self.path.display());
        let mut item = self.toml.as_item_mut();
        for name in table {
            let mut fresh = Table::new();
            fresh.set_implicit(true);
            let fresh = if item.is_inline_table() { fresh.into_inline_table().into() } else { Item::Table(fresh) };
            item = item.as_table_like_mut().with_context(not_a_table)?.entry(name).or_insert(fresh);
        }
        item.as_table_like_mut().with_context(not_a_table)?.insert(key, Item::Value(value));
        Ok(())
    }

    /// The outcome of the edits.
    pub fn change(self) -> Change {
        let (old, mut new) = (self.old.as_deref().unwrap_or(""), self.toml.to_string());
        if new == self.unedited {
            new = old.to_owned();
        } else if old.contains("\r\n") {
            new = new.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Change { path: self.path, old: self.old, new }
    }
}
