//! Every Thumb branch reaches its target or a veneer that leads there, and veneers are only ever added.

use fastrand::Rng;
use object::Architecture;
use object::elf::{self, RelocationType};

use super::{assert_disjoint, before_converging, converged};
use crate::layout::veneers::add_veneers;
use crate::passes::tests::inputs::{DIALECTS, TestLink, TestSection, id_of};

const SEEDS: u64 = 100;
const MIB: i64 = 1 << 20;

/// `bl`, `b.w` and `beq.w`, each with its relocation type and how far it reaches either way. They encode the usual
/// addend of -4.
const BRANCHES: [([u8; 4], RelocationType, i64); 3] = [
    ([0xff, 0xf7, 0xfe, 0xff], elf::R_ARM_THM_PC22, 16 * MIB),
    ([0xff, 0xf7, 0xfe, 0xbf], elf::R_ARM_THM_JUMP24, 16 * MIB),
    ([0x3f, 0xf4, 0xfe, 0xaf], elf::R_ARM_THM_JUMP19, MIB),
];

/// Functions that branch to each other at random. The gaps between output sections are close to a branch's reach,
/// so that one veneer pushes other branches out of range. A few functions are so large that a conditional branch
/// does not reach the end of its own rule.
fn random_link(seed: u64) -> TestLink {
    let mut rng = Rng::with_seed(seed);
    let (count, mut sections) = (rng.usize(2..20), Vec::new());
    let mut script = "SECTIONS { . = 0x1000; .out0 : { *(".to_owned();
    for index in 0..count {
        let mut section = TestSection::new(&format!(".text.f{index}"), 2 * rng.usize(..4), 2 << rng.u32(..3));
        for _ in 0..rng.usize(1..6) {
            let (bytes, kind, _) = rng.choice(BRANCHES).unwrap();
            section.push_relocated(&bytes, kind, &format!("f{}", rng.usize(..count)), 0);
        }
        if seed.is_multiple_of(5) && rng.usize(..3) == 0 {
            section.bytes.resize(600_000, 0);
        }
        if index != 0 && rng.usize(..4) == 0 {
            let gap = rng.choice([MIB, 16 * MIB]).unwrap() - 2 * rng.i64(0..100);
            script += &format!(") }} . += {gap}; .out{index} : {{ *(");
        }
        script += &format!("{} ", section.name);
        sections.push(section);
    }
    TestLink::new(Architecture::Arm, DIALECTS[seed as usize % 2], sections, &(script + ") } }"))
}

#[test]
fn every_branch_reaches_its_target_or_a_veneer_for_that_target() {
    let (mut direct, mut indirect) = (0, 0);
    for seed in 0..SEEDS {
        let link = random_link(seed);
        let result = converged(&link, |layout| {
            let (veneers, mut taken) = (&layout.veneers.all, Vec::new());
            for section in &link.objects[0] {
                let id = id_of(layout.program, section);
                let start = layout.addresses.sections[id];
                taken.push(start..start + section.bytes.len() as u64);
                for ((offset, kind, symbol, _), index) in section.relocations.iter().zip(layout.contents.indices_of(id))
                {
                    let context = format!("seed {seed}: the branch at {}+{offset}", section.name);
                    let target = layout.symbol_named(symbol).unwrap();
                    let through = layout.veneers.address_for(&layout, index);
                    let distance = through.unwrap_or(target & !1) as i64 - (start as i64 + *offset as i64 + 4);
                    let (.., reach) = BRANCHES.into_iter().find(|branch| branch.1 == *kind).unwrap();
                    assert!((-reach..reach).contains(&distance), "{context} must go {distance} bytes");
                    let Some(address) = through else {
                        direct += 1;
                        continue;
                    };
                    indirect += 1;
                    let veneer = veneers.iter().find(|veneer| veneer.address(&layout) == address).unwrap();
                    assert_eq!(layout.output_of[veneer.anchor], layout.output_of[id], "{context} leaves its section");
                    let (mut written, mut expected) = ([0; 32], [0; 32]);
                    veneer.write(&layout, &mut written);
                    veneer.style.write(&mut expected, address, target);
                    assert_eq!(written, expected, "{context} has a veneer to somewhere else");
                }
            }
            for veneer in veneers {
                let address = veneer.address(&layout);
                assert_eq!(address % u64::from(veneer.style.align()), 0, "seed {seed}: a veneer is misaligned");
                taken.push(address..address + u64::from(veneer.style.size()));
            }
            assert_disjoint(taken, &format!("seed {seed}"));
        });
        assert_eq!(result, Ok(()), "seed {seed}");
    }
    assert!(direct > 500 && indirect > 500, "the links are one-sided: {direct} direct, {indirect} through veneers");
}

#[test]
fn veneers_are_only_added_and_keep_their_places() {
    let mut most_rounds = 0;
    for seed in 0..SEEDS {
        let rounds = before_converging(&random_link(seed), |mut layout| {
            let (mut earlier, mut rounds) = (Vec::new(), 0);
            loop {
                layout.settle()?;
                let has_added = add_veneers(&mut layout);
                let now: Vec<_> = layout.veneers.all.iter().map(|own| (own.anchor, own.offset, own.caller)).collect();
                assert!(now.starts_with(&earlier), "seed {seed}: a veneer was moved or removed");
                assert_eq!(has_added, now.len() > earlier.len(), "seed {seed}");
                assert!(now.len() <= 2 * layout.contents.references.len(), "seed {seed}: the veneers never end");
                if !has_added {
                    return Ok(rounds);
                }
                (earlier, rounds) = (now, rounds + 1);
            }
        });
        most_rounds = most_rounds.max(rounds.unwrap());
    }
    assert!(most_rounds >= 2, "no veneer pushed another branch out of range");
}

#[test]
fn a_branch_gets_a_veneer_only_beyond_its_reach() {
    const CALLER: i64 = 32 * MIB;
    for (bytes, kind, reach) in BRANCHES {
        for (distance, expected) in [(reach - 2, 0), (reach, 1), (-reach, 0), (-reach - 2, 1)] {
            let mut caller = TestSection::new(".text.caller", 0, 2);
            caller.push_relocated(&bytes, kind, "callee", 0);
            caller.bytes.extend([0; 4]);
            let sections = vec![caller, TestSection::new(".text.callee", 2, 2)];
            let callee = CALLER + 4 + distance;
            let script =
                format!("SECTIONS {{ .a {CALLER} : {{ *(.text.caller) }} .b {callee} : {{ *(.text.callee) }} }}");
            let link = TestLink::new(Architecture::Arm, DIALECTS[0], sections, &script);
            assert_eq!(converged(&link, |layout| layout.veneers.all.len()), Ok(expected), "{kind:?} by {distance}");
        }
    }
}
