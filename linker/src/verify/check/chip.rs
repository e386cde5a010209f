//! `board-core`, `unconfirmed-chip` and `chip-setting`: holds the image against what its board knows of the chip.

use firmld_boards::{Core, CoreArchitecture, Fpu, Origin, catalogue};
use firmld_isa::{Machine, Tags, arm, riscv};

use super::{Findings, Subject, finding};
use crate::base::ids::ObjectId;
use crate::base::names::text;
use crate::model::board::{LoadedBoard, span_of};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let Some(loaded) = subject.layout.program.options.loaded_board.as_deref() else { return };
    core(subject, loaded, findings);
    settings(subject, loaded, findings);
    if let Some(chip) = catalogue::unconfirmed(&loaded.board) {
        findings.push(
            finding(false, "unconfirmed-chip", format!("only one source gives the memory of {chip}"))
                .at(span_of(loaded.first_source, chip.origin))
                .help("check it against the data sheet, and give the board its own `length` for FLASH and RAM"),
        );
    }
}

/// What an object needs and the core lacks, and the key that says so.
type Lack = Option<(String, Origin)>;

fn core(subject: &Subject, loaded: &LoadedBoard, findings: &mut Findings) {
    let (layout, program) = (subject.layout, subject.layout.program);
    let is_code = |id| {
        layout.contents.is_live(id) && program.sections[id].shape.is_executable() && program.sections[id].size != 0
    };
    let lacking = |id: ObjectId| {
        let object = Some(&program.objects[id]).filter(|object| !object.attributes.is_empty())?;
        let tags = layout.synthesized.attributes.of(id);
        // Start-up files in assembly often name a larger Arm core than their instructions need.
        let (lack, is_error) = match program.arch.machine {
            Machine::Arm => (arm_lack(&loaded.board.core, tags)?, arm::is_compiled(tags)),
            Machine::RiscV => (riscv_lack(&loaded.board.core, tags)?, true),
        };
        object.section_ids().any(is_code).then_some((object.name, lack, is_error))
    };
    // One object tells the story, and an error goes before a warning.
    let first = program.objects.indices().filter_map(lacking).min_by_key(|found| !found.2);
    findings.extend(first.map(|(object, (lack, origin), is_error)| {
        finding(is_error, "board-core", format!("{object} is built {lack}"))
            .at(span_of(loaded.first_source, origin))
            .note("the chip would fault on an instruction that it does not have")
            .help("build it with the chip's target, -mcpu or -march, and pass the same option to the link")
    }));
}

fn arm_lack(core: &Core, tags: &Tags) -> Lack {
    let architecture = core.architecture.as_ref().and_then(|key| {
        let present = match key.value {
            CoreArchitecture::V6 => arm::Core::V6,
            CoreArchitecture::V7 => arm::Core::V7,
            CoreArchitecture::V7E => arm::Core::V7E,
            CoreArchitecture::V8Baseline => arm::Core::V8Baseline,
            CoreArchitecture::V8Mainline => arm::Core::V8Mainline,
            CoreArchitecture::V81Mainline => arm::Core::V81Mainline,
            CoreArchitecture::Rv32E | CoreArchitecture::Rv32I => return None,
        };
        // Armv7-M lacks Baseline's acquire and release instructions.
        let needed = arm::Core::of(tags);
        let is_beside = needed == arm::Core::V8Baseline && matches!(present, arm::Core::V7 | arm::Core::V7E);
        (needed > present || is_beside).then(|| (format!("for {needed}, and the chip is {present}"), key.origin))
    });
    // Not every assembler notes that it kept to single precision.
    let needed = match arm::float_width(tags) {
        0 => Fpu::None,
        64 if arm::is_compiled(tags) => Fpu::Double,
        _ => Fpu::Single,
    };
    architecture.or_else(|| fpu_lack(core, needed))
}

fn riscv_lack(core: &Core, tags: &Tags) -> Lack {
    let has_too_few = |base: &&_| matches!(base, firmld_boards::Located { value: CoreArchitecture::Rv32E, .. });
    if let Some(base) = core.architecture.as_ref().filter(has_too_few).filter(|_| riscv::has_all_registers(tags)) {
        return Some(("for 32 registers, and the chip is RV32E".into(), base.origin));
    }
    if let Some(name) = core.lacks.iter().find(|name| riscv::has_extension(tags, &name.to_lowercase())) {
        return Some((format!("with the {name} extension, which the chip lacks"), name.origin));
    }
    let widths = [("d", Fpu::Double), ("f", Fpu::Single)];
    fpu_lack(core, widths.into_iter().find(|row| riscv::has_extension(tags, row.0))?.1)
}

fn fpu_lack(core: &Core, needed: Fpu) -> Lack {
    let present = core.fpu.as_ref().filter(|present| present.value < needed)?;
    let lack = match present.value {
        Fpu::None => "for an FPU, and the chip has none",
        _ => "for a double-precision FPU, and the chip's has single precision",
    };
    Some((lack.into(), present.origin))
}

/// Settings that the program gives and no rule puts at an address. Erased bytes are the chip's defaults anyway.
fn settings(subject: &Subject, loaded: &LoadedBoard, findings: &mut Findings) {
    let (layout, program) = (subject.layout, subject.layout.program);
    let fixed = || loaded.board.rules.iter().filter_map(|(_, rule)| Some(rule.address.as_ref()?.0));
    for id in program.sections.indices() {
        let section = &program.sections[id];
        if !catalogue::is_settings_section(section.name) || section.bytes.iter().all(|&byte| byte == 0xff) {
            continue;
        }
        let output = layout.output_of[id].filter(|_| layout.contents.is_live(id));
        if output.is_none_or(|output| fixed().all(|address| address != layout.addresses.outputs[output].address)) {
            let (name, object) = (text(section.name), program.objects[section.object].name);
            findings.push(
                finding(false, "chip-setting", format!("the chip will not read the setting in {name} of {object}"))
                    .note("it reads settings from fixed addresses, and the board gives this section none")
                    .help(format!("add a rule with `section = \"{name}\"`, its `address` and `keep = true`")),
            );
        }
    }
}
