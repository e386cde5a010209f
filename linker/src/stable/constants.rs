//! Gives each merged string and constant a section of its own, so that a new one moves no other.

use foldhash::HashMap;

use crate::base::ids::SectionId;
use crate::model::input::InputSection;
use crate::passes::Sections;
use crate::passes::place::SectionMap;
use crate::passes::size::first_entry;

/// Splits each pool of merged entries into one section per entry, and redirects the references into the pool.
pub(super) fn separate<'a>(sections: &mut Sections<'a>, section_map: &mut SectionMap) {
    let mut starts: HashMap<SectionId, Vec<u32>> = HashMap::default();
    for (section, offset) in sections.contents.destinations() {
        let shape = sections.program.sections[section].shape;
        if shape.is_mergeable() && shape.is_allocated() && sections.contents.was_moved(section) {
            starts.entry(section).or_default().push(offset);
        }
    }
    // For each pool, where its parts start in it and their new sections.
    let mut parts: HashMap<SectionId, Vec<(u32, SectionId)>> = HashMap::default();
    for members in &mut section_map.inputs {
        for pool in std::mem::take(members) {
            let Some(mut starts) = starts.remove(&pool) else {
                members.push(pool);
                continue;
            };
            starts.sort_unstable();
            let (section, body, mut end) = (sections.program.sections[pool], sections.contents.bodies[pool].clone(), 0);
            for start in starts {
                // A string that starts inside the previous one was merged into its tail, and stays with it.
                if start < end {
                    continue;
                }
                let rest = &body.bytes[start as usize..];
                let bytes = first_entry(section.shape, rest).unwrap_or(rest);
                end = start + bytes.len() as u32;
                let align_log = section.align_log.min(start.trailing_zeros() as u8);
                let part = InputSection { align_log, ..section.with_bytes(bytes) };
                let part = sections.add(part, [], Some(pool));
                sections.contents.bodies[part].is_root = body.is_root;
                parts.entry(pool).or_default().push((start, part));
                members.push(part);
            }
            sections.contents.rewrite(pool, &[], []);
        }
    }
    sections.contents.redirect(|pool, offset| {
        let parts = parts.get(&pool)?;
        let (start, part) = parts[parts.partition_point(|part| u64::from(part.0) <= offset).checked_sub(1)?];
        Some((part, offset - u64::from(start)))
    });
}
