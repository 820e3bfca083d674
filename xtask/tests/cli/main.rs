//! Drives the real binary in throw-away projects. One test binary, with one module for each area.

mod check;
mod collate;
mod commands;
mod devices;
mod expectations;
mod fixtures;
mod loading;
mod options;
mod processes;
mod reporting;
mod run_control;
mod samples;
mod sandbox;
mod selection;
