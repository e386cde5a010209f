//! A relocation that is about to be applied, and the questions that applying it may ask of the link.

use object::elf::RelocationType;

use crate::{Arch, Fault, Machine, Tags, arm};

/// A relocation with its final addresses.
pub struct Site<L> {
    /// The architecture.
    pub arch: Arch,
    /// Its type.
    pub kind: RelocationType,
    /// What relaxation made of its instruction.
    pub form: Form,
    /// Its own address: the ABIs' P.
    pub place: u64,
    /// The address of its target plus the addend: S + A.
    pub address: u64,
    /// The addend alone.
    pub addend: i64,
    /// What sort of target it has.
    pub target_kind: TargetKind,
    /// The rest of the link.
    pub link: L,
}

/// What a relocation refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TargetKind {
    /// A place in a section.
    InSection,
    /// An absolute symbol, or one that a script assigns.
    Fixed,
    /// Nothing, as a weak reference may.
    Absent,
    /// A symbol that should be defined, and that the link was told to do without.
    Undefined,
}

/// The form in which a reference's instruction is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// As the object has it.
    #[default]
    Full,
    /// A call as `jal`.
    Jump,
    /// A call as `c.j` or `c.jal`, or `lui` as `c.lui`.
    Compressed,
    /// The upper half is dropped, and the lower one counts from `gp`, or from `tp` for thread data.
    FromPointer,
    /// The upper half is dropped, and the lower one counts from zero.
    FromZero,
}

/// The template of each thread's variables.
#[derive(Clone, Copy)]
pub struct ThreadBlock {
    /// Its address.
    pub start: u64,
    /// Its alignment.
    pub align: u64,
    /// Where the thread pointer would be if the template were a thread's block.
    pub pointer: u64,
}

/// The choices that the ABIs leave open, and in which GNU ld and lld differ.
pub struct Habits {
    /// A call to a weak symbol that nothing defines becomes a no-op on Arm, and a call to address 0 on RISC-V.
    pub replaces_missing_calls: bool,
    /// The distance to such a symbol is the addend alone.
    pub missing_targets_lie_at_the_place: bool,
    /// The Thumb bit is set in a result, rather than added as a part of the address.
    pub thumb_bit_is_a_property: bool,
    /// An `auipc` that does not reach a section near address 0 becomes `lui`.
    pub reaches_low_sections_from_zero: bool,
}

/// What only some relocations need to know.
pub trait Surroundings: Sized {
    /// Whose choices to follow.
    fn habits(&self) -> Habits;
    /// The build attributes of the relocation's object.
    fn attributes(&self) -> &Tags;
    /// The input's bytes from the place on.
    fn original(&self) -> &[u8];
    /// Whether the place has an address on the device.
    fn is_allocated(&self) -> bool;
    /// The symbol's value, if it is a function.
    fn function(&self) -> Option<u64>;
    /// The address of the veneer that a branch goes through.
    fn veneer(&self) -> Option<u64>;
    /// The ABIs' GOT_ORG.
    fn got_origin(&self) -> u64;
    /// The origin of the segment that holds the target: Arm's B(S).
    fn static_base(&self) -> u64;
    /// The value of `__global_pointer$`.
    fn global_pointer(&self) -> Option<u64>;
    /// The image's thread-local block.
    fn thread_block(&self) -> Result<ThreadBlock, Fault>;
    /// The relocation of the `auipc` that this one's symbol labels.
    fn upper_half(&self) -> Option<Site<Self>>;
    /// The first relocation at the same place.
    fn first_at_place(&self) -> Site<Self>;
}

impl<L: Surroundings> Site<L> {
    /// Changes the bytes that start at the place.
    #[inline]
    pub fn apply(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        match self.arch.machine {
            Machine::Arm => arm::apply(self, bytes),
            Machine::RiscV => self.apply_riscv(bytes),
        }
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.target_kind, TargetKind::Absent | TargetKind::Undefined)
    }
}
