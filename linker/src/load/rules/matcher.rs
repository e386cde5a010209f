//! Matches every section of a program, and applies the script's exceptions to "the first match wins".

use firmld_grammar::Constraint;
use foldhash::HashMap;

use super::trie::Trie;
use super::unused_synthetic::{self, UnusedSynthetic};
use crate::base::ids::{IndexVec, OutputId, RuleId, SectionId, index_vec};
use crate::base::parallel;
use crate::model::input::InputSection;
use crate::model::plan::Plan;
use crate::model::program::Program;

/// The work of matching one section, in the units of `parallel::threads_for`.
const MATCH_WEIGHT: usize = 4;

/// What the rules say about one section.
#[derive(Clone, Copy, Default)]
pub(crate) struct Match {
    /// The first rule that matches; none for an orphan.
    pub rule: Option<RuleId>,
    /// Which of that rule's patterns matched first.
    pub pattern: u16,
    /// Whether any `KEEP` matches.
    pub keep: bool,
    /// Whether the rule is in `/DISCARD/`.
    pub discard: bool,
}

/// The outcome of matching.
#[derive(Clone)]
pub(crate) struct Matches {
    /// What the rules say about each section.
    pub sections: IndexVec<SectionId, Match>,
    /// Rules whose output section's `ONLY_IF` condition fails.
    pub disabled: IndexVec<RuleId, bool>,
    /// What the rules say about Arm's unwind index as a whole, in the dialect that gathers it before matching.
    pub unwind_index: Option<Match>,
    /// The synthetic sections that GNU ld or lld would create and then drop as empty.
    pub unused_synthetic: Vec<UnusedSynthetic>,
    /// The rank that `--symbol-ordering-file` gives to sections. A lower rank comes first.
    pub ranks: HashMap<SectionId, usize>,
}

/// The patterns of a plan.
pub(crate) struct Matcher<'a, 'p> {
    program: &'p Program<'a>,
    trie: Trie<'a>,
    stand_ins: Vec<&'a [u8]>,
}

/// Matches every section against the plan's rules.
pub(crate) fn match_rules(plan: &Plan, program: &Program) -> Matches {
    let threads = parallel::threads_for(program.options.threads, MATCH_WEIGHT * program.sections.len());
    let match_part = |part: &[InputSection]| Matcher::new(plan, program).all(part);
    let mut sections: IndexVec<SectionId, _> =
        IndexVec::from_vec(parallel::map_parts(threads, &program.sections.raw, match_part));
    let mut disabled = index_vec![false; plan.rules.len()];
    if plan.outputs.iter().any(|output| output.overwrites) {
        prefer_overwriting_rules(plan, program, &mut sections);
    }
    if plan.outputs.iter().any(|output| output.constraint.is_some()) {
        apply_constraints(plan, program, &mut sections, &mut disabled);
    }
    let discarding: IndexVec<RuleId, bool> = plan.rules.iter().map(|r| plan.outputs[r.output].discards()).collect();
    for found in &mut sections {
        found.discard = found.rule.is_some_and(|rule| discarding[rule]);
    }
    let unused_synthetic = unused_synthetic::find(plan, program, |rule| !disabled[rule]);
    let unwind_index = unused_synthetic.iter().find(|unused| unused.shape.is_unwind_index()).map(|index| {
        let discard = index.rule.is_some_and(|rule| discarding[rule]);
        Match { rule: index.rule, discard, ..Match::default() }
    });
    if let Some(whole) = unwind_index {
        // lld places all unwind indices as one section. Only `/DISCARD/` can still match one by its own name.
        let inputs = sections.iter_mut().zip(&program.sections).filter(|(_, input)| input.shape.is_unwind_index());
        inputs.filter(|(found, _)| !found.discard).for_each(|(found, _)| *found = whole);
    }
    Matches { sections, disabled, unwind_index, unused_synthetic, ranks: HashMap::default() }
}

/// The rules in `OVERWRITE_SECTIONS` take their inputs before any other, wherever they were read.
fn prefer_overwriting_rules(plan: &Plan, program: &Program, sections: &mut IndexVec<SectionId, Match>) {
    let mut matcher = Matcher::new(plan, program);
    for (found, section) in sections.iter_mut().zip(&program.sections) {
        let preferred = matcher.first(section, |rule| plan.outputs[plan.rules[rule].output].overwrites);
        if preferred.rule.is_some() {
            *found = Match { keep: found.keep, ..preferred };
        }
    }
}

/// Disables the rules of each output section whose `ONLY_IF` fails, and matches its sections again.
fn apply_constraints(
    plan: &Plan,
    program: &Program,
    sections: &mut IndexVec<SectionId, Match>,
    disabled: &mut IndexVec<RuleId, bool>,
) {
    let (mut members, mut matcher): (IndexVec<OutputId, _>, _) = (index_vec![Vec::new(); plan.outputs.len()], None);
    let constrained_output = |found: Match| {
        found.rule.map(|rule| plan.rules[rule].output).filter(|&output| plan.outputs[output].constraint.is_some())
    };
    for (section, &found) in sections.iter_enumerated() {
        if let Some(output) = constrained_output(found) {
            members[output].push(section);
        }
    }
    for (id, output) in plan.outputs.iter_enumerated() {
        let is_writable = members[id].iter().any(|&section| program.sections[section].shape.is_writable());
        if output.constraint.is_some_and(|constraint| is_writable != (constraint == Constraint::ReadWrite)) {
            output.rules().for_each(|rule| disabled[rule] = true);
            for section in std::mem::take(&mut members[id]) {
                let matcher = matcher.get_or_insert_with(|| Matcher::new(plan, program));
                sections[section] = matcher.first(&program.sections[section], |rule| !disabled[rule]);
                if let Some(output) = constrained_output(sections[section]) {
                    members[output].push(section);
                }
            }
        }
    }
}

impl<'a, 'p> Matcher<'a, 'p> {
    /// Indexes a plan's patterns.
    pub(crate) fn new(plan: &Plan<'a>, program: &'p Program<'a>) -> Self {
        let rules = plan.rules.iter_enumerated().filter_map(|(id, rule)| Some((id, rule.pattern?)));
        Self { stand_ins: plan.stand_ins.clone(), program, trie: Trie::new(rules, program.options.dialect) }
    }

    fn all(&mut self, sections: &[InputSection]) -> Vec<Match> {
        let first = |section: &InputSection| match section.stand_in {
            None => self.trie.first_of_all(section, || self.program.objects[section.object].name),
            Some(_) => self.first(section, |_| true),
        };
        sections.iter().map(first).collect()
    }

    /// The first of the allowed rules that matches a section.
    pub(crate) fn first(&mut self, section: &InputSection, allowed: impl Fn(RuleId) -> bool) -> Match {
        let object = self.program.objects[section.object].name;
        let Some(number) = section.stand_in else { return self.trie.first(section, object, allowed) };
        let name = self.stand_ins[usize::from(number.get()) - 1];
        self.trie.first(&InputSection { name, ..*section }, object, allowed)
    }
}
