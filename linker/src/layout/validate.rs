//! Checks the final layout: the script's assertions and expressions, region overflows, overlaps and `NOCROSSREFS`.

use firmld_grammar::{ExprKind, UnaryOp};
use foldhash::{HashMap, HashSet};

use super::{Layout, PlacedOutput};
use crate::base::diagnostic::{Cause, Diagnostic, Failure, Log, Result};
use crate::base::ids::{OutputId, RegionId};
use crate::base::names::{grouped, text};
use crate::model::plan::{Plan, Statement};
use crate::model::syntax::contains;

/// Fails if the last walk had problems, or sections do not fit, overlap or refer where they may not.
pub(crate) fn validate(layout: &Layout) -> Result<()> {
    // If a region's `ORIGIN` or `LENGTH` has no value, other errors are probably only consequences, so they are not
    // shown.
    Failure::unless_empty(layout.addresses.problems[..layout.addresses.region_problems].to_vec())?;
    let mut errors: Vec<_> = layout.plan.regions.indices().filter_map(|region| overflow(layout, region)).collect();
    // An overflow is the usual reason why a script's assertion fails, so overflows are listed first.
    for problem in &layout.addresses.problems {
        if errors.len() < 100 && !errors.contains(problem) {
            errors.push(problem.clone());
        }
    }
    let explicit = explicitly_placed(layout.plan);
    errors.extend(layout.occupied_outputs().filter_map(|id| misplacement(layout, id, explicit.contains(&id))));
    if errors.is_empty() && !layout.program.options.allow_overlaps {
        let stored = layout.occupied_outputs().filter(|&id| layout.shape_of(id).has_bytes());
        let in_memory = overlap_in_memory(layout).filter(|_| !shares_a_start(layout));
        errors.extend(
            in_memory.or_else(|| overlap(layout, stored, |placed| placed.load_address, |_, _| false, "load addresses")),
        );
    }
    errors.extend(forbidden_cross_references(layout));
    Failure::unless_empty(errors)
}

/// With `--noinhibit-exec`, turns the errors of [`validate`] into warnings, unless one of them leaves an address
/// unknown or invalid.
pub(crate) fn tolerate(layout: &Layout, failure: Failure, log: &Log) -> Result<()> {
    let has_valid_addresses = |error: &Diagnostic| error.cause != Some(Cause::NoAddress);
    let tolerated = layout.program.options.tolerates_errors && failure.0.iter().all(has_valid_addresses);
    log.fail_unless_tolerated(failure.0, tolerated)
}

/// Warns of an overlap that [`validate`] accepts only because GNU ld does.
pub(crate) fn warn_of_overlap(layout: &Layout, log: &Log) {
    if !layout.program.options.allow_overlaps && shares_a_start(layout) {
        let excuse = "if they share that memory on purpose, pass --allow=shared-memory";
        let found = overlap_in_memory(layout).map(|error| error.renamed("shared-memory").help(excuse));
        found.into_iter().for_each(|warning| log.warn(warning));
    }
}

/// The same without `.tbss`, whose addresses the next section may use.
fn occupying_memory<'l>(layout: &'l Layout) -> impl Iterator<Item = OutputId> + 'l {
    layout.occupied_outputs().filter(|&id| !layout.shape_of(id).is_thread_zeros())
}

/// Whether GNU ld would skip its check for overlaps in memory. It does so, for the whole image, if any two sections
/// start at one address, because it assumes that they are overlays.
fn shares_a_start(layout: &Layout) -> bool {
    let mut starts = HashSet::default();
    layout.program.options.dialect.shared_starts_excuse_overlaps()
        && !occupying_memory(layout).all(|id| starts.insert(layout.addresses.outputs[id].address))
}

fn overlap_in_memory(layout: &Layout) -> Option<Diagnostic> {
    // Two sections may start at the same address if their load addresses differ, as in an overlay. They may also if
    // both have no contents and the script puts each there explicitly, as it does for shared buffers.
    let is_overlay = |one: OutputId, other: OutputId| {
        let is_shared_buffer = |id: OutputId| {
            let output = &layout.plan.outputs[id];
            !layout.shape_of(id).has_bytes() && (output.placement.address.is_some() || output.overlay.is_some())
        };
        let [first, second] = [one, other].map(|id| layout.addresses.outputs[id]);
        first.address == second.address
            && (first.load_address != second.load_address || (is_shared_buffer(one) && is_shared_buffer(other)))
    };
    overlap(layout, occupying_memory(layout), |placed| placed.address, is_overlay, "addresses")
}

/// The sections without a region that the script has placed on purpose, after a fixed address as in `. = 0x60000000;`.
/// They may lie outside every region.
fn explicitly_placed(plan: &Plan) -> HashSet<OutputId> {
    let (mut explicit, mut is_explicit) = (HashSet::default(), false);
    let is_relative = |part: &ExprKind| matches!(part, ExprKind::Dot | ExprKind::Unary(UnaryOp::Align, _));
    for statement in &plan.statements {
        match *statement {
            Statement::Assign(id) => {
                let assignment = plan.assignments[id];
                is_explicit |= assignment.target.text == "." && !contains(&assignment.value, is_relative);
            }
            Statement::Output(id) => {
                let output = &plan.outputs[id];
                is_explicit = output.placement.region.is_none() && (is_explicit || output.placement.address.is_some());
                explicit.extend((is_explicit && !output.is_orphan).then_some(id));
            }
            Statement::Assert(_) => {}
        }
    }
    explicit
}

fn overflow(layout: &Layout, id: RegionId) -> Option<Diagnostic> {
    let (region, name) = (layout.addresses.regions[id], &layout.plan.regions[id].declared.name);
    let excess = region.used().checked_sub(region.length).filter(|&excess| excess != 0)?;
    let end = region.origin.wrapping_add(region.length);
    let first = layout.outputs().find(|&output| {
        let (facts, placed) = (&layout.section_map.outputs[output], layout.addresses.outputs[output]);
        (facts.region == Some(id) && placed.end() > end)
            || (facts.load_region == Some(id) && placed.load_address.wrapping_add(placed.size) > end)
    });
    let error = Diagnostic::of(Cause::Overflow(id), format!("{} is {} bytes too small", name.text, grouped(excess)))
        .labelled(name.span, format!("{} of {} bytes used", grouped(region.used()), grouped(region.length)));
    Some(first.into_iter().fold(error, |error, first| {
        error.note(format!("{} is the first section that does not fit", text(layout.plan.outputs[first].name)))
    }))
}

/// The error for a section that wraps around the address space, lies below its region, or lies in no region by
/// accident.
fn misplacement(layout: &Layout, id: OutputId, is_explicit: bool) -> Option<Diagnostic> {
    let (output, facts, placed) =
        (&layout.plan.outputs[id], &layout.section_map.outputs[id], layout.addresses.outputs[id]);
    let (name, address) = (text(output.name), placed.address);
    let wraps =
        |start: u64| start.checked_add(placed.size - 1).is_none_or(|last| last > layout.program.arch.last_address());
    let message = match facts.region {
        _ if wraps(address) || (facts.shape.has_bytes() && wraps(placed.load_address)) => {
            format!("{name}, of {} bytes at {address:#x}, runs past the end of the address space", grouped(placed.size))
        }
        // `.tbss` occupies no memory, and lld leaves it wherever the previous section ended.
        _ if facts.shape.is_thread_zeros() && output.placement.address.is_none() => return None,
        Some(region) if address < layout.addresses.regions[region].origin => {
            format!("{name} lies at {address:#x}, below its region {}", layout.plan.regions[region].name())
        }
        None if !is_explicit
            && !layout.is_added(id)
            && output.placement.address.is_none()
            && output.overlay.is_none()
            && !layout.plan.regions.is_empty() =>
        {
            let regions = &layout.addresses.regions;
            let is_inside = regions.iter().any(|region| region.contains(address) && region.contains(placed.end() - 1));
            if is_inside || !facts.shape.is_allocated() || facts.shape.is_thread_zeros() {
                return None;
            }
            format!("{name} has no region, and would lie at {address:#x}, outside all of them")
        }
        _ => return None,
    };
    Some(Diagnostic::of(Cause::NoAddress, message).renamed("misplaced-section").at(output.span))
}

fn overlap(
    layout: &Layout,
    outputs: impl Iterator<Item = OutputId>,
    start: fn(&PlacedOutput) -> u64,
    is_intended: impl Fn(OutputId, OutputId) -> bool,
    what: &str,
) -> Option<Diagnostic> {
    let range = |id: OutputId| {
        let placed = &layout.addresses.outputs[id];
        (start(placed), start(placed) + (placed.size - 1))
    };
    let mut outputs: Vec<_> = outputs.collect();
    outputs.sort_by_cached_key(|&id| range(id));
    let pair =
        outputs.windows(2).find(|pair| range(pair[0]).1 >= range(pair[1]).0 && !is_intended(pair[0], pair[1]))?;
    let [one, other] = [pair[0], pair[1]].map(|id| &layout.plan.outputs[id]);
    let error =
        Diagnostic::error("overlap", format!("the {what} of {} and {} overlap", text(one.name), text(other.name)));
    Some(pair.iter().fold(error.at(other.span), |error, &id| {
        error.note(format!("{} takes {:#x} to {:#x}", text(layout.plan.outputs[id].name), range(id).0, range(id).1))
    }))
}

/// The violations of `NOCROSSREFS` and `NOCROSSREFS_TO`, at most one for each input section.
fn forbidden_cross_references(layout: &Layout) -> Vec<Diagnostic> {
    let (plan, program) = (layout.plan, layout.program);
    let mut errors = Vec::new();
    for barrier in &plan.barriers {
        let named = barrier.sections.iter().enumerate();
        let positions: HashMap<OutputId, usize> =
            named.filter_map(|(position, name)| Some((layout.output_named(&name.text)?, position))).collect();
        let mut sources: Vec<_> = positions.keys().copied().collect();
        sources.sort_unstable();
        for from in sources {
            for section in layout.inputs(from) {
                errors.extend(layout.contents.references_of(section).iter().find_map(|reference| {
                    let to = layout.output_of[reference.target.section()?].filter(|&to| to != from)?;
                    let position = *positions.get(&to).filter(|&&position| position == 0 || !barrier.only_to_first)?;
                    let name = program.spell(program.name_of_target(section, reference));
                    let message = format!(
                        "{} may not refer to `{name}` in {}",
                        text(plan.outputs[from].name),
                        text(plan.outputs[to].name)
                    );
                    let error = Diagnostic::error("cross-reference", message)
                        .labelled(barrier.sections[position].span, "forbidden here");
                    Some(error.note(format!("the reference is in {}", program.describe(section))))
                }));
            }
        }
    }
    errors
}
