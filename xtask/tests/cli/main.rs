//! Drives the real binary in throw-away projects. One test binary, with one module for each area.

mod build;
mod check;
mod doctor;
mod locate;
mod rebuild;
mod sandbox;
mod setup;
mod tools;
