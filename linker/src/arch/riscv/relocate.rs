//! RISC-V's relocations, written in the forms that relaxation chose.

use object::elf::{self, RelocationType};

use super::shrinkage::Form;
use crate::arch::field::{Scatter, aligned, either_sign, fits, load, patch, scatter, signed, store, within};
use crate::arch::{DebugUse, Fault};
use crate::graph::{Reference, Referent, Spot};
use crate::ids::SectionId;
use crate::layout::Layout;

const I_TYPE: Scatter = &[(0, 12, 20)];
const S_TYPE: Scatter = &[(0, 5, 7), (5, 7, 25)];
const U_TYPE: Scatter = &[(0, 20, 12)];
pub(super) const B_TYPE: Scatter = &[(1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31)];
pub(super) const J_TYPE: Scatter = &[(1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31)];
pub(super) const CB_TYPE: Scatter = &[(1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12)];
pub(super) const CJ_TYPE: Scatter =
    &[(1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)];
const CI_TYPE: Scatter = &[(0, 5, 2), (5, 1, 12)];
const OPCODE: Scatter = &[(0, 7, 0)];
const BASE_REGISTER: Scatter = &[(0, 5, 15)];

const LUI: i64 = 0x37;
/// `lui a0, 0` and `addi a0, zero, 0`. A TLS descriptor's sequence leaves its result in `a0`.
const LUI_A0: u64 = 0x537;
const LI_A0: u64 = 0x513;
const A0: i64 = 10;
const JAL: u32 = 0x6f;
const NOP: u64 = 0x13;
const C_J: u32 = 0xa001;
const C_JAL: u32 = 0x2001;
const C_LI: u32 = 0x4001;
const C_LUI: u32 = 0x6001;
const C_NOP: u64 = 1;
const GP: i64 = 3;
const TP: i64 = 4;
/// Offsets in a thread-local block are biased, so that a 12-bit immediate reaches 4 KiB.
const DTP_BIAS: u64 = 0x800;

const BESIDE_GOT_ENTRY: Fault = Fault::Other("with an addend it would read beside the symbol's entry in the GOT");

// Older toolchains leave these in partial links. The psABI has since reassigned or reserved them.
pub(super) const RVC_LUI: RelocationType = RelocationType(46);
pub(super) const GPREL_I: RelocationType = RelocationType(47);
pub(super) const GPREL_S: RelocationType = RelocationType(48);
pub(super) const TPREL_I: RelocationType = RelocationType(49);
pub(super) const TPREL_S: RelocationType = RelocationType(50);

#[inline]
pub fn width_of(kind: RelocationType) -> Option<usize> {
    use elf::*;
    Some(match kind {
        R_RISCV_NONE | R_RISCV_ALIGN | R_RISCV_RELAX => 0,
        R_RISCV_ADD8 | R_RISCV_SUB8 | R_RISCV_SET8 | R_RISCV_SUB6 | R_RISCV_SET6 => 1,
        R_RISCV_SET_ULEB128 | R_RISCV_SUB_ULEB128 => 1,
        R_RISCV_ADD16 | R_RISCV_SUB16 | R_RISCV_SET16 | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP | RVC_LUI => 2,
        R_RISCV_64 | R_RISCV_ADD64 | R_RISCV_SUB64 | R_RISCV_TLS_DTPREL64 | R_RISCV_CALL | R_RISCV_CALL_PLT => 8,
        R_RISCV_32 | R_RISCV_32_PCREL | R_RISCV_PLT32 | R_RISCV_GOT32_PCREL | R_RISCV_TLS_DTPREL32 => 4,
        R_RISCV_ADD32 | R_RISCV_SUB32 | R_RISCV_SET32 | R_RISCV_BRANCH | R_RISCV_JAL => 4,
        R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S | GPREL_I | GPREL_S | TPREL_I | TPREL_S => 4,
        R_RISCV_PCREL_HI20 | R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => 4,
        R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => 4,
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S | R_RISCV_TPREL_ADD => 4,
        R_RISCV_TLSDESC_HI20 | R_RISCV_TLSDESC_LOAD_LO12 | R_RISCV_TLSDESC_ADD_LO12 | R_RISCV_TLSDESC_CALL => 4,
        _ => return None,
    })
}

/// Whether a relocation's symbol is the label of an `auipc`, whose own relocation has the real target.
pub fn names_upper_half(kind: RelocationType) -> bool {
    use elf::*;
    matches!(kind, R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S)
        || matches!(kind, R_RISCV_TLSDESC_LOAD_LO12 | R_RISCV_TLSDESC_ADD_LO12 | R_RISCV_TLSDESC_CALL)
}

#[inline]
pub fn debug_use(kind: RelocationType) -> Option<DebugUse> {
    use elf::*;
    Some(match kind {
        R_RISCV_32 | R_RISCV_64 | R_RISCV_NONE | R_RISCV_RELAX => DebugUse::Address,
        R_RISCV_32_PCREL => DebugUse::Distance,
        R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 => DebugUse::ThreadOffset,
        R_RISCV_ADD8 | R_RISCV_ADD16 | R_RISCV_ADD32 | R_RISCV_ADD64 | R_RISCV_SET_ULEB128 => DebugUse::Difference,
        R_RISCV_SUB6 | R_RISCV_SUB8 | R_RISCV_SUB16 | R_RISCV_SUB32 | R_RISCV_SUB64 | R_RISCV_SUB_ULEB128 => {
            DebugUse::Difference
        }
        R_RISCV_SET6 | R_RISCV_SET8 | R_RISCV_SET16 | R_RISCV_SET32 => DebugUse::Difference,
        _ => return None,
    })
}

/// Applies one side of a difference of whole bytes. Any other relocation, or too short a field, gives `None`.
#[inline(always)]
pub fn add_side(kind: RelocationType, bytes: &mut [u8], value: u64) -> Option<()> {
    use elf::*;
    fn add<const WIDTH: usize>(bytes: &mut [u8], value: u64) -> Option<()> {
        (bytes.len() >= WIDTH).then(|| store::<WIDTH>(bytes, load::<WIDTH>(bytes).wrapping_add(value)))
    }
    match kind {
        R_RISCV_ADD8 => add::<1>(bytes, value),
        R_RISCV_ADD16 => add::<2>(bytes, value),
        R_RISCV_ADD32 => add::<4>(bytes, value),
        R_RISCV_ADD64 => add::<8>(bytes, value),
        R_RISCV_SUB8 => add::<1>(bytes, value.wrapping_neg()),
        R_RISCV_SUB16 => add::<2>(bytes, value.wrapping_neg()),
        R_RISCV_SUB32 => add::<4>(bytes, value.wrapping_neg()),
        R_RISCV_SUB64 => add::<8>(bytes, value.wrapping_neg()),
        _ => None,
    }
}

/// Applies a relocation of data. Each wraps round its field, as the halves of a difference must.
#[inline]
pub fn write_data(kind: RelocationType, bytes: &mut [u8], value: u64) {
    use elf::*;
    match kind {
        R_RISCV_32 | R_RISCV_SET32 | R_RISCV_32_PCREL | R_RISCV_TLS_TPREL32 => store::<4>(bytes, value),
        R_RISCV_64 | R_RISCV_TLS_TPREL64 => store::<8>(bytes, value),
        R_RISCV_TLS_DTPREL32 => store::<4>(bytes, value.wrapping_sub(DTP_BIAS)),
        R_RISCV_TLS_DTPREL64 => store::<8>(bytes, value.wrapping_sub(DTP_BIAS)),
        R_RISCV_SET6 => patch::<1>(bytes, value as i64, &[(0, 6, 0)]),
        R_RISCV_SET8 => store::<1>(bytes, value),
        R_RISCV_SET16 => store::<2>(bytes, value),
        R_RISCV_SUB6 => patch::<1>(bytes, u64::from(bytes[0]).wrapping_sub(value) as i64, &[(0, 6, 0)]),
        R_RISCV_SET_ULEB128 => change_leb128(bytes, |_| value),
        R_RISCV_SUB_ULEB128 => change_leb128(bytes, |old| old.wrapping_sub(value)),
        _ => _ = add_side(kind, bytes, value),
    }
}

fn leb128_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|byte| byte & 0x80 == 0).map_or(bytes.len(), |last| last + 1)
}

/// Changes a number and keeps its length.
fn change_leb128(bytes: &mut [u8], change: impl Fn(u64) -> u64) {
    let length = leb128_length(bytes);
    let mut value = change(bytes[..length].iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)));
    for byte in &mut bytes[..length] {
        *byte = *byte & 0x80 | value as u8 & 0x7f;
        value >>= 7;
    }
}

pub fn destination_register(instruction: &[u8]) -> u32 {
    load::<4>(instruction) as u32 >> 7 & 31
}

/// What `lui` or `auipc` must hold, given that the lower half is signed.
pub(super) fn upper_part(value: i64) -> i64 {
    value.wrapping_add(0x800) >> 12
}

/// The section and index of the reference at the `auipc` that a lower half names.
pub(super) fn upper_half_of(layout: &Layout, lower: &Reference) -> Option<(SectionId, usize)> {
    use elf::{R_RISCV_GOT_HI20, R_RISCV_PCREL_HI20, R_RISCV_TLS_GD_HI20, R_RISCV_TLS_GOT_HI20};
    let section = lower.spot.section()?;
    let references = layout.contents.references_of(section);
    let first = references.partition_point(|other| u64::from(other.offset) < lower.spot.value);
    let mut there = references[first..].iter().take_while(|other| u64::from(other.offset) == lower.spot.value);
    let found = there.position(|upper| match lower.kind {
        elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => {
            matches!(upper.kind, R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20)
        }
        _ => upper.kind == elf::R_RISCV_TLSDESC_HI20,
    });
    Some((section, layout.contents.indices_of(section).start + first + found?))
}

pub fn write_section<'l>(layout: &'l Layout, section: SectionId, out: &mut [u8]) -> Result<(), (&'l Reference, Fault)> {
    let (contents, cuts) = (layout.contents, layout.shrinkage.cuts_of(section));
    let input = contents.bodies[section].bytes;
    let (mut from, mut to) = (0, 0);
    for (start, end) in cuts.iter().map(|cut| (cut.start as usize, cut.end as usize)).chain([(input.len(), 0)]) {
        out[to..to + start - from].copy_from_slice(&input[from..start]);
        (from, to) = (end, to + start - from);
    }
    let (mut cuts, mut removed) = (cuts.iter().peekable(), 0);
    for index in contents.indices_of(section) {
        let reference = &contents.references[index];
        while let Some(cut) = cuts.next_if(|cut| cut.end <= reference.offset) {
            removed = cut.total;
        }
        let offset = (reference.offset - removed) as usize;
        let place = layout.addresses.sections[section].wrapping_add(offset as u64);
        let site = Site { layout, section, reference, form: layout.shrinkage.form(index), place };
        let bytes = out.get_mut(offset..).filter(|bytes| bytes.len() >= site.width());
        let overlaps = Fault::Other("it overlaps an instruction that was shortened");
        bytes.ok_or(overlaps).and_then(|bytes| site.apply(bytes)).map_err(|fault| (reference, fault))?;
    }
    Ok(())
}

struct Site<'l> {
    layout: &'l Layout<'l>,
    section: SectionId,
    reference: &'l Reference,
    form: Form,
    place: u64,
}

impl Site<'_> {
    /// The bytes that are left of the field.
    fn width(&self) -> usize {
        use elf::{R_RISCV_HI20, R_RISCV_PCREL_HI20, R_RISCV_TPREL_ADD, R_RISCV_TPREL_HI20};
        match (self.form, self.reference.kind) {
            (Form::Full, kind) => width_of(kind).unwrap_or(0),
            (Form::Compressed, _) => 2,
            (_, R_RISCV_HI20 | R_RISCV_PCREL_HI20 | R_RISCV_TPREL_HI20 | R_RISCV_TPREL_ADD) => 0,
            (_, elf::R_RISCV_TLSDESC_HI20 | elf::R_RISCV_TLSDESC_LOAD_LO12 | elf::R_RISCV_TLSDESC_ADD_LO12) => 0,
            _ => 4,
        }
    }

    #[inline]
    fn apply(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        use elf::*;
        let (layout, kind) = (self.layout, self.reference.kind);
        let target = layout.target_of(self.reference);
        let from = |origin: u64| layout.program.target.signed(target.wrapping_sub(origin));
        let in_thread = || self.thread_offset();
        // Nothing can be reached at address 0, so a branch that is never taken may stay where it is.
        let jump = |bits| match from(self.place) {
            far if self.reference.spot.is_missing() && !fits(far, bits) => Ok(0),
            distance => signed(aligned(distance, 2)?, bits),
        };
        match kind {
            R_RISCV_ALIGN => self.pad(bytes)?,
            _ if self.form != Form::Full && self.width() == 0 => {}
            R_RISCV_BRANCH => patch::<4>(bytes, jump(13)?, B_TYPE),
            R_RISCV_JAL => patch::<4>(bytes, jump(21)?, J_TYPE),
            R_RISCV_RVC_BRANCH => patch::<2>(bytes, jump(9)?, CB_TYPE),
            R_RISCV_RVC_JUMP => patch::<2>(bytes, jump(12)?, CJ_TYPE),
            R_RISCV_CALL | R_RISCV_CALL_PLT => match (self.form, self.original_register(4)) {
                (Form::Jump, link) => store::<4>(bytes, scatter(JAL | link << 7, jump(21)?, J_TYPE).into()),
                (Form::Compressed, 0) => store::<2>(bytes, scatter(C_J, jump(12)?, CJ_TYPE).into()),
                (Form::Compressed, _) => store::<2>(bytes, scatter(C_JAL, jump(12)?, CJ_TYPE).into()),
                _ if self.reference.spot == Spot::MISSING
                    && layout.program.options.dialect.replaces_missing_calls() =>
                {
                    self.write_upper(bytes, 0)?;
                    write_offset(&mut bytes[4..], false, Some(0), 0);
                }
                _ => {
                    let value = self.write_auipc(bytes)?;
                    patch::<4>(&mut bytes[4..], value, I_TYPE);
                }
            },
            R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 if self.reference.addend != 0 => {
                return Err(BESIDE_GOT_ENTRY);
            }
            R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => {
                self.write_auipc(bytes)?;
            }
            R_RISCV_HI20 if self.form == Form::Compressed => write_c_lui(bytes, self.original_register(0), from(0))?,
            RVC_LUI => write_c_lui(bytes, load::<2>(bytes) as u32 >> 7 & 31, from(0))?,
            R_RISCV_HI20 => self.write_upper(bytes, from(0))?,
            R_RISCV_TPREL_HI20 => self.write_upper(bytes, in_thread()?)?,
            R_RISCV_LO12_I | R_RISCV_LO12_S => self.write_lower(bytes, kind == R_RISCV_LO12_S, target, from(0)),
            R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
                let upper = self.upper_half()?;
                if self.reference.addend != 0 && upper.reference.kind != R_RISCV_PCREL_HI20 {
                    return Err(BESIDE_GOT_ENTRY);
                }
                let whole = upper.auipc_value().0;
                let value = whole.wrapping_add(self.reference.addend);
                if self.form == Form::Full && upper_part(value) != upper_part(whole) {
                    return Err(Fault::Other(
                        "the addend of %pcrel_lo carries into the upper half that `auipc` has fixed",
                    ));
                }
                self.write_lower(bytes, kind == R_RISCV_PCREL_LO12_S, layout.target_of(upper.reference), value);
            }
            // A static image knows each variable's offset, so no descriptor is called. This is the psABI's
            // "TLS Descriptors -> Local Exec" relaxation.
            R_RISCV_TLSDESC_HI20 | R_RISCV_TLSDESC_LOAD_LO12 => store::<4>(bytes, NOP),
            R_RISCV_TLSDESC_ADD_LO12 => match self.upper_half()?.thread_offset()? {
                near if fits(near, 12) => store::<4>(bytes, NOP),
                far => {
                    store::<4>(bytes, LUI_A0);
                    self.write_upper(bytes, far)?
                }
            },
            R_RISCV_TLSDESC_CALL => {
                let offset = self.upper_half()?.thread_offset()?;
                store::<4>(bytes, LI_A0);
                write_offset(bytes, false, (!fits(offset, 12)).then_some(A0), offset)
            }
            R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S if self.form == Form::Full => {
                write_offset(bytes, kind == R_RISCV_TPREL_LO12_S, None, in_thread()?)
            }
            R_RISCV_TPREL_LO12_I | TPREL_I => write_offset(bytes, false, Some(TP), signed(in_thread()?, 12)?),
            R_RISCV_TPREL_LO12_S | TPREL_S => write_offset(bytes, true, Some(TP), signed(in_thread()?, 12)?),
            GPREL_I | GPREL_S => {
                let pointer =
                    layout.symbol_named("__global_pointer$").ok_or(Fault::Other("__global_pointer$ is not defined"))?;
                write_offset(bytes, kind == GPREL_S, Some(GP), signed(from(pointer), 12)?)
            }
            R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 | R_RISCV_TLS_TPREL32 | R_RISCV_TLS_TPREL64 => {
                write_data(kind, bytes, in_thread()? as u64)
            }
            R_RISCV_32_PCREL | R_RISCV_PLT32 | R_RISCV_GOT32_PCREL => {
                let is_used = layout.is_allocated(self.section) && !self.reference.spot.is_missing();
                store::<4>(bytes, if is_used { signed(from(self.place), 32)? } else { from(self.place) } as u64)
            }
            R_RISCV_SUB_ULEB128 => {
                self.check_leb128(bytes)?;
                write_data(kind, bytes, target)
            }
            R_RISCV_32 => store::<4>(bytes, either_sign(from(0), 32)? as u64),
            _ => write_data(kind, bytes, target),
        }
        Ok(())
    }

    /// The offset of a thread-local target from the thread pointer, or in its block if the relocation asks for that.
    fn thread_offset(&self) -> Result<i64, Fault> {
        if self.reference.spot.is_missing() {
            return Ok(0);
        }
        let is_in_block = matches!(self.reference.kind, elf::R_RISCV_TLS_DTPREL32 | elf::R_RISCV_TLS_DTPREL64);
        let origin = self.layout.thread_block().map(|block| if is_in_block { block.start } else { block.pointer })?;
        Ok(self.layout.program.target.signed(self.layout.target_of(self.reference).wrapping_sub(origin)))
    }

    /// Refuses a difference that has outgrown the bytes which the assembler left for it.
    fn check_leb128(&self, bytes: &[u8]) -> Result<(), Fault> {
        let references = self.layout.contents.references_of(self.section);
        let first = references.partition_point(|other| other.offset < self.reference.offset);
        let set = references.get(first).filter(|set| set.kind == elf::R_RISCV_SET_ULEB128);
        let set = set.ok_or(Fault::Other("no R_RISCV_SET_ULEB128 comes before it"))?;
        if set.spot.is_missing() || self.reference.spot.is_missing() || !self.layout.is_allocated(self.section) {
            return Ok(());
        }
        let value = self.layout.target_of(set).wrapping_sub(self.layout.target_of(self.reference));
        let bits = 7 * leb128_length(bytes).min(9) as u32;
        within(self.layout.program.target.signed(value), 0, i64::MAX >> (63 - bits)).map(drop)
    }

    /// The `auipc` that this lower half names.
    fn upper_half(&self) -> Result<Self, Fault> {
        let unpaired = Fault::Other("there is no `auipc` with a relocation at that label");
        let (section, upper) = upper_half_of(self.layout, self.reference).ok_or(unpaired)?;
        let reference = &self.layout.contents.references[upper];
        Ok(Self { reference, place: self.layout.address_in(section, reference.offset.into()), ..*self })
    }

    fn original_register(&self, offset: u32) -> u32 {
        destination_register(
            &self.layout.contents.bodies[self.section].bytes[(self.reference.offset + offset) as usize..],
        )
    }

    /// Fills what is left of a run of no-ops, whose last one may have been cut in two.
    fn pad(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        let align = (self.reference.addend.clamp(0, 1 << 31) as u64 + 2).next_power_of_two();
        let needed = self.place.wrapping_neg() % align;
        let padding = bytes
            .get_mut(..needed as usize)
            .filter(|_| needed as i64 <= self.reference.addend && needed.is_multiple_of(2));
        write_no_ops(padding.ok_or(Fault::Other("the section is less aligned than its code asks for"))?);
        Ok(())
    }

    /// The value of an `auipc` pair, and whether it counts from zero: a fixed address can be out of
    /// the program counter's reach and within that of `lui`.
    fn auipc_value(&self) -> (i64, bool) {
        let (target, address) = (self.layout.program.target, self.layout.target_of(self.reference));
        let distance = target.signed(address.wrapping_sub(self.place));
        let options = self.layout.program.options;
        let is_fixed = !matches!(self.reference.spot.referent, Referent::Section(_))
            || (options.dialect.reaches_low_sections_from_zero() && !options.pie);
        let from_zero =
            target.is_64 && !fits(upper_part(distance), 20) && is_fixed && fits(upper_part(address as i64), 20);
        (if from_zero { address as i64 } else { distance }, from_zero)
    }

    fn write_auipc(&self, bytes: &mut [u8]) -> Result<i64, Fault> {
        let (value, from_zero) = self.auipc_value();
        if from_zero {
            patch::<4>(bytes, LUI, OPCODE);
        }
        self.write_upper(bytes, value).map(|()| value)
    }

    fn write_upper(&self, bytes: &mut [u8], value: i64) -> Result<(), Fault> {
        if self.layout.program.target.is_64 {
            within(value, i64::from(i32::MIN) - 0x800, i64::from(i32::MAX) - 0x800)?;
        }
        patch::<4>(bytes, upper_part(value), U_TYPE);
        Ok(())
    }

    /// Writes a lower half: of `value` if the upper half is there, and otherwise the way to `address`.
    fn write_lower(&self, bytes: &mut [u8], is_store: bool, address: u64, value: i64) {
        let (base, value) = match self.form {
            Form::FromZero => (Some(0), address as i64),
            Form::FromPointer => (Some(GP), address.wrapping_sub(self.layout.shrinkage.global_pointer) as i64),
            _ => (None, value),
        };
        write_offset(bytes, is_store, base, value);
    }
}

pub(super) fn write_no_ops(bytes: &mut [u8]) {
    for part in bytes.chunks_mut(4) {
        if part.len() == 4 { store::<4>(part, NOP) } else { store::<2>(part, C_NOP) }
    }
}

fn write_offset(bytes: &mut [u8], is_store: bool, base: Option<i64>, value: i64) {
    if is_store {
        patch::<4>(bytes, value, S_TYPE)
    } else {
        patch::<4>(bytes, value, I_TYPE)
    }
    base.into_iter().for_each(|register| patch::<4>(bytes, register, BASE_REGISTER));
}

fn write_c_lui(bytes: &mut [u8], register: u32, value: i64) -> Result<(), Fault> {
    let upper = signed(upper_part(value), 6)?;
    // `c.lui` cannot hold zero.
    store::<2>(bytes, scatter(if upper == 0 { C_LI } else { C_LUI } | register << 7, upper, CI_TYPE).into());
    Ok(())
}
