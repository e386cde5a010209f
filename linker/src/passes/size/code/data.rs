//! Accounts for every byte of data among Arm code.
//!
//! Data may hold distances within its section, for which the assembler leaves no relocation. So code can move only if
//! each byte is known to be one of these:
//!
//! - a literal, which a load reads as a whole, without its address going anywhere else;
//! - a relocated address in a table that is indexed and jumped through at once;
//! - an entry of a `TBB` or `TBH` table, which is corrected;
//! - padding.

use std::ops::Range;

use firmld_isa::Arch;
use firmld_isa::instruction::Operand::{Imm, Reg, Shifted};
use firmld_isa::instruction::{Address, Condition, Data, Flow, Instruction, Mode, Operation, Operator};

use super::listing::Listing;

/// The condition `HI`, under which a range check leaves.
const HIGHER: Condition = Condition(8);
/// The halfwords that assemblers pad with: zeros, `nop`, `mov r8, r8`, and the halves of `nop.w`.
const PADDING: [u16; 5] = [0, 0xbf00, 0x46c0, 0xf3af, 0x8000];
/// Padding is shorter than the alignment of the widest literal.
const WIDEST_LITERAL: usize = 8;

/// What the data of a section is.
#[derive(Default)]
pub(super) struct Account {
    /// The starts of the runs of data that must stay aligned to a word.
    pub(super) pools: Vec<u32>,
    /// The branch tables, each with the size of an entry.
    pub(super) branch_tables: Vec<(Range<u32>, u8)>,
    /// The tables of addresses.
    pub(super) address_tables: Vec<Range<u32>>,
}

/// Gives nothing if a byte is left over, or if an instruction reads what is not data.
pub(super) fn account(arch: Arch, listing: &Listing, data: &[Range<u32>]) -> Option<Account> {
    let reader = Reader { arch, listing };
    let mut account = Account::default();
    let mut is_known = vec![false; if data.is_empty() { 0 } else { listing.bytes.len() }];
    let indices = |range: &Range<u32>| range.start as usize..range.end as usize;
    for (index, line) in listing.lines.iter().enumerate() {
        if !line.instruction.is_relative || matches!(line.instruction.flow, Flow::Call | Flow::Jump | Flow::Branch) {
            continue;
        }
        let start = listing.reference_of(line)?.target.value as u32;
        let read = match reader.literal_size(index) {
            Some(size) => start..start + size,
            None => {
                account.address_tables.push(reader.address_table(index, start)?);
                account.address_tables.last()?.clone()
            }
        };
        let run = data.iter().find(|run| run.start <= read.start && read.end <= run.end)?;
        account.pools.push(run.start);
        is_known[indices(&read)].fill(true);
    }
    for (index, line) in listing.lines.iter().enumerate() {
        let Flow::Table(size) = line.instruction.flow else { continue };
        let run = data.iter().find(|run| run.start == line.end())?;
        let room = is_known[indices(run)].iter().take_while(|&&is_known| !is_known).count() as u32;
        // A compiler omits the check if it knows the index to be in range. Nothing but the branch can read the bytes
        // up to the first literal, so they are then all taken for entries.
        let entries = reader.guarded_entries(index).unwrap_or(room / u32::from(size));
        let table = run.start..run.start + entries.checked_mul(size.into()).filter(|&length| length <= room)?;
        listing.references.iter().all(|reference| !table.contains(&reference.offset)).then_some(())?;
        is_known[indices(&table)].fill(true);
        account.branch_tables.push((table, size));
    }
    for run in data {
        let mut start = run.start as usize;
        for part in is_known[indices(run)].chunk_by(|one, next| one == next) {
            (part[0] || is_padding(&listing.bytes[start..start + part.len()])).then_some(())?;
            start += part.len();
        }
    }
    account.pools.sort_unstable();
    account.pools.dedup();
    Some(account)
}

fn is_padding(bytes: &[u8]) -> bool {
    let (odd, halfwords) = bytes.as_rchunks::<2>();
    bytes.len() < WIDEST_LITERAL
        && odd.iter().all(|&byte| byte == 0)
        && halfwords.iter().all(|&half| PADDING.contains(&u16::from_le_bytes(half)))
}

/// Looks at the instructions around one that refers to data.
struct Reader<'l> {
    arch: Arch,
    listing: &'l Listing<'l>,
}

impl Reader<'_> {
    fn instruction(&self, index: usize) -> Option<Instruction> {
        self.listing.instruction(self.arch, index)
    }

    /// The instruction on a line that runs whenever the line before does, and at no other time.
    fn follower(&self, index: usize) -> Option<Instruction> {
        let [before, line] = self.listing.lines.get(index.checked_sub(1)?..=index)? else { return None };
        let follows = before.end() == line.offset && !line.is_label && !before.is_conditional && !line.is_conditional;
        self.instruction(index).filter(|_| follows)
    }

    /// How many bytes a load reads. It may also be an `ADR`, and then a load that overwrites the address.
    fn literal_size(&self, index: usize) -> Option<u32> {
        let data = match self.instruction(index)?.operation {
            Operation::Load(data, _) => data,
            Operation::Compute { to: Some(pointer), .. } => match self.follower(index + 1)?.operation {
                Operation::Load(data, Address { base, offset: Imm(0), step: 0 })
                    if base == Reg(pointer) && data.mask() >> pointer & 1 != 0 =>
                {
                    data
                }
                _ => return None,
            },
            _ => return None,
        };
        match data {
            Data::One(_, size, _) => Some(size.into()),
            Data::Pair(..) => Some(8),
            Data::List(list) => Some(4 * list.count_ones()),
            Data::Foreign(size) => size.map(u32::from),
        }
    }

    /// The table that an `ADR` points to, if the next instruction loads a word from it and that word is jumped to.
    fn address_table(&self, index: usize, start: u32) -> Option<Range<u32>> {
        let Operation::Compute { to: Some(pointer), .. } = self.instruction(index)?.operation else { return None };
        let load = self.follower(index + 1)?;
        let Operation::Load(Data::One(_, 4, _), Address { base, offset: Reg(_) | Shifted(..), step: 0 }) =
            load.operation
        else {
            return None;
        };
        let is_jump_to_it = |next: Instruction| next.flow == Flow::IndirectJump && next.reads == load.writes;
        let jumps = load.flow == Flow::IndirectJump || self.follower(index + 2).is_some_and(is_jump_to_it);
        let references = &self.listing.references;
        let words = references[references.partition_point(|word| word.offset < start)..].iter();
        let entries = words.zip((start..).step_by(4)).take_while(|&(word, offset)| {
            let label = self.listing.own_target(word);
            word.offset == offset
                && word.kind == self.arch.address_relocation()
                && label.is_some_and(|label| self.listing.is_inner_code(label))
        });
        let table = start..start + 4 * entries.count() as u32;
        (base == Reg(pointer) && jumps && !table.is_empty()).then_some(table)
    }

    /// The number of entries that `cmp index, #last` and `bhi` let a table branch reach.
    fn guarded_entries(&self, index: usize) -> Option<u32> {
        let Operation::TableBranch { index: register, .. } = self.follower(index)?.operation else { return None };
        match (self.follower(index - 1)?.operation, self.instruction(index - 2)?.operation) {
            (
                Operation::Branch { condition: HIGHER, compared: None, .. },
                Operation::Compute { operator: Operator::Subtract, to: None, left, right, mode: Mode::Flags },
            ) if left == Reg(register) && right.reads() == 0 => u32::try_from(right.constant(0)?).ok()?.checked_add(1),
            _ => None,
        }
    }
}
