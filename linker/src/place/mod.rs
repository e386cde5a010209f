//! Decides which output section holds each input, in what order, and in which region.

pub mod glob;
mod matcher;
mod order;
mod orphans;
mod outline;
mod regions;

use foldhash::HashMap;

pub use self::matcher::{Match, Matcher, Matches, match_rules};
pub use self::outline::{Outline, OutputFacts, Presence, outline};
use crate::graph::Contents;
use crate::ids::{IndexVec, OutputId, RuleId, SectionId, index_vec};
use crate::plan::{Item, Output, Plan, Rule, apply_section_start};
use crate::resolve::Program;
use crate::store::Store;

/// The live sections of each rule, in order.
pub type Members = IndexVec<RuleId, Vec<SectionId>>;

/// Lists each rule's live sections. An orphan gets a rule at the end of the output section of its
/// name, which is added to the plan if there is none; `outline` gives that its place.
pub fn gather<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &Matches,
    contents: &Contents,
    store: &'a Store,
) -> Members {
    let mut members: Members = index_vec![Vec::new(); plan.rules.len()];
    let mut by_name: HashMap<&[u8], (OutputId, Option<RuleId>)> = HashMap::default();
    for (id, output) in plan.outputs.iter_enumerated() {
        if !output.rules().any(|rule| matches.disabled[rule]) {
            by_name.entry(output.name).or_insert((id, None));
        }
    }
    for id in contents.live() {
        let rule = matches.sections[id].rule.unwrap_or_else(|| {
            let name = match program.sections[id].name {
                b"COMMON" => b".bss",
                b".tcommon" => &b".tbss"[..],
                name => name,
            };
            let (output, rule) = by_name.entry(name).or_insert_with(|| {
                let mut output = Output { is_orphan: true, ..Output::plain(name) };
                apply_section_start(&mut output, program.options, store);
                (plan.outputs.push(output), None)
            });
            *rule.get_or_insert_with(|| {
                let rule = plan.rules.push(Rule { output: *output, pattern: None });
                plan.outputs[*output].items.push(Item::Rule(rule));
                members.push(Vec::new())
            })
        });
        members[rule].push(id);
    }
    for (rule, members) in plan.rules.iter().zip(&mut members) {
        if program.options.dialect.commons_follow_their_object() {
            members.sort_by_key(|&member| program.sections[member].object);
        }
        if let Some(pattern) = rule.pattern {
            order::sort(members, pattern, program, matches);
        }
    }
    members
}
