//! Finds and opens the files that the command line and the scripts name.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use firmld_grammar::{Name, Span};
use firmld_isa::{Arch, Machine};

use super::Loader;
use crate::base::diagnostic::{Diagnostic, Failure, Result};
use crate::base::file_kind::FileKind;
use crate::base::store::{InputFile, unreadable};
use crate::model::options::{Input, InputMode};
use crate::model::plan::Step;

/// A file to look for.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    name: Lookup<'a>,
    mode: InputMode,
    span: Span,
}

#[derive(Clone, Copy)]
enum Lookup<'a> {
    Library(&'a str),
    /// A file name that a script gives, and the path of that script, beside which the file is looked for first.
    FromScript(&'a str, Option<&'a Path>),
}

impl<'a> Loader<'a> {
    pub(super) fn add_argument(&mut self, input: &'a Input) -> Result<()> {
        match input {
            Input::File(path, mode) => return self.add_file(self.store.require(path)?, *mode),
            Input::Library(name, mode) => {
                let span = Span::default();
                return self.add_wanted(Wanted { name: Lookup::Library(name), mode: *mode, span });
            }
            Input::Script(path) => {
                let script = self.find_script(path, Span::default())?;
                return self.add_script(script);
            }
            Input::Defsym(text) => return self.add_defsym(text),
            Input::JustSymbols(path) => self.steps.push(Step::JustSymbols(self.store.require(path)?)),
            Input::StartGroup => self.steps.push(Step::StartGroup),
            Input::EndGroup => self.steps.push(Step::EndGroup),
        }
        Ok(())
    }

    /// Adds a file that `INPUT`, `GROUP` or `STARTUP` names.
    pub(super) fn add_named_in_script(&mut self, file: &'a Name) -> Result<()> {
        let name = match file.text.strip_prefix("-l") {
            Some(library) => Lookup::Library(library),
            None => Lookup::FromScript(&file.text, self.open_scripts.last().copied()),
        };
        let mode = InputMode { binary: self.script_inputs_are_binary, ..InputMode::default() };
        self.add_wanted(Wanted { name, mode, span: file.span })
    }

    fn add_wanted(&mut self, wanted: Wanted<'a>) -> Result<()> {
        if let Some(file) = self.find(wanted.name)? {
            return self.add_file(file, wanted.mode);
        }
        self.missing.push((self.steps.len(), wanted));
        self.steps.push(Step::Vacant);
        Ok(())
    }

    /// Looks again for what was not found, now that every `SEARCH_DIR` is known.
    pub(super) fn find_missing_files(&mut self) -> Result<()> {
        let mut errors = Vec::new();
        // Going from the last to the first keeps the indices of the earlier placeholders valid.
        while let Some((place, wanted)) = self.missing.pop() {
            let Some(file) = self.find(wanted.name)? else {
                let name = match wanted.name {
                    Lookup::Library(name) => format!("-l{name}"),
                    Lookup::FromScript(name, _) => name.to_owned(),
                };
                let mut error = self.not_found(&name).at(wanted.span);
                error.missing = name.strip_prefix("-l").map(str::to_owned);
                errors.insert(0, error);
                continue;
            };
            let later = self.steps.split_off(place + 1);
            self.add_file(file, wanted.mode)?;
            self.steps.extend(later);
        }
        Failure::unless_empty(errors)
    }

    fn add_file(&mut self, file: &'a InputFile, mode: InputMode) -> Result<()> {
        self.steps.push(match file.kind() {
            _ if mode.binary => Step::Binary(file),
            FileKind::Archive if mode.whole_archive => Step::WholeArchive(file),
            FileKind::Archive => Step::Archive(file),
            FileKind::Elf | FileKind::Bitcode if mode.is_lazy && !mode.whole_archive => Step::Archive(file),
            FileKind::Elf | FileKind::Bitcode => match self.objects.insert(plain_path(file), false) {
                // A rule that names the object has loaded it already.
                Some(true) => return Ok(()),
                _ => Step::Object(file),
            },
            FileKind::Other if file.bytes().contains(&0) => {
                let message = format!("{} is not an ELF object, an archive or a script", file.name);
                return Err(Diagnostic::error("bad-input", message).into());
            }
            FileKind::Other => return self.add_script(file),
        });
        Ok(())
    }

    /// Loads the object, or searches the archive, that a rule names without a wildcard. An object that is found
    /// in a search folder goes by the rule's name for it, so that the rule matches it.
    pub(super) fn add_named_in_rule(&mut self, name: &str) {
        if name.contains(['*', '?', '[', ':']) || !self.options.dialect.rules_load_files() {
            return;
        }
        let Ok(Some(file)) = self.find(Lookup::FromScript(name, None)) else { return };
        match file.kind() {
            FileKind::Elf if !self.objects.contains_key(plain_path(file)) => {
                self.objects.insert(plain_path(file), true);
                self.steps.push(Step::Object(self.store.renamed(file, name)));
            }
            FileKind::Archive => self.steps.push(Step::Archive(file)),
            _ => {}
        }
    }

    pub(super) fn first_machine(&self) -> Option<Machine> {
        let named = self.options.emulation.as_deref().and_then(Arch::of_emulation);
        let first = self.steps.iter().find_map(|step| match step {
            Step::Object(file) | Step::Archive(file) => Arch::of_elf(file.bytes()).ok(),
            _ => None,
        });
        named.or(first).map(|arch| arch.machine)
    }

    /// Finds a script that `-T` or `INCLUDE` names.
    pub(super) fn find_script(&self, name: &Path, span: Span) -> Result<&'a InputFile> {
        let beside = self.open_scripts.last().and_then(|script| script.parent());
        let folders = [Path::new("")].into_iter().chain(self.search_dirs.iter().copied());
        let found = self.first_of(folders.chain(beside).map(|folder| folder.join(name)))?;
        Ok(found.ok_or_else(|| self.not_found(&name.display().to_string()).at(span))?)
    }

    fn find(&self, name: Lookup) -> Result<Option<&'a InputFile>> {
        let searched = self.search_dirs.iter().copied();
        match name {
            Lookup::Library(name) => {
                let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.a"), Into::into);
                self.first_of(searched.map(|folder| folder.join(&file)))
            }
            Lookup::FromScript(name, script) => {
                let name = &self.options.in_sysroot(Path::new(name));
                let near = script.and_then(Path::parent).into_iter().chain([Path::new("")]);
                self.first_of(near.chain(searched).map(|folder| folder.join(name)))
            }
        }
    }

    fn first_of(&self, paths: impl Iterator<Item = PathBuf>) -> Result<Option<&'a InputFile>> {
        use ErrorKind::{IsADirectory, NotADirectory, NotFound};
        for path in paths {
            match self.store.open(&path) {
                Ok(file) => return Ok(Some(file)),
                Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {}
                Err(error) => return Err(unreadable(&path, &error).into()),
            }
        }
        Ok(None)
    }

    fn not_found(&self, name: &str) -> Diagnostic {
        let folders: Vec<_> = self.search_dirs.iter().map(|dir| dir.to_string_lossy()).collect();
        let error = Diagnostic::error("missing-file", format!("cannot find {name}"));
        match folders.is_empty() {
            true => error.help("name its folder with -L"),
            false => error.note(format!("searched {}", folders.join("\n"))),
        }
    }
}

fn plain_path(file: &InputFile) -> &Path {
    file.path.strip_prefix(".").unwrap_or(&file.path)
}
