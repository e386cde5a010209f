//! Loads `--stamp-file` and the keys, and refuses what could not be signed before any output is touched.

use std::path::Path;
use std::sync::Arc;

use super::{explain, fill_and_family, register};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::signing::{PrivateKey, PublicKey, Signer};
use crate::base::store::FileStore;
use crate::model::board::{Leftovers, LoadedBoard};
use crate::model::options::{Options, Signing};

fn misuse(message: &str) -> Diagnostic {
    Diagnostic::error("option", message)
}

/// Refuses `[mcuboot]` without a partition, and a key for an image that is not for MCUboot.
pub(super) fn require_slot(options: &Options) -> Result<()> {
    let with_table = options.stamping().and_then(|loaded| Some((loaded, loaded.board.mcuboot.as_ref()?)));
    let error = match with_table.map(|(loaded, table)| (loaded, table, loaded.board.partition())) {
        Some((loaded, table, None)) => loaded
            .error(table.version.origin, "an image for MCUboot needs a slot")
            .help("make the slot a partition, and name it in `image.partition` or with --partition"),
        _ if options.signer.is_none() || options.slot().is_some() => return Ok(()),
        Some((loaded, table, Some(area))) => {
            let message = format!("the partition {} is not among the slots, so its image cannot be signed", area.name);
            loaded.error(table.slots[0].origin, message)
        }
        None => misuse("only an image for MCUboot can be signed")
            .help("give the board an [mcuboot] table, or with a script, put one in a file for --stamp-file"),
    };
    Err(error.into())
}

pub(super) fn with_stamp_file<'a>(options: &'a Options, store: &'a FileStore) -> Result<&'a Options> {
    let Some(path) = &options.stamp_file else { return Ok(options) };
    if options.board.is_some() {
        return Err(misuse("--stamp-file is for a link with scripts").help("move its tables into the board").into());
    }
    if options.relocatable || options.pie {
        return Err(misuse("--stamp-file needs fixed addresses, and -r and -pie give none").into());
    }
    let read = |path: &Path| Ok(store.open(path)?.bytes().to_vec());
    let board = firmld_boards::load_stamp_file(path, options.partition.as_deref(), read);
    let board = board.map_err(|mistake| explain(mistake, store))?;
    let mut options = options.clone();
    for point in board.stamps.iter().flat_map(|(_, stamp)| [&stamp.from, &stamp.to, &stamp.at]).flatten() {
        options.undefined.extend(point.symbols().into_iter().map(str::to_owned));
    }
    (options.gap_fill, options.uf2_family) = fill_and_family(&options, Some(&board));
    let loaded = LoadedBoard { first_source: register(&board.sources, store), board, leftovers: Leftovers::default() };
    Ok(store.keep(Options { loaded_stamp_file: Some(Arc::new(loaded)), ..options }))
}

pub(super) fn with_signer<'a>(options: &'a Options, store: &'a FileStore) -> Result<&'a Options> {
    let Signing { key, command, public_key } = &options.signing;
    let signer = match (key, command, public_key) {
        (None, None, None) => return Ok(options),
        (Some(path), None, None) => Signer::with_key(read_key("--signing-key", path, PrivateKey::parse, store)?),
        (None, Some(words), Some(path)) => {
            Signer::with_command(words.clone(), read_key("--public-key", path, PublicKey::parse, store)?)
        }
        (Some(_), ..) => return Err(misuse("--signing-key takes neither --signing-command nor --public-key").into()),
        (None, ..) => return Err(misuse("--signing-command and --public-key need each other").into()),
    };
    Ok(store.keep(Options { signer: Some(Arc::new(signer)), ..options.clone() }))
}

fn read_key<Key>(
    option: &str,
    path: &Path,
    parse: fn(&[u8]) -> std::result::Result<Key, &'static str>,
    store: &FileStore,
) -> Result<Key> {
    // What names no file may be the key itself, pasted in by mistake, so it is not repeated.
    let file = store.open_secret(path).map_err(|error| {
        Diagnostic::error("missing-file", format!("cannot read the file that {option} names: {error}"))
    })?;
    Ok(parse(file.bytes()).map_err(|fault| Diagnostic::error("signing", format!("{} {fault}", path.display())))?)
}
