//! Accounts of a link. They render the layout, and never compute a placement again.

mod dependencies;
mod error_script;
mod reasons;
mod usage;

pub(crate) use self::error_script::run_error_script;
use firmld_analysis::report::{RehearsalOutcome, Report, Update};

use super::account;
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::output_file::{print, write_whole};
use crate::base::store::FileStore;
use crate::emit::output::output_path;
use crate::layout::Layout;

/// What a report says of the image's bytes. A link that fails early has none.
#[derive(Default)]
pub(crate) struct Measured {
    pub update: Option<Update>,
    pub rehearsal: Option<RehearsalOutcome>,
    /// If a region overflows, the use of each under `--optimize-size`.
    pub optimized: Vec<u64>,
}

/// Writes the reports that the options ask for. They help most when the image does not fit.
pub(crate) fn write_all(layout: &Layout, measured: Measured, store: &FileStore, log: &Log) -> Result<()> {
    let options = layout.program.options;
    if options.print_memory_usage {
        print(usage::table(layout).as_bytes())?;
    }
    if !options.why_live.is_empty() {
        print(reasons::chains(layout, &options.why_live).as_bytes())?;
    }
    if let Some(path) = &options.why_extract {
        let table = reasons::extractions(layout.program);
        if path.as_os_str() == "-" { print(table.as_bytes())? } else { write_whole(path, table.as_bytes())? }
    }
    if let Some(path) = &options.report {
        write_whole(path, &json_report(layout, measured, store, log)?)?;
    }
    if let Some(path) = &options.dependency_file {
        write_whole(path, dependencies::rule(output_path(options, layout.plan), store).as_bytes())?;
    }
    Ok(())
}

fn json_report(
    layout: &Layout,
    Measured { update, rehearsal, optimized }: Measured,
    store: &FileStore,
    log: &Log,
) -> Result<Vec<u8>> {
    let mut report = Report {
        image: output_path(layout.program.options, layout.plan).to_owned(),
        warnings: log.warnings().iter().map(|warning| warning.render(store, false)).collect(),
        update,
        rehearsal,
        ..account::report(layout)
    };
    account::note_optimized(&mut report, &optimized);
    Ok(serde_json::to_vec(&report)
        .map_err(|error| Diagnostic::error("output", format!("cannot write the report: {error}")))?)
}
