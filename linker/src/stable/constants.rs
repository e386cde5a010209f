//! Gives each merged string and constant a section of its own, so that a new one moves no other.

use foldhash::HashMap;

use crate::graph::Contents;
use crate::ids::SectionId;
use crate::input::Section;
use crate::place::{Matches, Outline};
use crate::resolve::Program;

pub(super) fn separate<'a>(
    program: &mut Program<'a>,
    matches: &mut Matches,
    contents: &mut Contents<'a>,
    outline: &mut Outline,
) {
    let mut starts: HashMap<SectionId, Vec<u32>> = HashMap::default();
    for (section, offset) in contents.destinations() {
        let shape = program.sections[section].shape;
        if shape.is_mergeable() && shape.is_allocated() && contents.was_moved(section) {
            starts.entry(section).or_default().push(offset);
        }
    }
    // For each pool, where its parts start in it and their new sections.
    let mut parts: HashMap<SectionId, Vec<(u32, SectionId)>> = HashMap::default();
    for members in &mut outline.members {
        for pool in std::mem::take(members) {
            let Some(mut starts) = starts.remove(&pool) else {
                members.push(pool);
                continue;
            };
            starts.sort_unstable();
            let (section, body, mut end) = (program.sections[pool], contents.bodies[pool].clone(), 0);
            for start in starts {
                // What starts inside the last part is its tail.
                if start < end {
                    continue;
                }
                let bytes = first_entry(&section, &body.bytes[start as usize..]);
                end = start + bytes.len() as u32;
                let align_log = section.align_log.min(start.trailing_zeros() as u8);
                let part = program.sections.push(Section { align_log, ..section.with_bytes(bytes) });
                matches.sections.push(matches.sections[pool]);
                contents.add(bytes, []);
                contents.bodies[part].is_root = body.is_root;
                parts.entry(pool).or_default().push((start, part));
                members.push(part);
            }
            contents.rewrite(pool, &[], []);
        }
    }
    contents.redirect(|pool, offset| {
        let parts = parts.get(&pool)?;
        let (start, part) = parts[parts.partition_point(|part| u64::from(part.0) <= offset).checked_sub(1)?];
        Some((part, offset - u64::from(start)))
    });
}

fn first_entry<'a>(section: &Section, bytes: &'a [u8]) -> &'a [u8] {
    let size = section.shape.entry_size as usize;
    let is_last = |unit: &[u8]| !section.shape.is_strings() || unit.iter().all(|&byte| byte == 0);
    bytes.chunks_exact(size).position(is_last).map_or(bytes, |last| &bytes[..(last + 1) * size])
}
