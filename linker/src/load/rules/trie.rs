//! An index of section patterns by their literal prefixes.
//!
//! `.text.*` is stored at the node for `.text.`, and `*crc*` at the root. A section's name walks down the trie once,
//! and is tried only against the patterns at the nodes on its way. Sections come object by object, so each node tests
//! its file patterns once for an object and remembers which passed. A node with many patterns keeps them in prefilters,
//! by file name or by section name.

use firmld_grammar::InputRule;

use super::Match;
use super::files::{FileTests, spellings};
use super::prefilter::{GramCounts, MANY, Prefilter};
use crate::base::dialect::Dialect;
use crate::base::glob;
use crate::base::ids::{ObjectId, RuleId};
use crate::model::input::{InputSection, ObjectName, Status};

/// One section pattern of a rule.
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
    filtered_for: Option<ObjectId>,
    /// The candidates whose file patterns match the object `filtered_for`.
    applicable: Vec<Candidate<'a>>,
    prefilters: Option<Box<Prefilters<'a>>>,
}

/// The candidates of a node that has many.
struct Prefilters<'a> {
    by_file: Prefilter<Candidate<'a>>,
    by_section: Prefilter<Candidate<'a>>,
}

pub(super) struct Trie<'a> {
    nodes: Vec<Node<'a>>,
    files: FileTests<'a>,
    /// Recent matches, the latest first.
    cache: [Option<CachedMatch>; 4],
}

/// A match that only the first few bytes of the name decided, and that so holds for every name that starts alike in the
/// same object and with the same flags. Compilers name thousands of sections `.text.` plus a symbol.
#[derive(Clone, Copy)]
struct CachedMatch {
    object: ObjectId,
    flags: u32,
    /// The bits of a name's first 16 bytes that decide, and their values.
    mask: u128,
    start: u128,
    found: Match,
}

impl<'a> Trie<'a> {
    pub(super) fn new(rules: impl Iterator<Item = (RuleId, &'a InputRule)>, dialect: Dialect) -> Self {
        let mut trie = Self { nodes: vec![Node::default()], files: FileTests::new(dialect), cache: Default::default() };
        for (rule, description) in rules {
            for (index, pattern) in description.patterns.iter().enumerate() {
                let prefix = glob::literal_prefix(pattern.glob.as_bytes());
                let node = trie.node_for(prefix);
                let (pattern, rest) = (index.min(u16::MAX.into()) as u16, &pattern.glob.as_bytes()[prefix.len()..]);
                trie.nodes[node].candidates.push(Candidate { rule, pattern, description, rest });
            }
        }
        trie.nodes.iter_mut().filter(|node| node.candidates.len() >= MANY).for_each(Node::make_prefilters);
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
            let (shared, tail) = label.split_at(shared_length(label, rest));
            if let Some(&byte) = tail.first() {
                let fork = Node { label: shared, children: vec![(byte, next as u32)], ..Node::default() };
                let lower = std::mem::replace(&mut nodes[child], fork);
                nodes.push(Node { label: tail, ..lower });
            }
            (node, rest) = (child, &rest[shared.len()..]);
        }
        node
    }

    /// The first of the allowed rules that matches a section of the object of this name.
    pub(super) fn first(
        &mut self,
        section: &InputSection,
        name: ObjectName,
        allowed: impl Fn(RuleId) -> bool,
    ) -> Match {
        self.walk(section, name, allowed).0
    }

    /// As `first`, with every rule allowed.
    #[inline]
    pub(super) fn first_of_all<'n>(&mut self, section: &InputSection, name: impl FnOnce() -> ObjectName<'n>) -> Match {
        let (object, flags) = (section.object, section.shape.flags);
        let Some(&head) = section.name.first_chunk().filter(|_| section.status != Status::Duplicate) else {
            return self.first(section, name(), |_| true);
        };
        let head = u128::from_le_bytes(head);
        let holds =
            |known: &&CachedMatch| head & known.mask == known.start && (known.object, known.flags) == (object, flags);
        if let Some(known) = self.cache.iter().flatten().find(holds) {
            return known.found;
        }
        let (found, deciding) = self.walk(section, name(), |_| true);
        if deciding < size_of_val(&head) {
            let mask = (1 << (8 * deciding)) - 1;
            self.cache.copy_within(..3, 1);
            self.cache[0] = Some(CachedMatch { object, flags, mask, start: head & mask, found });
        }
        found
    }

    /// Returns the match, and how many leading bytes of the name decided it. That is `usize::MAX` if any byte may have.
    fn walk(&mut self, section: &InputSection, name: ObjectName, allowed: impl Fn(RuleId) -> bool) -> (Match, usize) {
        let (mut best, mut deciding, files) = (Match::default(), 0, &mut self.files);
        if section.status == Status::Duplicate {
            return (best, deciding);
        }
        let (mut next, mut rest) = (Some(0), section.name);
        while let Some(index) = next {
            let node = &mut self.nodes[index];
            let shared = shared_length(node.label, rest);
            let is_last = shared == node.label.len() && node.children.is_empty();
            rest = &rest[shared..];
            deciding = deciding.max(section.name.len() - rest.len() + usize::from(!is_last));
            if shared < node.label.len() {
                break;
            }
            let has_candidates = !node.candidates.is_empty() || node.prefilters.is_some();
            if has_candidates && node.filtered_for.replace(section.object) != Some(section.object) {
                node.applicable.clear();
                node.applicable.extend(node.candidates.iter().filter(|candidate| candidate.admits(name, files)));
                if let Some(prefilters) = &node.prefilters {
                    let passing = prefilters.by_file.passing(&spellings(name)).into_iter();
                    node.applicable.extend(passing.filter(|candidate| candidate.admits(name, files)));
                }
            }
            let applicable = node.applicable.len();
            if let Some(prefilters) = node.prefilters.as_ref().filter(|prefilters| !prefilters.by_section.is_empty()) {
                let passing = prefilters.by_section.passing(&[rest]).into_iter();
                node.applicable.extend(passing.filter(|candidate| candidate.admits(name, files)));
                deciding = usize::MAX;
            }
            for candidate in &node.applicable {
                let InputRule { keep, with_flags, without_flags, .. } = *candidate.description;
                let flags = u64::from(section.shape.flags);
                if !matches!(candidate.rest, [] | [b'*']) {
                    deciding = usize::MAX;
                }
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
            node.applicable.truncate(applicable);
            next = rest.first().and_then(|&byte| node.child(byte));
        }
        (best, deciding)
    }
}

/// The length of the common prefix. Labels are so short that a plain loop is fastest.
fn shared_length(label: &[u8], name: &[u8]) -> usize {
    label.iter().zip(name).take_while(|(a, b)| a == b).count()
}

impl Node<'_> {
    /// Moves each candidate into the prefilter, by file or by section, in which its gram is rarer.
    fn make_prefilters(&mut self) {
        let files = GramCounts::of(self.candidates.iter().map(|candidate| candidate.description.file.as_bytes()));
        let sections = GramCounts::of(self.candidates.iter().map(|candidate| candidate.rest));
        let (mut by_file, mut by_section) = (Prefilter::new(), Prefilter::new());
        for candidate in std::mem::take(&mut self.candidates) {
            match (files.rarest(candidate.description.file.as_bytes()), sections.rarest(candidate.rest)) {
                (file, Some((count, gram))) if file.is_none_or(|file| count < file.0) => {
                    by_section.add(Some(gram), candidate)
                }
                (file, _) => by_file.add(file.map(|(_, gram)| gram), candidate),
            }
        }
        self.prefilters = Some(Box::new(Prefilters { by_file, by_section }));
    }

    fn child(&self, byte: u8) -> Option<usize> {
        self.children.iter().find(|child| child.0 == byte).map(|child| child.1 as usize)
    }
}

impl<'a> Candidate<'a> {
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
    fn admits(&self, name: ObjectName, files: &mut FileTests<'a>) -> bool {
        files.admit(self.description, self.pattern.into(), name)
    }
}

#[cfg(test)]
mod tests {
    use firmld_grammar::{SectionItem, Source, parse_section_items};

    use super::*;
    use crate::base::ids::IndexVec;
    use crate::load::rules::files::{file_matches, is_excluded_by};
    use crate::model::input::Shape;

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

        fn file(&mut self) -> &'static str {
            let files = ["*", "*", "*", "x.o", "*y.o", "*[xz].o", "l*.a", "*b.a:", "lib.a:?.o", ":*y*", "*a?x*", "???"];
            files[self.below(files.len())]
        }

        fn exclusion(&mut self) -> String {
            let files: Vec<_> = (0..self.below(6)).map(|_| self.file()).filter(|&file| file != "*").collect();
            if files.is_empty() || self.below(3) != 0 {
                String::new()
            } else {
                format!("EXCLUDE_FILE({}) ", files.join(" "))
            }
        }

        fn rule(&mut self) -> String {
            let patterns = [(); 2]
                .map(|()| self.name(&["a", "b", "a", ".", "*", "*", "?", "[ab]", "[!a]", "babababab"]))
                .join(" ");
            let rule = format!("{}{}({patterns})", self.exclusion(), self.file());
            if self.below(4) == 0 { format!("KEEP({rule})\n") } else { rule + "\n" }
        }
    }

    #[test]
    fn the_trie_agrees_with_trying_every_pattern() {
        for mut random in (0..200).map(Random) {
            let dialect = [Dialect::Gnu, Dialect::Lld][random.below(2)];
            let text: String = (0..1 + random.below(30)).map(|_| random.rule()).collect();
            let source = Source { text: &text, id: Default::default(), leading_zero_is_octal: true };
            let items = parse_section_items(source).unwrap();
            let rules =
                items.iter().filter_map(|item| if let SectionItem::Inputs(rule) = item { Some(rule) } else { None });
            let rules: IndexVec<RuleId, &InputRule> = rules.collect();
            let mut trie = Trie::new(rules.iter_enumerated().map(|(id, &rule)| (id, rule)), dialect);
            for _ in 0..100 {
                let (object, name) = (random.below(6), random.name(&["a", "b", "."]) + &"ab".repeat(random.below(12)));
                let file = match ["x.o", "y.o", "z.o"][object % 3] {
                    path if object < 3 => ObjectName { path, member: None },
                    member => ObjectName { path: "lib.a", member: Some(member.as_bytes()) },
                };
                let is_excluded = |pattern: &String| is_excluded_by(pattern, file, dialect);
                let admits = |rule: &InputRule| {
                    file_matches(&rule.file, file, dialect) && !rule.excluded_files.iter().any(is_excluded)
                };
                let section = InputSection::synthetic(
                    object.into(),
                    name.as_bytes(),
                    Shape::new(object::elf::SHT_PROGBITS, &[]),
                    1,
                );
                let hits = rules.iter_enumerated().filter(|(_, rule)| admits(rule));
                let hits = hits.filter_map(|(id, rule)| {
                    let index =
                        rule.patterns.iter().position(|one| glob::matches(one.glob.as_bytes(), section.name))?;
                    Some((id, index as u16))
                });
                let hits: Vec<_> = hits.collect();
                let found = trie.first_of_all(&section, || file);
                assert_eq!(found.rule.map(|rule| (rule, found.pattern)), hits.first().copied(), "{name} in\n{text}");
                assert_eq!(found.keep, hits.iter().any(|hit| rules[hit.0].keep), "{name} in\n{text}");
                let is_allowed = |rule: RuleId| rule.index() % 3 != object % 3;
                let allowed = trie.first(&section, file, is_allowed);
                assert_eq!(
                    allowed.rule,
                    hits.iter().map(|hit| hit.0).find(|&rule| is_allowed(rule)),
                    "{name} in\n{text}"
                );
            }
        }
    }
}
