//! Where preloading processes listen. They live for as long as it does: for one run, or for all runs of a `--watch`.

use std::io::Read;
use std::net::Shutdown;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;

use xtask_base::files::TempFolder;
use xtask_base::{IoContext, Result};

/// Each connects to this socket, and ends when the connection does, however its owner has ended.
pub const LIFELINE: &str = "lifeline";
const ENDING: Duration = Duration::from_secs(5);

pub struct PreloadFolder {
    folder: TempFolder,
    lifeline: UnixListener,
}

impl PreloadFolder {
    pub fn create() -> Result<PreloadFolder> {
        // A socket's path has about a hundred bytes, which the work folder's may use up.
        let folder = TempFolder::new_in(Path::new("/tmp"), "xtask-preload-")?;
        let path = folder.path().join(LIFELINE);
        let lifeline = UnixListener::bind(&path).cannot("listen on", &path)?;
        lifeline.set_nonblocking(true).cannot("listen on", &path)?;
        Ok(PreloadFolder { folder, lifeline })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Has every preloading process run its exit handlers and end, and waits for that.
    pub fn end_processes(&self) {
        let connections: Vec<_> = self.lifeline.incoming().map_while(Result::ok).collect();
        for connection in &connections {
            let _ = connection.shutdown(Shutdown::Write);
        }
        for mut connection in connections {
            let _ = connection.set_nonblocking(false).and(connection.set_read_timeout(Some(ENDING)));
            let _ = connection.read(&mut [0]);
        }
    }
}

impl Drop for PreloadFolder {
    fn drop(&mut self) {
        self.end_processes();
    }
}
