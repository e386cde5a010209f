//! `larger-core`: code that was built for more than the application's processor.

use firmld_isa::arm::Core;
use firmld_isa::{Machine, Tags, riscv};

use super::{Findings, Subject, finding};
use crate::base::ids::ObjectId;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let (layout, program) = (subject.layout, subject.layout.program);
    let attributes = &layout.synthesized.attributes;
    // Start-up code is often assembled for the least core of a family, so `main` has a say too.
    let defining = |name| program.symbols[program.symbols.find(name)?].section().map(|id| program.sections[id].object);
    let Some(main) = defining("main") else { return };
    let own: Vec<_> =
        [Some(main), layout.plan.entry.and_then(defining)].into_iter().flatten().map(|id| attributes.of(id)).collect();
    let lack = |needed: &Tags| match program.arch.machine {
        Machine::Arm => {
            let (needed, present) = (Core::of(needed), own.iter().map(|tags| Core::of(tags)).max()?);
            (needed > present).then(|| format!("is built for {needed}, and the application for {present}"))
        }
        Machine::RiscV => riscv::missing_extension(needed, &own)
            .map(|name| format!("is built with the {name} extension, and the application without it")),
    };
    if lack(&attributes.merged).is_none() {
        return;
    }
    let has_code = |&id: &ObjectId| {
        let object = &program.objects[id];
        let is_code = |id| {
            layout.contents.is_live(id) && program.sections[id].shape.is_executable() && program.sections[id].size != 0
        };
        !object.attributes.is_empty() && object.section_ids().any(is_code)
    };
    findings.extend(program.objects.indices().filter(has_code).find_map(|id| {
        let found = finding(false, "larger-core", format!("{} {}", program.objects[id].name, lack(attributes.of(id))?));
        Some(found.help(
            "rebuild it, or pass the compiler's -mcpu or -march to the link so that it picks the right libraries",
        ))
    }));
}
