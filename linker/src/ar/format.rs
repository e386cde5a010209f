//! GNU's archive format, byte for byte as `ar D` writes it.

use std::io::Write;

use object::archive::MAGIC;
use object::read::archive::{ArchiveFile, ArchiveMember};

use super::{Result, error, index};
use crate::base::names::text;
use crate::base::store::InputFile;
use crate::model::input::ObjectName;

const HEADER_SIZE: usize = 60;
/// What fits in a header, before the slash that ends it.
const LONGEST_SHORT_NAME: usize = 15;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub name: &'a [u8],
    pub bytes: &'a [u8],
}

/// An archive's members, without its index and its table of names.
pub(super) fn read<'a>(file: &'a InputFile) -> Result<Vec<Member<'a>>> {
    match file.bytes() {
        // An empty file, as `mktemp` or `touch` leaves it, counts as an empty archive.
        [] => return Ok(Vec::new()),
        bytes if bytes.starts_with(&MAGIC) => {}
        _ => return Err(error(format!("{} is not an archive, or is a thin one", file.name))),
    }
    let members = ArchiveFile::parse(file.bytes()).and_then(|archive| {
        let decode = |member: ArchiveMember<'a>| Ok(Member { name: member.name(), bytes: member.data(file.bytes())? });
        archive.members().map(|member| member.and_then(decode)).collect()
    });
    members.map_err(|why| ObjectName { path: &file.name, member: None }.damaged(why))
}

/// Appends a member's header. `stamp` is used for the date, the owner and the group alike.
fn header(out: &mut Vec<u8>, name: &[u8], (stamp, mode): (&str, &str), size: usize) {
    out.extend(name);
    out.resize(out.len() + 16 - name.len(), b' ');
    writeln!(out, "{stamp:12}{stamp:6}{stamp:6}{mode:8}{size:<10}`").expect("a vector takes any bytes");
}

fn room_for(size: usize) -> u64 {
    (HEADER_SIZE + size.next_multiple_of(2)) as u64
}

/// What each member's header calls it, and the table of the names that are too long for that.
fn names(members: &[Member]) -> Result<(Vec<Vec<u8>>, Vec<u8>)> {
    let (mut fields, mut table) = (Vec::with_capacity(members.len()), Vec::new());
    for &Member { name, .. } in members {
        if name.is_empty() || name.contains(&b'\n') {
            return Err(error(format!("a member cannot be named {:?}", text(name))));
        } else if name.len() <= LONGEST_SHORT_NAME && !name.contains(&b'/') {
            fields.push([name, b"/"].concat());
        } else {
            fields.push(format!("/{}", table.len()).into_bytes());
            table.extend(name.iter().chain(b"/\n"));
        }
    }
    table.resize(table.len().next_multiple_of(2), b'\n');
    Ok((fields, table))
}

pub(super) fn encode(members: &[Member], has_index: bool) -> Result<Vec<u8>> {
    let (fields, long_names) = names(members)?;
    let (mut symbols, mut offsets, mut has_objects, mut size) = (Vec::new(), Vec::new(), false, 0);
    for member in members {
        has_objects |= has_index
            && index::for_each_symbol(member, &mut |name| {
                symbols.extend_from_slice(name);
                symbols.push(0);
                offsets.push(size);
            })?;
        size += room_for(member.bytes.len());
    }
    symbols.resize(symbols.len().next_multiple_of(2), 0);
    let index_size = 4 + 4 * offsets.len() + symbols.len();
    let tables = [(has_objects, index_size), (!long_names.is_empty(), long_names.len())];
    let start = MAGIC.len() as u64 + tables.iter().filter(|table| table.0).map(|table| room_for(table.1)).sum::<u64>();
    if start + size > u32::MAX.into() {
        return Err(error("the archive would be larger than 4 GiB"));
    }

    let mut buffer = Vec::with_capacity((start + size) as usize);
    buffer.extend(MAGIC);
    if has_objects {
        header(&mut buffer, b"/", ("0", "0"), index_size);
        buffer.extend((offsets.len() as u32).to_be_bytes());
        buffer.extend(offsets.iter().flat_map(|offset| ((start + offset) as u32).to_be_bytes()));
        buffer.extend(symbols);
    }
    if !long_names.is_empty() {
        header(&mut buffer, b"//", ("", ""), long_names.len());
        buffer.extend(long_names);
    }
    for (member, name) in members.iter().zip(fields) {
        header(&mut buffer, &name, ("0", "644"), member.bytes.len());
        buffer.extend_from_slice(member.bytes);
        if member.bytes.len() % 2 == 1 {
            buffer.push(b'\n');
        }
    }
    Ok(buffer)
}
