//! The relocated bytes of the image, read as instructions.

use firmld_isa::instruction::{Decoder, Flow, Instruction, Operand, Operation, Operator, Register, System, mask};
use firmld_isa::{Arch, Machine};
use foldhash::{HashMap, HashSet};

use crate::base::ids::{OutputId, SectionId};
use crate::emit::write::Image;
use crate::layout::Layout;

/// The most instructions that a question about other code may look at.
const LONGEST_SEARCH: usize = 4096;
/// The most nested calls that it may follow.
const DEEPEST_SEARCH: u8 = 8;

/// The image, by address.
pub(super) struct MachineCode<'a> {
    pub(super) layout: &'a Layout<'a>,
    pub(super) decoder: Decoder,
    image: &'a Image,
    /// The output sections that have bytes on the device.
    spans: Vec<Span<'a>>,
    /// The destination of the veneer at each address.
    veneers: HashMap<u64, u64>,
}

/// Bytes at an address.
#[derive(Clone, Copy, Default)]
pub(super) struct Span<'a> {
    start: u64,
    bytes: &'a [u8],
}

/// A jump or call to a fixed address.
#[derive(Clone, Copy)]
pub(super) struct Hop {
    pub(super) to: u64,
    pub(super) link: Option<Register>,
    /// The address after it.
    pub(super) next: u64,
    /// A mask of the registers that it changes.
    pub(super) writes: u32,
}

impl<'a> Span<'a> {
    #[inline]
    fn from(self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get(usize::try_from(address.wrapping_sub(self.start)).ok()?..).filter(|rest| !rest.is_empty())
    }
}

/// A mask of the registers that carry nothing into a function or out of it, and that a linker's own jumps may use.
pub(super) fn temporaries(arch: Arch) -> u32 {
    match arch.machine {
        Machine::Arm => 0,
        // `t0` and `t1`
        Machine::RiscV => 1 << 5 | 1 << 6,
    }
}

/// A mask of the register that the psABI's `tail` overwrites unless it is relaxed.
pub(super) fn far_jump_register(arch: Arch) -> u32 {
    match arch.machine {
        Machine::Arm => 0,
        // `t1`
        Machine::RiscV => 1 << 6,
    }
}

impl<'a> MachineCode<'a> {
    pub(super) fn of(layout: &'a Layout<'a>, image: &'a Image) -> Self {
        let (program, contents) = (layout.program, layout.contents);
        let span = |id: OutputId| Span { start: layout.addresses.outputs[id].address, bytes: &image.sections[id] };
        let veneers = layout.veneers.all.iter().map(|veneer| {
            let destination = layout.target_address(&contents.references[veneer.caller.1]);
            let destination = destination.wrapping_add_signed(program.arch.abi().pc_bias);
            (veneer.address(layout), destination & program.arch.last_address() & !1)
        });
        Self {
            layout,
            decoder: program.arch.decoder_for(contents.bodies[program.synthetic.attributes].bytes),
            image,
            spans: layout.occupied_outputs().map(span).collect(),
            veneers: veneers.collect(),
        }
    }

    /// The output section that holds an input section.
    pub(super) fn span_of(&self, section: SectionId) -> Span<'a> {
        let span =
            |id: OutputId| Span { start: self.layout.addresses.outputs[id].address, bytes: &self.image.sections[id] };
        self.layout.output_of[section].map(span).unwrap_or_default()
    }

    /// The bytes from an address on. Overlays share addresses, so `home` is tried first.
    #[inline]
    pub(super) fn bytes(&self, home: Span<'a>, address: u64) -> &'a [u8] {
        home.from(address).or_else(|| self.spans.iter().find_map(|span| span.from(address))).unwrap_or_default()
    }

    pub(super) fn instruction(&self, home: Span<'a>, address: u64) -> Option<Instruction> {
        decode(self.decoder, self.bytes(home, address))
    }

    /// The address that an instruction at `address` names relative to its own.
    pub(super) fn target(&self, instruction: &Instruction, address: u64) -> Option<u64> {
        instruction.target(address).map(|target| target & self.decoder.arch.last_address())
    }

    pub(super) fn veneer_at(&self, address: u64) -> Option<u64> {
        self.veneers.get(&address).copied()
    }

    /// The jump or call that starts with this instruction. RISC-V's far ones take two.
    pub(super) fn hop(&self, home: Span<'a>, first: &Instruction, address: u64) -> Option<Hop> {
        let next = address.wrapping_add(first.length.into());
        let hop = |base: u64, offset: i16, link, next, writes| {
            let to = base.wrapping_add_signed(offset.into()) & self.decoder.arch.last_address();
            Hop { to, link, next, writes }
        };
        match (first.operation, self.decoder.arch.machine) {
            (Operation::Jump { base, offset, link, .. }, _) => {
                Some(hop(base.constant(address)?, offset, link, next, first.writes))
            }
            (Operation::Compute { operator: Operator::Move, to: Some(to), right, .. }, Machine::RiscV) => {
                let (upper, second) = (right.constant(address)?, self.instruction(home, next)?);
                let Operation::Jump { base, offset, link, .. } = second.operation else { return None };
                let next = next.wrapping_add(second.length.into());
                (base == Operand::Reg(to)).then(|| hop(upper, offset, link, next, first.writes | second.writes))
            }
            _ => None,
        }
    }

    /// Whether every path from an address overwrites these registers before it reads them.
    pub(super) fn ignores(&self, home: Span<'a>, address: u64, registers: u32) -> bool {
        let arch = self.decoder.arch;
        let (link, temporaries) = (arch.registers().link, temporaries(arch));
        let (mut open, mut seen) = (vec![(address, registers, 0u8)], HashSet::default());
        while let Some(state @ (address, mut registers, governed)) = open.pop() {
            if registers == 0 || !seen.insert(state) {
                continue;
            }
            if let Some(destination) = self.veneer_at(address) {
                open.push((destination, registers, 0));
                continue;
            }
            let Some(instruction) = self.instruction(home, address) else { return false };
            if instruction.reads & registers != 0 || seen.len() > LONGEST_SEARCH {
                return false;
            }
            let next = address.wrapping_add(instruction.length.into());
            if governed != 0 {
                open.push((next, registers, governed - 1));
            }
            registers &= !instruction.writes;
            if let Some(hop) = self.hop(home, &instruction, address) {
                registers &= !hop.writes & if hop.link == Some(link) { !temporaries } else { !0 };
                open.push((hop.to, registers, 0));
                continue;
            }
            match instruction.flow {
                Flow::Next | Flow::Nop => open.push((next, registers, governed.saturating_sub(1))),
                Flow::Predicate(count) => open.push((next, registers, count)),
                Flow::Branch => {
                    open.push((next, registers, 0));
                    open.extend(self.target(&instruction, address).map(|target| (target, registers, 0)));
                }
                Flow::Return | Flow::IndirectCall if registers & !(temporaries | mask(Some(link))) == 0 => {}
                Flow::Stop if instruction.operation == Operation::System(System::Trap) => {}
                _ if registers == 0 => {}
                _ => return false,
            }
        }
        true
    }

    /// False only if every path through the function at an address is shown to loop, to trap, or to call another such.
    pub(super) fn may_return(&self, home: Span<'a>, function: u64) -> bool {
        self.may_return_within(home, function, DEEPEST_SEARCH, &mut HashMap::default())
    }

    fn may_return_within(&self, home: Span<'a>, function: u64, depth: u8, known: &mut HashMap<u64, bool>) -> bool {
        if depth == 0 || known.contains_key(&function) {
            return known.get(&function).copied().unwrap_or(true);
        }
        // A recursive call is taken to return.
        known.insert(function, true);
        let (mut open, mut seen) = (vec![(function, 0u8)], HashSet::default());
        while let Some((address, governed)) = open.pop() {
            let address = self.veneer_at(address).unwrap_or(address);
            if !seen.insert((address, governed)) {
                continue;
            }
            let Some(instruction) = self.instruction(home, address).filter(|_| seen.len() <= LONGEST_SEARCH) else {
                return true;
            };
            let next = address.wrapping_add(instruction.length.into());
            if governed != 0 {
                open.push((next, governed - 1));
            }
            match (self.hop(home, &instruction, address), instruction.flow) {
                (Some(Hop { to, link: None, .. }), _) => open.push((to, 0)),
                (Some(Hop { to, next, .. }), _) => {
                    open.extend(self.may_return_within(home, to, depth - 1, known).then_some((next, 0)));
                }
                (None, Flow::Next | Flow::Nop | Flow::IndirectCall) => open.push((next, governed.saturating_sub(1))),
                (None, Flow::Predicate(count)) => open.push((next, count)),
                (None, Flow::Branch) => {
                    open.extend(
                        [Some(next), self.target(&instruction, address)].into_iter().flatten().map(|to| (to, 0)),
                    );
                }
                _ if instruction.operation == Operation::System(System::Trap) => {}
                _ => return true,
            }
        }
        known.insert(function, false);
        false
    }

    /// Whether the function at an address starts by computing with its return address, as one does that finds a table
    /// after its call.
    pub(super) fn reads_after_call(&self, home: Span<'a>, mut address: u64) -> bool {
        let link = mask(Some(self.decoder.arch.registers().link));
        address = self.veneer_at(address).unwrap_or(address);
        while let Some(instruction) = self.instruction(home, address).filter(|found| found.flow == Flow::Next) {
            if instruction.reads & link != 0 && !matches!(instruction.operation, Operation::Store(..)) {
                return true;
            }
            address += u64::from(instruction.length);
        }
        false
    }
}

/// The decoder is large and always inlined, so the check keeps one copy of it.
#[inline(never)]
pub(super) fn decode(decoder: Decoder, bytes: &[u8]) -> Option<Instruction> {
    decoder.decode(bytes)
}
