//! `SHF_LINK_ORDER`: a section with this flag describes the section that its `sh_link` names. Such sections are put in
//! the address order of the sections that they describe, so that the program can search the resulting table.

use super::Layout;
use crate::base::diagnostic::Result;
use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Synthesized;

/// Sorts the input sections of each rule that has link-order sections. The addresses come from a trial layout, which is
/// enough because sorting does not reorder the described sections. Arm's unwind index is left to `exidx.rs`.
pub(crate) fn sort_by_link_order(
    plan: &Plan,
    program: &Program,
    contents: &Contents,
    synthesized: &Synthesized,
    section_map: &mut SectionMap,
) -> Result<()> {
    let described = |input: SectionId| {
        let section = &program.sections[input];
        section.parent.filter(|_| !section.shape.is_unwind_index())
    };
    // Most links have none. Scanning in load order reads memory in sequence, and is several times as quick as going
    // through the rules.
    if !contents.live().any(|input| described(input).is_some()) {
        return Ok(());
    }
    let trial = Layout::new(plan, program, contents, synthesized, section_map).converge(false)?;
    let by_load_address = program.options.dialect.link_order_follows_load_addresses();
    let key = |&input: &SectionId| {
        let address = described(input).and_then(|code| {
            let output = trial.addresses.outputs[trial.output_of[code]?];
            let shift = if by_load_address { output.load_address.wrapping_sub(output.address) } else { 0 };
            Some(trial.addresses.sections[code].wrapping_add(shift))
        });
        // The other inputs come first in GNU ld, and last in lld.
        (address.is_some() == by_load_address, address)
    };
    let mut inputs = trial.section_map.inputs.clone();
    inputs.iter_mut().for_each(|inputs| inputs.sort_by_cached_key(key));
    section_map.inputs = inputs;
    Ok(())
}
