//! Shows that a cut changes nothing for the code and data that stay.
//!
//! It compares the contents before and after, and shares only the instruction decoder with `split` and `cut`. Where
//! they say that a byte went is only a claim. For everything that stays, these must hold:
//!
//! - Its bytes are the same, and as aligned as they were.
//! - Each of its references leads to the same byte as before, and that byte stays too.
//! - In a section that was cut, each distance without a relocation is the same, and no code runs on into a gap.
//! - Each function keeps its own unwind entry.

use std::ops::Range;

use firmld_isa::Use;
use firmld_isa::instruction::{Data, Flow, Instruction, Operation};

use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// The size of an entry of `.ARM.exidx`.
const UNWIND_ENTRY: u32 = 8;

/// What could not be shown.
pub(super) struct Doubt {
    pub section: SectionId,
    /// The offset in the section as it was.
    pub offset: u32,
    pub reason: &'static str,
}

/// Bytes that stay together, and their new offset.
type Run = (Range<u32>, u32);

struct Cut<'c> {
    program: &'c Program<'c>,
    before: &'c Contents<'c>,
    after: &'c Contents<'c>,
}

pub(super) fn check(program: &Program, before: &Contents, after: &Contents) -> Result<(), Doubt> {
    let cut = Cut { program, before, after };
    let named = program.named_symbols().filter_map(|symbol| program.section_read_as(symbol));
    for root in before.live().filter(|&id| before.bodies[id].is_root).chain(named) {
        let is_whole = after.is_live(root) == before.is_live(root) && !cut.is_cut(root);
        require(is_whole, root, 0, "the script or an option keeps this section")?;
    }
    // The places in cut sections that references lead to.
    let mut entries = Vec::new();
    // The records of `.eh_frame` go with their functions later.
    let holders = after.live().filter(|&id| !program.sections[id].is_eh_frame());
    for holder in holders.chain(before.discarded_referrers.iter().copied()) {
        cut.compare(holder, &mut entries)?;
    }
    after.live().filter(|&id| cut.is_cut(id)).try_for_each(|id| {
        cut.check_distances(id, entries.iter().filter(|entry| entry.0 == id).map(|entry| entry.1).collect())
    })
}

fn require(holds: bool, section: SectionId, offset: u32, reason: &'static str) -> Result<(), Doubt> {
    if holds { Ok(()) } else { Err(Doubt { section, offset, reason }) }
}

impl Cut<'_> {
    fn is_cut(&self, section: SectionId) -> bool {
        self.after.was_moved(section) && !self.before.was_moved(section)
    }

    /// The new offset of a byte of a cut section, if it stays.
    fn place(&self, section: SectionId, offset: u64) -> Option<u64> {
        let stays = offset < self.before.bodies[section].size.into() && !self.after.is_dead_code(section, offset);
        self.after.locate(section, offset).filter(|found| stays && found.0 == section).map(|found| found.1)
    }

    /// The offset in its target that a reference leads to, with any Thumb bit.
    fn offset_meant(&self, reference: &Reference) -> u64 {
        let ahead = match self.program.arch.use_of(reference.kind) {
            Use::Branch(addend) => addend.unsigned_abs(),
            _ => 0,
        };
        reference.target.value.wrapping_add_signed(reference.addend).wrapping_add(ahead)
    }

    /// The parts of a cut section that stay.
    fn runs_of_code(&self, section: SectionId) -> Result<Vec<Run>, Doubt> {
        let (size, align) = (self.before.bodies[section].size, self.program.sections[section].align());
        let gaps = self.after.dead_code.iter().filter(|gap| gap.0 == section).map(|gap| gap.1.clone());
        let (mut runs, mut start) = (Vec::new(), 0);
        for gap in gaps.chain(std::iter::once(size..size)) {
            if start < gap.start {
                let to = self.place(section, start.into()).filter(|to| to % align == u64::from(start) % align);
                let to = to.ok_or(Doubt { section, offset: start, reason: "a function has lost its alignment" })?;
                runs.push((start..gap.start, to as u32));
            }
            start = gap.end;
        }
        Ok(runs)
    }

    /// The entries that the unwind index of a cut section should keep. Each applies up to the next, so every run of
    /// code must start with one.
    fn runs_of_index(&self, index: SectionId, code: SectionId) -> Result<Vec<Run>, Doubt> {
        let starts = self.before.references_of(index).iter().filter(|start| start.target.section() == Some(code));
        let starts = starts.map(|start| (start.offset, self.offset_meant(start) & !1));
        let kept: Vec<_> = starts.filter(|start| self.place(code, start.1).is_some()).collect();
        for (bytes, _) in self.runs_of_code(code)? {
            let has_entry = kept.iter().any(|start| start.1 == u64::from(bytes.start));
            require(has_entry, code, bytes.start, "a function has lost its unwind entry")?;
        }
        let is_tight = self.after.bodies[index].size == UNWIND_ENTRY * kept.len() as u32;
        require(is_tight, index, 0, "the number of unwind entries is wrong")?;
        let entries = kept.iter().map(|&(entry, _)| entry..entry + UNWIND_ENTRY);
        Ok(entries.zip((0..).step_by(UNWIND_ENTRY as usize)).collect())
    }

    /// Compares the bytes and references of a section that stays.
    fn compare(&self, holder: SectionId, entries: &mut Vec<(SectionId, u64)>) -> Result<(), Doubt> {
        let (section, old, new) =
            (&self.program.sections[holder], &self.before.bodies[holder], &self.after.bodies[holder]);
        let runs = match section.parent.filter(|&code| self.is_cut(code) && section.shape.is_unwind_index()) {
            Some(code) => self.runs_of_index(holder, code)?,
            None if self.is_cut(holder) => self.runs_of_code(holder)?,
            None => vec![(0..old.size, 0)],
        };
        let mut present = self.after.references_of(holder).iter();
        for (bytes, to) in runs {
            let is_same = || {
                let kept = &old.bytes[bytes.start as usize..bytes.end as usize];
                new.bytes.get(to as usize..).is_some_and(|rest| rest.starts_with(kept))
            };
            require(std::ptr::eq(old.bytes, new.bytes) || is_same(), holder, bytes.start, "its bytes differ")?;
            // A marker may lie just after the last byte.
            let is_within =
                |own: &&Reference| bytes.contains(&own.offset) || (own.offset, bytes.end) == (old.size, old.size);
            for was in self.before.references_of(holder).iter().filter(is_within) {
                let now =
                    present.next().filter(|now| (now.kind, now.offset) == (was.kind, was.offset - bytes.start + to));
                let is_right = now.is_some_and(|now| self.leads_to_the_same(was, now));
                require(is_right, holder, was.offset, "a reference no longer leads where it did")?;
                let target = was.target.section().filter(|&target| self.is_cut(target));
                entries.extend(target.map(|target| (target, self.offset_meant(was) & !1)));
            }
        }
        require(present.next().is_none(), holder, 0, "it has gained a reference")
    }

    fn leads_to_the_same(&self, was: &Reference, now: &Reference) -> bool {
        let (old, new) = (self.offset_meant(was), self.offset_meant(now));
        was.target.referent == now.target.referent
            && match was.target.section() {
                Some(code) if self.is_cut(code) => self.place(code, old) == Some(new),
                Some(other) => old == new && self.after.is_live(other) == self.before.is_live(other),
                None => old == new,
            }
    }

    /// The offsets at which a section's runs of instructions (true) and of data (false) start, and then its end.
    fn mapping(&self, section: SectionId) -> Vec<(u32, bool)> {
        let object = self.program.object_of(section);
        let own = object.locals().filter(|symbol| object.section_of(symbol) == Some(section));
        let own = own.filter(|symbol| object.name_starts_with(symbol, b"$"));
        let mut starts: Vec<_> = own.map(|mark| (mark.value as u32, object.name_starts_with(&mark, b"$t"))).collect();
        starts.push((self.before.bodies[section].size, false));
        starts.sort_unstable();
        starts.dedup_by_key(|start| start.1);
        starts.push((self.before.bodies[section].size, false));
        starts
    }

    /// Decodes what stays of a cut section. `labels` are the offsets that references lead to.
    fn check_distances(&self, section: SectionId, mut labels: Vec<u64>) -> Result<(), Doubt> {
        let (bytes, mapping) = (self.before.bodies[section].bytes, self.mapping(section));
        let (arch, references) = (self.program.arch, self.before.references_of(section));
        let mut paddings = Vec::new();
        require(mapping[0] == (0, true), section, 0, "it is not marked as code")?;
        for (kept, _) in self.runs_of_code(section)? {
            for (rank, marks) in mapping.windows(2).enumerate().filter(|(_, marks)| marks[0].1) {
                let (mut at, end) = (marks[0].0.max(kept.start), marks[1].0.min(kept.end));
                // The end of the last instruction other than a no-op, if control cannot pass it.
                let (mut stop, mut governed) = (Some(at).filter(|&at| at != kept.start), 0u8);
                while at < end {
                    let decoded = arch.decoder().decode(&bytes[at as usize..end as usize]);
                    let doubt = |reason| Doubt { section, offset: at, reason };
                    let instruction = decoded.filter(|found| found.operation != Operation::Unknown);
                    let instruction = instruction.ok_or(doubt("an instruction is not understood"))?;
                    let next = at + u32::from(instruction.length);
                    let there = references[references.partition_point(|own| own.offset < at)..].iter();
                    if there.take_while(|own| own.offset == at).all(|own| arch.width_of(own.kind) == Some(0)) {
                        let data =
                            mapping.get(rank + 2).filter(|_| next == end).map(|data| end as usize..data.0 as usize);
                        let reached = reached_by(&instruction, at.into(), data.map(|data| &bytes[data]));
                        let reached = reached.ok_or(doubt("it computes an address from its own"))?;
                        let is_kept = |offset: &u64| (kept.start.into()..kept.end.into()).contains(offset);
                        require(reached.iter().all(is_kept), section, at, "it reaches into or across a gap")?;
                        labels.extend(reached);
                    }
                    stop = match instruction.flow {
                        Flow::Nop => stop,
                        Flow::Jump | Flow::IndirectJump | Flow::Table(_) | Flow::Return | Flow::Stop
                            if governed == 0 =>
                        {
                            Some(next)
                        }
                        _ => None,
                    };
                    governed =
                        if let Flow::Predicate(count) = instruction.flow { count } else { governed.saturating_sub(1) };
                    at = next;
                }
                if marks[0].0 < end && kept.start < end {
                    paddings.push(stop.ok_or(Doubt { section, offset: end, reason: "code runs on past here" })?..end);
                }
            }
        }
        let entered = labels.iter().find(|&&label| paddings.iter().any(|padding| padding.contains(&(label as u32))));
        entered.map_or(Ok(()), |&label| require(false, section, label as u32, "code runs on from this padding"))
    }
}

/// The offsets that an instruction without a relocation jumps to, or the first and last that it reads. Gives nothing if
/// there is no telling. `data` is what follows it, unless that is code.
fn reached_by(instruction: &Instruction, at: u64, data: Option<&[u8]>) -> Option<Vec<u64>> {
    let Some(target) = instruction.target(at) else { return (!instruction.uses_its_address()).then(Vec::new) };
    match (instruction.flow, instruction.operation) {
        (Flow::Call | Flow::Jump | Flow::Branch, _) => Some(vec![target]),
        (Flow::Table(size), _) => {
            let halfwords = |entry: &[u8]| entry.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            Some(data?.chunks(size.into()).map(|entry| target + 2 * halfwords(entry)).collect())
        }
        (Flow::Next, Operation::Load(data, address)) if address.offset.reads() == 0 => {
            let size = match data {
                Data::One(_, size, _) => size.into(),
                Data::Pair(..) => 8,
                Data::Foreign(size) => size?.max(1),
                Data::List(_) => return None,
            };
            Some(vec![target, target.wrapping_add(u64::from(size) - 1)])
        }
        _ => None,
    }
}
