//! Drives the real binary in throw-away projects. One test binary, with one module for each area.

mod check;
mod sandbox;
