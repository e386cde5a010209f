//! Outputs that another tool reads: partial links, emitted relocations and compressed debug sections.

use std::fmt::Write;
use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf};

const SCRIPT: &str = "ENTRY(_start) SECTIONS {
    .text 0x10000 : { *(.text .text.*) } .rodata : { *(.rodata .rodata.*) } .ARM.exidx : { *(.ARM.exidx*) }
    .data 0x80000 : { __global_pointer$ = . + 0x700; *(.sdata .sdata.* .data .data.*) } }";

const SHARED: &str = r#"
    template <int N> [[gnu::noipa]] int scaled(int x) { return N * x; }
    extern const char *greeting; extern int counter; int other();"#;

/// A folder with `a.o` and `b.o`, which share a template's code and a string.
fn compiled(arch: Arch, flags: &[&str]) -> Result<Folder> {
    let folder = Folder::new()?;
    let first = r#"const char *greeting = "hello"; int counter = 1;
        extern "C" int _start() { return scaled<3>(counter) + other(); }"#;
    let second = r#"const char *words[] = {"first", "hello"}; static volatile int own = 2;
        int other() { return scaled<3>(own) + scaled<5>(counter) + *words[own]; }"#;
    folder.write("a.cpp", [SHARED, first].concat())?;
    folder.write("b.cpp", [SHARED, second].concat())?;
    folder.write("link.ld", SCRIPT)?;
    folder.tool(arch.compiler("gcc").args(["-c", "-O1", "-g3", "-fno-exceptions", "a.cpp", "b.cpp"]).args(flags))?;
    Ok(folder)
}

fn firmld(folder: &Folder, arch: Arch, arguments: &str) -> Result<()> {
    folder.run(linker_under_test(arch).args(arguments.split(' ')))?.silent_success()
}

/// The program never runs, so it has no start-up code to set `gp`.
fn linker_under_test(arch: Arch) -> Command {
    let mut command = Dialect::Gnu.firmld(arch);
    command.arg("--allow=global-pointer");
    command
}

/// The debug information as text, which is the same only if every relocation had the same effect.
fn debug_text(folder: &Folder, arch: Arch, file: &str) -> Result<String> {
    let outcome = folder.tool(arch.tool("readelf").args(["--debug-dump=info,decodedline,macro,frames", file]))?;
    ensure!(outcome.text().contains("greeting"), "{file} has no debug information");
    Ok(outcome.text())
}

#[test]
fn every_linker_makes_the_same_image_from_a_partial_link_as_from_its_inputs() -> Result<()> {
    for arch in [Arch::Thumbv7m, Arch::Rv32, Arch::Rv64] {
        let folder = compiled(arch, &["-ffunction-sections", "-fdata-sections"])?;
        firmld(&folder, arch, "-r a.o b.o -o part.o")?;
        for linker in [linker_under_test, |arch| Dialect::Gnu.oracle(arch), |a| Dialect::Lld.oracle(a)] {
            for arguments in ["a.o b.o -o direct.elf", "part.o -o staged.elf"] {
                folder.run(linker(arch).args(["-T", "link.ld"]).args(arguments.split(' ')))?.silent_success()?;
            }
            let [direct, staged] = ["direct.elf", "staged.elf"].map(|name| Image::read(&folder.join(name)));
            assert_eq!(staged?.differences(&direct?, &[]), [""; 0], "{:?}", linker(arch));
            let lines = |file| -> Result<String> {
                let listing = folder.tool(arch.tool("nm").args(["--line-numbers", "--extern-only", file]))?.text();
                // Both files describe the template's code, and either may be credited with it.
                Ok(listing.lines().filter(|line| !line.contains("scaledILi3")).collect())
            };
            assert!(lines("staged.elf")?.contains("b.cpp:"));
            assert_eq!(lines("staged.elf")?, lines("direct.elf")?, "{:?}", linker(arch));
        }
    }
    Ok(())
}

#[test]
fn a_partial_link_holds_more_sections_than_a_header_can_count() -> Result<()> {
    let (arch, folder, mut source) = (Arch::Rv32, Folder::new()?, String::new());
    for index in 0..66_000 {
        writeln!(source, ".section .data.{index},\"aw\"; .globl v{index}; v{index}: .word {index}")?;
    }
    folder.write("a.s", source + ".text; .globl _start; _start: .word v65999")?;
    folder.write("link.ld", SCRIPT)?;
    folder.tool(arch.compiler("gcc").args(["-c", "a.s"]))?;
    firmld(&folder, arch, "-r a.o -o part.o")?;
    for mut linker in [Dialect::Gnu.firmld(arch), Dialect::Lld.oracle(arch)] {
        folder.run(linker.args(["--gc-sections", "-T", "link.ld", "part.o", "-o", "out.elf"]))?.silent_success()?;
        assert_eq!(Image::read(&folder.join("out.elf"))?.section(".data")?.bytes, 65_999u32.to_le_bytes());
    }
    Ok(())
}

/// Each relocation of a section: its address, its type, and its symbol's value with the explicit addend.
fn relocations(folder: &Folder, section: &str) -> Result<Vec<(u64, elf::RelocationType, u64)>> {
    let bytes = folder.read("out.elf")?;
    let file = object::File::parse(&*bytes)?;
    let entries = file.section_by_name(section).into_iter().flat_map(|own| own.relocations().collect::<Vec<_>>());
    let decode = |(place, relocation): (u64, object::Relocation)| {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { unreachable!("the file is ELF") };
        let base = match relocation.target() {
            RelocationTarget::Symbol(index) => file.symbol_by_index(index)?.address(),
            _ => 0,
        };
        Ok((place, r_type, base.wrapping_add_signed(relocation.addend())))
    };
    entries.map(decode).collect()
}

#[test]
fn emitted_relocations_describe_the_relaxed_and_merged_image() -> Result<()> {
    let folder = compiled(Arch::Rv32, &[])?;
    firmld(&folder, Arch::Rv32, "--emit-relocs -T link.ld a.o b.o -o out.elf")?;
    let image = Image::read(&folder.join("out.elf"))?;
    let field = |name: &str, place: u64| -> Result<u32> {
        let section = image.section(name)?;
        let bytes = section.bytes[(place - section.address) as usize..].iter().take(4);
        Ok(bytes.rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
    };
    for name in [".data", ".debug_info"] {
        let words: Vec<_> = relocations(&folder, name)?.into_iter().filter(|r| r.1 == elf::R_RISCV_32).collect();
        assert!(words.len() >= 2, "{name}");
        for (place, _, value) in words {
            assert_eq!(u64::from(field(name, place)?), value, "{name} at {place:#x}");
        }
    }
    let (code, other) = (relocations(&folder, ".text")?, image.symbol("_Z5otherv")?);
    let call = code.iter().find(|r| r.2 == other).expect("`other` is called");
    assert_eq!((call.1, field(".text", call.0)? & 0xe003), (elf::R_RISCV_RVC_JUMP, 0x2001));
    let (counter, pointer) = (image.symbol("counter")?, image.symbol("__global_pointer$")?);
    let loads: Vec<_> = code.iter().filter(|r| r.2 == counter).collect();
    assert_eq!(loads.len(), 2);
    for load in loads {
        assert_eq!(pointer.wrapping_add_signed((field(".text", load.0)? as i32 >> 20).into()), counter);
    }
    Ok(())
}

#[test]
fn emitted_relocations_lie_where_gnu_ld_puts_them() -> Result<()> {
    let arch = Arch::Thumbv7m;
    let folder = compiled(arch, &["-fPIC", "-msingle-pic-base", "-funwind-tables"])?;
    let script = SCRIPT.replace("*(.sdata", "*(.got) *(.sdata").replace(".ARM.exidx :", ".ARM.exidx 0x20000 :");
    folder.write("link.ld", script + " __aeabi_unwind_cpp_pr0 = 0; __aeabi_unwind_cpp_pr1 = 0;")?;
    let places = [Dialect::Gnu.firmld(arch), Dialect::Gnu.oracle(arch)].map(|mut linker| -> Result<Vec<_>> {
        folder.run(linker.args("-q -T link.ld a.o b.o -o out.elf".split(' ')))?.success()?;
        let all = [".text", ".data", ".ARM.exidx"].map(|name| relocations(&folder, name));
        let all = all.into_iter().collect::<Result<Vec<_>>>()?.concat().into_iter();
        // GNU ld gives the relocation of the entry that ends the unwind index a wrong address.
        let end = Image::read(&folder.join("out.elf"))?.section(".ARM.exidx").map(|s| s.address + s.size - 8)?;
        Ok(all.filter(|r| r.1 != elf::R_ARM_NONE && r.0 >= 0x10000 && r.0 != end).map(|r| (r.0, r.1)).collect())
    });
    let [ours, theirs] = places;
    let (mut ours, mut theirs) = (ours?, theirs?);
    [&mut ours, &mut theirs].into_iter().for_each(|places| places.sort_by_key(|place| place.0));
    assert!(ours.len() > 8);
    assert_eq!(ours, theirs);
    Ok(())
}

#[test]
fn compression_changes_the_size_of_debug_information_and_nothing_else() -> Result<()> {
    for arch in [Arch::Thumbv7m, Arch::Rv64] {
        let folder = compiled(arch, &[])?;
        firmld(&folder, arch, "-T link.ld a.o b.o -o plain.elf -Map=plain.map")?;
        for format in ["zlib", "zstd"] {
            let option = format!("--compress-debug-sections={format}");
            firmld(&folder, arch, &format!("{option} -T link.ld a.o b.o -o packed.elf"))?;
            assert!(folder.read("packed.elf")?.len() < folder.read("plain.elf")?.len() * 3 / 4);
            assert!(debug_text(&folder, arch, "packed.elf")? == debug_text(&folder, arch, "plain.elf")?);

            for (input, output) in [("a.o", "a-packed.o"), ("b.o", "b-packed.o")] {
                folder.tool(arch.tool("objcopy").args([&option, input, output]))?;
            }
            for inputs in ["a-packed.o b-packed.o", "a.o b-packed.o --threads=2", "a-packed.o b.o --threads=2"] {
                firmld(&folder, arch, &format!("-T link.ld {inputs} -o again.elf -Map=again.map"))?;
                assert!(folder.read("again.elf")? == folder.read("plain.elf")?);
                let map = String::from_utf8(folder.read("again.map")?)?.replace("-packed", "");
                assert!(map.replace("again", "plain").as_bytes() == folder.read("plain.map")?);
            }

            for (option, name) in [(&*option, "packed"), ("--compress-debug-sections=none", "loose")] {
                firmld(&folder, arch, &format!("-r {option} a.o b.o -o {name}.o"))?;
                firmld(&folder, arch, &format!("-T link.ld {name}.o -o {name}.elf"))?;
            }
            assert!(folder.read("packed.o")?.len() < folder.read("loose.o")?.len());
            assert!(folder.read("packed.elf")? == folder.read("loose.elf")?);
        }
    }
    Ok(())
}

#[test]
fn a_damaged_compressed_section_fails_the_links_that_need_it() -> Result<()> {
    let arch = Arch::Thumbv7m;
    let folder = compiled(arch, &["-gz"])?;
    let original = folder.read("b.o")?;
    for name in [".debug_str", ".debug_info"] {
        let file = object::File::parse(&*original)?;
        let (start, size) = file.section_by_name(name).and_then(|section| section.file_range()).expect("it has bytes");
        // The expanded size, the stream and its checksum.
        for offset in [4, size / 2, size - 1] {
            let mut bytes = original.clone();
            bytes[(start + offset) as usize] ^= 1;
            folder.write("bad.o", bytes)?;
            let outcome =
                folder.run(Dialect::Gnu.firmld(arch).args(["-T", "link.ld", "a.o", "bad.o", "-o", "bad.elf"]))?;
            assert_eq!(outcome.status.code(), Some(1));
            assert!(outcome.stderr.contains(&format!("bad.o is damaged: the section {name} does not decompress")));
            firmld(&folder, arch, "-S -T link.ld a.o bad.o -o stripped.elf")?;
        }
    }
    Ok(())
}

#[test]
fn large_debug_sections_match_gnu_lds_whatever_the_order_of_their_relocations() -> Result<()> {
    for arch in [Arch::Thumbv7m, Arch::Rv32, Arch::Rv64] {
        let folder = Folder::new()?;
        let mut source = ".text; .globl _start; _start: nop; nop; later: nop\n.section .debug_info\n".to_owned();
        let pair = if arch.is_arm() {
            ".4byte later"
        } else {
            ".reloc ., R_RISCV_ADD16, later; .reloc ., R_RISCV_SUB16, _start; .2byte 3"
        };
        for index in 0..10_000 {
            // Fields lie at every alignment, and now and then far apart.
            let gap = if index % 4500 == 4400 { 70_000 } else { index % 3 };
            writeln!(source, ".4byte _start + {index}; .fill {gap}, 1, 0x5a; {pair}")?;
        }
        folder.write("a.s", source + ".fill 70000, 1, 7\n.section .debug_abbrev; .fill 50000, 3, 0x010203\n")?;
        folder.write("link.ld", SCRIPT)?;
        folder.tool(arch.compiler("gcc").args(["-c", "a.s"]))?;
        folder.run(Dialect::Gnu.oracle(arch).args(["-T", "link.ld", "a.o", "-o", "gnu.elf"]))?.success()?;
        let (original, expected) = (folder.read("a.o")?, folder.read("gnu.elf")?);
        let object = object::File::parse(&*original)?;
        let table = object.sections().find(|section| section.name().is_ok_and(|name| name.starts_with(".rel")));
        let (start, size) = table.and_then(|table| table.file_range()).expect("it has relocations");
        // Entries take 8, 12 or 24 bytes.
        for (part, shift) in [(0..0, 0), (0..size, 24), (size / 48 * 24..size, 2400)] {
            let mut bytes = original.clone();
            bytes[start as usize..][part.start as usize..part.end as usize].rotate_left(shift);
            folder.write("b.o", bytes)?;
            firmld(&folder, arch, "-T link.ld b.o -o out.elf")?;
            let found = folder.read("out.elf")?;
            for name in [".debug_info", ".debug_abbrev"] {
                let [found, expected] = [&found, &expected]
                    .map(|file| object::File::parse(&file[..]).ok()?.section_by_name(name)?.data().ok());
                ensure!(found.is_some() && found == expected, "{name} differs for {arch:?} with {part:?} rotated");
            }
        }
    }
    Ok(())
}

#[test]
fn strings_that_only_repeated_macro_lists_name_are_skipped_and_the_others_keep_their_text() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    for (arch, flags) in [(Arch::Thumbv7m, "-gz=none"), (Arch::Thumbv7m, "-gz"), (Arch::Rv64, "-gz=none")] {
        let folder = Folder::new()?;
        let mut expected = Vec::new();
        for name in ["a", "b", "c"] {
            let strings: String = (0..2000).map(|n| format!("{}\0", name.repeat(n % 3) + &n.to_string())).collect();
            let strings = format!("{strings}only in {name}\0last\0");
            // Some offsets lie within a string, at its end, or in one that another names too.
            let offsets: Vec<_> = (0..300).map(|_| random.usize(..9000)).chain([0, strings.len() - 3]).collect();
            let mut source = format!(
                ".section .debug_macro,\"G\",%progbits,shared,comdat; .fill 1000, 1, 0
                .section .debug_str,\"MS\",%progbits,1; strings: .ascii \"{}\"
                .section .debug_info\n",
                strings.replace('\0', "\\000")
            );
            offsets.iter().try_for_each(|offset| writeln!(source, ".4byte strings + {offset}"))?;
            expected
                .extend(offsets.iter().filter_map(|&offset| Some(strings[offset..].split_once('\0')?.0.to_owned())));
            folder.write(&format!("{name}.s"), source)?;
        }
        folder.write("start.s", ".globl _start; _start: nop")?;
        folder.write("link.ld", SCRIPT)?;
        folder.tool(arch.compiler("gcc").args(["-c", flags, "start.s", "a.s", "b.s", "c.s"]))?;
        firmld(&folder, arch, "-T link.ld start.o a.o b.o c.o -o out.elf")?;
        let output = folder.read("out.elf")?;
        let file = object::File::parse(&*output)?;
        let [words, strings] = [".debug_info", ".debug_str"].map(|name| file.section_by_name(name).unwrap().data());
        let strings = str::from_utf8(strings?)?;
        let named =
            words?.as_chunks().0.iter().map(|&word| strings[u32::from_le_bytes(word) as usize..].split('\0').next());
        assert_eq!(named.flatten().collect::<Vec<_>>(), expected);
        assert!(strings.contains("only in a") && !strings.contains("only in b"));
    }
    Ok(())
}
