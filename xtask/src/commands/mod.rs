//! One file for each command: its flags, and what it does with them.

pub mod audit;
pub mod bisect;
pub mod build;
pub mod check;
pub mod ci;
pub mod clean;
pub mod collate;
pub mod compare;
pub mod dist;
pub mod doctor;
pub mod exec;
pub mod filecheck;
pub mod init;
pub mod list;
pub mod locate;
pub mod report;
pub mod setup;
pub mod test;
