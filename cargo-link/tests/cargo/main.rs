//! Runs `cargo link` on small projects.

mod advice;
mod boards;
mod building;
mod daily;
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
