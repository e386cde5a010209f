//! `never-zeroed` and `dropped-values`: variables in sections that have no bytes in the image.

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::text;
use crate::layout::memory::{Kind, kind_at};

/// The patterns with which a script gathers all zero-initialised data, rather than picks some.
const GENERAL_PATTERNS: &[&str] = &[".bss", ".bss*", ".bss.*", ".sbss", ".sbss*", ".sbss.*", "COMMON"];
/// A section whose name holds one of these is meant to keep what was there.
const KEEPING_WORDS: &[&str] =
    &["noinit", "no_init", "uninit", "persist", "preserve", "retain", "retention", "backup", "shared"];

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let mut run: Option<std::ops::Range<u64>> = None;
    for id in subject.outputs().filter(|&id| !layout.shape_of(id).has_bytes() && layout.packed != Some(id)) {
        // One loop can zero a run of sections that follow each other.
        let placed = layout.addresses.outputs[id];
        let start =
            run.filter(|run| placed.address.wrapping_sub(run.end) < 1024).map_or(placed.address, |run| run.start);
        run = Some(start..placed.end());
        findings.extend(never_zeroed(subject, id, start));
        findings.extend(dropped_values(subject, id));
    }
}

fn never_zeroed(subject: &Subject, id: OutputId, run_start: u64) -> Option<Diagnostic> {
    let (layout, start_up) = (subject.layout, &subject.start_up);
    let zeroing = start_up.zeroings().next()?;
    let expects_zeros = |member: SectionId| {
        let (name, found) = (layout.program.sections[member].name, subject.matches.sections[member]);
        let pattern = found.rule.and_then(|rule| layout.plan.rules[rule].pattern);
        let is_general = pattern.is_none_or(|rule| {
            rule.file == "*" && GENERAL_PATTERNS.contains(&&*rule.patterns[usize::from(found.pattern)].glob)
        });
        is_general && (name == b"COMMON" || name.starts_with(b".bss") || name.starts_with(b".sbss"))
    };
    let (missed, range) = subject.members(id).find(|(member, range)| {
        let is_zeroed = start_up.zeroings().any(|zeroing| zeroing.covers(range));
        !is_zeroed
            && expects_zeros(*member)
            && !start_up.mentions(run_start..range.end)
            && subject.is_referenced(*member)
    })?;
    Some(
        finding(true, "never-zeroed", format!("nothing zeroes {}", layout.program.describe(missed)))
            .at(zeroing.limit.span)
            .note(format!("it lies at {:#x}, and {}", range.start, zeroing.describe()))
            .help(format!(
                "add *({}) between {} and {}",
                text(layout.program.sections[missed].name),
                zeroing.start.name,
                zeroing.limit.name
            )),
    )
}

fn dropped_values(subject: &Subject, id: OutputId) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let is_meant_to_keep = |name: &[u8]| KEEPING_WORDS.iter().any(|word| text(name).to_lowercase().contains(word));
    let (dropped, range) = subject.members(id).find(|&(member, _)| {
        let section = &program.sections[member];
        section.shape.is_writable()
            && subject.has_values(member)
            && !is_meant_to_keep(section.name)
            && subject.is_referenced(member)
    })?;
    // In flash, `NOLOAD` leaves what is there: settings, or another image.
    (kind_at(layout, range.start) == Some(Kind::Ram) && !is_meant_to_keep(layout.plan.outputs[id].name)).then(|| {
        finding(
            false,
            "dropped-values",
            format!("{} has initial values, and NOLOAD drops them", program.describe(dropped)),
        )
        .at(layout.plan.outputs[id].span)
        .help("give the section a load address with AT> and copy it, or remove the initialiser")
    })
}
