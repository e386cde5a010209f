//! The addresses and sizes that the script hands to the code, and which of them start-up has used.
//!
//! A loop that initialises a section needs that section's bounds, and only the script can give them: as symbols, or as
//! words in a table. So a bound that no instruction has used yet shows that code after `main` may still do the work,
//! and a bound that has been used shows which line of the script a loop depends on. No name is needed for either.

use std::ops::{Range, RangeInclusive};

use firmld_analysis::rehearsal::Trace;
use foldhash::HashSet;

use crate::base::ids::{ObjectId, SlotId};
use crate::layout::{Layout, Literal};
use crate::model::reference::Referent;

/// How far a loop may run past what it initialises, to an aligned address.
const PADDING: u64 = 64;

/// A place in the image that holds or computes a value from the script.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub value: u64,
    /// Its symbol. A word that the script writes has none.
    pub slot: Option<SlotId>,
    /// The object that refers to the symbol.
    object: Option<ObjectId>,
    /// Whether the path has run or read this place.
    pub is_used: bool,
    /// Whether it has done so with any place that has the same symbol, or is done with the table that holds it.
    pub is_spent: bool,
}

/// Every bound.
pub(super) struct Bounds(Vec<Bound>);

impl Bounds {
    /// `table` is the vector table, whose first word the core itself reads.
    pub(super) fn find(layout: &Layout, trace: &Trace, table: Option<u64>) -> Self {
        let mut visited: Vec<_> =
            trace.loads.iter().chain(&table).map(|&address| address..address.saturating_add(1)).collect();
        visited.extend(trace.blocks.iter().cloned());
        visited.sort_unstable_by_key(|range| range.start);
        // Ranges that overlap are joined, so that a search by their starts finds the right one.
        visited.dedup_by(|next, kept| {
            let is_joined = next.start <= kept.end;
            kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
            is_joined
        });
        let is_visited = |address: u64| {
            let after = visited.partition_point(|range| range.start <= address);
            visited[..after].last().is_some_and(|range| range.contains(&address))
        };
        let mut bounds = Vec::new();
        for section in layout.contents.live().filter(|&section| layout.is_allocated(section)) {
            for reference in layout.contents.references_of(section) {
                if let Referent::Assigned(slot) = reference.target.referent {
                    let is_used = is_visited(layout.address_in(section, reference.offset.into()));
                    let (value, object) =
                        (layout.address_of(reference.target), Some(layout.program.sections[section].object));
                    bounds.push(Bound { value, slot: Some(slot), object, is_used, is_spent: false });
                }
            }
        }
        let used: Vec<_> = bounds.iter().filter(|bound| bound.is_used).copied().collect();
        let spent: HashSet<_> = used.iter().map(|bound| bound.slot).collect();
        bounds.iter_mut().for_each(|bound| bound.is_spent = spent.contains(&bound.slot));
        let words = layout.addresses.literals.iter().filter_map(|(output, literal)| match *literal {
            Literal::Data(offset, size @ (4 | 8), value) => {
                Some((layout.addresses.outputs[*output].address.wrapping_add(offset), size, value))
            }
            _ => None,
        });
        let words: Vec<_> = words.collect();
        for table in words.chunk_by(|one, next| one.0.wrapping_add(one.1.into()) == next.0) {
            // A loop over a table leaves most of an empty entry unread. It is done with all that lies within its bounds.
            let span = table[0].0..=table[table.len() - 1].0.saturating_add(8);
            let limits: Vec<_> = used.iter().map(|bound| bound.value).filter(|value| span.contains(value)).collect();
            for &(site, _, value) in table {
                let is_walked = limits.iter().any(|&start| start <= site) && limits.iter().any(|&end| site < end);
                let is_used = is_visited(site);
                bounds.push(Bound { value, slot: None, object: None, is_used, is_spent: is_used || is_walked });
            }
        }
        Self(bounds)
    }

    /// Those with a value in a range.
    pub(super) fn within(&self, values: RangeInclusive<u64>) -> impl Iterator<Item = &Bound> {
        self.0.iter().filter(move |bound| values.contains(&bound.value))
    }

    /// The highest in a range that start-up has used. Of equals, a symbol that the script assigns earlier comes first.
    pub(super) fn last_used(&self, values: RangeInclusive<u64>) -> Option<Bound> {
        let used = self.within(values).filter(|bound| bound.is_used);
        used.min_by_key(|bound| (!bound.value, bound.slot.is_none(), bound.slot)).copied()
    }

    /// Whether code that has not run is given a start and an end or size that enclose `part` and lie in `room`.
    pub(super) fn may_enclose(&self, part: &Range<u64>, room: &Range<u64>) -> bool {
        let mut starts = self.within(room.start..=part.start).filter(|start| !start.is_spent);
        starts.any(|start| self.may_end(start, part.end..=room.end.saturating_add(PADDING)))
    }

    /// Whether the code or table that has a start also has an end in a range, or a size in bytes or words that gives one.
    fn may_end(&self, start: &Bound, ends: RangeInclusive<u64>) -> bool {
        let mut others = self.0.iter().filter(|other| !other.is_used && other.object == start.object);
        others.any(|&Bound { value, .. }| {
            [value, start.value.wrapping_add(value), start.value.wrapping_add(value.wrapping_mul(4))]
                .iter()
                .any(|end| ends.contains(end))
        })
    }

    /// Whether code that has not run is given both a destination in `room` for `part`, and the source that lies `shift` from it.
    /// The source alone says little, since whatever is stored before it ends there too.
    pub(super) fn may_copy(&self, layout: &Layout, part: &Range<u64>, room: &Range<u64>, shift: u64) -> bool {
        let sources = room.start.wrapping_add(shift)..=part.start.wrapping_add(shift);
        self.within(sources).filter(|source| !source.is_spent).any(|source| {
            let destination = source.value.wrapping_sub(shift);
            let is_destination = |other: &Bound| !other.is_used && other.object == source.object;
            let refers_to_it = |object: ObjectId| {
                let sections = layout.program.objects[object].section_ids().filter(|&id| layout.contents.is_live(id));
                let mut targets = sections
                    .flat_map(|id| layout.contents.references_of(id))
                    .filter(|own| own.target.section().is_some());
                targets.any(|reference| layout.address_of(reference.target) & !1 == destination)
            };
            match source.object {
                // An entry of a table counts only if it is long enough.
                None => {
                    self.may_enclose(part, room)
                        || self.may_end(
                            source,
                            part.end.wrapping_add(shift)..=room.end.wrapping_add(shift).saturating_add(PADDING),
                        )
                }
                Some(object) => {
                    self.within(destination.saturating_sub(PADDING)..=destination.saturating_add(PADDING))
                        .any(is_destination)
                        || refers_to_it(object)
                }
            }
        })
    }
}
