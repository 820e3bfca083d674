//! Drives the real binary in throw-away projects. One test binary, with one module for each area.

mod build;
mod check;
mod collate;
mod commands;
mod devices;
mod doctor;
mod drivers;
mod exec;
mod expectations;
mod filecheck;
mod filecheck_differential;
mod fixtures;
mod init;
mod loading;
mod locate;
mod options;
mod processes;
mod pytest;
mod rebuild;
mod reporting;
mod run_control;
mod samples;
mod sandbox;
mod selection;
mod setup;
mod tools;
