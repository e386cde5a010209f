//! Warns of a reference that was resolved by an archive earlier on the command line.

use crate::base::diagnostic::{Diagnostic, Log};
use crate::base::ids::SectionId;
use crate::base::names::grouped;
use crate::model::program::Program;

impl Program<'_> {
    /// GNU ld has passed an archive by the time it reads a later file, and refuses such a link. firmld searches the
    /// archives once more, and says so: the same command line fails for anyone who still uses GNU ld.
    pub fn warn_of_back_references(&self, is_live: impl Fn(SectionId) -> bool, log: &Log) {
        let members = self.objects.iter().filter(|member| member.is_back_reference);
        // Intermediate code may have asked for a member that the compiled code does not need.
        let mut used = members
            .filter(|member| member.section_ids().any(|id| self.sections[id].shape.is_allocated() && is_live(id)));
        let Some((member, (user, symbol))) = used.find_map(|member| Some((member, member.reason?))) else { return };
        let (name, archive) = (self.spell(self.symbols[symbol].name), member.name.path);
        let user = user.map_or("a script or an option".to_owned(), |user| self.objects[user].name.to_string());
        let message = format!("{user} needs `{name}` from {archive}, which comes before it on the command line");
        let mut warning = Diagnostic::warning("back-reference", message)
            .note(format!("{} is linked all the same; GNU ld would not find it", member.name))
            .help("name the archive again after its users, or put them between --start-group and --end-group");
        if let more @ 1.. = used.count() {
            warning =
                warning.note(format!("the same holds for {} more of the archives' members", grouped(more as u64)));
        }
        log.warn(warning);
    }
}
