//! What other tools and the loader read in a module.

use anyhow::{Context, Result, ensure};
use firmld_device::loader::{Export, Loader, Module};
use firmld_tests::arch::Arch;
use firmld_tests::linker::Dialect;
use object::{Object, ObjectSection, ObjectSegment};

use crate::{compiled, counter, link};

#[test]
fn binutils_read_a_module_without_complaint() -> Result<()> {
    for (arch, relocations) in [(Arch::Thumbv7m, "R_ARM"), (Arch::Rv32, "R_RISCV")] {
        let folder = compiled(arch, "gcc", &counter()?)?;
        let file =
            link(&folder, arch, Dialect::Gnu, "-z relro -z stack-size=0x1234 --build-id -Map=map --emit-relocs")?;
        let outcome = folder.tool(arch.tool("readelf").args(["-aW", "module.elf"]))?;
        ensure!(outcome.stderr.is_empty(), "{outcome}");
        let kinds = [format!("{relocations}_RELATIVE"), format!("{relocations}_TLS_DTPMOD32")];
        let phrases = ["DYN (Position-Independent", "DYNAMIC ", "TLS ", "GNU_RELRO", "0x01234 RW", "(INIT_ARRAY)"];
        for phrase in kinds.iter().map(String::as_str).chain(phrases) {
            ensure!(outcome.text().contains(phrase), "no `{phrase}` in {}", outcome.text());
        }
        folder.tool(arch.tool("strip").args(["module.elf", "-o", "stripped.elf"]))?;

        let names = [c"host_write", c"host_report", c"host_calls", c"__tls_get_addr"];
        let exports = names.map(|name| Export::new(name, 1 as _));
        let (tables, stripped) = ([&exports[..]], folder.read("stripped.elf")?);
        let (mut loader, mut memory) = (Loader::new(&tables), [0; 2048]);
        let sections = object::File::parse(&*file)?;
        let start = |name| sections.section_by_name(name).map(|own| 0x1000 + own.address() as usize).context(name);
        for (id, file) in [(1, &file), (2, &stripped)] {
            let loaded = loader.load_at(&Module::parse(file).unwrap(), &mut memory, 0x1000).unwrap();
            assert_eq!(loaded.relro, Some(start(".dynamic")?..start(".data")?));
            assert_eq!(loaded.stack_size, Some(0x1234));
            assert_eq!(loaded.tls.map(|tls| (tls.id, tls.template.len(), tls.size)), Some((id, 8, 12)));
        }
    }
    Ok(())
}

#[test]
fn an_image_that_relocates_itself_can_run_inside_its_stripped_file() -> Result<()> {
    let arch = Arch::Rv32;
    let folder = compiled(arch, "gcc", "int step = 1, count; int _start(void) { return count += step++; }")?;
    let sections = ".text 0 : { *(.text*) } . = ALIGN(4096); .data : { *(.data) } . += 64; .bss : { *(.bss) }";
    folder.write("link.ld", format!("SECTIONS {{ {sections} }}"))?;
    link(&folder, arch, Dialect::Gnu, "--no-dynamic-linker -T link.ld")?;
    folder.tool(arch.tool("strip").arg("module.elf"))?;
    let bytes = folder.read("module.elf")?;
    let file = object::File::parse(&*bytes)?;
    let shifts: Vec<_> = file.segments().map(|own| own.file_range().0.wrapping_sub(own.address())).collect();
    ensure!(shifts.len() > 1 && shifts.iter().all(|&shift| shift == 0x1000), "{shifts:x?}");
    Ok(())
}
