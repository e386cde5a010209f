//! The state in which a path has ended, and the words for places in it.

use std::cell::OnceCell;
use std::ops::Range;

use firmld_analysis::rehearsal::{Rehearsal, Write};

use super::bounds::{Bound, Bounds};
use crate::base::diagnostic::{Diagnostic, SourceLine};
use crate::base::ids::{OutputId, SectionId};
use crate::explain::owner_and_line;
use crate::verify::check::Subject;

/// Something that is wrong on one path.
pub(super) struct Fault {
    /// The address that it is about. With the name of its check, this tells it from others on every path.
    pub address: u64,
    /// Whether it is that nothing has written there, which any path can disprove, even one that ends early.
    pub is_omission: bool,
    /// What to tell the user.
    pub finding: Diagnostic,
    /// The instructions to show, each with the words beside it.
    pub code: Vec<(u64, &'static str)>,
}

impl Fault {
    pub(super) fn new(address: u64, finding: Diagnostic) -> Self {
        Self { address, is_omission: false, finding, code: Vec::new() }
    }

    /// Whether two paths have the same fault.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.finding.code, self.address) == (other.finding.code, other.address)
    }

    pub(super) fn showing(mut self, pc: u64, words: &'static str) -> Self {
        self.code.push((pc, words));
        self
    }

    /// Shows the loop that made a write.
    pub(super) fn showing_loop(self, write: Option<&Write>, words: &'static str) -> Self {
        write.into_iter().fold(self, |fault, write| fault.showing(write.pc, words))
    }

    /// Adds the instructions' functions and lines. That reads debug information, so it is done only once.
    pub(super) fn into_finding(mut self, subject: &Subject) -> Diagnostic {
        for (pc, words) in self.code {
            let (place, line) = subject.describe_address(pc);
            self.finding.notes.push(format!("{words} at {pc:#x}, in {place}"));
            self.finding.lines.extend(line.map(|line| (line, words)));
        }
        self.finding
    }
}

/// What the judges look at.
pub(super) struct Scene<'s, 'a> {
    pub subject: &'s Subject<'a>,
    pub rehearsal: &'s Rehearsal<'s>,
    /// A sound image is judged without them.
    bounds: OnceCell<Bounds>,
}

impl<'s, 'a> Scene<'s, 'a> {
    pub(super) fn new(subject: &'s Subject<'a>, rehearsal: &'s Rehearsal<'s>) -> Self {
        Self { subject, rehearsal, bounds: OnceCell::new() }
    }

    pub(super) fn bounds(&self) -> &Bounds {
        let table = self.subject.any_vector_table.as_ref().map(|table| table.address);
        self.bounds.get_or_init(|| Bounds::find(self.subject.layout, self.rehearsal.trace(), table))
    }

    /// The symbol of a bound, for a message.
    pub(super) fn name_of(&self, bound: Option<Bound>) -> Option<String> {
        let program = self.subject.layout.program;
        Some(program.spell(program.symbols[program.slots[bound?.slot?].symbol].name))
    }

    /// Points a finding at the line of the script that assigns a bound, if it is a symbol.
    pub(super) fn blame(&self, finding: Diagnostic, bound: Option<Bound>) -> Diagnostic {
        let Some((Bound { slot: Some(slot), value, .. }, name)) = bound.zip(self.name_of(bound)) else {
            return finding;
        };
        let span = self.subject.assignment_of(slot);
        let finding = finding.note(format!("start-up uses {name}, which is {value:#x}"));
        if span == Default::default() { finding } else { finding.labelled(span, format!("this is {value:#x}")) }
    }

    /// The same for a bound of exactly this value.
    pub(super) fn blame_value(&self, finding: Diagnostic, value: u64) -> Diagnostic {
        self.blame(finding, self.bounds().last_used(value..=value))
    }
}

impl Subject<'_> {
    /// The output sections whose run addresses include an address.
    pub(super) fn outputs_at(&self, address: u64) -> impl Iterator<Item = OutputId> {
        let placed = &self.layout.addresses.outputs;
        self.outputs().filter(move |&id| {
            address.wrapping_sub(placed[id].address) < placed[id].size && !self.layout.shape_of(id).is_thread_zeros()
        })
    }

    /// The input section that holds an address.
    pub(super) fn member_at(&self, address: u64) -> Option<(SectionId, Range<u64>)> {
        self.outputs_at(address).flat_map(|id| self.members(id)).find(|member| member.1.contains(&address))
    }

    /// The function or variable at an address, with its section and object, and its line.
    pub(super) fn describe_address(&self, address: u64) -> (String, Option<SourceLine>) {
        let layout = self.layout;
        let Some((section, range)) = self.member_at(address) else {
            return (
                self.outputs_at(address).next().map_or("no section".into(), |id| self.name(id)).into_owned(),
                None,
            );
        };
        let described = layout.program.describe(section);
        if layout.contents.was_moved(section) {
            return (described, None);
        }
        // Relaxation only takes bytes out, so the offset in the input is no smaller than that in the image.
        let offsets = address - range.start..layout.program.sections[section].size.into();
        let offset = offsets.take_while(|&offset| layout.address_in(section, offset) <= address).last();
        let (owner, line) = offset.map(|offset| owner_and_line(layout.program, section, offset)).unwrap_or_default();
        (owner.map_or(described.clone(), |owner| format!("{owner} ({described})")), line)
    }
}
