//! The blocks that a board's rules gather.

use firmld_boards::{Init, Located, Position, Rule};
use firmld_grammar::build::*;
use firmld_grammar::{BinaryOp, Expr, InputRule, SectionItem, SectionKind};

use super::head::power_of_two;
use super::{Body, Lowering, Storage, export, identifier, user_symbol};

/// The output sections of the layout itself. A rule with one of these names gets a prefix.
const TAKEN: &str = "vector_table init startup text rodata init_array got data tdata tbss tbss_space bss uninit heap \
    stack image_end eh_frame eh_frame_hdr gcc_except_table defmt comment highcode boot_scratch";
/// The smallest region of an MPU.
const SMALLEST_MPU_REGION: u64 = 32;

/// The parts of a block, which start-up code treats differently in RAM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Bytes,
    Zeros,
    /// Variables that must survive a reset.
    Kept,
}

/// The name under which the link's script sees a part of a rule's sections.
pub(crate) fn stand_in(rule: usize, part: Part) -> String {
    format!(".rule.{rule}.{part:?}").to_lowercase()
}

fn is_set(flag: &Option<Located<bool>>) -> bool {
    flag.as_deref() == Some(&true)
}

impl<'b> Lowering<'b> {
    fn rules(&self) -> impl Iterator<Item = (usize, &'b Rule)> + use<'b> {
        self.board.rules.iter().map(|(_, rule)| rule).enumerate()
    }

    pub(super) fn rules_at(&mut self, position: Position) {
        let subregion = if position == Position::End { self.memory.tail } else { self.memory.head };
        for (index, _) in self.rules().filter(|(_, rule)| rule.position.as_deref() == Some(&position)) {
            self.block(index, subregion, true);
        }
    }

    pub(super) fn fixed_rules(&mut self) {
        for (index, address) in self.rules().filter_map(|(index, rule)| Some((index, rule.address.as_ref()?.0))) {
            self.block(index, self.memory.at(address), true);
        }
    }

    pub(super) fn region_rules(&mut self) {
        for (index, rule) in self.rules().filter(|(_, rule)| !rule.region.is_empty()) {
            let has_bounds = rule.start_symbol.is_some() || rule.end_symbol.is_some();
            let is_whole = has_bounds || rule.length.is_some() || is_set(&rule.mpu);
            if let Some(second) = rule.region.get(1).filter(|_| is_whole) {
                let message = "a block with `length`, `mpu` or symbols at its bounds lies in one region";
                self.lowered.refusals.push((second.origin, message.into()));
            }
            let subregions =
                if is_whole { vec![self.memory.main(rule.region.first())] } else { self.memory.listed(&rule.region) };
            self.lowered.spills |= subregions.len() > 1;
            subregions.iter().for_each(|&subregion| self.block(index, subregion, subregion == subregions[0]));
        }
    }

    fn selectors(&self, index: usize, part: Part) -> Body {
        let rule = &self.board.rules[index].1;
        let rules = if self.is_export() {
            export::patterns(rule, part == Part::Zeros)
        } else {
            vec![input_rule("*", &stand_in(index, part))]
        };
        rules.into_iter().map(|own| SectionItem::Inputs(InputRule { keep: is_set(&rule.keep), ..own })).collect()
    }

    /// Adds one section or, in RAM that is initialised, one for what is copied and one for what is zeroed.
    fn block(&mut self, index: usize, subregion: usize, is_first: bool) {
        let (rule_name, rule) = &self.board.rules[index];
        let place = &self.memory[subregion];
        let is_flash = place.is_flash();
        let is_left_alone = is_set(&rule.no_init) || *place.region.init == Init::Never;
        let prefix = if TAKEN.split(' ').any(|taken| taken == **rule_name) { ".rule" } else { "" };
        let suffix = if is_first { String::new() } else { format!(".{}", place.name) };
        let name = format!("{prefix}.{rule_name}{suffix}{}", if is_left_alone { ".noinit" } else { "" });
        let own = format!("__firmld_rule_{}_{index}_{subregion}", identifier(rule_name));
        let (start, used, size) = (&*format!("{own}_start"), &*format!("{own}_used"), &*format!("{own}_size"));

        let (mut first, mut last) = (vec![label(start)], vec![label(used)]);
        first.extend(rule.start_symbol.iter().map(|name| label(user_symbol(name))));
        let mut align = rule.align.as_ref().map(|align| Expr::from(align.0));
        if let Some(length) = &rule.length {
            last.push(advance_to(absolute(start) + length.0));
            let fits = binary(BinaryOp::LessOrEqual, symbol(used) - start, length.0);
            self.assert(fits, &format!("the block {rule_name} exceeds its length"), Some(length.origin));
        }
        if let Some(mpu) = rule.mpu.as_ref().filter(|mpu| mpu.value) {
            let least =
                [&rule.align, &rule.length].into_iter().flatten().fold(SMALLEST_MPU_REGION, |all, one| all.max(one.0));
            self.assign(assignment(size, absolute(power_of_two(max(least, symbol(used) - start)))), Some(mpu.origin));
            let message = format!("the block {rule_name} is not aligned to its size, as an MPU needs");
            self.assert(binary(BinaryOp::Equal, absolute(start) % size, 0), &message, Some(mpu.origin));
            align = Some(max(least, size));
        }
        last.extend(align.clone().map(align_to));
        last.extend(rule.end_symbol.iter().map(|name| label(user_symbol(name))));

        // In RAM, an empty section before the block aligns it. Aligning the block itself would pad its copy in flash.
        if let Some(align) = align.clone().filter(|_| !is_flash && rule.address.is_none()) {
            self.pad_aligns.push((subregion, align.clone()));
            let padding = self.section(&format!("{name}.align"), subregion, Storage::Reserved, vec![align_to(align)]);
            padding.origin = Some(rule_name.origin);
        }
        let (opening, is_export) = (self.sections.len(), self.is_export());
        let (bytes, zeros) = (self.selectors(index, Part::Bytes), self.selectors(index, Part::Zeros));
        if is_flash {
            let section = self.section(&name, subregion, Storage::Constant, [first, bytes, zeros, last].concat());
            section.syntax.align = align.or(section.syntax.align.take());
            if let Some(byte) = &rule.fill {
                section.syntax.placement.fill = Some(fill(byte.value));
            }
            // Without a type, a block that is all padding is a hole in the image. With one, GNU ld would store zeros.
            if rule.fill.is_some() && !is_export {
                section.syntax.kind = SectionKind::ReadOnly(Some(u64::from(object::elf::SHT_PROGBITS.0).into()));
            }
        } else if is_left_alone {
            self.section(&name, subregion, Storage::Reserved, [first, bytes, zeros, last].concat());
        } else {
            if rule.address.as_ref().is_some_and(|address| !address.0.is_multiple_of(self.word)) {
                let message = format!("a block that is copied or zeroed starts at a multiple of {}", self.word);
                self.lowered.refusals.push((rule_name.origin, message));
            }
            self.initialised_section(&name, subregion, Storage::Copied, [first, bytes].concat());
            if self.needs.keeping_rules.contains(&index) {
                self.section(
                    &format!("{name}.noinit"),
                    subregion,
                    Storage::Reserved,
                    self.selectors(index, Part::Kept),
                );
            }
            self.initialised_section(&format!("{name}.bss"), subregion, Storage::Reserved, [zeros, last].concat());
        }
        self.sections[opening..].iter_mut().for_each(|section| section.origin = Some(rule_name.origin));
        if let Some(address) = &rule.address {
            let section = &mut self.sections[opening].syntax;
            (section.placement.address, section.align) = (Some(hex(address.0)), None);
        }
    }
}
