//! How a board's image lies in its slot.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::image::Image;
use serde_json::Value;

use crate::{BOARD, PROGRAM, Project, SLOT, header_size, signed_part, word};

const PLAIN: &str = "--board=board.toml";

#[test]
fn the_header_grows_until_the_vector_table_is_aligned() -> Result<()> {
    let project = Project::new(BOARD)?;
    let own_table = "extern char __stack[]; int main(void); void Reset_Handler(void) { main(); }\n\
        __attribute__((section(\".isr_vector\"), used)) void *const vectors[300] = { __stack, Reset_Handler };";
    for (setting, source, size) in [
        ("", "", 0x200),
        ("", "void Interrupt111_Handler(void) {}", 0x200),
        ("", "void Interrupt112_Handler(void) {}", 0x400),
        ("", own_table, 0x800),
        ("vectors.align = '4K'", "", 0x1000),
        ("mcuboot.header-size = 256", "", 0x100),
    ] {
        project.folder.write("board.toml", format!("{BOARD}{setting}"))?;
        project.compile(&format!("{source}\nint status = 1; int main(void) {{ return status; }}"), "")?;
        let image = project.link(PLAIN)?;
        ensure!(header_size(&image) == size, "{setting}{source}: the header has {:#x} bytes", header_size(&image));
        ensure!(
            Image::read(&project.folder.join("out.elf"))?.symbol("__firmld_vectors")? == u64::from(SLOT) + size as u64
        );
    }
    project.folder.write("board.toml", format!("{BOARD}mcuboot.header-size = 32"))?;
    project.refuses(PLAIN, "the vector table is not aligned").map(drop)
}

#[test]
fn the_trailer_stays_free_to_the_byte() -> Result<()> {
    let project = Project::new(BOARD)?;
    // By default: a page for the trailer, and one to move the image into.
    let room = (32 - 8) * 1024 - 0x200 - 152;
    for (setting, room) in [("", room), ("mcuboot.trailer-size = 48", room + 8192 - 48)] {
        project.folder.write("board.toml", format!("{BOARD}{setting}\nimage.length = {room}"))?;
        ensure!(word(&project.link(PLAIN)?, 12) == room);
        project.folder.write("board.toml", format!("{BOARD}{setting}\nimage.length = {}", room + 1))?;
        project.refuses(PLAIN, "the image is 1 bytes too large for the slot app")?;
    }
    project.folder.write("board.toml", BOARD)?;
    project.compile(PROGRAM, "-DBULK=25000")?;
    project.refuses(PLAIN, "header takes 512 bytes, the hash and signature 152, and the trailer 8,192").map(drop)
}

#[test]
fn a_wrong_table_or_partition_is_refused() -> Result<()> {
    let project = Project::new(BOARD)?;
    project.generate_key("ed25519", "key.pem")?;
    let with = |setting: &str| format!("{BOARD}{setting}");
    for (board, arguments, phrase) in [
        (BOARD.replace("image.partition = 'app'", ""), "", "needs a slot"),
        (with(""), "--partition=boot", "is where the chip starts"),
        (with(""), "--partition=ap", "there is no partition `ap`"),
        (with("mcuboot.slots = 'app'"), "--partition=boot --signing-key=key.pem", "boot is not among the slots"),
        (with("mcuboot.slots = 'apps'"), "", "there is no partition `apps`"),
        (BOARD.replace("1.2.3+4", "1.256"), "", "is no version"),
        (BOARD.replace("1.2.3+4", "1.0.0-rc1"), "", "is no version"),
        (BOARD.replace("version = '1.2.3+4'", "header-size = 512"), "", "missing key `version`"),
        (with("mcuboot.header-size = '64K'"), "", "from 32 to 65,532"),
        (with("mcuboot.trailer-size = '32K'"), "", "holds no more than its header"),
        (with("vectors.align = '32K'"), "", "FLASH"),
        (with("rule.table = { section = '.table', address = 0x30000 }"), "", "outside the slot"),
        (
            with("rule.table = { section = '.table', position = 'start', length = 256 }"),
            "",
            "looks for the vector table at 0x10200",
        ),
        (with("reserved.log = { origin = 0x10400, length = 256 }"), "", "within the signed image"),
        (
            with("stamp.crc = { kind = 'crc32', at = 'table', from = 'table + 4', to = 0x17000 }"),
            "",
            "reaches MCUboot's hash",
        ),
    ] {
        project.folder.write("board.toml", board)?;
        project.refuses(&format!("{PLAIN} {arguments}"), phrase)?;
    }
    Ok(())
}

#[test]
fn a_bootloader_shares_the_board() -> Result<()> {
    let project = Project::new(&format!("{BOARD}mcuboot.slots = ['app']"))?;
    project.try_link(&format!("{PLAIN} --partition=boot"))?.silent_success()?;
    project.arch.board().boot(&project.folder.join("out.bin")).map(drop)
}

#[test]
fn other_features_leave_the_signature_right() -> Result<()> {
    let project = Project::new(BOARD)?;
    project.generate_key("ecdsa-p256", "key.pem")?;
    let whole = project.link(PLAIN)?.len();
    project.folder.write("old.elf", project.folder.read("out.elf")?)?;
    project.compile(&format!("{PROGRAM} int added(int x) {{ return x * x + 7; }}"), "-g -ffunction-sections")?;
    for (setting, arguments) in [
        ("", "--optimize-size"),
        ("", "--stable-from=old.elf"),
        ("image.fill = 0", "--build-id --emit-relocs"),
        ("rule.table = { section = '.table', address = 0x13000 }", ""),
        ("[stamp]\nlength.kind = 'length'\nhash.kind = 'sha256'", ""),
    ] {
        project.folder.write("board.toml", format!("{BOARD}{setting}"))?;
        let image = project.link(&format!("{PLAIN} --signing-key=key.pem {arguments}"))?;
        project.verify(Some("key.pem"))?;
        project.boot()?;
        ensure!(arguments != "--optimize-size" || image.len() < whole - 1500, "the variable is not compressed");
        let body = &signed_part(&image)[0x200..];
        ensure!(!setting.contains("stamp") || word(body, body.len() - 36) as usize == body.len());
    }
    Ok(())
}

#[test]
fn risc_v_starts_behind_the_header() -> Result<()> {
    let board = "memory.FLASH = { kind = 'flash', origin = 0x20000000, length = '1M' }\n\
        memory.RAM = { kind = 'ram', origin = 0x80000000, length = '16K' }\n\
        partition.app = { origin = 0x20010000, length = '64K' }\n\
        mcuboot.version = '7'";
    let project = Project::on(Arch::Rv32, board)?;
    project.link(&format!("{PLAIN} --partition=app"))?;
    ensure!(Image::read(&project.folder.join("out.elf"))?.entry == 0x2001_0200);
    ensure!(project.verify(None)?.contains("7.0.0+0"));
    Ok(())
}

#[test]
fn the_report_accounts_for_every_byte() -> Result<()> {
    let project = Project::new(BOARD)?;
    project.generate_key("ed25519", "key.pem")?;
    let image = project.link(&format!("{PLAIN} --signing-key=key.pem --report=out.json"))?;
    let report: Value = serde_json::from_slice(&project.folder.read("out.json")?)?;
    let list = |name: &str| report[name].as_array().into_iter().flatten();
    let flash: Vec<_> = list("regions").filter(|region| region["kind"] == "flash").collect();
    ensure!(flash.len() == 1 && flash[0]["origin"] == SLOT && flash[0]["length"] == 24 * 1024, "{flash:?}");
    ensure!(flash[0]["used"] == image.len());
    ensure!(list("owners").filter_map(|owner| owner["flash"].as_u64()).sum::<u64>() == image.len() as u64);
    ensure!(list("owners").any(|owner| owner["name"] == "(mcuboot)" && owner["flash"] == 0x200 + 144));
    Ok(())
}
