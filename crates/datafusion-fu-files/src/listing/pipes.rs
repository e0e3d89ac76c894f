//! Standard input and other pipes as files. They are copied, since a table is read several times.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SpillFile};
use tokio::sync::Mutex;

use super::{Listed, Stamp, parts};
use crate::error::file_error;

const STANDARD_INPUT: [&str; 4] = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];

/// As an extension of a session's config, it lets `'-'` read the standard input of the process.
#[derive(Debug)]
pub struct StandardInput;

pub fn is_pipe(path: &str) -> bool {
    #[cfg(unix)]
    if std::fs::metadata(path)
        .is_ok_and(|own| std::os::unix::fs::FileTypeExt::is_fifo(&own.file_type()))
    {
        return true;
    }
    STANDARD_INPUT.contains(&path)
}

type Spooled = (Listed, Arc<dyn SpillFile>);

/// What a session has read from each pipe.
#[derive(Default)]
pub struct Pipes(Mutex<HashMap<String, Spooled>>);

impl std::fmt::Debug for Pipes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pipes")
    }
}

impl Pipes {
    pub async fn file(&self, state: &SessionState, path: &str) -> Result<Listed> {
        let is_standard = STANDARD_INPUT.contains(&path);
        let name = if is_standard { "standard input" } else { path };
        let mut copies = self.0.lock().await;
        if let Some((file, _)) = copies.get(name) {
            return Ok(file.clone());
        }
        if is_standard && state.config().get_extension::<StandardInput>().is_none() {
            let problem = "it cannot be a table when statements come from it, or in a program that \
                does not allow that; give the statements with -c or -f";
            return Err(file_error(name, problem));
        }
        if is_standard && io::stdin().is_terminal() {
            return Err(file_error(name, "it is a terminal; pipe a file into it"));
        }
        let copy = state.runtime_env().disk_manager.create_tmp_file("reading a pipe")?;
        let place = copy.path().map(PathBuf::from);
        let place =
            place.ok_or_else(|| file_error(name, "a pipe needs a local folder to spill to"))?;
        let (mut writer, pipe) = (copy.open_writer()?, path.to_owned());
        let copying = SpawnedTask::spawn_blocking(move || {
            let mut pipe: Box<dyn Read> =
                if is_standard { Box::new(io::stdin()) } else { Box::new(File::open(pipe)?) };
            io::copy(&mut pipe, &mut writer)?;
            writer.finish().map_err(io::Error::other)
        });
        let copied = copying.join_unwind().await.map_err(io::Error::from).flatten();
        let metadata =
            copied.and_then(|()| place.metadata()).map_err(|error| file_error(name, error))?;
        let file = Listed {
            path: name.into(),
            fixed_parts: parts(name.as_ref()).count(),
            stamp: Stamp::new(&metadata),
            object: None,
            copy: Some(place),
        };
        copies.insert(name.to_owned(), (file.clone(), copy));
        Ok(file)
    }
}
