//! Damaged objects and archives give an image or an error, and never a crash.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::image::Image;

use crate::{compiled, link};

const LINKS: [&str; 4] = [
    "-T link.ld -u main input -Map=map",
    "-flavor gnu -T link.ld -u main input --gc-sections --eh-frame-hdr",
    "-r --whole-archive input",
    "-T link.ld --whole-archive input input --emit-relocs",
];

fn damaged(original: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..5) {
        let word = random.usize(..bytes.len() / 4) * 4;
        match random.choice([0, 1, 0x7fff_ffff, 0xffff_fff1, u32::MAX]).filter(|_| random.bool()) {
            Some(extreme) => bytes[word..][..4].copy_from_slice(&extreme.to_le_bytes()),
            None => bytes[word + random.usize(..4)] ^= 1 << random.u8(..8),
        }
    }
    if random.u8(..16) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
    bytes
}

fn survives_damage(arch: Arch) -> Result<()> {
    let files = [
        ("a.c", include_str!("../../../fuzz/fixtures/program.c")),
        ("link.ld", include_str!("../../../fuzz/fixtures/link.ld")),
    ];
    let folder = compiled(arch, "gcc -Os -g -funwind-tables", &files)?;
    folder.tool(arch.tool("ar").args(["rcsD", "a.a", "a.o"]))?;
    let originals = [folder.read("a.o")?, folder.read("a.a")?];
    let mut endings = [0; 2];
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed as u64);
        folder.write("input", damaged(&originals[seed % 2], random))?;
        let outcome = link(&folder, &format!("{} -o out", LINKS[seed / 2 % LINKS.len()]))?;
        let has_output = std::fs::remove_file(folder.join("out")).is_ok();
        let is_refusal = outcome.status.code() == Some(1) && outcome.stderr.contains("error[");
        ensure!(if has_output { outcome.status.success() } else { is_refusal }, "seed {seed} gives {outcome}");
        endings[usize::from(has_output)] += 1;
    }
    ensure!(endings.iter().all(|&count| count >= 10), "the damage is too heavy or too light: {endings:?}");
    Ok(())
}

#[test]
fn arm() -> Result<()> {
    survives_damage(Arch::Thumbv7m)
}

#[test]
fn rv32() -> Result<()> {
    survives_damage(Arch::Rv32)
}

#[test]
fn rv64() -> Result<()> {
    survives_damage(Arch::Rv64)
}

#[test]
fn an_offset_outside_its_debug_strings_names_no_neighbour() -> Result<()> {
    let strings = |letter: &str| format!(".section .debug_str,\"MS\",%progbits,1\n.asciz \"{}\"\n", letter.repeat(40));
    let user = strings("b") + ".section .debug_info\n.word .debug_str + 1, .debug_str + 64, .debug_str - 64\n";
    let folder = compiled(Arch::Thumbv7m, "gcc", &[("a.s", &strings("a")), ("b.s", &user), ("c.s", &strings("c"))])?;
    link(&folder, "-e 0 a.o b.o c.o -o out")?.success()?;
    let image = Image::read(&folder.join("out"))?;
    assert_eq!(image.section(".debug_info")?.bytes, [42, 0, 0].map(u32::to_le_bytes).concat());
    Ok(())
}
