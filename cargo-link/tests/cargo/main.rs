//! Runs `cargo link` on small projects.

mod boards;
mod building;
mod examples;
mod freshness;
mod images;
mod init;
mod products;
mod project;
mod reports;
mod running;
mod signing;
mod trustzone;
