//! The bytes and references of the live sections, after the linker's own edits.
//!
//! Merging, folding and rewriting move parts of input sections elsewhere. Each such edit is recorded as a `Move`, so
//! that `Contents::locate` can tell where any byte of the input lies now, as symbols and debug information need to.
//! Moves happen in *rounds*. A round ends when `follow_moves` updates every reference, and a later round may move the
//! same bytes again. Relaxation is not recorded here: it belongs to the layout.

use std::ops::Range;

use firmld_isa::{Arch, riscv};

use super::frames::FrameSection;
use super::reference::{Reference, Referent, Target};
use crate::base::ids::{IndexVec, SectionId, SlotId};

/// The bytes and references of the live sections.
#[derive(Clone, Default)]
pub struct Contents<'a> {
    /// Every section's state.
    pub bodies: IndexVec<SectionId, Body<'a>>,
    /// Whether each section is in the output. Like `moved`, it is kept apart so that it stays in the cache.
    pub live: IndexVec<SectionId, bool>,
    /// For each section that was rearranged, its entry in `moves`.
    pub moved: IndexVec<SectionId, Option<MoveId>>,
    /// The references of the live sections, apart from debug sections, and of `discarded_referrers`. Each section's are
    /// sorted by offset.
    pub references: Vec<Reference>,
    /// The discarded sections whose references count all the same, as those of a `KEEP` inside `/DISCARD/` do.
    pub discarded_referrers: Vec<SectionId>,
    /// Script symbols to omit from the output. `x = foo + 4` is omitted when nothing refers to `x` and `--gc-sections`
    /// removed `foo`, because `x` then has no meaningful value. So is `__start_X` when no section X is left.
    pub dropped_slots: IndexVec<SlotId, bool>,
    /// The `.eh_frame` sections, split into records.
    pub frames: Vec<FrameSection>,
    /// The symbols of code that the linker made.
    pub synthetic_symbols: Vec<SyntheticSymbol>,
    /// For each `.eh_frame` section, sorted by id, the offset and target of its references before code was rewritten.
    pub frames_before_shrinking: Vec<(SectionId, Vec<FramePlace>)>,
    /// The sections of code that neither the script nor their own flags protect from rewriting, in load order.
    pub rewritable: Vec<SectionId>,
    /// The unused functions and literal pools that were cut out of live sections, by their offsets in the input. Sorted.
    pub dead_code: Vec<(SectionId, Range<u32>)>,
    /// The section that ends with room for compressed `.data`, where no board has made one.
    pub data_decoder: Option<SectionId>,
    /// The name of each size optimisation, with the bytes that it saved.
    pub savings: Vec<(&'static str, u64)>,
    /// Whether RISC-V's `gp` is known to hold `__global_pointer$` wherever code could use it.
    pub trusts_global_pointer: bool,
    /// The sections that were rearranged.
    pub moves: Vec<Move>,
    /// How many rounds of moves the references have followed.
    pub round: u32,
}

type FramePlace = (u32, Option<(SectionId, u64)>);

/// A local symbol that no object has.
#[derive(Clone)]
pub struct SyntheticSymbol {
    /// Its name.
    pub name: String,
    /// Where it lies.
    pub target: Target,
    /// Its size.
    pub size: u64,
    /// Its type.
    pub kind: object::elf::SymbolType,
}

impl SyntheticSymbol {
    /// The mapping symbol that says that a section starts with code.
    pub fn start_of_code(arch: Arch, section: SectionId) -> Self {
        let (name, target) = (arch.abi().code_mapping_symbol.into(), Target::within(section, 0));
        Self { name, target, size: 0, kind: object::elf::STT_NOTYPE }
    }

    /// A function that takes these bytes of a section.
    pub fn function(arch: Arch, name: String, section: SectionId, bytes: Range<u64>) -> Self {
        let target = Target::within(section, bytes.start | u64::from(arch.abi().has_thumb_bit));
        Self { name, target, size: bytes.end - bytes.start, kind: object::elf::STT_FUNC }
    }
}

/// Where the parts of one input section went.
#[derive(Clone)]
pub struct Move {
    pieces: Vec<Piece>,
    round: u32,
    /// Whether it is code from which instructions were removed.
    is_shrinkage: bool,
}

/// One section's contents.
#[derive(Clone)]
pub struct Body<'a> {
    /// Its bytes before relocation.
    pub bytes: &'a [u8],
    /// Its size before relaxation.
    pub size: u32,
    /// Its range of the references.
    pub references: Range<u32>,
    /// Whether it is live for its own sake, and not only because something refers to it.
    pub is_root: bool,
}

oxc_index::define_nonmax_u32_index_type! { pub struct MoveId; }

/// A part of an input section that was moved or dropped. It ends where the next one starts.
#[derive(Clone, Copy)]
pub struct Piece {
    /// Its offset in the input.
    pub from: u32,
    /// The section and offset at which it now lies.
    pub to: Option<(SectionId, u32)>,
}

impl<'a> Contents<'a> {
    /// Whether a section is in the output.
    pub fn is_live(&self, section: SectionId) -> bool {
        self.live[section]
    }

    /// Puts a section in the output, or leaves it out.
    pub fn set_live(&mut self, section: SectionId, is_live: bool) {
        self.live[section] = is_live;
    }

    /// The live sections, in load order.
    pub fn live(&self) -> impl Iterator<Item = SectionId> {
        self.live.iter_enumerated().filter(|(_, is_live)| **is_live).map(|(id, _)| id)
    }

    /// The indices of a section's references.
    pub fn indices_of(&self, section: SectionId) -> Range<usize> {
        let range = &self.bodies[section].references;
        range.start as usize..range.end as usize
    }

    /// A section's references.
    pub fn references_of(&self, section: SectionId) -> &[Reference] {
        &self.references[self.indices_of(section)]
    }

    /// Finds the RISC-V high-part relocation that a `%pcrel_lo` belongs to, and returns its section and index. The low
    /// part's symbol is a label on the `auipc`, and not the real target.
    pub fn upper_half_of(&self, lower: &Reference) -> Option<(SectionId, usize)> {
        let section = lower.target.section()?;
        let references = self.references_of(section);
        let first = references.partition_point(|other| u64::from(other.offset) < lower.target.value);
        let mut there = references[first..].iter().take_while(|other| u64::from(other.offset) == lower.target.value);
        let found = there.position(|upper| riscv::is_upper_half_for(upper.kind, lower.kind))?;
        Some((section, self.indices_of(section).start + first + found))
    }

    /// Adds the contents of the section that is added to the program next.
    pub fn add(&mut self, bytes: &'a [u8], references: impl IntoIterator<Item = Reference>) {
        let section = self.bodies.push(Body { bytes, size: 0, references: 0..0, is_root: false });
        self.live.push(true);
        self.moved.push(None);
        self.rewrite(section, bytes, references);
    }

    /// Replaces what a section holds. One that is left empty leaves the output.
    pub fn rewrite(&mut self, section: SectionId, bytes: &'a [u8], references: impl IntoIterator<Item = Reference>) {
        let start = self.references.len() as u32;
        self.references.extend(references);
        let body = &mut self.bodies[section];
        body.references = start..self.references.len() as u32;
        (body.bytes, body.size, self.live[section]) = (bytes, bytes.len() as u32, !bytes.is_empty());
    }

    /// Takes a section out of the output. Its references are cleared, so that they cause no GOT entry or error.
    pub fn remove(&mut self, section: SectionId) {
        let references = self.indices_of(section);
        self.references[references].fill(Reference::synthetic(0, Default::default(), Target::MISSING));
        self.rewrite(section, &[], []);
    }

    /// Records where the parts of an input section went. The first piece starts at 0.
    /// A section moves once at most.
    pub fn record_move(&mut self, section: SectionId, pieces: Vec<Piece>) {
        self.moved[section] = Some(MoveId::new(self.moves.len()));
        self.moves.push(Move { pieces, round: self.round, is_shrinkage: false });
    }

    /// Records that bytes were removed from code. An offset in a removed piece maps to the start of the next piece.
    pub fn record_shrinkage(&mut self, section: SectionId, pieces: Vec<Piece>) {
        self.record_move(section, pieces);
        self.moves.last_mut().expect("a move was just recorded").is_shrinkage = true;
    }

    /// Whether a section's bytes were rearranged.
    pub fn was_moved(&self, section: SectionId) -> bool {
        self.moved[section].is_some()
    }

    /// Whether distances in a section's code may differ from those that its compiler wrote down.
    pub fn was_shrunk(&self, section: SectionId) -> bool {
        self.moved[section].is_some_and(|id| self.moves[id.index()].is_shrinkage)
    }

    /// Whether a byte of an input section belongs to a function or a pool that was cut out as unused.
    pub fn is_dead_code(&self, section: SectionId, offset: u64) -> bool {
        let next = self.dead_code.partition_point(|(own, bytes)| (*own, bytes.end.into()) <= (section, offset));
        self.dead_code.get(next).is_some_and(|(own, bytes)| *own == section && u64::from(bytes.start) <= offset)
    }

    /// Appends the new offset of each byte of a shrunk section, and of its end. This is faster than `locate` for a
    /// caller that needs many.
    pub fn tabulate_shrinkage(&self, section: SectionId, size: u32, table: &mut Vec<u32>) {
        let pieces = self.moved[section].map_or(&[][..], |id| &self.moves[id.index()].pieces);
        for (index, piece) in pieces.iter().enumerate() {
            let next = pieces.get(index + 1);
            let length = next.map_or(size + 1, |next| next.from) - piece.from;
            match (piece.to, next.and_then(|next| next.to)) {
                (Some((_, start)), _) => table.extend(start..start + length),
                (None, later) => table.resize(table.len() + length as usize, later.map_or(0, |later| later.1)),
            }
        }
    }

    /// Where a byte of an input section lies now, unless it was dropped.
    #[inline]
    pub fn locate(&self, section: SectionId, offset: u64) -> Option<(SectionId, u64)> {
        self.locate_since(0, section, offset)
    }

    /// As `locate`, for an offset that already reflects the moves before `round`.
    #[inline]
    fn locate_since(&self, round: u32, section: SectionId, offset: u64) -> Option<(SectionId, u64)> {
        let Some(moved) = self.moved[section].map(|id| &self.moves[id.index()]).filter(|moved| moved.round >= round)
        else {
            return (self.live[section] || round != 0).then_some((section, offset));
        };
        let index = moved.pieces.partition_point(|piece| u64::from(piece.from) <= offset) - 1;
        let (section, offset) = match moved.pieces[index] {
            Piece { from, to: Some((section, start)) } => {
                (section, u64::from(start).wrapping_add(offset - u64::from(from)))
            }
            _ if moved.is_shrinkage => moved.pieces[index + 1].to.map(|(section, start)| (section, start.into()))?,
            _ => return None,
        };
        if moved.round + 1 >= self.round {
            Some((section, offset))
        } else {
            self.locate_since(moved.round + 1, section, offset)
        }
    }

    /// Points every reference at the place where its target lies now, and so ends a round of moves.
    /// Within a round, pieces name places as they will be when it ends.
    pub fn follow_moves(&mut self) {
        for index in 0..self.references.len() {
            if let Target { referent: Referent::Section(section), value } = self.references[index].target {
                let found = self.locate_since(self.round, section, value);
                self.references[index].target =
                    found.map_or(Target::MISSING, |(section, value)| Target::within(section, value));
            }
        }
        self.round += 1;
    }

    /// The section and offset of each piece that a move has placed.
    pub fn destinations(&self) -> impl Iterator<Item = (SectionId, u32)> {
        self.moves.iter().flat_map(|moved| &moved.pieces).filter_map(|piece| piece.to)
    }

    /// Maps the target of every reference and move through `to`, where that gives a result. The current round of moves
    /// must have ended.
    pub fn redirect(&mut self, to: impl Fn(SectionId, u64) -> Option<(SectionId, u64)>) {
        for place in self.moves.iter_mut().flat_map(|moved| &mut moved.pieces).filter_map(|piece| piece.to.as_mut()) {
            *place = to(place.0, place.1.into()).map_or(*place, |(section, offset)| (section, offset as u32));
        }
        for Reference { target, .. } in &mut self.references {
            let found = target.section().and_then(|section| to(section, target.value));
            *target = found.map_or(*target, |(section, value)| Target::within(section, value));
        }
    }

    /// Records how many bytes a size optimisation saved.
    pub fn record_saving(&mut self, technique: &'static str, bytes: u64) {
        if bytes != 0 {
            self.savings.push((technique, bytes));
        }
    }
}
