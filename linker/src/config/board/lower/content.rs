//! The sections for content that no rule takes, and the end of the image.

use firmld_boards::conventions::{Hook, UNINITIALISED_SECTIONS, content_sections};
use firmld_boards::routines::BANKS;
use firmld_boards::{Init, List, Shape, Stamp, StampKind};
use firmld_grammar::build::*;
use firmld_grammar::{Assignment, BinaryOp, Query, SectionItem, Sort, UnaryOp};
use firmld_isa::arm::gateway;

use super::symbols::tls_align;
use super::{Body, InitRange, Lowering, START_UP_DATA, START_UP_ZEROS, Storage, stamp_symbol};
use crate::config::board::needs::RamOrder;
use crate::config::board::{ERASED, PACKED_SECTION};

fn inputs_of(shape: Shape) -> Body {
    content_sections(shape).iter().copied().map(inputs).collect()
}

/// `PROVIDE(name = .);`
pub(super) fn provided_label(name: &str) -> SectionItem {
    SectionItem::Assign(provide(name, "."))
}

impl Lowering<'_> {
    /// The subregions of a list, each with its section's name. The subregion `main`, or else the first, has `name`
    /// itself.
    fn spread(&mut self, name: &str, list: &List<String>, main: Option<usize>) -> Vec<(String, usize)> {
        let subregions = self.memory.listed(list);
        self.lowered.spills |= subregions.len() > 1;
        let main = main.filter(|main| subregions.contains(main)).unwrap_or(subregions[0]);
        let named = |own: usize| if own == main { name.into() } else { format!("{name}.{}", self.memory[own].name) };
        subregions.into_iter().map(|own| (named(own), own)).collect()
    }

    pub(super) fn code_and_constants(&mut self) {
        let (place, load) = (&self.board.place, self.memory.load);
        for (name, list, shape) in [(".text", &place.code, Shape::Code), (".rodata", &place.rodata, Shape::Rodata)] {
            for (own_name, subregion) in self.spread(name, list, Some(load)) {
                let mut body = inputs_of(shape);
                if own_name == name {
                    body.insert(0, label(format!("__firmld_{}_start", &name[1..])));
                    body.push(label(format!("__firmld_{}_end", &name[1..])));
                }
                self.initialised_section(&own_name, subregion, Storage::Copied, body);
            }
        }
        self.orphans(&[Shape::Code, Shape::Rodata], load, Storage::InPlace);
        self.function_arrays();
        let has_unwind_index = self.needs.arch.abi().has_unwind_index && !self.needs.runtime.is_crate;
        let mut table = |name, body: &[SectionItem]| _ = self.section(name, load, Storage::InPlace, body.into());
        table(".gcc_except_table", &[inputs(".gcc_except_table .gcc_except_table.*")]);
        if has_unwind_index {
            table(".ARM.extab", &[inputs(".ARM.extab .ARM.extab.* .gnu.linkonce.armextab.*")]);
            table(".ARM.exidx", &[label("__exidx_start"), inputs(".ARM.exidx .ARM.exidx.*"), label("__exidx_end")]);
        }
        table(".eh_frame_hdr", &[inputs(".eh_frame_hdr")]);
        table(".eh_frame", &[provided_label("__eh_frame_start"), keep(".eh_frame"), provided_label("__eh_frame_end")]);
        table(".note.gnu.build-id", &[keep(".note.gnu.build-id")]);
        self.section(".got", load, Storage::Constant, vec![inputs(".got .got.*")]);
    }

    /// Constructors and destructors. Supplied reset code calls everything from the top down to `main`, unless
    /// libc's `_start` takes over.
    fn function_arrays(&mut self) {
        let array = |name: &str, first: Option<SectionItem>| {
            let bound =
                |end| SectionItem::Assign(Assignment { hidden: true, ..provide(format!("__{name}_{end}"), ".") });
            let sorted = keep_sorted(Sort::InitPriority, &format!(".{name}.*"));
            [bound("start")].into_iter().chain(first).chain([sorted, keep(&format!(".{name}")), bound("end")])
        };
        let (mut body, after) = self.reset_calls();
        body.extend(array("preinit_array", (self.needs.hook == Some(Hook::Preinit)).then(|| self.address(BANKS))));
        body.extend(array("init_array", None).chain(after).chain(array("fini_array", None)));
        self.section(".init_array", self.memory.load, Storage::Constant, body);
    }

    /// Each keeps its name and size, which `__start_` and `__stop_` symbols and other tools rely on.
    fn orphans(&mut self, shapes: &[Shape], subregion: usize, storage: Storage) {
        for orphan in self.needs.orphans.iter().filter(|orphan| shapes.contains(&orphan.shape) && !orphan.is_kept) {
            let mut body = vec![inputs(&orphan.name)];
            if orphan.name == gateway::SECTION {
                body = super::gateways::bounded(body);
            }
            let section = match storage {
                Storage::InPlace => self.section(&orphan.name, subregion, storage, body),
                _ => self.initialised_section(&orphan.name, subregion, storage, body),
            };
            section.is_paddable = false;
        }
    }

    pub(super) fn data(&mut self) {
        let parts = self.spread(".data", &self.board.place.data, None);
        let (needs, subregion, position) = (self.needs, parts[0].1, self.sections.len());
        let mut body = inputs_of(Shape::Data);
        if needs.arch.abi().has_global_pointer {
            body.insert(body.len() - 1, assign("__global_pointer$", symbol(".") + hex(0x800)));
        }
        if parts.len() > 1 {
            body.insert(0, inputs(START_UP_DATA));
        }
        body.insert(0, label("__firmld_data_start"));
        if needs.ram_order == RamOrder::DataFirst {
            self.refuse_anything_below(subregion);
        }
        if needs.runtime.is_crate {
            body.extend([align_to(self.word), label("__firmld_data_end")]);
            self.section(".data", subregion, Storage::Copied, body);
        } else {
            // One copy serves `.data` and `.tdata`, so they must lie as far apart in flash as in RAM.
            body.push(align_to(max(self.word, tls_align())));
            self.section(".data", subregion, Storage::Copied, body).is_paddable = false;
            self.thread_locals(subregion);
        }
        let is_copied = !self.memory.is_loaded_in_place(subregion);
        let is_copied_at_reset = is_copied && *self.memory[subregion].region.init == Init::Reset;
        self.lowered.start_up.can_pack = is_copied_at_reset && !needs.has_start_up_file();
        if needs.packed_room.is_some() {
            // `.data` counts as stored where it runs, so that libc's own copy changes nothing.
            let placement = &mut self.sections[position].syntax.placement;
            (placement.load_address, placement.load_region) = (Some(query(Query::Addr, ".data")), None);
            self.section(PACKED_SECTION, self.memory.load, Storage::Constant, Vec::new()).is_paddable = false;
        } else if is_copied {
            self.main_range(subregion, "data", Some(".data".into()));
        }
        for (name, subregion) in &parts[1..] {
            self.initialised_section(name, *subregion, Storage::Copied, inputs_of(Shape::Data));
        }
        self.orphans(&[Shape::Data], subregion, Storage::Copied);
    }

    fn thread_locals(&mut self, subregion: usize) {
        let end = assign("__firmld_data_end", unary(UnaryOp::Align, self.word));
        let body = vec![label("__firmld_tls_start"), inputs(".tdata .tdata.*"), end];
        let data = &mut self.section(".tdata", subregion, Storage::Copied, body).syntax;
        (data.align, data.align_with_input) = (None, true);
        let body = vec![label("__firmld_tbss_start"), inputs(".tbss .tbss.* .tcommon"), label("__firmld_tls_end")];
        self.section(".tbss", subregion, Storage::Reserved, body);
        // `.tbss` takes no addresses by itself.
        let body = vec![advance_to(absolute("__firmld_tls_end"))];
        self.initialised_section(".tbss_space", subregion, Storage::Reserved, body);
    }

    fn main_range(&mut self, subregion: usize, name: &str, source: Option<String>) {
        let (start, end) = (format!("__firmld_{name}_start"), format!("__firmld_{name}_end"));
        self.ranges.push(InitRange { subregion, start, end, source, is_main: true });
    }

    pub(super) fn zeros(&mut self) {
        let parts = self.spread(".bss", &self.board.place.bss, None);
        let subregion = parts[0].1;
        // If the thread-local zeros come directly before `.bss`, it starts at them, and the runtime clears both.
        let previous = self.sections.iter().rfind(|last| last.subregion == subregion);
        let follows_tls = previous.is_some_and(|last| last.syntax.name.text == ".tbss_space");
        let tls = self.ranges.iter_mut().rfind(|own| follows_tls && own.subregion == subregion && own.source.is_none());
        let mut body = inputs_of(Shape::Bss);
        if parts.len() > 1 {
            body.insert(0, inputs(START_UP_ZEROS));
        }
        body.insert(0, assign("__firmld_bss_start", tls.as_ref().map_or(".", |range| &range.start)));
        tls.into_iter().for_each(|range| range.is_main = true);
        body.push(align_to(self.word));
        if self.needs.replaces_sbrk {
            body.extend([label("__firmld_heap_used"), reserve(4)]);
        }
        body.push(label("__firmld_bss_end"));
        self.section(".bss", subregion, Storage::Reserved, body);
        self.main_range(subregion, "bss", None);
        for (name, subregion) in &parts[1..] {
            self.initialised_section(name, *subregion, Storage::Reserved, inputs_of(Shape::Bss));
        }
        self.orphans(&[Shape::Bss], subregion, Storage::Reserved);
        let mut body = vec![label("__firmld_uninit_start"), inputs(UNINITIALISED_SECTIONS)];
        body.extend([
            keep_sorted(Sort::Name, ".preserve.* .preserve"),
            align_to(self.word),
            label("__firmld_uninit_end"),
        ]);
        self.section(".uninit", subregion, Storage::Reserved, body);
        for orphan in self.needs.orphans.iter().filter(|orphan| orphan.is_kept) {
            self.section(&orphan.name, subregion, Storage::Reserved, vec![inputs(&orphan.name)]);
        }
        self.keep_clear_of_boot_code(subregion);
    }

    /// Keeps the variables that must survive a reset out of the end of RAM that boot code overwrites.
    fn keep_clear_of_boot_code(&mut self, subregion: usize) {
        let own = &self.memory[subregion];
        let scratch = self.board.boot_scratch.iter().find(|row| row.0 == own.region.area.name).map_or(0, |row| row.1.0);
        let overwritten = own.range.end.saturating_sub(own.region.area.range().end.saturating_sub(scratch));
        if !self.needs.has_kept_variables || overwritten == 0 {
            return;
        }
        let (limit, origin) = (own.range.end.saturating_sub(overwritten), own.region.area.name.origin);
        // A stack on top uses those bytes itself.
        let has_stack_below =
            self.sections.iter().any(|own| own.subregion == subregion && own.syntax.name.text == ".stack");
        let mut body = vec![label("__firmld_kept_end")];
        body.extend(has_stack_below.then(|| reserve(overwritten)));
        self.section(".boot_scratch", subregion, Storage::Reserved, body);
        let is_clear = binary(BinaryOp::LessOrEqual, absolute("__firmld_kept_end"), hex(limit));
        self.assert(
            is_clear,
            "variables that must survive a reset reach the RAM that boot code overwrites",
            Some(origin),
        );
    }

    /// Refuses a layout in which the program has anything in the RAM below `.data`, which it gives away.
    fn refuse_anything_below(&mut self, subregion: usize) {
        let (own, place) = (&self.memory[subregion], &self.board.place);
        let is_below = |&other: &usize| {
            self.memory[other].region == own.region && self.memory[other].range.start < own.range.start
        };
        let lists = [&place.code, &place.rodata, &place.data, &place.bss].into_iter();
        let listed = lists.chain(self.board.rules.iter().map(|(_, rule)| &rule.region)).flat_map(|list| list.iter());
        if let Some(name) = listed.into_iter().find(|name| self.memory.of(name).iter().any(is_below)) {
            let message = format!("the program gives away the RAM below `__sdata`, so reserve that part of {name}");
            self.lowered.refusals.push((name.origin, message));
        }
    }

    /// Pads the image to its length, and makes room for the stamps at its end.
    pub(super) fn tail(&mut self) {
        let board = self.board;
        let rooms: Vec<_> =
            board.stamps.iter().enumerate().filter_map(|(index, own)| Some((index, room_at_end(&own.1)?))).collect();
        let mut body = Vec::new();
        if let Some(length) = &board.image.length {
            let byte = board.image.fill.as_deref().copied().unwrap_or(ERASED);
            let end = self.memory[self.memory.head].range.start + length.0;
            let last = end.saturating_sub(rooms.iter().map(|room| room.1).sum::<u64>().max(1));
            body.extend([SectionItem::Fill(fill(byte)), advance_to(hex(last))]);
            // A section needs one byte of its own to be stored.
            body.extend(rooms.is_empty().then(|| SectionItem::Data(1, hex(byte.into()))));
            let fits = binary(BinaryOp::LessOrEqual, end_of(Query::Addr, ".image_end"), hex(end));
            self.assert(fits, "the image exceeds its length", Some(length.origin));
        }
        for (index, room) in rooms {
            body.push(label(stamp_symbol(index)));
            body.extend(vec![SectionItem::Data(4, 0.into()); room as usize / 4]);
        }
        if !body.is_empty() {
            self.section(".image_end", self.memory.tail, Storage::Constant, body).is_paddable = false;
        }
    }
}

/// The bytes that a stamp takes at the end of the image, if that is its place.
pub(crate) fn room_at_end(stamp: &Stamp) -> Option<u64> {
    match *stamp.kind {
        _ if stamp.at.is_some() => None,
        StampKind::LpcVectors | StampKind::Rp2040Boot2 => None,
        StampKind::Sha256 => Some(32),
        _ => Some(4),
    }
}
