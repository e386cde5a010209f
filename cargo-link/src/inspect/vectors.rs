//! The slots of a Cortex-M's vector table.

/// The most that a table can have.
pub const MOST: u64 = 512;
/// The index of the first that belongs to the chip rather than the core.
pub const FIRST_INTERRUPT: u64 = 16;

#[rustfmt::skip]
const CORE: [&str; FIRST_INTERRUPT as usize] = [
    "stack pointer", "Reset", "NMI", "HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault",
    "", "", "", "SVCall", "DebugMonitor", "", "PendSV", "SysTick",
];

/// What a slot is for, unless it is reserved.
pub fn name(index: u64) -> Option<String> {
    match index.checked_sub(FIRST_INTERRUPT) {
        Some(interrupt) => Some(format!("IRQ {interrupt}")),
        None => Some(CORE[index as usize].to_owned()).filter(|name| !name.is_empty()),
    }
}
