//! `vectors-missing` and `boot-section-missing`: the script keeps a place for something that is read at reset, and
//! nothing fills it.
//!
//! Most rules that match nothing are harmless, since vendors' scripts list every optional section. So an empty rule
//! counts only if the chip is known to need it at that address, or if an archive has the section and was not asked.

use std::ops::Range;

use firmld_boards::conventions::{BOOT_SECTIONS, BootSection, is_toolchain_library};
use firmld_grammar::InputRule;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::glob;
use crate::base::ids::{IndexVec, ObjectId, OutputId, RuleId};
use crate::base::names::text;
use crate::layout::Literal;
use crate::layout::memory::{Kind, kind_at};
use crate::model::archives::Member;
use crate::model::input::{Named, Object, ObjectName};
use crate::passes::place::Presence;

/// How far behind a boot ROM's section the rest of the image may start. One that starts later is a bootloader's
/// application, which leaves that section to the bootloader.
const LARGEST_GAP: u64 = 256;

/// A rule with `KEEP` that has taken nothing.
struct EmptyRule<'a> {
    pattern: &'a InputRule,
    output: OutputId,
    /// Where its sections would be stored.
    address: u64,
}

impl EmptyRule<'_> {
    /// The start of each of its patterns, up to the first wildcard.
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.pattern.patterns.iter().map(|pattern| glob::literal_prefix(pattern.glob.as_bytes()))
    }

    fn matches(&self, name: &[u8]) -> bool {
        self.pattern.patterns.iter().any(|pattern| glob::matches(pattern.glob.as_bytes(), name))
    }
}

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let stored: Vec<_> = subject.stored().map(|(_, range)| range).collect();
    if stored.is_empty() || layout.plan.regions.is_empty() || subject.is_stored_in_ram() {
        return;
    }
    let mut reported = Vec::new();
    for rule in layout.plan.rules.indices().filter_map(|id| empty_rule(subject, id)) {
        if !reported.contains(&rule.output)
            && let Some(found) = vectors(subject, &rule).or_else(|| boot_section(subject, &rule, &stored))
        {
            reported.push(rule.output);
            findings.push(found);
        }
    }
}

fn empty_rule<'a>(subject: &Subject<'a>, id: RuleId) -> Option<EmptyRule<'a>> {
    let layout = subject.layout;
    let (output, pattern) = (layout.plan.rules[id].output, layout.plan.rules[id].pattern?);
    let is_empty = || layout.section_map.inputs[id].iter().all(|&member| layout.extents[member].size == 0);
    // A board has assertions for what it needs, and its rules stand in no file.
    if !pattern.keep || pattern.span == Default::default() || subject.matches.disabled[id] || !is_empty() {
        return None;
    }
    let address = if layout.section_map.outputs[output].presence == Presence::Present {
        let placed = layout.addresses.outputs[output];
        layout.addresses.rule_starts[id].wrapping_sub(placed.address).wrapping_add(placed.load_address)
    } else {
        // A section that is dropped has no address, but the first in a region would have had its origin.
        let region_of = |id: OutputId| {
            let name = layout.plan.outputs[id].placement.region.as_ref()?;
            layout.plan.region_names.get(name.text.as_str()).copied()
        };
        let region = region_of(output)?;
        let first = layout.plan.outputs_in_order().find(|&id| region_of(id) == Some(region));
        first.filter(|&first| first == output).map(|_| layout.addresses.regions[region].origin)?
    };
    Some(EmptyRule { pattern, output, address })
}

fn vectors(subject: &Subject, rule: &EmptyRule) -> Option<Diagnostic> {
    let program = subject.layout.program;
    if !program.arch.abi().has_vector_table || subject.any_vector_table.is_some() {
        return None;
    }
    let name = rule.names().find(|name| Named::of(name) == Named::Vectors)?;
    if kind_at(subject.layout, rule.address) == Some(Kind::Ram) {
        return None;
    }
    // A table that an input has and the image lacks was discarded on purpose, or is another check's finding.
    if program.sections.iter().any(|section| section.named == Named::Vectors && section.size != 0)
        || has_unnamed_table(subject)
    {
        return None;
    }
    let message = format!("the image has no vector table, since no input has the section {}", text(name));
    let found = finding(false, "vectors-missing", message)
        .labelled(rule.pattern.span, "this matches nothing")
        .note(format!("the core reads its stack pointer and reset address from {:#x}", rule.address));
    Some(match unloaded_member(subject, rule) {
        Some(member) => blame_member(found, member),
        None => found.help("link the start-up file; if the table is `static`, give it `__attribute__((used))`"),
    })
}

/// Whether anything that is kept starts as a table does, with an aligned word and the address of Thumb code. This is
/// more lenient than the search for the table, which must be sure of what it finds.
fn has_unnamed_table(subject: &Subject) -> bool {
    let layout = subject.layout;
    let is_code = |address: u64| {
        subject.outputs().filter(|&id| layout.shape_of(id).is_executable()).any(|id| {
            let placed = layout.addresses.outputs[id];
            (placed.address..placed.end()).contains(&address)
        })
    };
    subject.stored().any(|(output, _)| {
        let start = layout.addresses.outputs[output].address;
        let kept = subject.members(output).filter(|member| subject.matches.sections[member.0].keep);
        kept.map(|member| member.1.start - start).chain([0]).any(|offset| {
            let bytes = subject.image.sections[output].get(offset as usize..).unwrap_or_default();
            let [stack, reset, ..] = bytes.as_chunks().0 else { return false };
            let [stack, reset] = [stack, reset].map(|word| u64::from(u32::from_le_bytes(*word)));
            stack.is_multiple_of(4) && reset & 1 == 1 && is_code(reset & !1)
        })
    })
}

fn boot_section(subject: &Subject, rule: &EmptyRule, stored: &[Range<u64>]) -> Option<Diagnostic> {
    let known = BOOT_SECTIONS
        .iter()
        .find(|known| known.names.split(' ').any(|name| rule.names().any(|own| own == name.as_bytes())));
    let needed = known.filter(|known| is_needed(subject, known, rule.address, stored));
    // A section with a fixed address is optional anywhere else, as `.boot2` is on the RP2350.
    let is_suspect = needed.is_some() || known.is_some_and(|known| known.required_at.is_none());
    if !is_suspect && !leaves_a_hole(subject, rule, stored) {
        return None;
    }
    let member = unloaded_member(subject, rule);
    if needed.is_none() && member.is_none() {
        return None;
    }
    let (name, output) = (text(rule.names().next()?), subject.name(rule.output));
    let message = format!("the script keeps {name} at {:#x}, and no linked object has it", rule.address);
    let mut found = finding(false, "boot-section-missing", message);
    found = found.labelled(rule.pattern.span, format!("this puts nothing into {output}"));
    if let Some(known) = known {
        found = found.note(format!("it holds {}", known.purpose));
    }
    Some(match member {
        Some(member) => blame_member(found, member),
        None => found.help("link the object that defines it; if it is `static`, give it `__attribute__((used))`"),
    })
}

/// Whether a rule lies where the chip reads this section, in an image that the chip starts, and nothing stands in.
fn is_needed(subject: &Subject, known: &BootSection, address: u64, stored: &[Range<u64>]) -> bool {
    let layout = subject.layout;
    let Some(place) = known.required_at.clone().filter(|place| place.start == address) else { return false };
    let is_near = |range: &Range<u64>| range.start < place.end + LARGEST_GAP && place.start < range.end;
    let is_supplied = subject.stored().any(|(output, range)| {
        let shift = range.start.wrapping_sub(layout.addresses.outputs[output].address);
        let by_script = layout.addresses.literals.iter().any(|(owner, literal)| match literal {
            Literal::Data(offset, ..) | Literal::Bytes(offset, _) => {
                *owner == output && place.contains(&(range.start + offset))
            }
            _ => false,
        });
        let fits =
            |own: Range<u64>| own.start.wrapping_add(shift) == place.start && own.end.wrapping_add(shift) == place.end;
        by_script || (range.contains(&place.start) && subject.members(output).any(|member| fits(member.1)))
    });
    layout.program.arch.abi().has_vector_table && stored.iter().any(is_near) && !is_supplied
}

/// Whether a rule has a region of flash to itself, which is empty although the image goes on right behind it.
fn leaves_a_hole(subject: &Subject, rule: &EmptyRule, stored: &[Range<u64>]) -> bool {
    let layout = subject.layout;
    layout.addresses.regions.iter().filter(|region| region.origin == rule.address).any(|region| {
        let end = region.origin.saturating_add(region.length);
        stored.iter().any(|range| range.start == end)
            && !stored.iter().any(|range| range.start < end && region.origin < range.end)
            && kind_at(layout, region.origin) != Some(Kind::Ram)
    })
}

/// An archive member that was not loaded and has a section for the rule. An index lists only symbols, so this reads
/// every member's section headers.
fn unloaded_member<'a>(subject: &Subject<'a>, rule: &EmptyRule) -> Option<ObjectName<'a>> {
    let program = subject.layout.program;
    // A pattern for any name says nothing of what the script is after.
    if rule.names().any(<[u8]>::is_empty) || rule.pattern.file != "*" {
        return None;
    }
    let has_section = |member: &Member<'a>| {
        let (mut sections, owner) = (IndexVec::new(), Some((ObjectId::new(0), subject.store)));
        let is_read = |bytes| Object::parse(member.name, bytes, program.arch, owner, &mut sections).is_ok();
        member.bytes.is_some_and(is_read)
            && sections.iter().any(|section| section.size != 0 && rule.matches(section.name))
            && !program.objects.iter().any(|object| member.bytes.is_some_and(|own| std::ptr::eq(own, object.bytes)))
    };
    let mut archives = program.archives.opened.iter().filter(|archive| !is_toolchain_library(&archive.file.name));
    archives.find_map(|archive| {
        let indexed = archive.reader.iter().flat_map(|reader| reader.members());
        let members = indexed.map_while(|member| Member::new(archive.file, member).ok());
        let lone = archive.unindexed.iter().copied().filter(|_| archive.reader.is_none());
        members.chain(lone).find(has_section).map(|member| member.name)
    })
}

fn blame_member(found: Diagnostic, member: ObjectName) -> Diagnostic {
    found
        .note(format!("{member} has it, but a member is loaded only for a symbol that is needed, and not for KEEP"))
        .help("link that object directly, or name one of its symbols with -u or EXTERN")
}
