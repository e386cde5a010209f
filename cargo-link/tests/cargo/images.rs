//! `--oformat`

use std::fs;

use crate::project::{APP, Printed, Project, board_program};

#[test]
fn images_agree_with_objcopy_and_need_no_link() {
    let project = Project::on_board("board = 'board.toml'");
    project.write(
        "board.toml",
        "extends = 'STM32F103C8'\nimage = { fill = 0xa5, uf2-family = 0x1234 }\n\
         rule.far = { section = '.far', address = 0x0800_4000, keep = true }",
    );
    let more = "#[used] #[unsafe(link_section = \".far\")] static FAR: u32 = 1; #[used] static mut DATA: u32 = 7;";
    project.write("src/main.rs", &(board_program("0") + more));
    project.link("");
    let bytes = |name: &str| fs::read(project.path(name)).unwrap();
    let flatten = |format: &str, input: &str| {
        let arguments = ["-I", format, "-O", "binary", "--gap-fill=0xa5", input, "flat"];
        Printed::by(project.command("arm-none-eabi-objcopy").args(arguments), 0);
        bytes("flat")
    };
    let expected = flatten("elf32-littlearm", APP);
    assert_eq!(expected[0x3fff..0x4001], [0xa5, 1]);
    for (format, extension) in [("binary", "bin"), ("ihex", "hex"), ("srec", "srec")] {
        assert_eq!(project.link(&format!("--oformat {format}")).rebuilt(), [""; 0]);
        assert_eq!(flatten(format, &format!("{APP}.{extension}")), expected, "{format}");
    }
    project.link_exits(1, "--oformat ihex -o board.toml").says("a board file");
    project.link("-o app.uf2");
    assert_eq!(bytes("app.uf2")[28..36], [&0x1234_u32.to_le_bytes(), &expected[..4]].concat());
    project.link("--oformat binary -o app.bin --link-arg --gap-fill=3");
    assert_eq!(bytes("app.bin")[0x3fff], 3);
    project.write("board.toml", &project.read("board.toml").replace("fill = 0xa5,", ""));
    project.link("--oformat binary -o app.bin");
    assert_eq!(bytes("app.bin")[0x3fff], 0xff);
}

#[test]
fn refuses_a_doubtful_output() {
    let project = Project::new();
    project.link("--oformat uf2").says("names no family");
    project.link_exits(1, &format!("--oformat binary -o {APP}")).says("the ELF itself");
    project.link("--oformat ihex -o app.bin").says("end it in .hex");
    project.link_exits(1, "-o app.elf").says("says no format");
    project.link_exits(1, "--oformat binary -o no/such/folder").says("cannot write");
    project.write("src/bin/second.rs", &project.read("src/main.rs"));
    project.link_exits(1, "--oformat binary -o app.bin").says("2 executables");
}
