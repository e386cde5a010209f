//! Writes the linker script.

use crate::design::{Area, Design, Input, Placement, Stack, Vectors};
use crate::fault::Fault;

pub fn script(design: &Design, fault: Option<Fault>) -> String {
    let mut lines = vec!["MEMORY {".to_owned()];
    for ((name, attributes), (start, length)) in
        [("$flash", "(rx)"), ("$ram", "(rwx)"), ("$ram2", "(rwx)")].into_iter().zip(design.memories())
    {
        let attributes = if design.has_region_attributes { attributes } else { "" };
        lines.push(format!("  {name} {attributes} : ORIGIN = {start:#x}, LENGTH = {length:#x}"));
    }
    lines.push("}".into());
    lines.extend(design.names_entry.then(|| "ENTRY($reset)".into()));
    lines.push("SECTIONS {".into());
    lines.extend(flash(design, fault).iter().chain(&ram(design, fault)).map(|line| format!("  {line}")));
    lines.push("}".into());
    lines.extend(design.has_global_pointer.then(|| "__global_pointer$ = ADDR(.$data) + 0x400;".into()));
    lines.push(match design.stack {
        _ if fault == Some(Fault::StackInVariables) => "$stack_top = $bss_end & ~15;".into(),
        Stack::TopOfRam => "$stack_top = ORIGIN($ram) + LENGTH($ram);".into(),
        Stack::BelowVariables | Stack::AboveVariables => "$stack_top = ADDR(.$stack) + SIZEOF(.$stack);".into(),
    });
    lines.join("\n") + "\n"
}

fn flash(design: &Design, fault: Option<Fault>) -> Vec<String> {
    let mut sections = vec![".$text : { KEEP(*(.$head)) *(.text .text.*) . = ALIGN(4); $text_end = .; }".to_owned()];
    if design.arch.is_arm() {
        sections.push(".$unwind : { *(.ARM.exidx*) }".into());
        if design.vectors == Vectors::InFlash {
            let alignment = vector_alignment(fault);
            sections.push(format!(".$vectors2 : ALIGN({alignment}) {{ KEEP(*(.$vectors2_input)) }}"));
        }
    }
    if design.has_constructors {
        let [start, ranked] = ["$constructors_start = .;", "KEEP(*(SORT(.init_array.*)))"];
        let head = if fault == Some(Fault::ConstructorOutsideRange) { [ranked, start] } else { [start, ranked] };
        let head = head.join(" ");
        sections.push(format!(".$constructors : ALIGN(8) {{ {head} KEEP(*(.init_array)) $constructors_end = .; }}"));
    }
    if design.has_tables {
        let tables = [("copies", true), ("zeros", false)].map(|(name, is_copied)| {
            let areas = design.early_areas(fault).filter(|area| area.is_copied == is_copied);
            let entries: String = areas.map(|area| table_entry(design, area)).collect();
            format!("${name}_start = .; {entries}${name}_end = .;")
        });
        sections.push(format!(".$tables : ALIGN(8) {{ {} }}", tables.join(" ")));
    }
    sections.push(".$constants : { *(.rodata .rodata.* .srodata .srodata.*) LONG(7) . = ALIGN(16); }".into());
    sections.iter().map(|section| format!("{section} > $flash")).collect()
}

fn vector_alignment(fault: Option<Fault>) -> u32 {
    if fault == Some(Fault::UnalignedVectors) { 4 } else { 256 }
}

/// The destination, the end or the size, and the source if there is one.
fn table_entry(design: &Design, area: &Area) -> String {
    let command = if design.word_size() == 8 { "QUAD" } else { "LONG" };
    let fields = ["start", if area.style.takes_size() { "size" } else { "end" }, "load"];
    let fields = &fields[..if area.is_copied { 3 } else { 2 }];
    fields.iter().map(|field| format!("{command}(${}_{field}) ", area.role)).collect()
}

fn ram(design: &Design, fault: Option<Fault>) -> Vec<String> {
    let stack =
        |place| (design.stack == place).then(|| ".$stack (NOLOAD) : ALIGN(16) { . += 0x600; } > $ram".to_owned());
    let mut lines = Vec::from_iter(stack(Stack::BelowVariables));
    let order = if design.bss_comes_first { ["bss", "data"] } else { ["data", "bss"] };
    let mut areas: Vec<_> = design.areas.iter().collect();
    areas.sort_by_key(|area| order.iter().position(|role| *role == area.role).unwrap_or(order.len()));
    // The second bank's zeroed inputs are named `.bss.NAME`, so their rules must come before `*(.bss.*)`.
    areas.sort_by_key(|area| area.is_copied || !area.is_in_second_bank);
    lines.extend(areas.iter().flat_map(|area| section(area, fault)));
    lines.extend(design.has_noinit.then(|| ".$kept (NOLOAD) : { *(.noinit) } > $ram".into()));
    lines.extend(design.has_buffer.then(|| ".$buffers (NOLOAD) : { *(.$buffer_input) } > $ram2".into()));
    if design.vectors == Vectors::InRam {
        let alignment = vector_alignment(fault);
        lines.push(format!(".$vectors2 (NOLOAD) : ALIGN({alignment}) {{ *(.$vectors2_input) }} > $ram"));
    }
    lines.extend(stack(Stack::AboveVariables));
    lines
}

/// An area's output section, and the symbols that follow from it.
fn section(area: &Area, fault: Option<Fault>) -> Vec<String> {
    let (role, unit) = (area.role, area.style.unit);
    let has = |kind: fn(&'static str) -> Fault| fault == Some(kind(role));
    let [first, last] = area.inputs.each_ref().map(|input| rule(input, area.is_copied));
    let [start, end] = ["start", "end"].map(|bound| format!(". = ALIGN({unit}); ${role}_{bound} = .;"));
    let body = match fault {
        _ if has(Fault::EarlyEnd) => format!("{start} {first} {end} {last}"),
        _ if has(Fault::LateStart) => format!("{first} {start} {last} {end}"),
        _ if has(Fault::Orphan) => format!("{start} {first} {end}"),
        Some(Fault::ZeroingWipesData) if role == "bss" => {
            format!("$bss_start = ($data_end - 8) & -{unit}; {first} {last} {end}")
        }
        _ => format!("{start} {first} {last} {end}"),
    };
    let region = if area.is_in_second_bank { "$ram2" } else { "$ram" };
    let head = format!(": ALIGN({})", unit.max(8));
    let section = match fault {
        _ if !area.is_copied => format!("(NOLOAD) {head} {{ {body} }} > {region}"),
        _ if has(Fault::NotLoaded) => format!("(NOLOAD) {head} {{ {body} }} > {region} AT> $flash"),
        _ if has(Fault::NotStoredInFlash) => format!("{head} {{ {body} }} > {region} AT> {region}"),
        // Behind all that `AT>` places.
        Some(Fault::UnalignedSource) if role == "data" => {
            format!(": AT(ORIGIN($flash) + 0x8001) ALIGN(16) {{ {body} }} > {region}")
        }
        _ => format!("{head} {{ {body} }} > {region} AT> $flash"),
    };
    let mut lines = vec![format!(".${role} {section}")];
    let scale = if has(Fault::SizeInWords) { " / 4" } else { "" };
    lines.push(format!("${role}_size = ABSOLUTE(${role}_end - ${role}_start){scale};"));
    if area.is_copied {
        lines.push(match () {
            () if has(Fault::SourceAtEndOfCode) => format!("${role}_load = $text_end;"),
            () if has(Fault::SourceInRam) => format!("${role}_load = ADDR(.${role});"),
            () => format!("${role}_load = LOADADDR(.${role});"),
        });
    }
    lines
}

fn rule(input: &Input, is_copied: bool) -> String {
    match &input.placement {
        Placement::Default if is_copied => "*(.data .data.* .sdata .sdata.*)".into(),
        Placement::Default => "*(.bss .bss.* .sbss .sbss.*)".into(),
        Placement::Common => "*(COMMON .scommon)".into(),
        Placement::Section(name) => format!("*({name})"),
    }
}
