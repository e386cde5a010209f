//! The sections for content that no rule takes, and the end of the image.

use firmld_boards::Stamp;
use firmld_boards::{Init, List, Shape, StampKind};

use super::stack::largest;
use super::{Lowering, Range, Storage, lines, stamp_symbol};
use crate::config::board::ERASED;
use crate::config::board::needs::{Hook, Start};
use firmld_boards::routines::BANKS;

/// The input sections of each kind of content. Small data lies where the global pointer reaches it.
pub(super) fn patterns(shape: Shape) -> &'static [&'static str] {
    match shape {
        Shape::Code => &[".text .text.* .gnu.linkonce.t.* .glue_7 .glue_7t"],
        Shape::Rodata => &[".srodata .srodata.* .rodata .rodata.* .gnu.linkonce.r.*"],
        Shape::Data => &[
            ".ramfunc .ramfunc.* .RamFunc .RamFunc.* .time_critical.*",
            ".data .data.* .gnu.linkonce.d.*",
            ".sdata .sdata.* .sdata2 .sdata2.*",
        ],
        Shape::Bss => &[".sbss .sbss.* .scommon", ".bss .bss.* .gnu.linkonce.b.* COMMON"],
    }
}

fn inputs(shape: Shape) -> Vec<String> {
    patterns(shape).iter().map(|names| format!("*({names})")).collect()
}

impl Lowering<'_> {
    /// The pieces of a list, each with its section's name. The usual name goes to the piece `main`.
    fn spread(&mut self, name: &str, list: &List<String>, main: Option<usize>) -> Vec<(String, usize)> {
        let pieces = self.memory.listed(list);
        self.lowered.spills |= pieces.len() > 1;
        let main = main.filter(|main| pieces.contains(main)).unwrap_or(pieces[0]);
        let named = |piece: usize| match piece == main {
            true => (name.to_owned(), piece),
            false => (format!("{name}.{}", self.memory.pieces[piece].name), piece),
        };
        pieces.into_iter().map(named).collect()
    }

    pub(super) fn code_and_constants(&mut self) {
        let (place, store) = (&self.board.place, self.memory.store);
        for (name, list, shape) in [(".text", &place.code, Shape::Code), (".rodata", &place.rodata, Shape::Rodata)] {
            for (own_name, piece) in self.spread(name, list, Some(store)) {
                let mut body = inputs(shape);
                if own_name == name {
                    body.insert(0, format!("__firmld_{}_start = .;", &name[1..]));
                    body.push(format!("__firmld_{}_end = .;", &name[1..]));
                }
                self.filled_section(own_name, piece, Storage::Copied, body);
            }
        }
        self.strays(&[Shape::Code, Shape::Rodata], store, Storage::InPlace);
        self.function_arrays();
        let mut tables = vec![(".gcc_except_table", "*(.gcc_except_table .gcc_except_table.*)")];
        if self.needs.is_arm() && !self.needs.is_rust() {
            tables.push((".ARM.extab", "*(.ARM.extab .ARM.extab.* .gnu.linkonce.armextab.*)"));
            tables.push((".ARM.exidx", "__exidx_start = .;\n*(.ARM.exidx .ARM.exidx.*)\n__exidx_end = .;"));
        }
        tables.extend([
            (".eh_frame_hdr", "*(.eh_frame_hdr)"),
            (".eh_frame", "PROVIDE(__eh_frame_start = .);\nKEEP(*(.eh_frame))\nPROVIDE(__eh_frame_end = .);"),
            (".note.gnu.build-id", "KEEP(*(.note.gnu.build-id))"),
            (".got", "*(.got .got.*)"),
        ]);
        for (name, body) in tables {
            let storage = if name == ".got" { Storage::Constant } else { Storage::InPlace };
            self.section(name, store, storage, lines(body));
        }
    }

    /// Constructors and destructors. Supplied reset code calls everything from the top down to `main`, unless
    /// libc's `_start` takes over.
    fn function_arrays(&mut self) {
        let array = |name: &str, first: Option<String>| {
            let start = format!("PROVIDE_HIDDEN(__{name}_array_start = .);");
            let rest = format!(
                "KEEP(*(SORT_BY_INIT_PRIORITY(.{name}_array.*)))\nKEEP(*(.{name}_array))\n\
                 PROVIDE_HIDDEN(__{name}_array_end = .);"
            );
            [start].into_iter().chain(first).chain(lines(&rest))
        };
        let is_hooked = matches!(self.needs.start, Start::File { hook: Hook::Preinit, .. });
        let (before, after) = self.reset_calls();
        let body = (before.into_iter())
            .chain(array("preinit", is_hooked.then(|| self.address(BANKS))))
            .chain(array("init", None))
            .chain(after)
            .chain(array("fini", None));
        self.section(".init_array", self.memory.store, Storage::Constant, body.collect());
    }

    /// Each keeps its name and size, which `__start_` and `__stop_` symbols and other tools rely on.
    fn strays(&mut self, shapes: &[Shape], piece: usize, storage: Storage) {
        for stray in self.needs.strays.iter().filter(|stray| shapes.contains(&stray.shape)) {
            let mut body = vec![format!("*(\"{}\")", stray.name)];
            if stray.name == ".gnu.sgstubs" {
                body.insert(0, "PROVIDE(__veneer_base = .);".into());
                body.extend(lines(". = ALIGN(32);\nPROVIDE(__veneer_limit = .);"));
            }
            match storage {
                Storage::InPlace => self.section(&stray.name, piece, storage, body),
                _ => self.filled_section(stray.name.clone(), piece, storage, body),
            }
            .is_paddable = false;
        }
    }

    pub(super) fn data(&mut self) {
        let parts = self.spread(".data", &self.board.place.data, None);
        let (piece, word) = (parts[0].1, self.word);
        let mut body = inputs(Shape::Data);
        if !self.needs.is_arm() {
            body.insert(body.len() - 1, "__global_pointer$ = . + 0x800;".into());
        }
        body.insert(0, "__firmld_data_start = .;".into());
        let position = self.sections.len();
        if self.needs.is_rust() {
            body.extend([self.align_to_word(), "__firmld_data_end = .;".into()]);
            self.section(".data", piece, Storage::Copied, body);
        } else {
            // One copy serves both, so they lie as far apart in flash as in RAM.
            body.push(format!(". = ALIGN(MAX({word}, MAX(ALIGNOF(.tdata), ALIGNOF(.tbss))));"));
            self.section(".data", piece, Storage::Copied, body).is_paddable = false;
            let body = format!("__firmld_tls_start = .;\n*(.tdata .tdata.*)\n__firmld_data_end = ALIGN({word});");
            self.section(".tdata", piece, Storage::Copied, lines(&body)).clause = "ALIGN_WITH_INPUT".into();
            let body = lines("__firmld_tbss_start = .;\n*(.tbss .tbss.* .tcommon)\n__firmld_tls_end = .;");
            self.section(".tbss", piece, Storage::Reserved, body);
            // `.tbss` takes no addresses by itself.
            let body = lines(". = ABSOLUTE(MAX(ABSOLUTE(.), ABSOLUTE(__firmld_tls_end)));");
            self.filled_section(".tbss_space".into(), piece, Storage::Reserved, body);
        }
        let is_copied_at_reset =
            !self.memory.is_loaded_in_place(piece) && *self.memory.pieces[piece].region.init == Init::Reset;
        self.lowered.can_pack = is_copied_at_reset && !matches!(self.needs.start, Start::File { .. });
        if self.needs.packed_room.is_some() {
            // Stored where it runs, so that libc's own copy changes nothing.
            let data = &mut self.sections[position];
            (data.storage, data.clause) = (Storage::InPlace, format!("AT(ADDR(.data)) {}", data.clause));
            self.section(crate::config::board::PACKED_SECTION, self.memory.store, Storage::Constant, Vec::new())
                .is_paddable = false;
        } else if !self.memory.is_loaded_in_place(piece) {
            self.main_range(piece, "data", Some(".data".into()));
        }
        for (name, piece) in parts.into_iter().skip(1) {
            self.filled_section(name, piece, Storage::Copied, inputs(Shape::Data));
        }
        self.strays(&[Shape::Data], piece, Storage::Copied);
    }

    fn main_range(&mut self, piece: usize, name: &str, source: Option<String>) {
        let (start, end) = (format!("__firmld_{name}_start"), format!("__firmld_{name}_end"));
        self.ranges.push(Range { piece, start, end, source, is_main: true });
    }

    pub(super) fn zeros(&mut self) {
        let parts = self.spread(".bss", &self.board.place.bss, None);
        let piece = parts[0].1;
        let mut body = inputs(Shape::Bss);
        // Where the thread's zeros come directly before, the runtime's own loop covers them.
        let previous = self.sections.iter().rfind(|last| last.piece == piece);
        let follows_tls = previous.is_some_and(|last| last.name == ".tbss_space");
        let tls = self.ranges.iter_mut().rfind(|range| follows_tls && range.piece == piece && range.source.is_none());
        let start = tls.map_or(".".into(), |range| {
            range.is_main = true;
            range.start.clone()
        });
        body.insert(0, format!("__firmld_bss_start = {start};"));
        body.push(self.align_to_word());
        if self.needs.replaces_sbrk {
            body.extend(lines("__firmld_heap_used = .;\n. += 4;"));
        }
        body.push("__firmld_bss_end = .;".into());
        self.section(".bss", piece, Storage::Reserved, body);
        self.main_range(piece, "bss", None);
        for (name, piece) in parts.into_iter().skip(1) {
            self.filled_section(name, piece, Storage::Reserved, inputs(Shape::Bss));
        }
        self.strays(&[Shape::Bss], piece, Storage::Reserved);
        let body = format!(
            "__firmld_uninit_start = .;\n*(.uninit .uninit.* .noinit .noinit.*)\n\
             KEEP(*(SORT_BY_NAME(.preserve.*) .preserve))\n{}\n__firmld_uninit_end = .;",
            self.align_to_word()
        );
        self.section(".uninit", piece, Storage::Reserved, lines(&body));
    }

    /// Pads the image to its length, and makes room for the stamps at its end.
    pub(super) fn tail(&mut self) {
        let (board, piece) = (self.board, self.memory.tail);
        let rooms: Vec<_> =
            board.stamps.iter().enumerate().filter_map(|(index, own)| Some((index, room_at_end(&own.1)?))).collect();
        let mut body = Vec::new();
        if let Some(length) = &board.image.length {
            let fill = board.image.fill.as_deref().copied().unwrap_or(ERASED);
            let end = self.memory.pieces[self.memory.head].range.start + length.0;
            let last = end.saturating_sub(rooms.iter().map(|room| room.1).sum::<u64>().max(1));
            body.push(format!("FILL({:#010x});", u32::from_ne_bytes([fill; 4])));
            body.push(format!(". = ABSOLUTE(MAX(ABSOLUTE(.), {last:#x}));"));
            // A section needs one byte of its own to be stored.
            body.extend(rooms.is_empty().then(|| format!("BYTE({fill:#x});")));
            self.commands.push((
                format!("ASSERT(ADDR(.image_end) + SIZEOF(.image_end) <= {end:#x}, \"the image exceeds its length\")"),
                Some(length.origin),
            ));
        }
        for (index, room) in rooms {
            body.push(format!("{} = .;", stamp_symbol(index)));
            body.push("LONG(0); ".repeat(room as usize / 4).trim_end().into());
        }
        if !body.is_empty() {
            self.section(".image_end", piece, Storage::Constant, body).is_paddable = false;
        }
    }

    /// A tool that flashes the ELF file may write anything between two sections, and a checksum must know what.
    pub(super) fn close_gaps(&mut self) {
        let covers_gaps = |kind| !matches!(kind, StampKind::Length | StampKind::LpcVectors | StampKind::Rp2040Boot2);
        if !self.board.stamps.iter().any(|(_, stamp)| covers_gaps(*stamp.kind)) {
            return;
        }
        let mut later = vec![vec![self.word.to_string()]; self.memory.pieces.len()];
        for section in self.sections.iter_mut().rev().filter(|section| self.memory.pieces[section.piece].is_flash()) {
            let aligns = &mut later[section.piece];
            if section.is_paddable {
                section.body.push(format!(". = ALIGN({});", largest(aligns)));
                aligns.push(format!("ALIGNOF(\"{}\")", section.name));
            }
        }
    }
}

/// The bytes that a stamp takes at the end of the image, if that is its place.
fn room_at_end(stamp: &Stamp) -> Option<u64> {
    match *stamp.kind {
        _ if stamp.at.is_some() => None,
        StampKind::LpcVectors | StampKind::Rp2040Boot2 => None,
        StampKind::Sha256 => Some(32),
        _ => Some(4),
    }
}
