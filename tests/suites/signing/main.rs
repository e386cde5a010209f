//! Images for MCUboot, judged by its imgtool and by QEMU, and the stamps of links with scripts.

mod keys;
mod scripts;
mod slots;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::imgtool;
use firmld_tests::linker::Dialect;
use firmld_tests::process::{Outcome, words};

const SLOT: u32 = 0x1_0000;
const BOARD: &str = "extends = 'qemu-mps2-an385'\n\
    memory.FLASH.erase-page = '4K'\n\
    partition.boot = { origin = 0, length = '64K' }\n\
    partition.app = { origin = 'after boot', length = '32K' }\n\
    image.partition = 'app'\n\
    mcuboot.version = '1.2.3+4'\n";

/// Its alignments leave gaps between the sections. It exits with 0 if its variable has the right value.
const PROGRAM: &str = r#"
    _Alignas(64) const char far[] = "aligned";
    __attribute__((section(".table"), used)) _Alignas(256) const char table[] = "orphan";
    _Alignas(32) volatile char variable[2000] = "initial";
    #ifdef BULK
    const char bulk[BULK] = {1};
    #endif
    int main(void) {
        int is_right = *(const volatile char *)far == 'a' && variable[1] == 'n';
    #ifdef __arm__
        __asm__ volatile("mov r1, %0; movs r0, #0x18; bkpt 0xab" : : "r"(is_right ? 0x20026 : 0) : "r0", "r1");
    #endif
        return is_right;
    }"#;

/// A folder with `board.toml` and `main.o`.
struct Project {
    folder: Folder,
    arch: Arch,
    dialect: Dialect,
}

impl Project {
    fn new(board: &str) -> Result<Self> {
        Self::on(Arch::Thumbv7m, board)
    }

    fn on(arch: Arch, board: &str) -> Result<Self> {
        let project = Self { folder: Folder::new()?, arch, dialect: Dialect::Gnu };
        project.folder.write("board.toml", board)?;
        project.compile(PROGRAM, "")?;
        Ok(project)
    }

    fn compile(&self, source: &str, flags: &str) -> Result<()> {
        self.folder.write("main.c", source)?;
        self.folder.tool(self.arch.compiler("gcc").args(["-Os", "-c", "main.c"]).args(words(flags)?)).map(drop)
    }

    fn try_link(&self, arguments: &str) -> Result<Outcome> {
        let outputs = ["-o", "out.elf", "--flat-image=out.bin", "--flat-image=out.hex"];
        self.folder.run(self.dialect.firmld(self.arch).arg("main.o").args(outputs).args(words(arguments)?))
    }

    /// The raw image. The ELF file and the hex file must hold each of its bytes, whatever fills their gaps.
    fn link(&self, arguments: &str) -> Result<Vec<u8>> {
        self.try_link(arguments)?.silent_success()?;
        let image = self.folder.read("out.bin")?;
        for file in [&["out.elf"][..], &["-Iihex", "out.hex"]] {
            self.folder
                .tool(self.arch.tool("objcopy").args(["-Obinary", "--gap-fill=0x55"]).args(file).arg("copy.bin"))?;
            ensure!(image == self.folder.read("copy.bin")?, "{file:?} holds another image");
        }
        Ok(image)
    }

    /// Requires an error that leaves the outputs as they were, and returns its text.
    fn refuses(&self, arguments: &str, phrase: &str) -> Result<String> {
        let outputs = ["out.elf", "out.bin", "out.hex"];
        outputs.iter().try_for_each(|name| self.folder.write(name, "earlier"))?;
        let outcome = self.try_link(arguments)?;
        ensure!(
            outcome.status.code() == Some(1) && outcome.stderr.contains(phrase),
            "{arguments}: no `{phrase}` in {outcome}"
        );
        for name in outputs {
            ensure!(self.folder.read(name)? == b"earlier", "{arguments}: {name} was written");
        }
        Ok(outcome.stderr)
    }

    fn generate_key(&self, kind: &str, name: &str) -> Result<()> {
        imgtool::generate_key(kind, &self.folder.join(name))
    }

    fn verify(&self, key: Option<&str>) -> Result<String> {
        imgtool::verify(&self.folder.join("out.bin"), key.map(|key| self.folder.join(key)).as_deref())
    }

    /// Starts the image as MCUboot does: from the two words that follow its header.
    fn boot(&self) -> Result<()> {
        let image = self.folder.read("out.bin")?;
        let mut flash = image[header_size(&image)..][..8].to_vec();
        flash.resize(SLOT as usize, 0xff);
        self.folder.write("flash.bin", [flash, image].concat())?;
        self.arch.board().boot(&self.folder.join("flash.bin")).map(drop)
    }
}

fn word(image: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*image[at..].first_chunk().expect("the word is in the image"))
}

fn header_size(image: &[u8]) -> usize {
    word(image, 8) as usize & 0xffff
}

/// The header and the program, without the hash and the signature.
fn signed_part(image: &[u8]) -> &[u8] {
    &image[..header_size(image) + word(image, 12) as usize]
}
