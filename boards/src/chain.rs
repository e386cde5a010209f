//! Follows `extends`, and merges the files into one.

use crate::format::BoardFile;
use crate::origin::{FILE_SPACE, ensure};
use crate::{Mistake, Origin, Source, catalogue};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

const MAX_DEPTH: usize = 32;

/// The tables whose inherited entries `remove = true` drops.
pub(crate) const REMOVABLE: [&str; 5] = ["memory", "reserved", "partition", "rule", "stamp"];

pub(crate) type ReadFile<'a> = &'a mut dyn FnMut(&Path) -> io::Result<Vec<u8>>;

/// Appends the board called `name` to `sources`, and then everything that it extends.
pub(crate) fn read(name: &Path, read_file: ReadFile, sources: &mut Vec<Source>) -> Result<(), Mistake> {
    let (mut name, mut origin) = (name.to_owned(), None);
    loop {
        let source = open(&name, sources.last(), read_file).map_err(|mistake| Mistake { origin, ..mistake })?;
        if sources.iter().any(|earlier| identity(earlier) == identity(&source)) || sources.len() == MAX_DEPTH {
            let names: Vec<_> = sources.iter().chain([&source]).map(|source| &*source.name).take(6).collect();
            let message = format!("`extends` goes in a circle, or over {MAX_DEPTH} deep: {}", names.join(" -> "));
            return Err(Mistake::new(origin, message));
        }
        if source.text.len() >= FILE_SPACE {
            return Err(Mistake::new(origin, format!("{} is too large for a board: the limit is 1 MiB", source.name)));
        }
        let file = sources.len();
        sources.push(source);
        let table = parse(&sources[file].text, file)?;
        let Some(base) = table.get("extends") else { return Ok(()) };
        origin = Some(Origin::from_shifted(base.span()));
        let base = base.get_ref().as_str().ok_or_else(|| Mistake::new(origin, "`extends` takes one name or path"))?;
        name = base.trim().into();
    }
}

/// A source's name without `.` and `..`. A circle through symbolic links is left to the depth limit.
fn identity(source: &Source) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in Path::new(&source.name).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

fn open(name: &Path, from: Option<&Source>, read_file: ReadFile) -> Result<Source, Mistake> {
    let word = name.to_string_lossy();
    let is_path = word.contains(['/', '\\']) || word.to_lowercase().ends_with(".toml");
    if let Some(entry) = (!is_path).then(|| catalogue::source(&word)).flatten() {
        return Ok(entry);
    }
    let path = from.and_then(|from| from.path.as_ref()?.parent()).unwrap_or(Path::new("")).join(name);
    match read_file(&path) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes).into_owned();
            Ok(Source { name: path.display().to_string(), path: Some(path), text })
        }
        Err(error) if !is_path && error.kind() != ErrorKind::PermissionDenied => Err(catalogue::unknown(&word)),
        Err(error) => Err(Mistake::new(None, format!("cannot read the board {}: {error}", path.display()))),
    }
}

pub(crate) fn parse(text: &str, file: usize) -> Result<DeTable<'_>, Mistake> {
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let mistake = Mistake::new(Origin { file, start: span.start, end: span.end }, error.message());
        let start = text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |newline| newline + 1);
        let line = text[start..].split(['\n', '#']).next().and_then(|line| line.split_once('='));
        match line.map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if value.parse::<u64>().is_err() && crate::parse_size(value).is_ok() => {
                mistake.help(format!("a size with a unit needs quotes: {key} = \"{value}\""))
            }
            _ => mistake,
        }
    })?;
    Ok(shift_table(table.into_inner(), file * FILE_SPACE))
}

fn shift<T>(item: Spanned<T>, by: usize, inner: impl FnOnce(T) -> T) -> Spanned<T> {
    Spanned::new(item.span().start + by..item.span().end + by, inner(item.into_inner()))
}

fn shift_table(table: DeTable, by: usize) -> DeTable {
    table.into_iter().map(|(key, value)| (shift(key, by, |key| key), shift_value(value, by))).collect()
}

fn shift_value(value: Spanned<DeValue>, by: usize) -> Spanned<DeValue> {
    shift(value, by, |value| match value {
        DeValue::Table(table) => DeValue::Table(shift_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shift_value(item, by)).collect()),
        other => other,
    })
}

/// Lays each source over the one it extends.
pub(crate) fn merge(sources: &[Source]) -> Result<BoardFile, Mistake> {
    let mut merged = DeTable::new();
    let mut allowed = DeArray::new();
    for (file, source) in sources.iter().enumerate().rev() {
        let mut table = parse(&source.text, file)?;
        remove_entries(&mut merged, &mut table)?;
        if let Some(allow) = table.get_mut("allow") {
            match allow.get_ref() {
                DeValue::Array(names) => names.iter().for_each(|name| allowed.push(name.clone())),
                _ => allowed.push(allow.clone()),
            }
            *allow.get_mut() = DeValue::Array(allowed.clone());
        }
        overlay(&mut merged, table);
    }
    serde::Deserialize::deserialize(toml::de::Deserializer::from(Spanned::new(0..0, merged))).map_err(explain)
}

fn entries<'a, 'i>(table: &'a mut DeTable<'i>, key: &str) -> Option<&'a mut DeTable<'i>> {
    match table.get_mut(key)?.get_mut() {
        DeValue::Table(entries) => Some(entries),
        _ => None,
    }
}

fn remove_entries<'i>(base: &mut DeTable<'i>, over: &mut DeTable<'i>) -> Result<(), Mistake> {
    for key in REMOVABLE {
        let Some(own) = entries(over, key) else { continue };
        for (name, entry) in std::mem::take(own) {
            let Some(remove) = entry.get_ref().get("remove") else {
                own.insert(name, entry);
                continue;
            };
            let alone = entry.get_ref().as_table().is_some_and(|entry| entry.len() == 1);
            let valid = alone && remove.get_ref().as_bool() == Some(true);
            ensure(valid, Origin::from_shifted(remove.span()), "`remove` must be true, and alone in its table")?;
            let mut none = DeTable::new();
            let inherited = entries(base, key).unwrap_or(&mut none);
            if inherited.remove(&name).is_none() {
                let message = format!("there is no inherited [{key}.{}] to remove", name.get_ref());
                let names = inherited.keys().map(|name| &**name.get_ref());
                return Err(Mistake::new(Origin::from_shifted(name.span()), message).suggest(name.get_ref(), names));
            }
        }
    }
    Ok(())
}

/// Tables merge key by key; anything else is replaced.
fn overlay<'i>(base: &mut DeTable<'i>, over: DeTable<'i>) {
    for (key, value) in over {
        let span = value.span();
        match (entries(base, key.get_ref()), value.into_inner()) {
            (Some(inherited), DeValue::Table(table)) => overlay(inherited, table),
            (_, value) => _ = base.insert(key, Spanned::new(span, value)),
        }
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn explain(error: toml::de::Error) -> Mistake {
    let origin = error.span().map(Origin::from_shifted);
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((word, choices)) =
            error.message().strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected"))
        {
            let choices = choices.split('`').skip(1).step_by(2);
            return Mistake::new(origin, format!("unknown {noun} `{word}`")).suggest(word, choices);
        }
    }
    Mistake::new(origin, error.message().replace("missing field", "missing key"))
}
