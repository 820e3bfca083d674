//! Drives the real binary in throw-away projects. One test binary, with one module for each area.

mod build;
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
mod sandbox;
mod selection;
mod doctor;
mod locate;
mod rebuild;
mod sandbox;
mod setup;
mod tools;
