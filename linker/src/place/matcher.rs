//! Finds the rule that takes each section.
//!
//! Patterns hang in a trie under their literal prefixes, so a name meets only those that could
//! match it. A node sifts its patterns by file once for each object that reaches it.

use firmld_grammar::{Constraint, InputRule};

use super::glob;
use crate::dialect::Dialect;
use crate::ids::{IndexVec, ObjectId, RuleId, SectionId, index_vec};
use crate::input::{ObjectName, Section, Status};
use crate::parallel;
use crate::plan::Plan;
use crate::resolve::Program;

/// The work of matching one section, in the units of `parallel::threads_for`.
const MATCH_WEIGHT: usize = 100;

/// What the rules say about one section.
#[derive(Clone, Copy, Default)]
pub struct Match {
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
pub struct Matches {
    /// What the rules say about each section.
    pub sections: IndexVec<SectionId, Match>,
    /// Rules whose output section's `ONLY_IF` condition fails.
    pub disabled: IndexVec<RuleId, bool>,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    rule: RuleId,
    pattern: u16,
    description: &'a InputRule,
    /// The pattern after its literal prefix.
    rest: &'a [u8],
}

#[derive(Default)]
struct Node<'a> {
    /// The bytes that lead here from the parent.
    label: &'a [u8],
    /// Each child, under the first byte of its label.
    children: Vec<(u8, u32)>,
    candidates: Vec<Candidate<'a>>,
    sifted_for: Option<ObjectId>,
    sifted: Vec<Candidate<'a>>,
}

/// The patterns of a plan.
pub struct Matcher<'a, 'p> {
    program: &'p Program<'a>,
    trie: Trie<'a>,
    stand_ins: Vec<&'a [u8]>,
}

struct Trie<'a> {
    nodes: Vec<Node<'a>>,
    dialect: Dialect,
}

/// Matches every section against the plan's rules.
pub fn match_rules(plan: &Plan, program: &Program) -> Matches {
    let threads = parallel::threads_for(program.options, MATCH_WEIGHT * program.sections.len());
    let match_part = |part: &[Section]| Matcher::new(plan, program).all(part);
    let mut sections: IndexVec<SectionId, _> =
        IndexVec::from_vec(parallel::map_parts(threads, &program.sections.raw, match_part));
    let mut disabled = index_vec![false; plan.rules.len()];
    let mut matcher = None;
    for (id, output) in plan.outputs.iter_enumerated() {
        let Some(constraint) = output.constraint else { continue };
        let is_member = |found: &Match| found.rule.is_some_and(|rule| plan.rules[rule].output == id);
        let members: Vec<_> = sections.indices().filter(|&section| is_member(&sections[section])).collect();
        let is_writable = members.iter().any(|&section| program.sections[section].shape.is_writable());
        if is_writable != (constraint == Constraint::ReadWrite) {
            output.rules().for_each(|rule| disabled[rule] = true);
            let matcher = matcher.get_or_insert_with(|| Matcher::new(plan, program));
            for section in members {
                sections[section] = matcher.first(&program.sections[section], |rule| !disabled[rule]);
            }
        }
    }
    let discarding: IndexVec<RuleId, bool> = plan.rules.iter().map(|r| plan.outputs[r.output].discards()).collect();
    for found in &mut sections {
        found.discard = found.rule.is_some_and(|rule| discarding[rule]);
    }
    Matches { sections, disabled }
}

impl<'a, 'p> Matcher<'a, 'p> {
    /// Indexes a plan's patterns.
    pub fn new(plan: &Plan<'a>, program: &'p Program<'a>) -> Self {
        let rules = plan.rules.iter_enumerated().filter_map(|(id, rule)| Some((id, rule.pattern?)));
        Self { stand_ins: plan.stand_ins.clone(), program, trie: Trie::new(rules, program.options.dialect) }
    }

    fn all(&mut self, sections: &[Section]) -> Vec<Match> {
        let mut found = Vec::with_capacity(sections.len());
        for batch in sections.chunks(64) {
            crate::input::warm(batch.iter().filter_map(|section| section.name.first()));
            found.extend(batch.iter().map(|section| self.first(section, |_| true)));
        }
        found
    }

    /// The first of the allowed rules that matches a section.
    pub fn first(&mut self, section: &Section, allowed: impl Fn(RuleId) -> bool) -> Match {
        let object = self.program.objects[section.object].name;
        let Some(number) = section.stand_in else { return self.trie.first(section, object, allowed) };
        self.trie.first(&Section { name: self.stand_ins[usize::from(number.get()) - 1], ..*section }, object, allowed)
    }
}

impl<'a> Trie<'a> {
    fn new(rules: impl Iterator<Item = (RuleId, &'a InputRule)>, dialect: Dialect) -> Self {
        let mut trie = Self { nodes: vec![Node::default()], dialect };
        for (rule, description) in rules {
            for (index, pattern) in description.patterns.iter().enumerate() {
                let prefix = glob::literal_prefix(pattern.glob.as_bytes());
                let node = trie.node_for(prefix);
                let (pattern, rest) = (index.min(u16::MAX.into()) as u16, &pattern.glob.as_bytes()[prefix.len()..]);
                trie.nodes[node].candidates.push(Candidate { rule, pattern, description, rest });
            }
        }
        trie
    }

    /// The node that these bytes lead to, which is added if it is new.
    fn node_for(&mut self, mut rest: &'a [u8]) -> usize {
        let (nodes, mut node) = (&mut self.nodes, 0);
        while let Some(&byte) = rest.first() {
            let next = nodes.len();
            let Some(child) = nodes[node].child(byte) else {
                nodes[node].children.push((byte, next as u32));
                nodes.push(Node { label: rest, ..Node::default() });
                return next;
            };
            let label = nodes[child].label;
            let (shared, tail) = label.split_at(label.iter().zip(rest).take_while(|(a, b)| a == b).count());
            if let Some(&byte) = tail.first() {
                let fork = Node { label: shared, children: vec![(byte, next as u32)], ..Node::default() };
                let lower = std::mem::replace(&mut nodes[child], fork);
                nodes.push(Node { label: tail, ..lower });
            }
            (node, rest) = (child, &rest[shared.len()..]);
        }
        node
    }

    fn first(&mut self, section: &Section, name: ObjectName, allowed: impl Fn(RuleId) -> bool) -> Match {
        let mut best = Match::default();
        if section.status == Status::Duplicate {
            return best;
        }
        let (mut next, mut rest) = (Some(0), section.name);
        while let Some(index) = next {
            let node = &mut self.nodes[index];
            // Labels are too short to be worth a call to compare them.
            if rest.len() < node.label.len() || node.label.iter().zip(rest).any(|(a, b)| a != b) {
                break;
            }
            rest = &rest[node.label.len()..];
            if !node.candidates.is_empty() && node.sifted_for.replace(section.object) != Some(section.object) {
                node.sifted.clear();
                node.sifted.extend(node.candidates.iter().filter(|candidate| candidate.admits(name, self.dialect)));
            }
            for candidate in &node.sifted {
                let InputRule { keep, with_flags, without_flags, .. } = *candidate.description;
                let flags = u64::from(section.shape.flags);
                if candidate.takes(rest)
                    && flags & with_flags == with_flags
                    && flags & without_flags == 0
                    && allowed(candidate.rule)
                {
                    best.keep |= keep;
                    if best.rule.is_none_or(|rule| (candidate.rule, candidate.pattern) < (rule, best.pattern)) {
                        (best.rule, best.pattern) = (Some(candidate.rule), candidate.pattern);
                    }
                }
            }
            next = rest.first().and_then(|&byte| node.child(byte));
        }
        best
    }
}

impl Node<'_> {
    fn child(&self, byte: u8) -> Option<usize> {
        self.children.iter().find(|child| child.0 == byte).map(|child| child.1 as usize)
    }
}

impl Candidate<'_> {
    /// Whether the pattern matches what follows its prefix in a name.
    #[inline]
    fn takes(&self, rest: &[u8]) -> bool {
        match self.rest {
            [] => rest.is_empty(),
            [b'*'] => true,
            pattern => glob::matches(pattern, rest),
        }
    }

    /// Whether the pattern applies to an object's sections.
    fn admits(&self, name: ObjectName, dialect: Dialect) -> bool {
        let rule = self.description;
        let own_and_earlier = rule.patterns[..=self.pattern.into()].iter().rev();
        let reach = if dialect.exclusion_covers_later_patterns() { usize::MAX } else { 1 };
        let listed = own_and_earlier.take(reach).map(|p| &p.excluded_files).find(|files| !files.is_empty());
        let excludes = |pattern: &String| {
            let names_archive = name.member.is_some() && glob::matches(pattern.as_bytes(), name.path.as_bytes());
            file_matches(pattern, name, dialect) || (names_archive && !dialect.file_patterns_see_joined_names())
        };
        file_matches(&rule.file, name, dialect)
            && !rule.excluded_files.iter().chain(listed.into_iter().flatten()).any(excludes)
    }
}

fn file_matches(pattern: &str, name: ObjectName, dialect: Dialect) -> bool {
    if pattern == "*" {
        return true;
    }
    let (pattern, path) = (pattern.as_bytes(), name.path.as_bytes());
    let after_drive = if matches!(pattern, [_, b':', b'/' | b'\\', ..]) { 2 } else { 0 };
    let colon = pattern.iter().skip(after_drive).position(|&byte| byte == b':');
    let parts = colon.map(|colon| (&pattern[..after_drive + colon], &pattern[after_drive + colon + 1..]));
    // A Windows path's backslashes are not escapes.
    let matches = |pattern, name| pattern == name || glob::matches(pattern, name);
    match (parts, name.member) {
        (Some((archive, b"")), Some(_)) => matches(archive, path),
        (Some((archive, own)), Some(member)) => matches(archive, path) && matches(own, member),
        (Some((archive, own)), None) => archive.is_empty() && matches(own, path),
        (None, None) => matches(pattern, path),
        (None, Some(member)) if dialect.file_patterns_see_joined_names() => {
            glob::matches(pattern, &[path, b":", member].concat())
        }
        (None, Some(member)) => pattern == path || matches(pattern, member),
    }
}

#[cfg(test)]
mod tests {
    use firmld_grammar::{SectionItem, Source, parse_section_items};

    use super::*;
    use crate::input::Shape;

    /// A linear congruential generator.
    struct Random(u64);

    impl Random {
        fn below(&mut self, limit: usize) -> usize {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (self.0 >> 33) as usize % limit
        }

        fn name(&mut self, parts: &[&str]) -> String {
            (0..self.below(4)).fold(".".to_owned(), |name, _| name + parts[self.below(parts.len())])
        }

        fn rule(&mut self) -> String {
            let patterns = [(); 2].map(|()| self.name(&["a", "b", "a", ".", "*", "?", "[ab]", "[!a]"])).join(" ");
            let rule = format!("{}({patterns})", ["*", "*", "x.o", "*y.o"][self.below(4)]);
            if self.below(4) == 0 { format!("KEEP({rule})\n") } else { rule + "\n" }
        }
    }

    #[test]
    fn the_trie_agrees_with_trying_every_pattern() {
        for mut random in (0..100).map(Random) {
            let text: String = (0..10).map(|_| random.rule()).collect();
            let source = Source { text: &text, id: Default::default(), leading_zero_is_octal: true };
            let items = parse_section_items(source).unwrap();
            let rules =
                items.iter().filter_map(|item| if let SectionItem::Inputs(rule) = item { Some(rule) } else { None });
            let rules: IndexVec<RuleId, &InputRule> = rules.collect();
            let mut trie = Trie::new(rules.iter_enumerated().map(|(id, &rule)| (id, rule)), Dialect::Gnu);
            for _ in 0..100 {
                let (object, name) = (random.below(3), random.name(&["a", "b", "."]));
                let path = ["x.o", "y.o", "z.o"][object];
                let section =
                    Section::made(object.into(), name.as_bytes(), Shape::new(object::elf::SHT_PROGBITS, &[]), 1);
                let hits =
                    rules.iter_enumerated().filter(|(_, rule)| glob::matches(rule.file.as_bytes(), path.as_bytes()));
                let hits = hits.filter_map(|(id, rule)| {
                    let index =
                        rule.patterns.iter().position(|one| glob::matches(one.glob.as_bytes(), section.name))?;
                    Some((id, index as u16))
                });
                let hits: Vec<_> = hits.collect();
                let found = trie.first(&section, ObjectName { path, member: None }, |_| true);
                assert_eq!(found.rule.map(|rule| (rule, found.pattern)), hits.first().copied(), "{name} in\n{text}");
                assert_eq!(found.keep, hits.iter().any(|hit| rules[hit.0].keep), "{name} in\n{text}");
            }
        }
    }
}
