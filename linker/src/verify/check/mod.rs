//! Checks that an image can work. `docs/checks.md` describes each.
//!
//! One false error sends a user back to the old linker, so each check first looks for any sign that
//! the firmware handles the matter in a way of its own, and is silent if it finds one.

mod boot_sections;
mod chip;
mod cores;
mod defmt;
mod dropped_values;
mod handlers;
mod loader;
mod loading;
mod ram_only;
mod rehearsal;
mod reserved;
mod search_path;
mod slot;
mod unallocated;
mod unwinding;
mod vector_table;
mod vectors;

use std::cell::OnceCell;

use firmld_analysis::report::RehearsalOutcome;
use firmld_grammar::Span;

pub(crate) use self::vector_table::VectorTable;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::ids::{IndexVec, OutputId, SectionId, SlotId, index_vec};
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::load::rules::Matches;

/// The image, and what several checks need to know of it.
struct Subject<'a> {
    layout: &'a Layout<'a>,
    image: &'a Image,
    matches: &'a Matches,
    store: &'a FileStore,
    /// The vector table, however it was found.
    any_vector_table: Option<VectorTable>,
    /// The same, if input sections of the usual names hold it. A board's script has assertions for its own table.
    vector_table: Option<VectorTable>,
    is_referenced: OnceCell<IndexVec<SectionId, bool>>,
    has_no_loader: OnceCell<bool>,
}

type Findings = Vec<Diagnostic>;

/// Runs every check. Fails if one that is not allowed finds an error. Either way, it says how far the rehearsal came.
pub(crate) fn run(
    layout: &Layout,
    image: &Image,
    matches: &Matches,
    store: &FileStore,
    log: &Log,
) -> (Result<()>, Option<RehearsalOutcome>) {
    let any_vector_table = VectorTable::find(layout, Some(image));
    let vector_table = any_vector_table.clone().filter(|table| !table.sections.is_empty());
    let subject = Subject {
        layout,
        image,
        matches,
        store,
        any_vector_table,
        vector_table,
        is_referenced: OnceCell::new(),
        has_no_loader: OnceCell::new(),
    };
    if layout.contents.data_decoder.is_some() && !rehearsal::unpacked::holds_initial_values(&subject) {
        // Nobody reads this. A failure makes the link run again, with the plain copy.
        let doubt = Diagnostic::error("never-copied", "the rehearsal does not show that `.data` is expanded");
        return (Err(doubt.into()), None);
    }
    let checks = [
        dropped_values::check,
        loading::check,
        unwinding::check,
        vectors::check,
        handlers::check,
        boot_sections::check,
        unallocated::check,
        reserved::check,
        cores::check,
        chip::check,
        search_path::check,
        defmt::check,
        ram_only::check,
        slot::check,
    ];
    let mut findings = Findings::new();
    let outcome = rehearsal::check(&subject, &mut findings);
    checks.iter().for_each(|check| check(&subject, &mut findings));
    let mut errors = Vec::new();
    for finding in findings.into_iter().filter(|finding| !layout.program.options.allows(finding.code)) {
        let excuse = format!("if this is intended, pass --allow={}", finding.code);
        if finding.is_error { errors.push(finding.note(excuse)) } else { log.warn(finding.note(excuse)) }
    }
    (Failure::unless_empty(errors), outcome)
}

fn finding(is_error: bool, code: &'static str, message: String) -> Diagnostic {
    debug_assert!(crate::base::advice::CHECKS.contains(&code));
    if is_error { Diagnostic::error(code, message) } else { Diagnostic::warning(code, message) }
}

impl<'a> Subject<'a> {
    /// The program's output sections that take addresses on the device.
    fn outputs(&self) -> impl Iterator<Item = OutputId> {
        self.layout.occupied_outputs().filter(|&id| !self.layout.is_added(id))
    }

    /// The output sections that a flash tool is given, each with its load addresses.
    fn stored(&self) -> impl Iterator<Item = (OutputId, std::ops::Range<u64>)> {
        self.outputs().filter(|&id| self.layout.shape_of(id).has_bytes()).map(|id| {
            let placed = self.layout.addresses.outputs[id];
            (id, placed.load_address..placed.load_address.saturating_add(placed.size))
        })
    }

    /// An output section's inputs that are not empty, each with its addresses.
    fn members(&self, output: OutputId) -> impl Iterator<Item = (SectionId, std::ops::Range<u64>)> {
        let layout = self.layout;
        let range = move |id: SectionId| {
            (
                id,
                layout.addresses.sections[id]
                    ..layout.addresses.sections[id].saturating_add(layout.extents[id].size.into()),
            )
        };
        layout.section_map.inputs_of(&layout.plan.outputs[output]).map(range).filter(|member| !member.1.is_empty())
    }

    fn name(&self, output: OutputId) -> std::borrow::Cow<'a, str> {
        text(self.layout.plan.outputs[output].name)
    }

    /// Where the script first assigns a symbol.
    fn assignment_of(&self, slot: SlotId) -> Span {
        let first = self.layout.program.slots[slot].first_assignment;
        first.map(|id| self.layout.plan.assignments[id].target.span).unwrap_or_default()
    }

    /// Whether anything in the image refers to a section.
    fn is_referenced(&self, section: SectionId) -> bool {
        let find = || {
            let mut is_referenced = index_vec![false; self.layout.program.sections.len()];
            let targets = self.layout.contents.references.iter().filter_map(|reference| reference.target.section());
            targets.for_each(|target| is_referenced[target] = true);
            is_referenced
        };
        self.is_referenced.get_or_init(find)[section]
    }

    /// Whether a section starts as anything but zeros.
    fn has_values(&self, section: SectionId) -> bool {
        let body = &self.layout.contents.bodies[section];
        !body.references.is_empty() || body.bytes.iter().any(|&byte| byte != 0)
    }
}
