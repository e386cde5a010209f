//! Arm's special registers, RISC-V's CSRs, and the instructions that use them.

use super::value::{Flags, Value};
use super::{Cpu, Step};
use crate::Machine;
use crate::instruction::System;

/// The numbers that `MRS` and `MSR` give to Arm's special registers. Those below `MSP` are views of the xPSR.
const MSP: u16 = 8;
const PSP: u16 = 9;
const MSPLIM: u16 = 10;
const PSPLIM: u16 = 11;
const PRIMASK: u16 = 16;
const BASEPRI: u16 = 17;
const BASEPRI_MAX: u16 = 18;
const FAULTMASK: u16 = 19;
const CONTROL: u16 = 20;
/// The bit of `CONTROL` that gives up privilege.
const NPRIV: u32 = 0;
/// The bit of `CONTROL` that makes `sp` the process stack pointer.
const SPSEL: u32 = 1;
/// `BKPT` with this number is a semihosting call.
const SEMIHOSTING: u8 = 0xab;

const MHARTID: u16 = 0xf14;
const MEPC: u16 = 0x341;
const SEPC: u16 = 0x141;
/// The CSRs that hold what was last written: the trap vectors, scratch registers, exception addresses and `jvt`.
/// The others count, report the hardware's state or drop bits, so reading them gives an unknown value.
const PLAIN_CSRS: [u16; 7] = [0x305, 0x105, 0x340, 0x140, MEPC, SEPC, JVT];
pub(super) const JVT: u16 = 0x17;

impl Cpu {
    /// What a special register reads as.
    pub fn special(&self, number: u16) -> Value {
        let stored = |number| self.special.iter().find(|entry| entry.0 == number).map(|entry| entry.1);
        let value = match (self.arch.machine, number) {
            // The flags, and 0 for the exception number, since the core is in thread mode. Q and GE are not tracked.
            (Machine::Arm, ..4) => {
                let mask = |state| self.flags.each().iter().fold(0, |mask, flag| mask << 1 | u64::from(*flag == state));
                Some(Value::partly(mask(Some(true)) << 28, mask(None) << 28 | 0x080f_0000))
            }
            (Machine::Arm, 4..MSP) => Some(Value::known(0)),
            // Not every core keeps nPRIV, and the bits above SPSEL change by themselves.
            (Machine::Arm, CONTROL) => {
                let [least, most] = stored(CONTROL).map_or([0, 0], Value::extremes);
                Some(Value::partly(least & 3, (least ^ most) & 3 | most & 1 << NPRIV | 0xfc))
            }
            (Machine::Arm, _) if !self.is_privileged() => None,
            (Machine::Arm, MSP | PSP) => self
                .active_stack()
                .and_then(|active| if number == active { Some(self.stack_pointer()) } else { stored(number) }),
            (Machine::Arm, BASEPRI_MAX) => stored(BASEPRI),
            (Machine::Arm, _) => stored(number),
            // Every RISC-V system has a hart 0, and that is the one that is followed.
            (Machine::RiscV, MHARTID) => Some(Value::known(0)),
            (Machine::RiscV, _) => stored(number).filter(|_| PLAIN_CSRS.contains(&number)),
        };
        value.unwrap_or(Value::UNKNOWN).truncated(self.width())
    }

    fn active_stack(&self) -> Option<u16> {
        self.special(CONTROL).bit(SPSEL).map(|is_process| if is_process { PSP } else { MSP })
    }

    /// Whether the core is sure to have privilege. Without it, most special registers read as 0 and ignore writes.
    fn is_privileged(&self) -> bool {
        self.special(CONTROL).bit(NPRIV) == Some(false)
    }

    fn remember(&mut self, number: u16, value: Value) {
        self.special.retain(|entry| entry.0 != number);
        self.special.push((number, value));
    }

    pub(super) fn set_special(&mut self, number: u16, value: Value) {
        let stack = self.arch.registers().stack;
        match (self.arch.machine, number) {
            (Machine::Arm, ..4) => self.flags = Flags::new([31, 30, 29, 28].map(|position| value.bit(position))),
            // The write may or may not take effect, or may or may not be to the stack pointer in use.
            (Machine::Arm, MSP | PSP | CONTROL) if !self.is_privileged() || self.active_stack().is_none() => {
                self.special.retain(|entry| entry.0 != MSP && entry.0 != PSP);
                self.remember(CONTROL, Value::UNKNOWN);
                self.set(stack, Value::UNKNOWN);
            }
            (Machine::Arm, MSP | PSP) if Some(number) == self.active_stack() => self.set(stack, value),
            (Machine::Arm, MSP | PSP) => self.remember(number, value.aligned(4)),
            (Machine::Arm, MSPLIM | PSPLIM) => self.remember(number, value.aligned(8)),
            (Machine::Arm, CONTROL) => {
                if let Some(active) = self.active_stack() {
                    self.remember(active, self.stack_pointer());
                }
                let next = value.bit(SPSEL).map(|is_process| self.special(if is_process { PSP } else { MSP }));
                self.remember(CONTROL, value);
                self.set(stack, next.unwrap_or(Value::UNKNOWN));
            }
            (Machine::Arm, PRIMASK | FAULTMASK) => self.remember(number, value.truncated(1)),
            // A core keeps only some of a priority's bits.
            (Machine::Arm, BASEPRI) if value.get() == Some(0) => self.remember(BASEPRI, value),
            (Machine::Arm, BASEPRI | BASEPRI_MAX) => self.remember(BASEPRI, Value::UNKNOWN),
            // The rest, such as those of the Non-secure state, read as unknown.
            (Machine::Arm, _) => {}
            (Machine::RiscV, _) => self.remember(number, value),
        }
    }

    pub(super) fn system(&mut self, kind: System) -> Step {
        match kind {
            System::Mask(interrupts, faults) => {
                for (number, is_set) in [(PRIMASK, interrupts), (FAULTMASK, faults)] {
                    if let Some(is_set) = is_set {
                        self.remember(number, Value::known(is_set.into()));
                    }
                }
                Step::Next
            }
            // RISC-V's semihosting is an `ebreak` too.
            System::Breakpoint(number) => match self.arch.machine {
                Machine::Arm if number != SEMIHOSTING => Step::Trapped,
                Machine::Arm | Machine::RiscV => self.call_environment(),
            },
            System::Call(_) => self.call_environment(),
            System::Trap => Step::Trapped,
            System::ReturnFromTrap(level) => self.jump(self.special(if level == 3 { MEPC } else { SEPC }), false),
            // No interrupt is modelled, so waiting for one ends at once.
            System::Nop
            | System::WaitForInterrupt
            | System::WaitForEvent
            | System::SendEvent
            | System::Hint
            | System::Barrier
            | System::ClearExclusive
            | System::SecureGateway => Step::Next,
        }
    }

    /// A debugger or a handler serves the call, and may leave any result.
    fn call_environment(&mut self) -> Step {
        self.forget(self.arch.registers().results);
        Step::Next
    }
}
