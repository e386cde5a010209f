//! Garbage collection, against a naive model of reachability on random graphs.

use fastrand::Rng;
use object::{Architecture, elf};

use super::inputs::{DIALECTS, TestLink, TestSection, id_of, messages};
use crate::base::dialect::Dialect;
use crate::load::rules::match_rules;
use crate::passes::gc::mark_live;

const SEEDS: u64 = 150;

/// Why a section is kept even if nothing refers to it.
#[derive(Clone, Copy, PartialEq)]
enum Root {
    /// `-u` names its symbol.
    Option,
    /// The script has `KEEP`.
    Keep,
    /// It has `SHF_GNU_RETAIN`.
    Retain,
    /// The script has `KEEP` inside `/DISCARD/`, which keeps what it refers to, but not the section itself.
    Discarded,
}

/// A section. Number 0 holds the entry point.
struct Node {
    object: usize,
    group: Option<usize>,
    root: Option<Root>,
    /// Whether others refer to it through a script symbol, as in `alias3 = f3;`.
    has_alias: bool,
    targets: Vec<usize>,
}

fn random_graph(seed: u64) -> Vec<Node> {
    let mut rng = Rng::with_seed(seed);
    let count = rng.usize(1..100);
    let mut nodes = Vec::new();
    for index in 0..count {
        let roots = [Root::Option, Root::Keep, Root::Retain, Root::Discarded];
        let root = roots.get(rng.usize(..60)).copied().filter(|_| index != 0);
        let is_placed = root != Some(Root::Discarded);
        let group = Some(rng.usize(..30)).filter(|&group| group < 4 && is_placed);
        let has_alias = is_placed && rng.usize(..20) == 0;
        nodes.push(Node { object: rng.usize(..3), group, root, has_alias, targets: Vec::new() });
    }
    // A live reference to a discarded section would be an error.
    let placed: Vec<_> = (0..count).filter(|&index| nodes[index].root != Some(Root::Discarded)).collect();
    for node in &mut nodes {
        node.targets = (0..rng.usize(..3)).map(|_| placed[rng.usize(..placed.len())]).collect();
    }
    nodes
}

/// The model: goes over all sections again and again, until no more are reached.
fn reachable(nodes: &[Node], dialect: Dialect) -> Vec<bool> {
    // lld keeps whatever an assignment reads. GNU ld does so only if the assigned symbol is used.
    let is_root = |node: &Node| node.root.is_some() || (node.has_alias && dialect == Dialect::Lld);
    let mut is_reached: Vec<_> = nodes.iter().map(is_root).collect();
    is_reached[0] = true;
    loop {
        let before = is_reached.clone();
        for (from, _) in nodes.iter().zip(&before).filter(|(_, is_reached)| **is_reached) {
            for (index, to) in nodes.iter().enumerate() {
                let is_in_same_group = to.group.is_some() && (to.object, to.group) == (from.object, from.group);
                is_reached[index] |= from.targets.contains(&index) || is_in_same_group;
            }
        }
        if is_reached == before {
            return nodes.iter().zip(before).map(|(node, own)| own && node.root != Some(Root::Discarded)).collect();
        }
    }
}

fn sections_of(nodes: &[Node]) -> Vec<TestSection> {
    let section = |(index, node): (usize, &Node)| {
        let mut section = TestSection { group: node.group, ..TestSection::new(&format!(".text.f{index}"), 4, 4) };
        if node.root == Some(Root::Retain) {
            section.flags |= elf::SHF_GNU_RETAIN;
        }
        for &target in &node.targets {
            let prefix = if nodes[target].has_alias { "alias" } else { "f" };
            section.push_relocated(&[0; 4], elf::R_ARM_ABS32, &format!("{prefix}{target}"), 0);
        }
        section
    };
    nodes.iter().enumerate().map(section).collect()
}

/// Whether the linker keeps each section, or else its errors.
fn collect(nodes: &[Node], sections: &[TestSection], dialect: Dialect) -> Result<Vec<bool>, String> {
    let mut link = TestLink::new(Architecture::Arm, dialect, Vec::new(), "ENTRY(f0)\n");
    link.objects = vec![Vec::new(); 3];
    link.options.push("--gc-sections".to_owned());
    let (mut kept, mut discarded) = (String::new(), String::new());
    for (index, (node, section)) in nodes.iter().zip(sections).enumerate() {
        link.objects[node.object].push(section.clone());
        match node.root {
            Some(Root::Option) => link.options.push(format!("--undefined=f{index}")),
            Some(Root::Keep) => kept += &format!("KEEP(*(.text.f{index})) "),
            Some(Root::Discarded) => discarded += &format!("KEEP(*(.text.f{index})) "),
            Some(Root::Retain) | None => {}
        }
        if node.has_alias {
            link.script += &format!("alias{index} = f{index};\n");
        }
    }
    link.script += &format!("SECTIONS {{ /DISCARD/ : {{ {discarded} }} .text : {{ {kept} *(.text.*) }} }}");
    let result = link.load(|plan, program, _, log| {
        let contents = mark_live(&plan, &program, &match_rules(&plan, &program), log)?;
        Ok(sections.iter().map(|section| contents.is_live(id_of(&program, section))).collect())
    });
    result.map_err(messages)
}

#[test]
fn exactly_the_reachable_sections_are_live() {
    let (mut live, mut all) = (0, 0);
    for seed in 0..SEEDS {
        let nodes = random_graph(seed);
        for dialect in DIALECTS {
            let expected = reachable(&nodes, dialect);
            live += expected.iter().filter(|&&is_live| is_live).count();
            all += expected.len();
            assert_eq!(collect(&nodes, &sections_of(&nodes), dialect), Ok(expected), "seed {seed}, {dialect:?}");
        }
    }
    assert!((all / 5..all * 4 / 5).contains(&live), "the graphs are one-sided: {live} of {all} sections are live");
}

#[test]
fn an_undefined_symbol_is_an_error_only_in_a_live_section() {
    for seed in 0..SEEDS {
        let nodes = random_graph(seed);
        let (mut sections, user) = (sections_of(&nodes), seed as usize % nodes.len());
        sections[user].push_relocated(&[0; 4], elf::R_ARM_ABS32, "nowhere", 0);
        for dialect in DIALECTS {
            let result = collect(&nodes, &sections, dialect);
            assert_eq!(result.is_err(), reachable(&nodes, dialect)[user], "seed {seed}, {dialect:?}: {result:?}");
            assert!(result.err().is_none_or(|errors| errors.contains("nowhere")), "seed {seed}, {dialect:?}");
        }
    }
}
