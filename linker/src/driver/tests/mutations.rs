//! Damages what the real rewriter made of compiled code.

use firmld_isa::instruction::Flow;

use super::{ARM, RISC_V, Sabotage, link};
use crate::base::ids::SectionId;
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::passes::size::code::OUTLINED_SECTION;
use crate::verify::equivalence::{self, Originals};

const PROGRAM: (&str, &str) = ("program.c", include_str!("program.c"));

/// Flips a bit in each byte of the rewritten code, its literals and its tables. Only padding may go unnoticed, and a
/// jump that becomes a call, which is harmless where the link register is free.
fn flip_every_byte(originals: &Originals, layout: &Layout, image: &mut Image) {
    let (program, mut random) = (layout.program, fastrand::Rng::with_seed(1));
    let is_outlined = |id: SectionId| program.sections[id].name == OUTLINED_SECTION;
    let is_table = |id: SectionId| program.sections[id].name.starts_with(b".rodata.choose");
    let (mut tried, mut unnoticed) = (0, Vec::new());
    assert!(layout.contents.live().any(is_outlined));
    for id in layout.contents.live().filter(|&id| layout.contents.was_shrunk(id) || is_outlined(id) || is_table(id)) {
        let start = layout.addresses.sections[id];
        for address in start..start + u64::from(layout.extents[id].size) {
            // The byte lies in an instruction that starts at one of these halfwords.
            let flows = |image: &mut Image| {
                [address & !1, (address & !1) - 2]
                    .map(|start| Some(program.arch.decoder().decode(image.bytes_from(layout, id, start)?)?.flow))
            };
            let (before, bit) = (flows(image), 1 << random.u8(..8));
            image.bytes_from(layout, id, address).unwrap()[0] ^= bit;
            let only_links =
                before.into_iter().zip(flows(image)).any(|both| both == (Some(Flow::Jump), Some(Flow::Call)));
            if before[0] != Some(Flow::Nop) && !only_links && equivalence::check(originals, layout, image).is_ok() {
                unnoticed.push((address, bit));
            }
            image.bytes_from(layout, id, address).unwrap()[0] ^= bit;
            tried += 1;
        }
    }
    assert!(tried > 200, "only {tried} bytes were tried");
    assert!(unnoticed.is_empty(), "of {tried}, these went unnoticed: {unnoticed:x?}");
}

fn every_flip_is_noticed(compiler: &str, flags: &str) {
    let sabotage = Sabotage { image: Some(flip_every_byte), ..Sabotage::default() };
    let linked = link(&format!("{compiler} -ffunction-sections {flags}"), PROGRAM, sabotage);
    assert_eq!(linked.doubt.map(|doubt| doubt.notes.clone()), None);
}

#[test]
fn every_flip_is_noticed_on_arm() {
    every_flip_is_noticed(ARM, "-Os");
}

#[test]
fn every_flip_is_noticed_in_execute_only_code() {
    every_flip_is_noticed("arm-none-eabi-gcc -mthumb -mcpu=cortex-m3", "-Os -mpure-code");
}

#[test]
fn every_flip_is_noticed_on_risc_v() {
    every_flip_is_noticed(RISC_V, "-Os -mcmodel=medany");
}

#[test]
fn a_wrong_image_is_not_written() {
    let damage = |_: &Originals, layout: &Layout, image: &mut Image| {
        let section = layout.program.section_defining("choose2").unwrap();
        image.bytes_from(layout, section, layout.addresses.sections[section]).unwrap()[0] ^= 0x10;
    };
    let compiler = format!("{ARM} -Os -ffunction-sections");
    let has_outlined_code = |file: &[u8]| memchr::memmem::find(file, b"__outlined_").is_some();
    assert!(has_outlined_code(&link(&compiler, PROGRAM, Sabotage::default()).file));
    let linked = link(&compiler, PROGRAM, Sabotage { image: Some(damage), ..Sabotage::default() });
    assert!(linked.doubt.unwrap().message.contains("`choose2`"));
    assert!(!has_outlined_code(&linked.file));
}
