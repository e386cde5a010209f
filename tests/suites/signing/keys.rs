//! Keys and signing commands.

use anyhow::{Result, ensure};
use firmld_tests::imgtool::{self, imgtool};
use firmld_tests::linker::firmld;
use firmld_tests::process::words;
use std::process::Command;

use crate::{BOARD, Project, header_size, signed_part};

const SIGNED: &str = "--board=board.toml --signing-key=key.pem";

fn with_key(kind: &str) -> Result<Project> {
    let project = Project::new(BOARD)?;
    project.generate_key(kind, "key.pem")?;
    Ok(project)
}

fn openssl(project: &Project, arguments: &str) -> Result<()> {
    project.folder.tool(Command::new("openssl").args(words(arguments)?)).map(drop)
}

#[test]
fn imgtool_verifies_both_kinds_of_key() -> Result<()> {
    for kind in ["ed25519", "ecdsa-p256"] {
        let project = with_key(kind)?;
        let image = project.link(SIGNED)?;
        ensure!(project.verify(Some("key.pem"))?.contains("1.2.3+4"));
        imgtool::verify(&project.folder.join("out.hex"), Some(&project.folder.join("key.pem")))?;
        project.boot()?;
        ensure!(project.link(&format!("{SIGNED} --threads=2"))? == image, "{kind} is not deterministic");

        project.generate_key(kind, "other.pem")?;
        ensure!(project.verify(Some("other.pem")).is_err(), "imgtool accepts any key");
        let mut damaged = image.clone();
        damaged[header_size(&image) + 100] ^= 1;
        project.folder.write("out.bin", damaged)?;
        ensure!(project.verify(Some("key.pem")).is_err(), "imgtool accepts any image");
    }
    Ok(())
}

/// Ed25519 is deterministic in imgtool too, so every byte can be compared.
#[test]
fn the_image_is_the_one_that_imgtool_makes() -> Result<()> {
    let project = with_key("ed25519")?;
    for (ours, theirs) in [(SIGNED, "-k key.pem"), ("--board=board.toml", "")] {
        let image = project.link(ours)?;
        project.folder.write("body.bin", &signed_part(&image)[0x200..])?;
        let arguments =
            format!("sign {theirs} -v 1.2.3+4 -H 0x200 --pad-header -S 0x8000 --align 8 body.bin theirs.bin");
        project.folder.tool(imgtool().args(words(&arguments)?))?;
        ensure!(image == project.folder.read("theirs.bin")?, "{ours} differs");
    }
    Ok(())
}

#[test]
fn a_key_may_be_written_in_any_usual_way() -> Result<()> {
    let project = Project::new(BOARD)?;
    // This writes the curve's name, and then SEC 1.
    openssl(&project, "ecparam -name prime256v1 -genkey -out key.pem")?;
    let image = project.link(SIGNED)?;
    openssl(&project, "pkcs8 -topk8 -nocrypt -in key.pem -out pkcs8.pem")?;
    openssl(&project, "pkcs8 -topk8 -nocrypt -in key.pem -outform der -out pkcs8.der")?;
    openssl(&project, "ec -in key.pem -outform der -out sec1.der")?;
    let text = String::from_utf8(project.folder.read("pkcs8.pem")?)?;
    project.folder.write("a key.pem", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")))?;
    for name in ["pkcs8.pem", "pkcs8.der", "sec1.der", "a key.pem"] {
        ensure!(project.link(&format!("--board=board.toml --signing-key '{name}'"))? == image, "{name} differs");
    }
    project.verify(Some("pkcs8.pem")).map(drop)
}

#[test]
fn a_bad_key_is_refused() -> Result<()> {
    let project = with_key("ecdsa-p256")?;
    openssl(&project, "pkey -in key.pem -pubout -out public.pem")?;
    openssl(&project, "pkey -in key.pem -aes128 -passout pass:word -out locked.pem")?;
    openssl(&project, "ec -in key.pem -aes128 -passout pass:word -out locked-sec1.pem")?;
    openssl(&project, "genpkey -algorithm x25519 -out x25519.pem")?;
    openssl(&project, "genpkey -algorithm rsa -pkeyopt rsa_keygen_bits:1024 -out rsa.pem")?;
    for curve in ["secp384r1", "secp256k1"] {
        openssl(&project, &format!("ecparam -name {curve} -genkey -out {curve}.pem"))?;
    }
    let text = String::from_utf8(project.folder.read("key.pem")?)?;
    project.folder.write("cut.pem", &text[..100])?;
    project.folder.write("damaged.pem", text.replacen("\nM", "\n?", 1))?;
    project.folder.write("empty.pem", "")?;
    let other_kind = "is not an Ed25519 or ECDSA P-256 private key";
    for (name, phrase) in [
        ("public", "is a public key"),
        ("locked", "is encrypted"),
        ("locked-sec1", "is encrypted"),
        ("x25519", other_kind),
        ("rsa", other_kind),
        ("secp384r1", other_kind),
        ("secp256k1", other_kind),
        ("empty", other_kind),
        ("cut", "holds no whole key"),
        ("damaged", "is damaged"),
        ("missing", "cannot read the file that --signing-key names"),
    ] {
        project.refuses(&format!("--board=board.toml --signing-key={name}.pem"), phrase)?;
    }
    project.refuses(&format!("{SIGNED} --public-key=public.pem"), "takes neither")?;
    project.refuses("--board=board.toml --public-key=public.pem", "need each other")?;
    project.refuses("--board=board.toml --signing-command=true --public-key=key.pem", "P-256 public key")?;
    project.refuses("--board=qemu-mps2-an385 --signing-key=key.pem", "only an image for MCUboot")?;
    project.refuses("-r --signing-key=key.pem", "only an image for MCUboot")?;
    project.refuses(&format!("{SIGNED} -Map=key.pem"), "also the input")?;
    ensure!(project.folder.read("key.pem")? == text.as_bytes());
    Ok(())
}

#[test]
fn a_command_signs_in_place_of_a_key() -> Result<()> {
    const BY_COMMAND: &str = "--board=board.toml --public-key=public.pem --signing-command";
    let project = with_key("ed25519")?;
    openssl(&project, "pkey -in key.pem -pubout -out public.pem")?;
    let by_command =
        project.link(&format!("{BY_COMMAND} 'openssl pkeyutl -sign -rawin -inkey key.pem -in {{digest}}'"))?;
    ensure!(by_command == project.link(SIGNED)?);

    let project = with_key("ecdsa-p256")?;
    openssl(&project, "ec -in key.pem -pubout -conv_form compressed -out public.pem")?;
    project.link(&format!("{BY_COMMAND} 'openssl pkeyutl -sign -inkey key.pem'"))?;
    project.verify(Some("key.pem"))?;

    // PKCS #11 gives the two numbers without DER.
    let image = project.link(SIGNED)?;
    let (first, rest) = image[signed_part(&image).len() + 84..].split_at(image[signed_part(&image).len() + 83].into());
    let plain = |number: &[u8]| [&[0; 32], number].concat().split_off(number.len());
    project.folder.write("plain signature", [plain(first), plain(&rest[2..])].concat())?;
    ensure!(project.link(&format!("{BY_COMMAND} 'cat \"plain signature\"'"))? == image);

    project.generate_key("ecdsa-p256", "other.pem")?;
    for (command, phrase) in [
        ("openssl pkeyutl -sign -inkey other.pem", "are not the public key's signature"),
        ("true", "the 0 bytes from the signer"),
        ("sh -c \"echo no token >&2; exit 3\"", "no token"),
        ("./no-such-signer", "cannot run the signing command ./no-such-signer"),
        ("sign \"it", "ends inside quotes"),
        ("", "is empty"),
    ] {
        project.refuses(&format!("{BY_COMMAND} '{command}'"), phrase)?;
    }
    // A link that fails with compressed data is tried again, and a token would count that as a second wrong PIN.
    project.refuses(&format!("--optimize-size {BY_COMMAND} 'sh -c \"echo >>calls; exit 1\"'"), "failed with")?;
    ensure!(project.folder.read("calls")? == b"\n");
    Ok(())
}

#[test]
fn no_secret_reaches_a_report_a_message_or_a_pack() -> Result<()> {
    const REPORTS: &str = "--report=out.json -Map=out.map --dependency-file=out.d --reproduce=out.tar --verbose";
    const PIN: &str = "pin-31415926";
    let project = with_key("ed25519")?;
    openssl(&project, "pkey -in key.pem -pubout -out public.pem")?;
    openssl(&project, "pkey -in key.pem -outform der -out key.der")?;
    let (text, der) = (String::from_utf8(project.folder.read("key.pem")?)?, project.folder.read("key.der")?);
    let seed = &der[der.len() - 32..];
    let secrets = [&text.lines().nth(1).expect("a key has a line").as_bytes()[24..60], seed, PIN.as_bytes()];
    project.folder.write("cut.pem", &text[..90])?;
    project.folder.write("copy.pem", &text)?;
    project.folder.write("signer", "exec openssl pkeyutl -sign -rawin -inkey key.pem -in \"$2\"")?;
    project
        .folder
        .write("arguments", format!("--signing-comm 'sh signer {PIN} {{digest}}' --public-key public.pem"))?;
    for (arguments, succeeds) in [
        ("--signing-key=key.der".to_owned(), true),
        ("@arguments".to_owned(), true),
        ("--signing-key=cut.pem".to_owned(), false),
        (format!("--signing-key '{text}'"), false),
        ("--signing-key=key.pem key.pem".to_owned(), false),
        ("--signing-key=key.pem --stack-file=copy.pem".to_owned(), false),
        ("--signing-command=true --public-key=key.pem".to_owned(), false),
        (format!("--public-key=public.pem --signing-command='false {PIN}'"), false),
        ("--public-key=public.pem --signing-command='cat key.pem'".to_owned(), false),
        ("--signing-key key.pem".to_owned(), true),
    ] {
        let outcome = project.try_link(&format!("--board=board.toml {REPORTS} {arguments}"))?;
        ensure!(outcome.status.success() == succeeds, "{outcome}");
        let files = ["elf", "bin", "json", "map", "d", "tar"].map(|kind| project.folder.read(&format!("out.{kind}")));
        for output in files.into_iter().chain([Ok(outcome.stdout), Ok(outcome.stderr.into())]) {
            let output = output?;
            let shows = |secret: &&[u8]| output.windows(secret.len()).any(|part| part == *secret);
            ensure!(!secrets.iter().any(shows), "a secret gets out with {:.30}", arguments);
        }
    }
    ensure!(String::from_utf8(project.folder.read("out.d")?)?.contains("key.pem"), "a new key would not link again");

    // The pack still gives the image, without its signature.
    project.folder.tool(Command::new("tar").args(["xf", "out.tar"]))?;
    firmld_tests::process::tool(Command::new(firmld()).arg("@response.txt").current_dir(project.folder.join("out")))?;
    ensure!(signed_part(&project.folder.read("out/out.bin")?) == signed_part(&project.folder.read("out.bin")?));
    Ok(())
}
