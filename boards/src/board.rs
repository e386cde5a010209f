//! The resolved board.

use crate::format::BoardFile;
use crate::memory::{self, Area, BoardRegion};
use crate::*;
use std::ops::Range;

/// A board with everything inherited merged in. Every region it names exists and is of a suitable kind.
#[derive(Clone, Debug)]
pub struct Board {
    /// The texts that origins refer to: the board itself, then what it extends.
    pub sources: Vec<Source>,
    /// One line for listings.
    pub description: Option<Located<String>>,
    /// The Rust target triple.
    pub target: Option<Located<String>>,
    /// The chip's name for flashing tools.
    pub chip: Option<Located<String>>,
    /// Names of image checks to switch off. The linker, which has the checks, validates them.
    pub allow: List<String>,
    /// Whether to spend link time to save flash.
    pub optimize_size: Option<Located<bool>>,
    /// What is known of the processor.
    pub core: Core,
    /// The regions in order of address.
    pub regions: Vec<BoardRegion>,
    /// Ranges that the link leaves alone.
    pub reserved: Vec<Area>,
    /// The partitions.
    pub partitions: Vec<Area>,
    /// The security of the partitions that state one.
    pub security: Named<Located<Security>>,
    /// Where content goes that no rule takes. No list is empty.
    pub place: Place,
    /// The rules in order of precedence. Each has a selector and exactly one of `region`, `address` and `position`.
    pub rules: Named<Rule>,
    /// The stack. Its `region` is always set.
    pub stack: Stack,
    /// The heap. Its `region` is always set.
    pub heap: Heap,
    /// The vector table.
    pub vectors: Vectors,
    /// The flash image.
    pub image: ImageSettings,
    /// The symbols to define, each after those of the board that it reads.
    pub symbols: Named<Located<Expression>>,
    /// What partitions of embassy-boot's usual names offer to a program that lacks its symbols: their values, or the
    /// rule that the partitions break. With an `[embassy-boot]` table, they are among [`Self::symbols`] instead.
    pub embassy_boot: Option<Result<Named<Located<u64>>, Mistake>>,
    /// How the image is prepared for MCUboot. [`Self::slot`] says whether that applies to its partition.
    pub mcuboot: Option<Mcuboot>,
    /// The stamps in the order to compute them: lengths, then inherited checksums, then the board's own.
    pub stamps: Named<Stamp>,
    /// The bytes at the end of a region that boot code overwrites, by the region's name.
    pub boot_scratch: Named<Located<Bytes>>,
    /// Functions, each with the handlers that it stands in for.
    pub default_handlers: Named<List<String>>,
    /// Limits that fail the build.
    pub budget: Budget,
    /// What the user declares about the depth of the stack.
    pub stack_depth: StackDepth,
    /// The emulator that runs the image.
    pub qemu: Option<Qemu>,
}

impl Board {
    pub(crate) fn resolve(mut file: BoardFile, sources: &[Source]) -> Result<Self, Mistake> {
        let mut regions = memory::regions(&file.memory, sources)?;
        trustzone::choose_alias(&mut file, &mut regions)?;
        let tables: Vec<_> = file.reserved.iter().chain(file.partition.iter()).collect();
        let mut reserved = memory::areas(&tables, &regions)?;
        let partitions = reserved.split_off(file.reserved.len());
        let BoardFile { mut place, mut stack, mut heap, stamp: mut stamps, .. } = file;

        let main = |name: &str, kind| {
            let named = regions.iter().find(|region| region.area.name.eq_ignore_ascii_case(name));
            named.or(regions.iter().find(|region| *region.kind == kind)).map(|region| region.area.name.clone())
        };
        let ram = main("RAM", Kind::Ram).ok_or_else(|| {
            Mistake::new(file.extends.map_or(Origin::default(), |base| base.origin), "the board has no RAM")
                .help("add [memory.RAM] with `kind`, `origin` and `length`, or name a chip with `extends`")
        })?;
        let chosen = partitions.iter().find(|area| Some(&area.name) == file.image.partition.as_ref());
        let flash = match chosen {
            Some(partition) => memory::holder(&regions, &partition.origin)?.area.name.clone(),
            None => main("FLASH", Kind::Flash).unwrap_or(ram.clone()),
        };
        for (list, default) in [(&mut place.code, &flash), (&mut place.data, &ram), (&mut place.bss, &ram)] {
            if list.is_empty() {
                list.0.push(default.clone());
            }
        }
        if place.rodata.is_empty() {
            place.rodata = place.code.clone();
        }
        stack.region.get_or_insert(ram.clone());
        heap.region.get_or_insert(ram);
        stamps.0.sort_by_key(|(name, stamp)| (*stamp.kind != StampKind::Length, std::cmp::Reverse(name.origin.file)));

        let mut board = Self {
            sources: Vec::new(),
            description: file.description,
            target: file.target,
            chip: file.chip,
            allow: file.allow,
            optimize_size: file.optimize_size,
            core: file.core,
            regions,
            reserved,
            partitions,
            security: Named(
                file.partition.0.into_iter().filter_map(|(name, own)| Some((name, own.security?))).collect(),
            ),
            place,
            rules: file.rule,
            stack,
            heap,
            vectors: file.vectors,
            image: file.image,
            symbols: file.symbols,
            embassy_boot: None,
            mcuboot: file.mcuboot,
            stamps,
            boot_scratch: file.boot_scratch,
            default_handlers: file.default_handlers,
            budget: file.budget,
            stack_depth: file.stack_depth,
            qemu: file.qemu,
        };
        catalogue::boot_code::yield_to_user(&mut board, sources);
        board.demote_second_stage(sources);
        embassy_boot::resolve(&mut board, file.embassy_boot, sources)?;
        symbols::resolve(&mut board)?;
        trustzone::move_stamps(&mut board);
        Ok(board)
    }

    /// Lets an RP2040 image that lies behind a bootloader begin with its vector table. The boot ROM reads a second
    /// stage only from the start of flash, so the catalogue's rule then puts it at the image's end, as plain data.
    pub fn demote_second_stage(&mut self, sources: &[Source]) {
        let is_built_in = |name: &Located<String>| sources[name.origin.file].path.is_none();
        let is_checksum = |own: &(_, Stamp)| *own.1.kind == StampKind::Rp2040Boot2 && is_built_in(&own.0);
        let Some(checksum) = self.stamps.iter().position(is_checksum) else { return };
        let flash = self.regions.iter().find(|region| *region.kind == Kind::Flash);
        let starts_flash = |own: &BoardRegion| self.free_ranges(own).iter().any(|free| free.start == *own.area.origin);
        if flash.is_none_or(starts_flash) {
            return;
        }
        self.stamps.0.remove(checksum);
        for (name, rule) in &mut self.rules.0 {
            let is_first =
                |own: &&Located<Position>| ***own == Position::Start && sources[own.origin.file].path.is_none();
            if rule.position.as_ref().filter(is_first).is_some() {
                *rule =
                    Rule { section: rule.section.clone(), position: Some(name.with(Position::End)), ..Rule::default() };
            }
        }
    }

    /// The region of this name.
    pub fn region(&self, name: &str) -> Option<&BoardRegion> {
        self.regions.iter().find(|region| *region.area.name == name)
    }

    /// Where the chip starts: at FLASH, or else at the lowest flash, or in a board without flash where its code goes.
    pub fn boot_address(&self) -> u64 {
        let named = self.regions.iter().find(|region| region.area.name.eq_ignore_ascii_case("FLASH"));
        let flash = named.or(self.regions.iter().find(|region| *region.kind == Kind::Flash));
        flash
            .or(self.region(&self.place.code[0]))
            .map_or(0, |region| region.alias_for(Security::Secure, *region.area.origin))
    }

    /// A name for a further rule, which is `wanted` unless a rule has that.
    pub fn unused_rule_name(&self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.rules.iter().any(|(taken, _)| **taken == name) {
            name.push('_');
        }
        name
    }

    /// The partition that the image is linked into.
    pub fn partition(&self) -> Option<&Area> {
        self.partitions.iter().find(|area| Some(&area.name) == self.image.partition.as_ref())
    }

    /// Links the image into another of the board's partitions, for a choice made outside the board file.
    pub fn with_partition(mut self, name: &str) -> Result<Self, Mistake> {
        let mut file = chain::merge(&self.sources)?;
        let origin = self.partitions.iter().find(|area| *area.name == name).map(|area| area.name.origin);
        file.image.partition = Some(Located { value: name.into(), origin: origin.unwrap_or_default() });
        let sources = std::mem::take(&mut self.sources);
        finish(Ok(file), sources)
    }

    /// The parts of a region that the image may use, in order: without reserved ranges and other partitions, and in
    /// the region of the image's own partition, only that. A partition of RAM with the image's security is not another's,
    /// and a non-secure image has nothing outside partitions.
    pub fn free_ranges(&self, region: &BoardRegion) -> Vec<Range<u64>> {
        let own = self.partition().filter(|partition| partition.overlaps(&region.area));
        let is_usable = |partition: &&Area| match own {
            Some(own) => *partition == own,
            None => partition.overlaps(&region.area) && self.is_own_ram(partition, region),
        };
        let (usable, others): (Vec<_>, Vec<_>) = self.partitions.iter().partition(is_usable);
        let mut bounds = if own.is_some() || self.is_non_secure() { usable } else { vec![&region.area] };
        bounds.sort_by_key(|area| *area.origin);
        let mut taken: Vec<_> = self.reserved.iter().chain(others).map(Area::range).collect();
        taken.sort_by_key(|range| range.start);
        let mut free = Vec::new();
        for Range { mut start, end } in bounds.into_iter().map(Area::range) {
            for range in taken.iter().chain([&(end..end)]) {
                free.push(start..range.start.min(end));
                start = start.max(range.end);
            }
        }
        free.retain(|range| !range.is_empty());
        free
    }
}
