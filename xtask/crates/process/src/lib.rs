//! The one way to start, watch and end a process, and the system calls for it. Linux is the tested platform.

mod capture;
mod changes;
mod dialogue;
mod end;
mod foreground;
mod forked;
mod git;
mod helper;
pub mod interrupt;
mod launcher;
mod limits;
mod mounts;
mod orphans;
mod pipes;
mod spawn;
mod stop;
mod supervisor;
mod suspend;
pub mod tree;

pub use self::capture::Echo;
pub use self::changes::FolderWatch;
pub use self::dialogue::Dialogue;
pub use self::end::End;
pub use self::foreground::shell_code;
pub use self::forked::Forker;
pub use self::git::ask_git;
pub use self::helper::{Helper, end_of_output, output_of, read_output};
pub use self::launcher::{Launch, Launcher};
pub use self::limits::make_room_for;
pub use self::mounts::allows_programs;
pub use self::orphans::{WATCHDOG_COMMAND, watch_over_run};
pub use self::pipes::{enlarge_pipe, stdin_as_file, wait_readable};
pub use self::spawn::{CHANNEL_DESCRIPTOR, Channel, Child, exit_status, signal_name};
pub use self::stop::stop_tree;
pub use self::supervisor::{Detached, Supervision, Supervisor, Waited};
pub use self::suspend::running_time;
