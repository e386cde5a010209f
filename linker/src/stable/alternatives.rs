//! The rules among which a section may spill.
//!
//! A plain link fills one region and spills the rest into the next, as around a board's reserved range. Where it
//! draws that line depends on every size before it. A stable link must draw its own: a section may stay in any general
//! rule that matches it, and what no longer fits in a full region goes to another such rule.

use foldhash::{HashMap, HashSet};

use super::zones;
use crate::base::dialect::Dialect;
use crate::base::ids::{OutputId, RuleId, SectionId};
use crate::layout::Layout;
use crate::load::rules::{Matcher, Matches};
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::place::{Presence, SectionMap, combine, typed};

#[derive(Default)]
pub(super) struct Alternatives {
    /// The general rules that match a section, in the script's order, if they lie in several output sections.
    rules: HashMap<SectionId, Vec<RuleId>>,
    /// All the rules in those lists.
    all_rules: HashSet<RuleId>,
}

impl Alternatives {
    pub(super) fn find(layout: &Layout, matches: &Matches) -> Self {
        let (plan, program) = (layout.plan, layout.program);
        let mut alternatives = Self::default();
        if !plan.spills && !program.options.non_contiguous_regions {
            return alternatives;
        }
        let mut matcher = Matcher::new(plan, program);
        for output in layout.outputs().filter(|&id| layout.shape_of(id).is_allocated()) {
            for member in layout.inputs(output) {
                let (mut rules, mut last) = (Vec::new(), None);
                loop {
                    // An output section takes an input by its first rule that matches, and by no other.
                    let is_later = |rule: RuleId| {
                        last.is_none_or(|last: RuleId| {
                            rule > last && plan.rules[rule].output != plan.rules[last].output
                        })
                    };
                    let found = matcher.first(&program.sections[member], is_later);
                    let Some(rule) = found.rule else { break };
                    let is_general =
                        plan.rules[rule].pattern.is_some_and(|own| zones::is_general_for(own, found.pattern));
                    if is_general && !matches.disabled[rule] && can_receive(layout, plan.rules[rule].output) {
                        rules.push(rule);
                    }
                    last = Some(rule);
                }
                if rules.len() > 1 {
                    alternatives.all_rules.extend(&rules);
                    alternatives.rules.insert(member, rules);
                }
            }
        }
        alternatives
    }

    /// The rules that may hold a section. There are none if it cannot spill.
    pub(super) fn of(&self, section: SectionId) -> &[RuleId] {
        self.rules.get(&section).map_or(&[], Vec::as_slice)
    }

    /// Whether some section may spill into or out of a rule.
    pub(super) fn includes(&self, rule: RuleId) -> bool {
        self.all_rules.contains(&rule)
    }
}

/// Whether it is known where an output section would lie, even if the plain layout leaves it empty.
fn can_receive(layout: &Layout, output: OutputId) -> bool {
    let facts = &layout.section_map.outputs[output];
    facts.region.is_some()
        && !layout.plan.outputs[output].discards()
        && (facts.presence == Presence::Present || layout.plan.program_headers.is_empty())
}

/// Recomputes an output section's type, flags and alignment after other members may have spilled into it. One that was
/// empty in the plain layout has to be added to the image as well.
pub(super) fn admit<'a>(id: OutputId, plan: &Plan<'a>, program: &Program, section_map: &mut SectionMap<'a>) {
    let output = &plan.outputs[id];
    let members = || section_map.inputs_of(output).map(|member| &program.sections[member]);
    let shape = members().map(|member| member.shape).reduce(combine);
    let Some((shape, align)) = shape.zip(members().map(|member| member.align()).max()) else {
        if section_map.outputs[id].presence != Presence::Present {
            output.rules().for_each(|rule| drop(section_map.pins.remove(&rule)));
        }
        return;
    };
    let facts = &mut section_map.outputs[id];
    let shape = if facts.has_inputs || output.has_data() { combine(facts.shape, shape) } else { shape };
    facts.shape = typed(shape, output.kind, program.options.dialect == Dialect::Gnu);
    facts.input_align = facts.input_align.max(align);
    facts.takes_room |= facts.shape.is_allocated();
    (facts.presence, facts.has_inputs, facts.only_reserves) = (Presence::Present, true, false);
    section_map.by_name.entry(output.name).or_insert(id);
}
