//! The built-in boards.

macro_rules! boards {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../catalogue/boards/", $name, ".toml")))),*] };
}

/// The name and text of each.
pub(super) const BOARDS: &[(&str, &str)] = boards! {
    "black-pill" "black-pill-f401" "blue-pill" "ch32v003-evt" "feather-m0" "feather-m4" "hifive1" "hifive1-revb"
    "longan-nano" "microbit-v1" "microbit-v2" "nrf52-dk" "nrf52840-dk" "nrf52840-dongle" "nucleo-f401re"
    "nucleo-f411re" "nucleo-f429zi" "nucleo-f446re" "nucleo-g071rb" "nucleo-g474re" "nucleo-h743zi" "nucleo-l476rg"
    "pico" "pico2" "pico2-riscv" "qemu-lm3s6965evb" "qemu-microbit" "qemu-mps2-an385" "qemu-mps2-an386"
    "qemu-mps2-an500" "qemu-mps2-an505" "qemu-netduinoplus2" "qemu-sifive-e" "qemu-virt-rv32" "qemu-virt-rv64"
    "stm32f3-discovery" "stm32f4-discovery"
    "nrf52832-s132" "nrf52833-s113" "nrf52833-s140" "nrf52840-s113" "nrf52840-s140" "nrf52840-s140-v6"
};

/// Finds a board however its name is capitalised and punctuated: `Pico 2`, `blackpill`, `micro:bit v2`.
pub(super) fn find(word: &str) -> Option<(&'static str, &'static str)> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_: ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    BOARDS.iter().copied().find(|(name, _)| letters(name).eq(letters(word)))
}
