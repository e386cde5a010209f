//! The questions that relocation, the checks and the reports ask of a layout.

use firmld_isa::{Fault, ThreadBlock};

use super::expression::align_up;
use super::{Extent, Layout};
use crate::base::ids::{OutputId, RegionId, SectionId, SymbolId};
use crate::base::names::c_number;
use crate::model::input::Shape;
use crate::model::reference::{Reference, Referent, Target};
use crate::passes::place::Presence;

impl Layout<'_> {
    /// The address of a byte of a live section, by its offset before relaxation.
    #[inline]
    pub fn address_in(&self, section: SectionId, offset: u64) -> u64 {
        self.addresses.sections[section].wrapping_add(self.relaxations.translate(section, offset))
    }

    /// The address of a relocation target. An undefined or dropped one has the address 0.
    #[inline]
    pub fn address_of(&self, target: Target) -> u64 {
        match target.referent {
            Referent::Section(section) => self.address_in(section, target.value),
            Referent::Assigned(slot) => self.addresses.slots[slot].map_or(0, |value| value.address()),
            Referent::Absolute => target.value,
            Referent::Undefined(_) | Referent::Missing => 0,
        }
    }

    /// The address of a reference's target plus its addend: the ABIs' S + A.
    #[inline]
    pub fn target_address(&self, reference: &Reference) -> u64 {
        self.address_of(reference.target).wrapping_add_signed(reference.addend)
    }

    /// The address of a target that is given by its place in an input file. Its bytes may have been merged into another
    /// section since, or dropped.
    #[inline]
    pub fn address_of_input(&self, target: Target) -> Option<u64> {
        match target.referent {
            Referent::Section(section) => {
                self.contents.locate(section, target.value).map(|(id, at)| self.address_in(id, at))
            }
            _ if target.is_missing() => None,
            _ => Some(self.address_of(target)),
        }
    }

    /// The address of a global symbol, if it is in the image.
    pub fn symbol(&self, symbol: SymbolId) -> Option<u64> {
        self.address_of_input(self.program.target_of(symbol))
    }

    /// The address of the global symbol of this name, if it is in the image.
    pub fn symbol_named(&self, name: &str) -> Option<u64> {
        self.symbol(self.program.symbols.find(name)?)
    }

    /// The entry point, and whether `-e` or `ENTRY` gave it, as a symbol or a number. If not, it is the start of
    /// `.text` in GNU ld's dialect, and 0 in lld's.
    pub fn entry(&self) -> (u64, bool) {
        let number = || c_number(self.plan.entry?);
        let code = self.output_named(".text").filter(|_| self.program.options.dialect.enters_at_the_code());
        let given = self.program.entry(self.plan).and_then(|entry| self.symbol(entry)).or_else(number);
        (given.or(code.map(|text| self.addresses.outputs[text].address)).unwrap_or(0), given.is_some())
    }

    /// The address of the veneers that follow a section.
    pub fn veneers_address(&self, section: SectionId) -> u64 {
        self.addresses.sections[section].wrapping_add(u64::from(self.extents[section].size) + 3) & !3
    }

    /// The room that a section takes, with the veneers that follow it.
    pub fn size_with_veneers(&self, section: SectionId) -> u64 {
        match self.extents[section] {
            Extent { size, veneer_bytes: 0, .. } => size.into(),
            Extent { veneer_bytes, .. } => {
                self.veneers_address(section).wrapping_sub(self.addresses.sections[section]) + u64::from(veneer_bytes)
            }
        }
    }

    /// Whether a live section takes addresses on the device.
    pub fn is_allocated(&self, section: SectionId) -> bool {
        self.output_of[section].is_some_and(|output| self.addresses.outputs[output].is_allocated)
    }

    /// The output sections that the file has, in layout order.
    pub fn outputs(&self) -> impl DoubleEndedIterator<Item = OutputId> {
        self.plan.outputs_in_order().filter(|&id| self.section_map.outputs[id].presence == Presence::Present)
    }

    /// The output sections that are allocated and not empty, in layout order.
    pub fn occupied_outputs(&self) -> impl Iterator<Item = OutputId> {
        self.outputs().filter(|&id| self.addresses.outputs[id].is_allocated && self.addresses.outputs[id].size != 0)
    }

    /// Whether an output section was added after a trial layout. Nothing else's address may depend on such a one.
    pub fn is_added(&self, output: OutputId) -> bool {
        self.section_map.outputs[output].added_at.is_some()
    }

    /// The input sections of an output section, in order.
    pub fn inputs(&self, output: OutputId) -> impl Iterator<Item = SectionId> {
        self.section_map.inputs_of(&self.plan.outputs[output])
    }

    /// The output section that a name means in an expression.
    pub fn output_named(&self, name: impl AsRef<[u8]>) -> Option<OutputId> {
        self.section_map.by_name.get(name.as_ref()).copied()
    }

    /// The type and flags with which an output section is written.
    pub fn shape_of(&self, output: OutputId) -> Shape {
        let shape = self.section_map.outputs[output].shape;
        let kind = if self.packed == Some(output) { object::elf::SHT_NOBITS } else { shape.kind };
        Shape { kind, ..shape }.with(object::elf::SHF_ALLOC, self.addresses.outputs[output].is_allocated)
    }

    /// The highest address that the script's sections use in a region, at run time or as a load address.
    pub fn end_of_use(&self, region: RegionId) -> u64 {
        let region = self.addresses.regions[region];
        let own =
            self.outputs().filter(|&id| self.shape_of(id).is_allocated() && !self.section_map.outputs[id].is_spare);
        let ends = own.filter(|&id| !self.is_added(id)).flat_map(|id| {
            let placed = self.addresses.outputs[id];
            let starts =
                [placed.address].into_iter().chain(self.shape_of(id).has_bytes().then_some(placed.load_address));
            let inside = starts.filter(move |&start| placed.size != 0 && region.contains(start));
            inside.map(move |start| start.saturating_add(placed.size))
        });
        ends.max().unwrap_or(region.origin)
    }

    /// The address of the section that `--stable-from` may add after everything else in a region.
    pub fn spare_address(&self, region: RegionId) -> u64 {
        align_up(self.end_of_use(region), 4)
    }

    /// The address from which GOT offsets count.
    pub fn got_origin(&self) -> u64 {
        let got = self.program.synthetic.got;
        match self.output_of[got].filter(|_| self.program.options.dialect.got_starts_with_its_output()) {
            Some(output) => self.addresses.outputs[output].address,
            None => self.addresses.sections[got],
        }
    }

    /// The base for Arm's static-base-relative relocations: the start of the run of output sections around the target
    /// that are in the same region and equally writable.
    pub fn static_base(&self, target: Target) -> u64 {
        let Some(output) = target.section().and_then(|section| self.output_of[section]) else { return 0 };
        let kind = |id: OutputId| (self.shape_of(id).is_writable(), self.section_map.outputs[id].region);
        let is_own = |&id: &OutputId| self.addresses.outputs[id].is_allocated && !self.is_added(id);
        let earlier = self.outputs().rev().filter(is_own).skip_while(|&id| id != output);
        self.addresses.outputs[earlier.take_while(|&id| kind(id) == kind(output)).last().unwrap_or(output)].address
    }

    /// The TLS template, from which each thread's variables are initialised.
    pub fn thread_block(&self) -> Result<ThreadBlock, Fault> {
        self.thread_block.ok_or(Fault::Other("the image has no thread-local section"))
    }

    pub(super) fn find_thread_block(&self) -> Option<ThreadBlock> {
        let thread_local = self.outputs().filter(|&id| self.shape_of(id).is_thread_local());
        let bounds = thread_local.map(|id| self.addresses.outputs[id]).map(|own| (own.address, own.align.max(1)));
        let (start, align) = bounds.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
        let reserved = self.program.arch.abi().thread_control_block;
        let pointer = if self.program.options.dialect.aligns_the_thread_block() {
            start.wrapping_sub(align_up(reserved, align))
        } else {
            start.wrapping_sub(reserved) & !(align - 1)
        };
        Some(ThreadBlock { start, align, pointer })
    }
}
