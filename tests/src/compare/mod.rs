//! Compares two links of one program function by function, whatever their layouts.
//!
//! The images must have the same functions with the same sizes. Each instruction must be the same,
//! but for an operand that names the same thing in both. Relocations are gone by now, so an
//! absolute operand with equal bits passes as a constant.

mod addresses;
mod decode;

use crate::image::{Image, Symbol};
use addresses::{Addresses, by_name, locate, start};
use anyhow::{Result, bail, ensure};
use decode::{Decoder, Instruction, Operand};
use object::Architecture;
use std::collections::{BTreeMap, BTreeSet};

/// The result of a comparison.
pub struct Comparison {
    /// How many functions both images have.
    pub functions: usize,
    /// One line for each function that differs.
    pub differences: Vec<String>,
}

/// Compares an image with the one it should match.
pub fn functions(ours: &Image, theirs: &Image) -> Result<Comparison> {
    let comparer = Comparer::new(ours, theirs)?;
    let (our_names, their_names) = (by_name(ours), by_name(theirs));
    let names: BTreeSet<_> = our_names.keys().chain(their_names.keys()).collect();
    let mut comparison = Comparison { functions: 0, differences: Vec::new() };
    for name in names {
        let [a, b] = [&our_names, &their_names].map(|names| {
            let symbols = names.get(name).into_iter().flatten();
            symbols.filter(|symbol| symbol.is_function && symbol.size > 0).collect::<Vec<_>>()
        });
        if a.len() != b.len() {
            comparison.differences.push(format!("{name}: defined {} times, not {}", a.len(), b.len()));
            continue;
        }
        comparison.functions += a.len();
        let errors = a.iter().zip(b).filter_map(|(a, b)| comparer.function(a, b).err());
        comparison.differences.extend(errors.map(|error| format!("{name}: {error}")));
    }
    ensure!(comparison.functions > 0, "the images have no function in common");
    Ok(comparison)
}

struct Comparer<'a> {
    ours: &'a Image,
    theirs: &'a Image,
    addresses: Addresses<'a>,
    code: Decoder,
    address_mask: u64,
    /// Their mapping symbols: whether data or code starts at an address.
    is_data_from: BTreeMap<u64, bool>,
}

/// Our instruction and theirs at one offset.
struct Pair {
    offset: usize,
    ours: Instruction,
    theirs: Instruction,
}

impl<'a> Comparer<'a> {
    fn new(ours: &'a Image, theirs: &'a Image) -> Result<Self> {
        let (code, address_mask): (Decoder, _) = match theirs.architecture {
            Architecture::Arm => (decode::thumb, u32::MAX.into()),
            Architecture::Riscv32 => (decode::riscv32, u32::MAX.into()),
            Architecture::Riscv64 => (decode::riscv64, u64::MAX),
            other => bail!("cannot decode {other:?}"),
        };
        let mut is_data_from = BTreeMap::new();
        for symbol in theirs.symbols.iter().filter(|symbol| symbol.name.starts_with('$')) {
            // Sections that are not loaded have their own symbols at any address, all for data.
            *is_data_from.entry(symbol.value).or_insert(true) &= symbol.name.starts_with("$d");
        }
        Ok(Self { ours, theirs, addresses: Addresses::new(ours, theirs), code, address_mask, is_data_from })
    }

    fn function(&self, ours: &Symbol, theirs: &Symbol) -> Result<()> {
        ensure!(ours.size == theirs.size, "{} bytes, not {}", ours.size, theirs.size);
        let pairs = self.decode(ours, theirs)?;
        match pairs.iter().find(|pair| !self.agrees(pair, &pairs)) {
            Some(Pair { offset, ours: a, theirs: b }) => bail!(
                "at +{offset:#x}, {:08x} (address {:#x}) does not mean {:08x} (address {:#x})",
                a.bits,
                start(ours) + *offset as u64,
                b.bits,
                start(theirs) + *offset as u64,
            ),
            None => Ok(()),
        }
    }

    fn decode(&self, ours: &Symbol, theirs: &Symbol) -> Result<Vec<Pair>> {
        let body = |image, symbol| locate(image, start(symbol))?.1.get(..symbol.size as usize);
        let (a, b) = match (body(self.ours, ours), body(self.theirs, theirs)) {
            (Some(a), Some(b)) => (a, b),
            // A function in ROM has only an address.
            (None, None) if ours.value == theirs.value => return Ok(Vec::new()),
            _ => bail!("its code is not in the image"),
        };
        let (mut pairs, mut offset) = (Vec::new(), 0);
        while offset < b.len() {
            let address = start(theirs) + offset as u64;
            let mapping = self.is_data_from.range(start(theirs)..=address).next_back();
            let decode = if mapping.is_some_and(|(_, is_data)| *is_data) { decode::data } else { self.code };
            let pair = Pair {
                offset,
                ours: decode(&a[offset..], start(ours) + offset as u64),
                theirs: decode(&b[offset..], address),
            };
            offset += pair.theirs.length;
            pairs.push(pair);
        }
        Ok(pairs)
    }

    fn agrees(&self, pair: &Pair, function: &[Pair]) -> bool {
        let is_equal = pair.ours.bits == pair.theirs.bits;
        pair.ours.shape == pair.theirs.shape
            && match (pair.ours.operand, pair.theirs.operand) {
                (Operand::Target(a), Operand::Target(b)) => self.same_place(a, b),
                (Operand::Word(a), Operand::Word(b)) => is_equal || self.same_place(a, b),
                // Branches can part the halves of an address, so any other half in the function will do.
                (Operand::High { is_relative, .. }, _) => {
                    (is_equal && !is_relative) || function.iter().any(|low| self.halves_agree(pair, low))
                }
                (Operand::Low { .. }, _) => {
                    let is_relative = |high: &Pair| {
                        high.offset + 4 == pair.offset
                            && matches!(high.theirs.operand, Operand::High { is_relative: true, .. })
                    };
                    (is_equal && !function.iter().any(is_relative))
                        || function.iter().any(|high| self.halves_agree(high, pair))
                }
                _ => is_equal,
            }
    }

    fn halves_agree(&self, high: &Pair, low: &Pair) -> bool {
        let join = |high: Instruction, low: Instruction| match (high.operand, low.operand) {
            (Operand::High { register, value: upper, .. }, Operand::Low { register: used, value })
                if register == used =>
            {
                Some(upper.wrapping_add(value))
            }
            _ => None,
        };
        let addresses = join(high.ours, low.ours).zip(join(high.theirs, low.theirs));
        addresses.is_some_and(|(ours, theirs)| self.same_place(ours, theirs))
    }

    fn same_place(&self, ours: u64, theirs: u64) -> bool {
        self.addresses.agree(ours & self.address_mask, theirs & self.address_mask)
    }
}
