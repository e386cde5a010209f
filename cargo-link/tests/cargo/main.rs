//! Runs `cargo link` on small projects.

mod building;
mod freshness;
mod project;
mod running;
