//! Signing for MCUboot, with a board and with scripts.

use std::fs;
use std::process::Command;

use firmld_tests::imgtool::{generate_key, verify};

use crate::project::{APP, Project, board_program, manifest, memory};

const SLOTS: &str = "partition.boot = { origin = 0, length = '64K' }\n\
    partition.app = { origin = 0x10000, length = '64K' }\n\
    mcuboot = { version = '3.1', slots = 'app' }\n";

fn is_signed(project: &Project, image: &str, key: &str) -> bool {
    verify(&project.path(image), Some(&project.path(key))).is_ok()
}

#[test]
fn only_the_slots_of_a_workspace_are_signed() {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['boot', 'app']\nresolver = '3'\nmetadata.link.board = 'board.toml'",
    );
    project.write("board.toml", &format!("extends = 'qemu-mps2-an385'\n{SLOTS}"));
    for name in ["boot", "app"] {
        project.write(&format!("{name}/Cargo.toml"), &manifest(name, &format!("metadata.link.partition = '{name}'")));
        project.write(&format!("{name}/src/main.rs"), &board_program("0"));
    }
    generate_key("ed25519", &project.path("key.pem")).unwrap();
    project.link("--workspace --signing-key key.pem --oformat binary -o factory.bin");
    let factory = fs::read(project.path("factory.bin")).unwrap();
    assert_eq!(factory[3], 0x20, "the bootloader does not start with its stack pointer");
    fs::write(project.path("slot.bin"), &factory[0x10000..]).unwrap();
    assert!(is_signed(&project, "slot.bin", "key.pem"));
    assert!(project.link("-p app --signing-key key.pem --oformat ihex -o app.hex").rebuilt().is_empty());
    assert!(is_signed(&project, "app.hex", "key.pem"));

    // A new key under the old name is noticed.
    generate_key("ecdsa-p256", &project.path("key.pem")).unwrap();
    project.link("-p app --signing-key key.pem --oformat binary -o app.bin");
    assert!(is_signed(&project, "app.bin", "key.pem"));
    project.link("report -p app --signing-key key.pem").shows("(mcuboot)");

    let export = ["pkey", "-in", "key.pem", "-pubout", "-out", "public.pem"];
    assert!(Command::new("openssl").args(export).current_dir(project.path("")).status().unwrap().success());
    let mut by_command = project.link_command("-p app --public-key public.pem --oformat binary -o command.bin");
    assert!(
        by_command.arg("--signing-command=openssl pkeyutl -sign -inkey key.pem").output().unwrap().status.success()
    );
    assert!(is_signed(&project, "command.bin", "key.pem"));

    project.link("-p app --oformat binary -o app.bin");
    assert!(verify(&project.path("app.bin"), None).is_ok() && !is_signed(&project, "app.bin", "key.pem"));

    project.link_exits(1, "-p boot --signing-key key.pem").says("there is nothing to sign");
    project.link_exits(101, "-p app --signing-key public.pem").says("is a public key");
    let pasted = project.link_command("-p app --signing-key").arg(project.read("key.pem")).output().unwrap();
    let said = String::from_utf8_lossy(&pasted.stderr);
    assert!(said.contains("cannot read the file that --signing-key names") && !said.contains("PRIVATE"), "{said}");
}

#[test]
fn a_package_keeps_its_scripts() {
    let project = Project::new();
    project.write("memory.x", &memory("32K").replace("ORIGIN = 0,", "ORIGIN = 0x10200,"));
    project.write("slots.toml", SLOTS);
    generate_key("ed25519", &project.path("key.pem")).unwrap();
    project.link("init --stamp-file slots.toml --partition app");
    assert!(project.read("Cargo.toml").contains("stamp-file = \"slots.toml\""));
    project.cargo("build");
    assert_eq!(project.symbol(APP, "reset") >> 16, 1);

    for version in ["3.1", "3.2"] {
        project.write("slots.toml", &SLOTS.replace("3.1", version));
        project.link("--signing-key key.pem --oformat binary -o app.bin");
        let said = verify(&project.path("app.bin"), Some(&project.path("key.pem"))).unwrap();
        assert!(said.contains(&format!("{version}.0+0")), "{said}");
    }
}
