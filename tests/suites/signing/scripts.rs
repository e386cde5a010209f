//! `--stamp-file`: stamps and signatures for firmware that keeps its scripts.

use anyhow::{Context, Result, ensure};
use firmld_tests::folder::Folder;
use firmld_tests::generate::Program;
use firmld_tests::image::{Image, require_none};
use firmld_tests::linker::Dialect;
use firmld_tests::seeds;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

use crate::{PROGRAM, Project, header_size, signed_part, word};

const LINK: &str = "-T link.ld --gc-sections --stamp-file=stamps.toml";
const SLOT: &str =
    "partition.app = { origin = 0x10000, length = '32K' }\nimage.partition = 'app'\nmcuboot.version = '2.1'\n";

const SCRIPT: &str = "
    MEMORY { FLASH : ORIGIN = 0x10200, LENGTH = 16K  OPTIONS : ORIGIN = 0x300000, LENGTH = 16
             RAM : ORIGIN = 0x20000000, LENGTH = 16K }
    ENTRY(reset)
    SECTIONS {
      .vectors : { KEEP(*(.isr_vector)) } > FLASH
      .text : { *(.text*) } > FLASH
      .rodata : { *(.rodata*) } > FLASH
      .table : { KEEP(*(.table)) } > FLASH
      .data : ALIGN(32) { data = .; *(.data*) data_end = .; } > RAM AT> FLASH
      stored = LOADADDR(.data);
      .bss : { *(.bss*) } > RAM
    }";

const START_UP: &str = r#"
    extern char data[], data_end[], stored[];
    void reset(void) {
        for (volatile char *to = data, *from = stored; to < data_end;) *to++ = *from++;
        main();
    }
    __attribute__((section(".isr_vector"), used)) void *const vectors[16] = { (void *)0x20004000, reset };
    __attribute__((section(".rodata.length"))) const unsigned LENGTH_STAMP = 0;
"#;

fn project(script: &str, stamps: &str) -> Result<Project> {
    let project = Project::new("")?;
    project.compile(&format!("{PROGRAM}{START_UP}"), "")?;
    project.folder.write("link.ld", script)?;
    project.folder.write("stamps.toml", stamps)?;
    Ok(project)
}

#[test]
fn a_scripts_image_is_signed_where_it_lies() -> Result<()> {
    let mut project = project(SCRIPT, SLOT)?;
    project.generate_key("ed25519", "key.pem")?;
    // Zephyr's scripts start at the slot, and leave the room inside their first section.
    let room_inside = SCRIPT.replace("0x10200", "0x10000").replace("KEEP(*(.isr", ". += 0x400; KEEP(*(.isr");
    let segments = format!("PHDRS {{ rom PT_LOAD; ram PT_LOAD; }} {SCRIPT}");
    let segments = segments.replace("AT> FLASH", "AT> FLASH :ram").replacen("} > FLASH", "} > FLASH :rom", 1);
    for (script, setting, size) in
        [(SCRIPT, "", 0x200), (&room_inside, "mcuboot.header-size = '1K'", 0x400), (&segments, "", 0x200)]
    {
        project.folder.write("link.ld", script)?;
        project.folder.write("stamps.toml", format!("{SLOT}{setting}"))?;
        for dialect in [Dialect::Gnu, Dialect::Lld] {
            project.dialect = dialect;
            project.try_link("-T link.ld --gc-sections --gap-fill=0xff")?.silent_success()?;
            let plain = project.folder.read("out.bin")?;
            let image = project.link(&format!("{LINK} --signing-key=key.pem"))?;
            ensure!(
                header_size(&image) == size && plain.ends_with(&signed_part(&image)[size..]),
                "the program has changed"
            );
            project.verify(Some("key.pem"))?;
            project.boot()?;
        }
    }
    Ok(())
}

#[test]
fn a_scripts_image_gets_stamps() -> Result<()> {
    let stamps = "[stamp]\nlength = { kind = 'length', at = 'LENGTH_STAMP' }\nhash.kind = 'sha256'";
    let mut project = project(SCRIPT, stamps)?;
    for (dialect, setting) in [(Dialect::Gnu, ""), (Dialect::Lld, ""), (Dialect::Gnu, "image.length = '8K'")] {
        project.dialect = dialect;
        project.folder.write("stamps.toml", format!("{setting}\n{stamps}"))?;
        let image = project.link(LINK)?;
        let length = Image::read(&project.folder.join("out.elf"))?.symbol("LENGTH_STAMP")? - 0x1_0200;
        ensure!(word(&image, length as usize) as usize == image.len() && (setting.is_empty() || image.len() == 8192));
        let (covered, hash) = image.split_at(image.len() - 32);
        ensure!(*hash == *Sha256::digest(covered));
    }
    // Option bytes are no part of the image that is stamped.
    let image = project.link(LINK)?;
    project.folder.write("link.ld", format!("{SCRIPT} SECTIONS {{ .options : {{ LONG(1) }} > OPTIONS }}"))?;
    project.try_link(LINK)?.silent_success()?;
    ensure!(project.folder.read("out.bin")?.starts_with(&image));
    Ok(())
}

#[test]
fn a_script_that_does_not_suit_its_stamp_file_is_refused() -> Result<()> {
    let project = project(SCRIPT, SLOT)?;
    let (at, slot) = (|origin| SCRIPT.replace("0x10200", origin), |setting: &str| format!("{SLOT}{setting}"));
    let with = |section: &str| SCRIPT.replace("      .table", &format!("{section}\n.table"));
    for (script, stamps, phrase) in [
        (at("0x10000"), slot(""), "the image starts 0 bytes into the slot"),
        (at("0x10000"), slot("mcuboot.header-size = 512"), ".vectors has contents where MCUboot's header goes"),
        (at("0x10400"), slot("mcuboot.header-size = 512"), "nothing is stored at 0x10200"),
        (at("0xff00"), slot(""), "the slot"),
        (at("0x40000"), slot(""), "nothing is stored in the partition app"),
        (at("0x16c00"), slot(""), "too large for the slot app"),
        (with(".log (NOLOAD) : { . += 64; } > FLASH"), slot(""), ".log lies within the signed image"),
        (with(".options : { LONG(1) } > OPTIONS"), slot(""), "outside the slot"),
        (at("0x10200"), SLOT.replace(", length = '32K'", ""), "needs a `length`"),
        (at("0x10200"), slot("stack.size = '1K'"), "a stamp file cannot have `stack`"),
        (at("0x10200"), "image.length = '20K'".into(), "4,096 bytes too large for its region"),
        (at("0x10200"), "image.length = '1K'".into(), "exceeds its length"),
        (at("0x10200"), "stamp.crc = { kind = 'crc32', at = 'ABSENT' }".into(), "ABSENT"),
    ] {
        project.folder.write("link.ld", script)?;
        project.folder.write("stamps.toml", stamps)?;
        project.refuses(LINK, phrase)?;
    }
    project.refuses("--board=qemu-mps2-an385 --stamp-file=stamps.toml", "for a link with scripts").map(drop)
}

#[test]
fn stamps_move_nothing_in_random_scripts() -> Result<()> {
    let folder = Folder::new()?;
    folder.write("stamps.toml", "[stamp]\nlength.kind = 'length'\nhash.kind = 'sha256'")?;
    let option = format!("--stamp-file={}", folder.join("stamps.toml").display());
    let (mut linked, mut stamped) = (0, 0);
    for (seed, dialect) in seeds(0..30)?.flat_map(|seed| [(seed, Dialect::Gnu), (seed, Dialect::Lld)]) {
        let program = Program::generate(seed, dialect);
        let Ok(plain) = program.firmld_image(&[]) else { continue };
        let check = || match program.firmld_image(&[&option, "--deny=board"]) {
            Ok(image) => only_adds_right_stamps(image, &plain).map(|()| 1),
            Err(error) => {
                // A script may reserve the flash that the stamps would take or cover, or store nothing.
                let reasons = ["where the image has no bytes", "lies where the image's stamps", "no image to stamp"];
                if reasons.iter().any(|reason| error.to_string().contains(reason)) { Ok(0) } else { Err(error) }
            }
        };
        (linked, stamped) = (linked + 1, stamped + check().with_context(|| format!("seed {seed}, {dialect}"))?);
    }
    ensure!(stamped * 2 > linked, "only {stamped} of {linked} images are stamped");
    Ok(())
}

fn only_adds_right_stamps(mut image: Image, plain: &Image) -> Result<()> {
    let mut flash = BTreeMap::new();
    for (start, bytes) in image.sections.iter().filter_map(|section| Some((section.load_address?, &section.bytes))) {
        flash.extend((start..).zip(bytes.iter().copied()));
    }
    let stamps = image.section(".image_end")?;
    let (end, length) = (stamps.address + stamps.size, word(&stamps.bytes, stamps.bytes.len() - 36));
    let bytes: Vec<u8> = flash.range(end - u64::from(length)..end).map(|(_, byte)| *byte).collect();
    ensure!(bytes.len() == length as usize, "the image has a gap");
    let (covered, hash) = bytes.split_at(bytes.len() - 32);
    ensure!(*hash == *Sha256::digest(covered), "the hash is wrong");
    image.sections.retain(|section| section.name != ".image_end" && !section.name.starts_with(".gap."));
    require_none(&image.differences(plain, &[]))
}
