//! Uses a second thread to fault in the pages that resolution is about to read.
//!
//! Resolution is serial, because its order decides the layout, and page faults take half of its time. The second thread
//! only touches pages, and passes nothing on. Decoding objects there gains nothing, since fetching the result from
//! another core's cache costs as much as decoding it again. This saves 5 to 10% of a large Rust link.

use firmld_isa::Arch;
use object::read::archive::{ArchiveFile, ArchiveOffset};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, elf, pod};
use std::hint::black_box;

use super::archives::index_length;
use crate::base::file_kind::FileKind;
use crate::base::parallel::{self, Wanted};
use crate::base::store::{FileStore, InputFile, is_rlib};
use crate::model::options::{Input, Options};

/// Smaller members of an rlib are not touched. They are the compiler's built-in routines, of which a link uses few.
const SMALLEST_MEMBER: u64 = 16 << 10;
/// The distance between the bytes that are touched. Linux maps 64 KiB on each fault.
const STRIDE: usize = 32 << 10;

/// Runs `resolve` while the files of the command line are mapped for it.
pub(crate) fn reading_ahead<T>(options: &Options, store: &FileStore, resolve: impl FnOnce() -> T) -> T {
    let paths = options.inputs.iter().filter_map(|input| match input {
        Input::File(path, _) => Some(path),
        _ => None,
    });
    let files: Vec<_> = paths.map_while(|path| store.open_early(path)).filter(|file| file.is_mapped()).collect();
    let threads = parallel::threads_for(options.threads, files.iter().map(|file| weight(file)).sum());
    parallel::meanwhile(threads, resolve, |wanted| {
        files.iter().take_while(|_| wanted.still()).for_each(|file| _ = touch_file(file, wanted))
    })
}

/// Roughly how many of a file's bytes resolution reads. An rlib's size says little, since most of it is for rustc.
fn weight(file: &InputFile) -> usize {
    if is_rlib(&file.path) { index_length(file).unwrap_or(0) * 96 } else { file.bytes().len().min(4 << 20) / 32 }
}

fn touch_file(file: &InputFile, wanted: &Wanted) -> Option<()> {
    if file.kind() != FileKind::Archive {
        return touch_object(file.bytes());
    }
    // A link uses little of other archives.
    let archive = ArchiveFile::parse(file).ok().filter(|_| is_rlib(&file.path))?;
    // The index tells the members' sizes too, so the pages of small ones stay untouched.
    let mut starts = archive.symbols().ok()??.map_while(Result::ok).map(|entry| entry.offset().0);
    let mut start = starts.next()?;
    for next in starts.chain([file.bytes().len() as u64]).take_while(|_| wanted.still()) {
        if next.saturating_sub(start) >= SMALLEST_MEMBER {
            touch_member(&archive, file, start);
        }
        start = next;
    }
    Some(())
}

fn touch_member<'a>(archive: &ArchiveFile<'a, &'a InputFile>, file: &'a InputFile, offset: u64) -> Option<()> {
    touch_object(archive.member(ArchiveOffset(offset)).ok()?.data(file.bytes()).ok()?)
}

fn touch_object(bytes: &[u8]) -> Option<()> {
    match Arch::of_elf(bytes).ok()?.is_64 {
        true => touch_tables::<elf::FileHeader64<Le>>(bytes),
        false => touch_tables::<elf::FileHeader32<Le>>(bytes),
    }
}

fn touch_tables<Elf: FileHeader<Endian = Le>>(bytes: &[u8]) -> Option<()> {
    let touch = |part: &[u8]| part.iter().step_by(STRIDE).chain(part.last()).for_each(|&byte| _ = black_box(byte));
    let headers = Elf::parse(bytes).ok()?.section_headers(Le, bytes).ok()?;
    touch(pod::bytes_of_slice(headers));
    // Compilers list their symbols and names first or last.
    let outer = headers.iter().take(2).chain(headers.iter().rev().take(3));
    let tables = outer.filter(|header| matches!(header.sh_type(Le), elf::SHT_SYMTAB | elf::SHT_STRTAB));
    tables.filter_map(|header| header.data(Le, bytes).ok()).for_each(touch);
    Some(())
}
