//! Imports point down only: each top-level module names only those that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned())),
    }
}

/// The top-level items that a file names. It lies so many modules deep, so that as many `super`s reach the root.
fn named_layers(text: &str, depth: usize) -> Vec<&str> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let after_root =
        text.split("crate::").skip(1).chain(code.split(&"super::".repeat(depth)).skip(1).collect::<Vec<_>>());
    let paths = after_root.flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let first_words =
        paths.filter_map(|path| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next());
    first_words.filter(|word| !word.is_empty()).collect()
}

#[test]
fn paths_are_read_in_each_spelling() {
    let text = "use crate::{emit, load::rules};\nuse super::super::verify::check;\nfn f() { crate::stable::pin() }";
    assert_eq!(named_layers(text, 2), ["emit", "load", "stable", "verify"]);
}

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> = library
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'))
        .collect();
    let (mut upward, mut seen) = (Vec::new(), 0);
    for (height, layer) in layers.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            let depth = file.strip_prefix(&root).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
            let text = fs::read_to_string(&file).unwrap();
            let wrong = named_layers(&text, depth).into_iter().filter(|named| !layers[..=height].contains(named));
            upward.extend(wrong.map(|named| format!("{} names {named}", file.display())));
            seen += 1;
        }
    }
    assert_eq!(upward, [""; 0]);
    assert_eq!(seen + 1, sources(&root).len(), "every file but lib.rs lies in a layer");
}
