//! Factory images: `cargo link --workspace -o`, `cargo link run --workspace` and `firmld merge`.

use std::fs;

use crate::project::{Printed, Project, board_program, manifest};

const BOOT: &str = "target/thumbv7m-none-eabi/debug/boot";
const APP: &str = "target/thumbv7m-none-eabi/debug/app";

const BOARD: &str = "extends = 'STM32F205RG'\nimage.uf2-family = 0x1234\nstamp.crc.kind = 'crc32'\n[partition]\n\
    boot = { origin = 'start of FLASH', length = '16K' }\n\
    settings = { origin = 'after boot', length = '16K' }\n\
    app = { origin = 'after settings', length = '32K' }\n";

/// The packages `boot` and `app`, each in the partition of its name. They exit with 5 and 6.
fn workspace() -> Project {
    let project = Project::empty();
    let root = "[workspace]\nmembers = ['boot', 'app']\nresolver = '3'\nmetadata.link.board = 'board.toml'";
    project.write("Cargo.toml", root);
    project.write("board.toml", BOARD);
    for (name, status) in [("boot", "5"), ("app", "6")] {
        project.write(&format!("{name}/Cargo.toml"), &manifest(name, &format!("metadata.link.partition = '{name}'")));
        project.write(&format!("{name}/src/main.rs"), &(board_program(status) + "#[used] static mut DATA: u32 = 7;"));
    }
    project
}

fn bytes(project: &Project, name: &str) -> Vec<u8> {
    fs::read(project.path(name)).unwrap()
}

#[track_caller]
fn run(project: &Project, status: i32, program: &str, arguments: &str) -> Printed {
    Printed::by(project.command(program).args(arguments.split(' ')), status)
}

/// A file as objcopy turns it into raw bytes.
fn flattened(project: &Project, format: &str, input: &str) -> Vec<u8> {
    run(project, 0, "arm-none-eabi-objcopy", &format!("-I {format} -O binary --gap-fill=0xff {input} flat"));
    bytes(project, "flat")
}

#[test]
fn the_factory_image_holds_each_part_as_objcopy_gives_it() {
    let project = workspace();
    project.write("a@b.dat", "serial");
    project
        .link("--workspace --oformat binary -o factory.bin --merge a@b.dat@settings")
        .says("Merged app, boot, a@b.dat");
    let mut expected = flattened(&project, "elf32-littlearm", BOOT);
    for (offset, part) in [(16 << 10, b"serial".to_vec()), (32 << 10, flattened(&project, "elf32-littlearm", APP))] {
        expected.resize(offset, 0xff);
        expected.extend(part);
    }
    assert_eq!(bytes(&project, "factory.bin"), expected);

    // The parts in other orders and formats. A stripped file still knows its partitions.
    run(&project, 0, "arm-none-eabi-objcopy", &format!("-O ihex {BOOT} boot.hex"));
    run(&project, 0, "arm-none-eabi-objcopy", &format!("-O srec {APP} app.srec"));
    run(&project, 0, "arm-none-eabi-strip", &format!("{APP} -o app@2"));
    for inputs in [&format!("{BOOT} {APP}"), "app@2 boot.hex", "app.srec boot.hex --board=board.toml"] {
        let arguments = format!("merge {inputs} a@b.dat@0x0800_4000 -o f.bin -o f.hex -o f.srec -o f.uf2");
        assert_eq!(run(&project, 0, "firmld", &arguments).err, "");
        for (format, file) in [("binary", "f.bin"), ("ihex", "f.hex"), ("srec", "f.srec")] {
            assert_eq!(flattened(&project, format, file), expected, "{inputs}: {format}");
        }
        let entry = |file| project.read(file).lines().rev().nth(1).map(String::from);
        assert_eq!(entry("f.hex"), entry("boot.hex"), "{inputs}");
        let uf2 = bytes(&project, "f.uf2");
        let word = |block: &[u8], index: usize| u32::from_le_bytes(block.as_chunks().0[index]) as usize;
        let mut flash = vec![0xff; expected.len().next_multiple_of(256)];
        for block in uf2.chunks(512) {
            assert_eq!(word(block, 7), 0x1234);
            flash[word(block, 3) - 0x0800_0000..][..256].copy_from_slice(&block[32..288]);
        }
        assert_eq!(flash[..expected.len()], expected);
    }
    project.link_exits(5, "run --workspace").says("-machine netduino2");
    project.link_exits(1, "run -p app").says("does not boot alone");
}

#[test]
fn a_risc_v_product_starts_at_its_first_stage() {
    let project = workspace();
    project.write("board.toml", &BOARD.replace("STM32F205RG", "qemu-virt-rv32"));
    project.link_exits(5, "run --workspace");
}

#[test]
fn a_workspace_that_is_no_product_is_refused() {
    let project = workspace();
    let factory = "--workspace --oformat ihex -o factory.hex";
    project.link(factory);
    let earlier = project.read("factory.hex");
    let refuses = |flags: &str, complaint| {
        project.link_exits(1, &format!("{factory} {flags}")).says(complaint);
        assert_eq!(project.read("factory.hex"), earlier);
    };
    refuses("--exclude boot", "add the image for boot");
    project.link_exits(1, "run --workspace --exclude boot").says("the first stage is missing");
    project.link_exits(1, &format!("--workspace --oformat ihex -o {APP}")).says("also the input");

    project.write("app/src/bin/second.rs", &board_program("0"));
    refuses("", "overlap at 0x08008000..");
    let app = project.read("app/Cargo.toml");
    project.write("app/Cargo.toml", &format!("{app}default-run = 'app'\n"));
    project.link(factory);
    fs::remove_file(project.path("app/src/bin/second.rs")).unwrap();

    project.write("app/Cargo.toml", &format!("{app}metadata.link.board = 'own.toml'\n"));
    project.write("app/own.toml", "extends = '../board.toml'\npartition.app.length = '96K'");
    refuses("", "different partition tables");
    project.write("app/own.toml", &BOARD.replace("STM32F205RG", "STM32F207ZG"));
    refuses("", "app is for the STM32F207ZG");
    project.link("--workspace --bin app --oformat ihex -o app.hex").says("Wrote app.hex");
    project.link(&format!("{factory} --exclude boot --allow first-stage"));
    assert_eq!(flattened(&project, "ihex", "factory.hex"), flattened(&project, "elf32-littlearm", APP));
}

#[test]
fn merge_refuses_parts_that_do_not_fit_together() {
    let project = workspace();
    project.link("--workspace");
    for (from, to) in [(BOOT, "boot.elf"), (APP, "app.elf")] {
        fs::copy(project.path(from), project.path(to)).unwrap();
    }
    project.write("board.toml", &BOARD.replace("image.", "image.fill = 0\nimage."));
    project.link("-p app");
    project.write("other.toml", &BOARD.replace("settings", "state"));
    project.write("chip.toml", &BOARD.replace("STM32F205RG", "STM32F207ZG"));
    project.write("small.bin", "1234");
    project.write("large.bin", &"x".repeat((16 << 10) + 1));
    project.write("empty.bin", "");
    project.write("cut.hex", ":0100000001FE\r\n");
    project.write("far.hex", ":0100000001FE\n:00000001FF");
    project.write("twice.hex", ":0100000001FE\n:0100000002FD\n:00000001FF");
    fs::write(project.path("cut.elf"), &bytes(&project, "app.elf")[..200]).unwrap();
    let patched = |name, offset: usize, value| {
        let mut file = bytes(&project, "boot.elf");
        file[offset] = value;
        fs::write(project.path(name), file).unwrap();
    };
    patched("x86.elf", 18, object::elf::EM_386.0 as u8);
    patched("module.elf", 16, object::elf::ET_DYN.0 as u8);
    project.write("f.hex", "earlier");
    for (arguments, complaint) in [
        ("app.elf", "nothing is at 0x08000000"),
        ("boot.elf app.elf app.elf", "overlap at 0x08008000"),
        ("boot.elf small.bin@0x07fffffd", "overlap at 0x08000000..0x08000001"),
        ("boot.elf twice.hex", "twice.hex gives the bytes at 0x00000000..0x00000001 twice"),
        ("boot.elf --board=other.toml", "boot.elf has no partition state"),
        ("boot.elf --board=chip.toml", "--allow=other-chip"),
        ("boot.elf --board=missing.toml", "missing.toml"),
        ("boot.elf large.bin@settings", "16,385 bytes of large.bin do not fit in settings"),
        ("boot.elf small.bin", "small.bin@ADDRESS"),
        ("boot.elf small.bin@setings", "one of app, boot, settings"),
        ("boot.elf small.bin@4000", "such as 0x26000"),
        ("boot.elf small.bin@0xffffffffffffffff", "beyond the address space"),
        ("boot.elf small.bin@0xfffffffe", "above 4 GiB"),
        ("boot.elf app.elf@app", "addresses of its own"),
        ("boot.elf empty.bin@app", "no bytes"),
        ("boot.elf cut.hex", "cut.hex:1: the file is cut short"),
        ("boot.elf cut.elf", "cannot read cut.elf"),
        ("boot.elf x86.elf", "neither for Arm"),
        ("boot.elf missing.elf", "cannot read missing.elf"),
        (&format!("boot.elf {APP} -o f.bin"), "the gap-fill of boot.elf is 0xff"),
        ("boot.elf small.bin@settings -o small.bin", "also the input"),
        ("boot.elf -o ./f.hex", "two outputs"),
        ("boot.elf -o f.txt", "says no format"),
        ("boot.elf -o missing/f.bin", "cannot write"),
        ("boot.elf --gap-fill=256", "more than 8 bits"),
    ] {
        run(&project, 1, "firmld", &format!("merge -o f.hex {arguments}")).says(complaint);
        assert_eq!(project.read("f.hex"), "earlier", "{arguments}");
    }
    for (arguments, warning) in [
        ("boot.elf large.bin@0x08004000", "runs past the end of settings"),
        ("boot.elf small.bin@0x800000", "in no region"),
        ("boot.elf far.hex", "far.hex has bytes at 0x00000000"),
        ("small.bin@0", "unknown whether the chip finds a first stage"),
    ] {
        run(&project, 0, "firmld", &format!("merge -o f.hex {arguments}")).says(warning);
    }
    for arguments in [
        &format!("boot.elf {APP} --gap-fill=0xff"),
        "boot.elf --board=chip.toml --allow=other-chip",
        "module.elf@0x1000 --allow=first-stage",
    ] {
        assert_eq!(run(&project, 0, "firmld", &format!("merge -o f.dat --oformat=binary {arguments}")).err, "");
    }
    assert_eq!(bytes(&project, "f.dat"), bytes(&project, "module.elf"));
}

/// `examples/product`, built in the target folder of a project that has compiled the same dependencies.
pub fn the_example_checks_its_application(warm: &Project) {
    let sources = ["boot/Cargo.toml", "boot/src/main.rs", "app/Cargo.toml", "app/src/main.rs"];
    let project = Project::example("product", &[&sources[..], &["Cargo.toml", "Cargo.lock", "board.toml"]].concat());
    let device = format!("'{}/boards/device'", env!("CARGO_MANIFEST_DIR"));
    project.write("Cargo.toml", &project.read("Cargo.toml").replace("\"../../boards/device\"", &device));
    project.write(".cargo/config.toml", &format!("build.target-dir = '{}'", warm.path("target").display()));

    let logs = project.link("run --workspace --locked --oformat binary -o factory.bin").out;
    let factory = bytes(&project, "factory.bin");
    let word = |offset: usize| u32::from_le_bytes(*factory[offset..].first_chunk().unwrap());
    let [boot, app] = [0, 64 << 10].map(|start| word(start + word(start + 32) as usize - 4));
    let greeting = format!("[boot] bootloader {boot:08x}\n");
    let started = format!("{greeting}[boot] starting application {app:08x}\n[app] application {app:08x}\n");
    assert_eq!(logs, format!("{started}[app] no serial number\n"));
    fs::create_dir(project.path("given")).unwrap();
    fs::copy(warm.path(BOOT), project.path("given/boot")).unwrap();
    assert_eq!(project.link("run -p app --merge given/boot").out, logs);
    project.write("serial.bin", "1234");
    project.link("run --workspace --merge serial.bin@settings").shows("[app] serial number 34333231\n");

    for (offset, why) in [(1000, "its CRC is wrong"), (35, "its length is wrong")] {
        let mut damaged = factory[64 << 10..].to_vec();
        damaged[offset] ^= 1;
        fs::write(project.path("damaged.bin"), damaged).unwrap();
        let logs = project.link_exits(2, "run -p boot --merge damaged.bin@app").out;
        assert_eq!(logs, format!("bootloader {boot:08x}\nERROR refusing the application: {why}\n"));
    }
    project.link_exits(2, "run --workspace --exclude app").shows("its partition is erased");

    // A copy of the bootloader has the same numbers, so either may have sent a frame.
    let copy = ["--change-section-lma=*+0x20000", "given/boot", "twin"];
    Printed::by(project.command("arm-none-eabi-objcopy").args(copy), 0);
    let readings = format!("[boot?] bootloader {boot:08x}\n[twin?] bootloader {boot:08x}\n");
    project.link_exits(2, "run -p boot --merge twin").shows(&readings);

    // An update keeps the numbers of the application's strings.
    fs::copy(warm.path(APP), project.path("earlier.elf")).unwrap();
    assert!(!project.link("-p app --stable-from earlier.elf --oformat binary -o app.bin").err.contains("warning"));
    assert_eq!(bytes(&project, "app.bin"), factory[64 << 10..]);
}
