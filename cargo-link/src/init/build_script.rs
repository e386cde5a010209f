//! The lines of `build.rs` that give plain Cargo the package's link options.
//!
//! Cargo picks rustflags by the working folder, and applies them to every package that it builds from there. Only a
//! build script speaks for one package.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;

use super::document::{Change, Document};
use crate::record::Request;
use crate::terminal;

const FIRST_LINE: &str = "// Written by `cargo link init`. Run it again after a change to `metadata.link`.";
const LAST_LINE: &str = "// End of what `cargo link init` wrote.";

/// The script of a package that has none. Without its one line, a change to any file would run it again.
const FRESH: &str = "fn main() {\n    println!(\"cargo:rerun-if-changed=build.rs\");\n}\n";

/// A package's build script, which need not exist.
pub struct BuildScript {
    path: PathBuf,
    text: Option<String>,
    /// Whether the manifest says `build = false`.
    is_disabled: bool,
}

impl BuildScript {
    /// Reads the script.
    pub fn open(package: &Package) -> Result<Self> {
        let manifest = package.manifest_path.as_std_path();
        let build = Document::open(manifest)?.get(&["package"], "build").and_then(|value| value.as_bool());
        let target = package.targets.iter().find(|target| target.is_custom_build());
        let path = target.map_or_else(|| manifest.with_file_name("build.rs"), |target| target.src_path.clone().into());
        let text = target.map(|_| fs::read_to_string(&path)).transpose();
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, text, is_disabled: build == Some(false) })
    }

    /// The folder that paths in the script start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Whether an earlier run has put a board in it.
    pub fn names_board(&self) -> bool {
        self.text.as_ref().and_then(|text| Some(text[written_lines(text)?].contains("\"--board="))) == Some(true)
    }

    /// Whether it has lines of the user's, which may name a linker script.
    pub fn is_users(&self) -> bool {
        self.text.as_ref().is_some_and(|text| {
            let mut rest = text.clone();
            rest.replace_range(written_lines(text).unwrap_or_default(), "");
            rest != FRESH
        })
    }

    /// Makes the script pass `arguments` to the linker, and run again when one of `files` changes.
    pub fn edit(&self, arguments: &[String], files: &[PathBuf]) -> Result<Option<Change>> {
        let mut text = self.text.clone().unwrap_or(FRESH.to_owned());
        let earlier = written_lines(&text);
        if arguments.is_empty() && earlier.is_none() {
            return Ok(None);
        }
        ensure!(
            !self.is_disabled,
            "the link's options need a build script\nhelp: remove `build = false` from Cargo.toml"
        );
        for argument in arguments {
            ensure!(!argument.contains(char::is_control), "a build script cannot pass the argument {argument:?}");
        }
        let mut lines = if arguments.is_empty() { String::new() } else { lines(arguments, files) };
        let place = match earlier {
            Some(earlier) => earlier,
            None => {
                let body = body_of_main(&text).with_context(|| {
                    format!(
                        "cannot tell where `main` starts in {}\n\
                         help: put these two lines at its start, and run this again:\n    {FIRST_LINE}\n    {LAST_LINE}",
                        terminal::relative(&self.path)
                    )
                })?;
                // What follows the brace must not become a part of the last comment.
                lines += if text[body..].starts_with(['\r', '\n']) { "" } else { "\n" };
                body..body
            }
        };
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        text.replace_range(place, &lines.replace('\n', line_end));
        Ok(Some(Change::from_old(self.path.clone(), self.text.clone(), text)))
    }
}

/// The lines, each after a line end. A board file is included, since one `rerun-if-changed` would stop Cargo from
/// watching the whole package for a script that has none.
fn lines(arguments: &[String], files: &[PathBuf]) -> String {
    let mut lines = vec![
        FIRST_LINE.to_owned(),
        r#"if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {"#.to_owned(),
        "    #[rustfmt::skip]".to_owned(),
        format!("    let arguments = {arguments:?};"),
        "    for argument in &arguments {".to_owned(),
        r#"        println!("cargo:rustc-link-arg={argument}");"#.to_owned(),
        "    }".to_owned(),
        r#"    let list = arguments.join("\t");"#.to_owned(),
        format!(r#"    println!("cargo:rustc-env={}={{list}}");"#, Request::REPLACED),
    ];
    let watch = |file| format!("    const _: &[u8] = include_bytes!({file:?}); // Cargo then notices an edit.");
    lines.extend(files.iter().map(watch));
    lines.extend(["}".to_owned(), LAST_LINE.to_owned()]);
    lines.iter().map(|line| format!("\n    {line}")).collect()
}

/// The lines of an earlier run, with the space before them.
fn written_lines(text: &str) -> Option<Range<usize>> {
    let first = text.find(FIRST_LINE)?;
    let last = first + text[first..].find(LAST_LINE)?;
    let before = text[..first].trim_end_matches([' ', '\t']);
    let before = before.strip_suffix("\r\n").or(before.strip_suffix('\n')).unwrap_or(before);
    Some(before.len()..last + LAST_LINE.len())
}

/// The offset after the opening brace of `main`, unless several lines look like its start.
fn body_of_main(text: &str) -> Option<usize> {
    let starts_line =
        |&(offset, _): &(usize, &str)| matches!(text[..offset].rsplit('\n').next().unwrap_or("").trim(), "" | "pub");
    let [(start, _)] = text.match_indices("fn main(").filter(starts_line).collect::<Vec<_>>()[..] else { return None };
    let brace = start + text[start..].find('{')?;
    // A brace in a comment opens nothing.
    (!text[start..brace].contains('/')).then_some(brace + 1)
}
