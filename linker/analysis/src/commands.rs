//! The commands that messages recommend. Each must work as it is printed.

use std::path::Path;

/// How the user can ask about one image.
pub struct Commands {
    /// What has to be done first.
    proviso: &'static str,
    program: &'static str,
    /// The arguments that name the image.
    image: Vec<String>,
}

impl Commands {
    /// For a link that writes this report, or none.
    pub fn of_link(report: Option<&Path>) -> Self {
        let proviso = if report.is_some() { "" } else { "after a link with --report=link.json, " };
        let report = report.map_or("link.json".into(), Path::to_string_lossy);
        Self { proviso, program: "firmld", image: vec![report.into_owned()] }
    }

    /// For the build that `cargo link` makes with these flags.
    pub fn of_build(flags: Vec<String>) -> Self {
        Self { proviso: "", program: "cargo link", image: flags }
    }

    /// A command such as `why NAME`, quoted for a shell and set in backticks.
    pub fn spell(&self, command: &[&str]) -> String {
        let words = command.iter().copied().chain(self.image.iter().map(String::as_str));
        // The library would also quote the sign in `--flag=value`.
        let quote = |word: &str| {
            let pieces = word.splitn(2, '=').map(|piece| shlex::try_quote(piece).unwrap_or_default());
            Vec::from_iter(pieces).join("=")
        };
        format!("{}`{} {}`", self.proviso, self.program, Vec::from_iter(words.map(quote)).join(" "))
    }
}
