//! Builds a program, and boots it in QEMU.

use crate::design::Design;
use crate::fault::Fault;
use crate::{application, c, riscv, script, steps, thumb};
use anyhow::Result;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::process::{self, Outcome};
use std::process::Command;

/// Runs before a RISC-V image, which cannot see it. It makes a trap end QEMU, where it would otherwise hang.
const RISCV_ROM: [u32; 8] = [
    0x0000_0297, // auipc t0, 0
    0x0102_8293, // addi t0, t0, 16
    0x3052_9073, // csrw mtvec, t0
    0x7f50_006f, // j 0x80001000
    0x0010_02b7, // lui t0, 0x100: the test device
    0x0001_3337, // lui t1, 0x13
    0x3333_0313, // addi t1, t1, 0x333: fail with status 1
    0x0062_a023, // sw t1, 0(t0)
];

/// The files of a program, each with its name: start-up code, the application and the script.
pub struct Sources([(&'static str, String); 3]);

impl Sources {
    pub fn new(design: &Design, fault: Option<Fault>) -> Self {
        let steps = steps::steps(design, fault);
        let start_up = match (design.is_assembly, design.arch.is_arm()) {
            (true, true) => ("start.s", thumb::start_up(design, &steps)),
            (true, false) => ("start.s", riscv::start_up(design, &steps, fault)),
            (false, _) => ("start.c", c::start_up(design, &steps, fault)),
        };
        let files =
            [start_up, ("main.c", application::application(design)), ("link.ld", script::script(design, fault))];
        Self(files.map(|(name, text)| (name, design.with_invented_names(&text))))
    }

    pub fn listing(&self) -> String {
        self.0.iter().map(|(name, text)| format!("---- {name}\n{text}")).collect()
    }

    /// Writes the files, and compiles those that the folder did not hold already.
    pub fn compile(&self, design: &Design, folder: &Folder) -> Result<()> {
        for (index, (name, text)) in self.0.iter().enumerate() {
            if folder.read(name).is_ok_and(|old| old == text.as_bytes()) {
                continue;
            }
            folder.write(name, text)?;
            if let Some((driver, options)) = design.compilers.get(index) {
                // The vector table is read at address 0.
                let fixed = [
                    "-w",
                    "-fshort-enums",
                    "-fno-delete-null-pointer-checks",
                    "-fno-strict-aliasing",
                    "-funsigned-char",
                    "-c",
                    name,
                ];
                folder.tool(design.arch.compiler(driver).args(options).args(fixed))?;
            }
        }
        Ok(())
    }
}

/// Writes the linker's arguments to the file `args`.
pub fn write_arguments(design: &Design, folder: &Folder) -> Result<()> {
    // Errors become warnings, so that there is always an image to boot.
    let mut arguments = "-T link.ld start.o main.o -o out.elf --noinhibit-exec\n".to_owned();
    arguments += if design.collects_garbage { "--gc-sections\n" } else { "" };
    arguments += if design.has_global_pointer { "--relax-gp\n" } else { "" };
    if design.arch.is_arm() {
        // Even with its own `memcpy`, clang's code may need the C library's `__aeabi_memcpy`.
        arguments += &folder.tool(design.arch.compiler("gcc").arg("-print-file-name=libc_nano.a"))?.text();
    }
    folder.write("args", arguments)
}

/// Links, and gives what firmld says.
pub fn link(design: &Design, folder: &Folder) -> Result<String> {
    Ok(folder.run(design.dialect.firmld(design.arch).arg("@args"))?.success()?.stderr)
}

/// Boots what the image stores in flash, with RAM full of undefined instructions.
pub fn boot(design: &Design, folder: &Folder) -> Result<Outcome> {
    let [(flash, length), banks @ ..] = design.memories();
    let mut bytes = Vec::new();
    for section in Image::read(&folder.join("out.elf"))?.sections {
        if let Some(offset) =
            section.load_address.and_then(|at| at.checked_sub(flash)).filter(|&offset| offset < length)
        {
            let range = offset as usize..offset as usize + section.bytes.len();
            bytes.resize(bytes.len().max(range.end), 0xff);
            bytes[range].copy_from_slice(&section.bytes);
        }
    }
    let mut contents = vec![(flash, bytes)];
    let dirt = if design.arch.is_arm() { 0xde } else { 0xff };
    contents.extend(banks.map(|(start, length)| (start, vec![dirt; length as usize])));
    if !design.arch.is_arm() {
        contents.push((0x8000_0000, RISCV_ROM.iter().flat_map(|word| word.to_le_bytes()).collect()));
    }
    // A twin may hang.
    let mut qemu = Command::new("timeout");
    qemu.arg("10").args(process::words(&design.arch.board().command_line("null"))?);
    for (address, bytes) in contents {
        folder.write(&format!("{address:x}.bin"), bytes)?;
        qemu.args(["-device", &format!("loader,force-raw=on,file={address:x}.bin,addr={address:#x}")]);
    }
    folder.run(&mut qemu)
}
