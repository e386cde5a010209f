//! Carries out loads and stores, and notes them in the trace.

use firmld_isa::execute::{Bus, Value};
use firmld_isa::instruction::Register;

use super::Device;
use super::memory::Memory;
use super::trace::{BadAccess, Origin, Refusal, Trace, Write};

/// A script need not say where the stack lies, so whatever is this near the stack pointer is taken for RAM.
const STACK_REACH: u64 = 64 << 10;
/// Arm's private peripherals start here. They take addresses of RAM, as the MPU does, but never write there.
const SYSTEM_SPACE: u64 = 0xe000_0000;
/// The vector table offset register.
const VTOR: u64 = 0xe000_ed08;
/// The register, and its bit, through which code makes PendSV pending.
const ICSR: u64 = 0xe000_ed04;
const PENDSVSET: u64 = 1 << 28;

/// One load or store at a known address.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub address: u64,
    pub size: u8,
    pub register: Option<Register>,
    pub value: Value,
    pub is_store: bool,
}

/// What the bus needs to know of the instruction that is running.
#[derive(Default)]
pub(super) struct Context {
    pub pc: u64,
    pub link: Option<u64>,
    pub stack_pointer: Option<u64>,
    /// Whether its address is relative to the stack pointer.
    pub uses_stack: bool,
    /// Whether the core faults if its address is unaligned.
    pub needs_alignment: bool,
}

/// Everything outside the core.
pub(super) struct System<'a> {
    pub device: &'a Device<'a>,
    pub memory: Memory<'a>,
    pub trace: Trace,
    pub context: Context,
    /// The accesses of a loop that is being recorded. `None` stands for one at an unknown address.
    pub recording: Option<Vec<Option<Access>>>,
    /// For each register, the address and value of its latest load, until it is stored.
    loaded: [Option<(u64, Value)>; 32],
    /// Whether the latest store has made PendSV pending.
    pub has_pended: bool,
    /// The instruction and the return address of the latest store to an unknown address.
    pub last_unknown_store: Option<(u64, Option<u64>)>,
}

impl<'a> System<'a> {
    pub fn new(device: &'a Device<'a>) -> Self {
        let (memory, (trace, context, recording, loaded)) = (Memory::new(&device.contents), Default::default());
        Self { device, memory, trace, context, recording, loaded, last_unknown_store: None, has_pended: false }
    }

    /// Whether an address keeps what is stored there. Any other is a peripheral, whose reads stay unknown.
    pub fn is_ram(&self, address: u64) -> bool {
        self.context.stack_pointer.is_some_and(|top| top.abs_diff(address) < STACK_REACH)
            || self.device.has_ram_at(address)
    }

    /// The value that was last stored in Arm's VTOR, if any was.
    pub fn vector_table(&self) -> Option<Value> {
        let is_written =
            self.trace.writes.iter().any(|write| write.range.contains(&VTOR) && write.origin != Origin::Unseen);
        is_written.then(|| self.memory.read(VTOR, 4))
    }

    pub fn note_write(&mut self, start: u64, size: u64, origin: Origin, is_loop: bool) -> &Write {
        let (pc, time) = (self.context.pc, self.trace.blocks.len());
        self.trace.write(Write { range: start..start.saturating_add(size), origin, pc, time, is_loop })
    }

    /// Notes that a value was handed to a ROM or a peripheral, which may write there if it is an address in RAM.
    pub fn hand_over(&mut self, value: Value) {
        let Some(address) = value.get().filter(|&address| address != 0) else { return };
        if let Some(end) = self.device.ram.iter().filter(|ram| ram.contains(&address)).map(|ram| ram.end).max() {
            self.note_write(address, end - address, Origin::Unseen, false);
        }
    }

    /// A loop that changes nothing waits for a handler to change a variable, if it reads any. This makes the variables
    /// that were loaded since the `first` load unknown, and says whether that is news.
    pub fn forget_polled_variables(&mut self, first: usize) -> bool {
        let before = self.memory.mark();
        for &address in &self.trace.loads[first..] {
            if self.device.has_ram_at(address) && self.memory.constant_at(address).is_none() {
                self.memory.write(address & !3, 4, Value::UNKNOWN);
            }
        }
        self.memory.mark() != before
    }

    #[inline]
    fn observe(&mut self, access: Option<Access>) {
        if let Some(recording) = &mut self.recording {
            recording.push(access);
        }
        if let Some(Access { address, size, .. }) = access.filter(|_| self.context.needs_alignment)
            && address % u64::from(size) != 0
        {
            self.trace.refuse(BadAccess { pc: self.context.pc, address, kind: Refusal::Unaligned });
        }
    }
}

impl Bus for System<'_> {
    #[inline]
    fn load(&mut self, address: Option<u64>, size: u8, register: Option<Register>) -> Value {
        let value =
            address.map_or(Value::UNKNOWN.truncated(8 * u32::from(size)), |address| self.memory.read(address, size));
        self.observe(address.map(|address| Access { address, size, register, value, is_store: false }));
        let source = address.filter(|_| !self.context.uses_stack);
        self.trace.loads.extend(source);
        if let Some(register) = register {
            self.loaded[usize::from(register)] = source.map(|source| (source, value));
        }
        value
    }

    fn store(&mut self, address: Option<u64>, size: u8, register: Option<Register>, value: Value) {
        let value = value.truncated(8 * u32::from(size));
        self.observe(address.map(|address| Access { address, size, register, value, is_store: true }));
        let Some(address) = address else {
            // One such store is to a peripheral, or through a variable that was not initialised. A loop may do anything.
            let site = Some((self.context.pc, self.context.link));
            if std::mem::replace(&mut self.last_unknown_store, site) == site {
                self.note_write(0, u64::MAX, Origin::Unseen, false);
            }
            return;
        };
        if let Some(stored) = self.memory.constant_at(address) {
            if stored.is_flash && self.memory.read(address, size) != value {
                self.trace.refuse(BadAccess { pc: self.context.pc, address, kind: Refusal::Flash });
            }
        } else if self.context.uses_stack || self.is_ram(address) || address == VTOR {
            self.memory.write(address, size, value);
        } else if address < SYSTEM_SPACE || !self.device.decoder.arch.abi().has_vector_table {
            self.hand_over(value);
        } else if address == ICSR {
            self.has_pended = value.extremes()[0] & PENDSVSET != 0;
        }
        if !self.context.uses_stack {
            let source = register.and_then(|register| self.loaded[usize::from(register)].take());
            let origin = match source.filter(|source| source.1 == value) {
                Some((source, _)) => Origin::Copied(source.wrapping_sub(address)),
                None if value.get() == Some(0) => Origin::Zeros,
                None => Origin::Computed,
            };
            self.note_write(address, size.into(), origin, false);
        }
    }
}
