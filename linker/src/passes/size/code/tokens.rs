//! Turns the instructions that may move into tokens, which are equal for equal code.

use firmld_isa::instruction::Flow;
use firmld_isa::rewriting::{LinkUse, Mobility};
use foldhash::{HashMap, HashMapExt};
use object::elf;

use super::listing::{Line, Listing};
use crate::base::ids::{ObjectId, SymbolId};
use crate::model::input::RawSymbol;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

/// What part a token can play in a sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It can be anywhere in an outlined sequence, and anywhere but last in a tail.
    Anywhere,
    /// It uses the frame or the link register, so it can only be in a tail, and not last.
    InTail,
    /// It calls, so it ends an outlined sequence, where it becomes a tail call.
    Calls,
    /// It leaves the function, so it ends a tail.
    Leaves,
}

impl Role {
    /// Whether control passes straight to the next instruction.
    pub(super) fn goes_on(self) -> bool {
        matches!(self, Self::Anywhere | Self::InTail)
    }
}

/// An instruction, or an `IT` with those that it governs.
#[derive(Clone, Copy)]
pub(super) struct Token {
    /// Equal for equal code.
    pub(super) code: u32,
    pub(super) listing: u32,
    pub(super) first_line: u32,
    pub(super) start: u32,
    pub(super) end: u32,
    /// Its size once relaxed.
    pub(super) size: u8,
    pub(super) role: Role,
    /// Whether a sequence that has reached the token before can go on to this one.
    pub(super) continues: bool,
    pub(super) may_call: bool,
}

/// What must be equal in the references of equal instructions.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Destination {
    target: Target,
    addend: i64,
    /// Builds that link twice pass `--no-relax` to get the same addresses. Two symbols may share a place in only one
    /// of the links, so references are then equal only if they name the same symbol.
    name: Option<Name>,
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Global(SymbolId),
    Local(ObjectId, u32),
}

impl Destination {
    pub(super) fn of(program: &Program, listing: &Listing, reference: &Reference) -> Self {
        let name = program.options.no_relax.then(|| {
            let object = program.sections[listing.section].object;
            program.objects[object].global(reference.symbol).map_or(Name::Local(object, reference.symbol), Name::Global)
        });
        Self { target: reference.target, addend: reference.addend, name }
    }
}

/// The tokens of all listings, in order. An instruction that has to stay has none.
pub(super) fn tokenise(program: &Program, listings: &[Listing]) -> Vec<Token> {
    let lines: usize = listings.iter().map(|listing| listing.lines.len()).sum();
    // Codes count from 1.
    let (mut narrow, mut count) = (vec![0; 1 << 16], 0);
    let mut plain: HashMap<&[u8], u32> = HashMap::with_capacity(lines / 8);
    let mut referring: HashMap<(&[u8], u32, Destination), u32> = HashMap::with_capacity(lines / 32);
    let mut tokens = Vec::with_capacity(lines);
    for (index, listing) in listings.iter().enumerate().filter(|(_, listing)| !listing.may_be_copied) {
        let (mut first_line, mut previous_end) = (0, None);
        let destination = |reference: &Reference| Destination::of(program, listing, reference);
        for group in listing.lines.chunk_by(|_, next| next.is_conditional) {
            let (head, end) = (&group[0], group[group.len() - 1].end());
            first_line += group.len() as u32;
            let Some(role) = role_of(program, listing, group) else { continue };
            let bytes = &listing.bytes[head.offset as usize..end as usize];
            let code = match listing.reference_of(head) {
                None => match *bytes {
                    [low, high] => &mut narrow[usize::from(u16::from_le_bytes([low, high]))],
                    _ => plain.entry(bytes).or_default(),
                },
                // Calls to one function are the same call, whatever their form and the distance they hold.
                Some(call) if role == Role::Calls => referring.entry((&[], 0, destination(call))).or_default(),
                Some(other) => referring.entry((bytes, other.kind.0, destination(other))).or_default(),
            };
            if *code == 0 {
                count += 1;
                *code = count;
            }
            let size = if head.reference.is_some() { bytes.len().min(4) } else { bytes.len() } as u8;
            let continues = previous_end.replace(end) == Some(head.offset) && !head.is_label;
            let first_line = first_line - group.len() as u32;
            tokens.push(Token {
                code: *code,
                listing: index as u32,
                first_line,
                start: head.offset,
                end,
                size,
                role,
                continues,
                may_call: head.may_call,
            });
        }
    }
    tokens
}

/// The part that an instruction, or an `IT` block, can play; none if it has to stay.
fn role_of(program: &Program, listing: &Listing, group: &[Line]) -> Option<Role> {
    let (head, reference) = (&group[0], listing.reference_of(&group[0]));
    // Something may look the program counter up in the table that holds this address.
    if head.is_address_taken {
        return None;
    }
    let is_plain = |line: &Line| line.instruction.flow == Flow::Next && line.reference.is_none() && !line.is_label;
    let mobility = group.iter().map(|line| line.instruction.mobility).max().filter(|&most| most != Mobility::Fixed)?;
    let names_link = group.iter().any(|line| line.instruction.link != LinkUse::Ignored);
    let inner = if mobility == Mobility::Free && !names_link { Role::Anywhere } else { Role::InTail };
    // A transfer to a missing function falls through, and a short one may not reach from elsewhere.
    let may_be_missing = |to: &Reference| {
        let is_weak = |symbol: RawSymbol| symbol.binding() == elf::STB_WEAK;
        let is_optional = || program.object_of(listing.section).symbol(to.symbol).is_some_and(is_weak);
        to.target.is_missing() || (program.options.no_relax && is_optional())
    };
    let is_far_transfer = || {
        reference
            .is_some_and(|to| !may_be_missing(to) && listing.own_target(to).is_none() && head.instruction.length >= 4)
    };
    match head.instruction.flow {
        Flow::Next
            if reference.is_none_or(|reference| {
                program.arch.can_move(reference.kind, reference.is_relaxable) && listing.own_target(reference).is_none()
            }) =>
        {
            Some(inner)
        }
        Flow::Predicate(_) if group[1..].iter().all(is_plain) => Some(inner),
        Flow::Call if is_far_transfer() => Some(Role::Calls),
        Flow::Jump if is_far_transfer() => Some(Role::Leaves),
        Flow::Return => Some(Role::Leaves),
        _ => None,
    }
}
