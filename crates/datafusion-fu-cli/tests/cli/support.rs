use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A scratch folder in which `dfu` runs, with its environment variables.
pub struct Folder(TempDir, Vec<(&'static str, String)>);

pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap(), Vec::new())
    }

    pub fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.1.push((variable, value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    /// Every file and folder, hidden ones too. A folder's name ends in a slash.
    pub fn files(&self) -> Vec<String> {
        let (mut names, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in self.path(&folder).read_dir().into_iter().flatten().flatten() {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                let name = format!(
                    "{folder}{}{}",
                    entry.file_name().display(),
                    if is_folder { "/" } else { "" }
                );
                folders.extend(is_folder.then(|| name.clone()));
                names.push(name);
            }
        }
        names.sort();
        names
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_dfu"), arguments)
    }

    /// `dfu` in a shell that has run `setup`.
    pub fn after(&self, setup: &str, arguments: &[&str]) -> Command {
        let script = format!("{setup}; exec \"$0\" \"$@\"");
        self.program("sh", &[&["-c", &script, env!("CARGO_BIN_EXE_dfu")], arguments].concat())
    }

    pub fn sql_after(&self, setup: &str, sql: &str) -> Run {
        Run::of(self.after(setup, &["--format", "csv", "-c", sql]).spawn().unwrap())
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.0.path()).env("RUST_BACKTRACE", "1");
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_CONFIG_FILE", "aws-config").env("AWS_SHARED_CREDENTIALS_FILE", "aws-keys");
        command.envs(self.1.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn pipe(&self, arguments: &[&str], input: &str) -> Run {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Run::of(child)
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.pipe(arguments, "")
    }

    /// Runs statements with CSV output.
    pub fn sql(&self, sql: &str) -> Run {
        self.run(&["--format", "csv", "-c", sql])
    }
}

/// Reads one file of this name and content, with a row of JSON per line.
pub fn read(name: &str, content: impl AsRef<[u8]>) -> Run {
    let sql = format!("SELECT * FROM '{name}'");
    Folder::new().file(name, content).run(&["--format", "ndjson", "-c", &sql])
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        Self { status: output.status.code().expect("killed by a signal"), out, err }
    }

    #[track_caller]
    pub fn prints(&self, out: &str) {
        assert_eq!((self.status, self.err.as_str(), self.out.as_str()), (0, "", out));
    }

    #[track_caller]
    pub fn warns(&self, warning: &str, out: &str) {
        assert!(self.err.starts_with("warning: ") && self.err.contains(warning), "{}", self.err);
        assert_eq!((self.status, self.out.as_str()), (0, out), "{}", self.err);
    }

    #[track_caller]
    pub fn ends(&self, status: i32, out: &str, err: &str) {
        assert!(self.err.contains(err), "{}", self.err);
        assert_eq!((self.status, self.out.as_str()), (status, out), "{}", self.err);
    }

    #[track_caller]
    pub fn fails(&self, message: &str) -> &Self {
        assert!(self.err.contains(message) && !self.err.contains("backtrace"), "{}", self.err);
        assert_eq!(self.status, 1);
        self
    }
}
