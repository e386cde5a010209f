//! What a script for another linker needs besides the layout.

use firmld_boards::conventions::content_sections;
use firmld_boards::{Board, List, Rule, Shape};
use firmld_grammar::InputRule;
use firmld_grammar::build::input_rule;

use super::Lowering;
use crate::config::board::needs::Needs;
use crate::config::board::print;

const SHAPES: [Shape; 4] = [Shape::Code, Shape::Rodata, Shape::Data, Shape::Bss];

/// The script, after a comment on how to use it.
pub(crate) fn export(board: &Board, needs: &Needs) -> String {
    let mut lowering = Lowering::new(board, None, needs).lay_out();
    for (_, message) in std::mem::take(&mut lowering.lowered.refusals) {
        lowering.assert(0.into(), &message.replace('"', "'"), None);
    }
    // A link takes these from the runtime's own script.
    if !needs.runtime.roots.is_empty() {
        lowering.require(needs.runtime.roots.split(' '));
    }
    lowering.provide_all(needs.runtime.defaults);
    let lowered = lowering.finish();

    let mut notes = Vec::new();
    if lowered.spills {
        notes.push(
            "Pass --enable-non-contiguous-regions, so that content spills from one region to the next.".to_owned(),
        );
    }
    notes.extend(lowered.wraps.iter().map(|wrap| format!("Pass --wrap={}.", wrap.from)));
    if needs.runtime.is_crate {
        notes.push(
            "It replaces link.x and memory.x. Pass -Tdevice.x for a device's crate, and -Tdefmt.x for defmt.".into(),
        );
    }
    if needs.runtime.is_crate && !lowered.wraps.is_empty() {
        notes
            .push("GNU ld cannot wrap a call within one object, so LTO leaves the further banks uninitialised.".into());
    }
    if board.heap.size.is_none() {
        let has = if needs.uses_heap { "has a" } else { "has no" };
        notes.push(format!("A script cannot see whether a heap is used. This one {has} heap; `heap.size` decides."));
    }
    for (name, rule) in board.rules.iter() {
        if !rule.crates.is_empty() || !rule.symbol.iter().all(|symbol| is_plain(symbol)) {
            notes.push(format!(
                "A script cannot select by crate or demangled name, so the rule {name} misses those sections."
            ));
        } else if !rule.symbol.is_empty() {
            notes.push(format!("The rule {name} finds its symbols only with -ffunction-sections and -fdata-sections."));
        }
    }
    let broken = board.embassy_boot.iter().filter_map(|offer| offer.as_ref().err());
    notes.extend(broken.map(|mistake| format!("It has no symbols for embassy-boot: {}.", mistake.message)));
    notes.extend(board.stamps.iter().map(|(name, _)| format!("A script cannot compute the stamp {name}.")));
    if let Some((slot, body)) = board.slot().zip(super::slot::body(board, needs)) {
        let size = body.start - *slot.area.origin;
        notes.push(format!("A script cannot write MCUboot's header. It leaves {size:#x} bytes for one."));
    }
    notes.push(
        "A script cannot copy or zero a section of a name that it does not list, and has no image checks.".into(),
    );

    let mut text = String::from("/* A firmld board as a GNU ld script.\n");
    text.extend(notes.iter().map(|note| format!(" * - {note}\n")));
    text + " */\n\n" + &print::script(&lowered.commands)
}

fn is_plain(pattern: &str) -> bool {
    pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$*?-+".contains(&byte))
}

fn plain(patterns: &List<String>) -> Vec<&str> {
    patterns.iter().map(|pattern| pattern.as_str()).filter(|pattern| is_plain(pattern)).collect()
}

/// The nearest input section descriptions to a rule's selectors, for its sections of zeros or for the others.
pub(super) fn patterns(rule: &Rule, zeros: bool) -> Vec<InputRule> {
    let is_wanted = |shape: &Shape| rule.shape.is_empty() || rule.shape.iter().any(|own| **own == *shape);
    let shapes = SHAPES.into_iter().filter(is_wanted).filter(|shape| (*shape == Shape::Bss) == zeros);
    let standard = shapes.flat_map(content_sections).flat_map(|names| names.split(' '));
    let sections: Vec<String> = if !rule.section.is_empty() {
        let only_zeros = !rule.shape.is_empty() && rule.shape.iter().all(|shape| **shape == Shape::Bss);
        let is_zeros = |name: &str| only_zeros || name.starts_with(".bss") || name.starts_with(".sbss");
        plain(&rule.section).into_iter().filter(|name| is_zeros(name) == zeros).map(str::to_owned).collect()
    } else if !rule.symbol.is_empty() {
        let stems = standard.filter_map(|name| name.strip_suffix('*'));
        stems
            .flat_map(|stem| {
                plain(&rule.symbol).into_iter().map(move |symbol| format!("{stem}{symbol} {stem}*.{symbol}"))
            })
            .collect()
    } else {
        standard.map(str::to_owned).collect()
    };
    let (libraries, objects) = (plain(&rule.library), plain(&rule.object));
    let files: Vec<_> = match (rule.library.is_empty(), rule.object.is_empty()) {
        (true, true) => vec!["*".into()],
        (true, false) => objects.iter().map(|object| format!("*{object}")).collect(),
        (false, true) => libraries.iter().map(|library| format!("*{library}:*")).collect(),
        (false, false) => libraries
            .iter()
            .flat_map(|library| objects.iter().map(move |object| format!("*{library}:{object}")))
            .collect(),
    };
    let is_expressible = !sections.is_empty() && rule.crates.is_empty();
    files.into_iter().filter(|_| is_expressible).map(|file| input_rule(&file, &sections.join(" "))).collect()
}
