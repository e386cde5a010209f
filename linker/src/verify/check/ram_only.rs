//! `reaches-flash`: code that must run while flash is busy, and can get to something in flash.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::glob;
use crate::base::ids::SectionId;
use crate::layout::memory::{Kind, kind_at};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    for pattern in &layout.program.options.ram_only {
        let is_named = |name: &[u8]| glob::matches(pattern.as_bytes(), name);
        let starts = subject.outputs().flat_map(|output| {
            let is_whole = is_named(layout.plan.outputs[output].name);
            subject
                .members(output)
                .map(|member| member.0)
                .filter(move |&id| is_whole || is_named(layout.program.sections[id].name))
        });
        let starts: VecDeque<_> = starts.collect();
        if starts.is_empty() {
            findings.push(finding(
                false,
                "reaches-flash",
                format!("--ram-only names {pattern}, and the image has no such section"),
            ));
        }
        findings.extend(path_to_flash(subject, pattern, starts));
    }
}

/// Searches breadth first, so that the path is a shortest one.
fn path_to_flash(subject: &Subject, pattern: &str, mut queue: VecDeque<SectionId>) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let in_flash: Vec<_> = subject
        .outputs()
        .filter(|&id| kind_at(layout, layout.addresses.outputs[id].address) == Some(Kind::Flash))
        .collect();
    let mut came_from: HashMap<SectionId, Option<(SectionId, u32)>> =
        queue.iter().map(|&start| (start, None)).collect();
    let reached = loop {
        let section = queue.pop_front()?;
        if layout.output_of[section].is_some_and(|output| in_flash.contains(&output)) {
            break section;
        }
        for reference in layout.contents.references_of(section) {
            if let Some(target) = reference.target.section().filter(|target| !came_from.contains_key(target)) {
                came_from.insert(target, Some((section, reference.symbol)));
                queue.push_back(target);
            }
        }
    };
    let steps: Vec<_> = std::iter::successors(came_from[&reached], |step| came_from[&step.0]).collect();
    let found = finding(true, "reaches-flash", format!("{pattern} can reach flash"));
    let found = steps.iter().rev().fold(found, |found, &(section, symbol)| {
        found.note(format!(
            "{} uses `{}`",
            program.describe(section),
            program.spell(program.name_of(program.sections[section].object, symbol))
        ))
    });
    Some(found.note(format!("{} lies in flash", program.describe(reached))))
}
