//! The stamps and `[mcuboot]` of firmware that keeps its linker scripts.

use std::{io, path::Path};

use crate::format::{BoardFile, MemoryTable};
use crate::origin::ensure;
use crate::{Board, Bytes, Kind, Located, Mistake, Origin, Source, chain, finish};

/// The keys that mean something beside a script. A board that the file extends may have others.
const KEYS: [&str; 9] =
    ["extends", "description", "target", "memory", "reserved", "partition", "image", "stamp", "mcuboot"];

/// Reads a file in the format of a board, which need not describe any memory, and chooses a partition of it.
pub fn load_stamp_file(
    path: &Path,
    partition: Option<&str>,
    mut read_file: impl FnMut(&Path) -> io::Result<Vec<u8>>,
) -> Result<Board, Mistake> {
    let mut sources = Vec::new();
    // With a folder, the name cannot be taken for a chip's.
    let path = if path.extension().is_some() { path.to_owned() } else { Path::new(".").join(path) };
    let file = chain::read(&path, &mut read_file, &mut sources).and_then(|()| chain::merge(&sources));
    finish(file.and_then(|file| complete(file, partition, &sources)), sources)
}

fn complete(mut file: BoardFile, partition: Option<&str>, sources: &[Source]) -> Result<BoardFile, Mistake> {
    for key in chain::parse(&sources[0].text, 0)?.keys() {
        let message = format!("a stamp file cannot have `{}`: its keys are {}", key.get_ref(), KEYS.join(", "));
        ensure(KEYS.contains(&&**key.get_ref()), Origin::from_shifted(key.span()), message)?;
    }
    // A boot ROM's checksum has a fixed place in the board's layout, which the script's may not share.
    file.stamp.0.retain(|(_, stamp)| sources[stamp.kind.origin.file].path.is_some());
    file.image.partition = partition.map(|name| implied(name.to_owned())).or(file.image.partition);
    let endless = file.partition.iter().find(|(_, table)| table.length.is_none() && file.memory.is_empty());
    if let Some((name, _)) = endless {
        return Err(Mistake::new(
            name.origin,
            format!("{name} needs a `length`, because the file describes no memory"),
        ));
    }
    // Where only the script knows the memory, every address counts as flash. The RAM is there because a board has some.
    let top = if file.target.is_some() { (1 << 32) - 1 } else { 1 << 62 };
    let has_ram = file.memory.iter().any(|(_, table)| table.kind.as_deref() == Some(&Kind::Ram));
    let flash = file.memory.is_empty().then_some(("any-address", Kind::Flash, 0, top));
    for (name, kind, origin, length) in flash.into_iter().chain((!has_ram).then_some(("no-address", Kind::Ram, top, 1)))
    {
        let [origin, length] = [origin, length].map(|number| Some(implied(Bytes(number))));
        let table = MemoryTable { kind: Some(implied(kind)), origin, length, ..MemoryTable::default() };
        file.memory.0.push((implied(name.to_owned()), table));
    }
    Ok(file)
}

fn implied<T>(value: T) -> Located<T> {
    Located { value, origin: Origin::default() }
}
