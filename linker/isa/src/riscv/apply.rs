//! Applies RISC-V's relocations, in the forms that relaxation chose, by "Relocations" in the psABI.

use object::elf;

use super::decode::destination_register;
use super::relaxation::padding_at;
use super::relocation::*;
use crate::field::{Scatter, aligned, either_sign, fits, load, patch, scatter, signed, store, within};
use crate::{Fault, Form, Site, Surroundings, TargetKind};

const I_TYPE: Scatter = &[(0, 12, 20)];
const U_TYPE: Scatter = &[(0, 20, 12)];
const OPCODE: Scatter = &[(0, 7, 0)];
const BASE_REGISTER: Scatter = &[(0, 5, 15)];
const LUI: i64 = 0x37;
/// `lui a0, 0` and `addi a0, zero, 0`. A TLS descriptor's sequence leaves its result in `a0`.
const LUI_A0: u64 = 0x537;
const LI_A0: u64 = 0x513;
const A0: i64 = 10;
const JAL: u32 = 0x6f;
const C_J: u32 = 0xa001;
const C_JAL: u32 = 0x2001;
const C_LI: u32 = 0x4001;
const C_LUI: u32 = 0x6001;
const GP: i64 = 3;
const TP: i64 = 4;

const BESIDE_GOT_ENTRY: Fault = Fault::Other("with an addend it would read beside the symbol's entry in the GOT");

impl<L: Surroundings> Site<L> {
    /// The bytes that are left of the field.
    fn width(&self) -> usize {
        use elf::{R_RISCV_HI20, R_RISCV_PCREL_HI20, R_RISCV_TPREL_ADD, R_RISCV_TPREL_HI20};
        match (self.form, self.kind) {
            (Form::Full, kind) => width_of(kind).unwrap_or(0),
            (Form::Compressed, _) => 2,
            (_, R_RISCV_HI20 | R_RISCV_PCREL_HI20 | R_RISCV_TPREL_HI20 | R_RISCV_TPREL_ADD) => 0,
            (_, elf::R_RISCV_TLSDESC_HI20 | elf::R_RISCV_TLSDESC_LOAD_LO12 | elf::R_RISCV_TLSDESC_ADD_LO12) => 0,
            _ => 4,
        }
    }

    #[inline]
    pub(crate) fn apply_riscv(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        use elf::*;
        if bytes.len() < self.width() {
            return Err(Fault::Other("it overlaps an instruction that was shortened"));
        }
        let Self { kind, address, .. } = *self;
        let from = |origin: u64| self.arch.signed(address.wrapping_sub(origin));
        let in_thread = || self.thread_offset();
        // Nothing can be reached at address 0, so a branch that is never taken may stay where it is.
        let jump = |bits| match from(self.place) {
            far if self.is_missing() && !fits(far, bits) => Ok(0),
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
                _ if self.target_kind == TargetKind::Absent && self.link.habits().replaces_missing_calls => {
                    self.write_upper(bytes, 0)?;
                    write_offset(&mut bytes[4..], false, Some(0), 0);
                }
                _ => {
                    let value = self.write_auipc(bytes)?;
                    patch::<4>(&mut bytes[4..], value, I_TYPE);
                }
            },
            R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 if self.addend != 0 => {
                return Err(BESIDE_GOT_ENTRY);
            }
            R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => {
                self.write_auipc(bytes)?;
            }
            R_RISCV_HI20 if self.form == Form::Compressed => write_c_lui(bytes, self.original_register(0), from(0))?,
            RVC_LUI => write_c_lui(bytes, load::<2>(bytes) as u32 >> 7 & 31, from(0))?,
            R_RISCV_HI20 => self.write_upper(bytes, from(0))?,
            R_RISCV_TPREL_HI20 => self.write_upper(bytes, in_thread()?)?,
            R_RISCV_LO12_I | R_RISCV_LO12_S => self.write_lower(bytes, kind == R_RISCV_LO12_S, address, from(0)),
            R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
                let upper = self.upper_half()?;
                if self.addend != 0 && upper.kind != R_RISCV_PCREL_HI20 {
                    return Err(BESIDE_GOT_ENTRY);
                }
                let whole = upper.auipc_value().0;
                let value = whole.wrapping_add(self.addend);
                if self.form == Form::Full && upper_part(value) != upper_part(whole) {
                    return Err(Fault::Other(
                        "the addend of %pcrel_lo carries into the upper half that `auipc` has fixed",
                    ));
                }
                self.write_lower(bytes, kind == R_RISCV_PCREL_LO12_S, upper.address, value);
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
                let pointer = self.link.global_pointer().ok_or(Fault::Other("__global_pointer$ is not defined"))?;
                write_offset(bytes, kind == GPREL_S, Some(GP), signed(from(pointer), 12)?)
            }
            R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 | R_RISCV_TLS_TPREL32 | R_RISCV_TLS_TPREL64 => {
                write_data(kind, bytes, in_thread()? as u64)
            }
            R_RISCV_32_PCREL | R_RISCV_PLT32 | R_RISCV_GOT32_PCREL => {
                let is_used = self.link.is_allocated() && !self.is_missing();
                store::<4>(bytes, if is_used { signed(from(self.place), 32)? } else { from(self.place) } as u64)
            }
            R_RISCV_SUB_ULEB128 => {
                self.check_leb128(bytes)?;
                write_data(kind, bytes, address)
            }
            R_RISCV_32 => store::<4>(bytes, either_sign(from(0), 32)? as u64),
            _ => write_data(kind, bytes, address),
        }
        Ok(())
    }

    /// The offset of a thread-local target from the thread pointer, or in its block if the relocation asks for that.
    fn thread_offset(&self) -> Result<i64, Fault> {
        if self.is_missing() {
            return Ok(0);
        }
        let is_in_block = matches!(self.kind, elf::R_RISCV_TLS_DTPREL32 | elf::R_RISCV_TLS_DTPREL64);
        let origin = self.link.thread_block().map(|block| if is_in_block { block.start } else { block.pointer })?;
        Ok(self.arch.signed(self.address.wrapping_sub(origin)))
    }

    /// Refuses a difference that has outgrown the bytes which the assembler left for it.
    fn check_leb128(&self, bytes: &[u8]) -> Result<(), Fault> {
        let set = Some(self.link.first_at_place()).filter(|set| set.kind == elf::R_RISCV_SET_ULEB128);
        let set = set.ok_or(Fault::Other("no R_RISCV_SET_ULEB128 comes before it"))?;
        if set.is_missing() || self.is_missing() || !self.link.is_allocated() {
            return Ok(());
        }
        let value = set.address.wrapping_sub(self.address);
        let bits = 7 * leb128_length(bytes).min(9) as u32;
        within(self.arch.signed(value), 0, i64::MAX >> (63 - bits)).map(drop)
    }

    /// The `auipc` that this lower half names.
    fn upper_half(&self) -> Result<Self, Fault> {
        self.link.upper_half().ok_or(Fault::Other("there is no `auipc` with a relocation at that label"))
    }

    fn original_register(&self, offset: usize) -> u32 {
        destination_register(&self.link.original()[offset..]).into()
    }

    /// Fills what is left of a run of no-ops, whose last one may have been cut in two.
    fn pad(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        let needed = padding_at(self.place, self.addend.clamp(0, 1 << 31) as u64);
        let padding =
            bytes.get_mut(..needed as usize).filter(|_| needed as i64 <= self.addend && needed.is_multiple_of(2));
        write_no_ops(padding.ok_or(Fault::Other("the section is less aligned than its code asks for"))?);
        Ok(())
    }

    /// The value of an `auipc` pair, and whether it counts from zero: a fixed address can be out of
    /// the program counter's reach and within that of `lui`.
    fn auipc_value(&self) -> (i64, bool) {
        let Self { arch, address, .. } = *self;
        let distance = arch.signed(address.wrapping_sub(self.place));
        let is_fixed = self.target_kind != TargetKind::InSection || self.link.habits().reaches_low_sections_from_zero;
        let from_zero =
            arch.is_64 && !fits(upper_part(distance), 20) && is_fixed && fits(upper_part(address as i64), 20);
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
        if self.arch.is_64 {
            within(value, i64::from(i32::MIN) - 0x800, i64::from(i32::MAX) - 0x800)?;
        }
        patch::<4>(bytes, upper_part(value), U_TYPE);
        Ok(())
    }

    /// Writes a lower half: of `value` if the upper half is there, and otherwise the way to `address`.
    fn write_lower(&self, bytes: &mut [u8], is_store: bool, address: u64, value: i64) {
        let (base, value) = match self.form {
            Form::FromZero => (Some(0), address as i64),
            Form::FromPointer => (Some(GP), address.wrapping_sub(self.link.global_pointer().unwrap_or(0)) as i64),
            _ => (None, value),
        };
        write_offset(bytes, is_store, base, value);
    }
}

fn write_offset(bytes: &mut [u8], is_store: bool, base: Option<i64>, value: i64) {
    patch::<4>(bytes, value, if is_store { S_TYPE } else { I_TYPE });
    base.into_iter().for_each(|register| patch::<4>(bytes, register, BASE_REGISTER));
}

fn write_c_lui(bytes: &mut [u8], register: u32, value: i64) -> Result<(), Fault> {
    let upper = signed(upper_part(value), 6)?;
    // `c.lui` cannot hold zero.
    store::<2>(bytes, scatter(if upper == 0 { C_LI } else { C_LUI } | register << 7, upper, CI_TYPE).into());
    Ok(())
}
