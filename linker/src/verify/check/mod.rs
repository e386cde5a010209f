//! Checks that an image can work. `docs/checks.md` describes each.
//!
//! One false error sends a user back to the old linker, so each check first looks for any sign that
//! the firmware handles the matter in a way of its own, and is silent if it finds one.

mod bounds;
mod copying;
mod cores;
mod defmt;
mod loader;
mod loading;
mod ram_only;
mod search_path;
mod start_up;
mod unwinding;
mod vector_table;
mod vectors;
mod zeroing;

use std::cell::OnceCell;

use self::start_up::StartUp;
pub(crate) use self::vector_table::VectorTable;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::ids::{IndexVec, OutputId, SectionId, index_vec};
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
    start_up: StartUp<'a>,
    vector_table: Option<VectorTable>,
    is_referenced: OnceCell<IndexVec<SectionId, bool>>,
}

type Findings = Vec<Diagnostic>;

/// Runs every check. Fails if one that is not allowed finds an error.
pub(crate) fn run(layout: &Layout, image: &Image, matches: &Matches, store: &FileStore, log: &Log) -> Result<()> {
    let start_up = StartUp::find(layout);
    // A board's script has assertions for the table that it writes.
    let vector_table = VectorTable::find(layout).filter(|table| !table.sections.is_empty());
    let subject = Subject { layout, image, matches, store, start_up, vector_table, is_referenced: OnceCell::new() };
    let checks = [
        bounds::check,
        copying::check,
        zeroing::check,
        loading::check,
        unwinding::check,
        vectors::check,
        cores::check,
        search_path::check,
        defmt::check,
        ram_only::check,
    ];
    let mut findings = Findings::new();
    checks.iter().for_each(|check| check(&subject, &mut findings));
    let mut errors = Vec::new();
    for finding in findings.into_iter().filter(|finding| !layout.program.options.allows(finding.code)) {
        let excuse = format!("if this is intended, pass --allow={}", finding.code);
        if finding.is_error { errors.push(finding.note(excuse)) } else { log.warn(finding.note(excuse)) }
    }
    Failure::unless_empty(errors)
}

fn finding(is_error: bool, code: &'static str, message: String) -> Diagnostic {
    debug_assert!(crate::base::advice::CHECKS.contains(&code));
    if is_error { Diagnostic::error(code, message) } else { Diagnostic::warning(code, message) }
}

impl<'a> Subject<'a> {
    /// The output sections that take addresses on the device.
    fn outputs(&self) -> impl Iterator<Item = OutputId> {
        let outputs = &self.layout.addresses.outputs;
        self.layout.outputs().filter(|&id| outputs[id].is_allocated && outputs[id].size != 0)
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
