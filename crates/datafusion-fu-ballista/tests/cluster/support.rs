use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_fu_ballista::{Secret, connect_with_secret};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// Turns a hang into a failure.
pub const GIVE_UP: Duration = Duration::from_secs(180);

/// In place of the user's `~/.config`.
const SETTINGS: &str = env!("CARGO_TARGET_TMPDIR");

pub fn secret_path() -> PathBuf {
    Path::new(SETTINGS).join("dfu/cluster-secret.pem")
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// `dfu-cluster`, with none of the caller's AWS variables or profiles.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dfu-cluster"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.env("XDG_CONFIG_HOME", SETTINGS).env("HOME", SETTINGS);
    command.args(arguments).env("RUST_LOG", "off").stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < GIVE_UP, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A process that ends with its test.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// The address in a server's first line.
    pub fn address(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.split_whitespace().find(|word| word.contains(':')).expect(&line).to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<i32> {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Executor {
    pub process: Process,
    pub folder: TempDir,
    pub address: String,
}

impl Executor {
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The job and stage of each task that it has begun. Its log says `JOB/STAGE.TASK`.
    pub fn tasks(&self) -> Vec<(String, String)> {
        let task = |line: &str| {
            let (job, rest) = line.split_once("starting task ")?.1.split_once('/')?;
            Some((job.to_owned(), rest.split_once('.')?.0.to_owned()))
        };
        self.log().lines().filter_map(task).collect()
    }

    pub fn stages_of_last_job(&self) -> BTreeSet<String> {
        let tasks = self.tasks();
        let of_last = tasks.iter().filter(|(job, _)| *job == tasks[tasks.len() - 1].0);
        of_last.map(|(_, stage)| stage.clone()).collect()
    }
}

pub struct Cluster {
    pub executors: Vec<Executor>,
    pub scheduler: Process,
    pub address: String,
    pub folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Cluster {
    pub fn new(executors: usize) -> Self {
        Self::with(executors, &[], Vec::new())
    }

    pub fn with(executors: usize, flags: &[&str], variables: Vec<(&'static str, String)>) -> Self {
        let mut scheduler =
            Process::start(command(&["scheduler", "--port=0"]).args(flags).envs(variables.clone()));
        let (address, folder) = (scheduler.address(), TempDir::new().unwrap());
        let mut cluster = Self { executors: Vec::new(), scheduler, address, folder, variables };
        (0..executors).for_each(|_| cluster.add_executor());
        cluster
    }

    pub fn add_executor(&mut self) {
        self.add_executor_with(&["--scheduler", &self.address.clone()]);
    }

    pub fn add_executor_with(&mut self, flags: &[&str]) {
        let folder = TempDir::new().unwrap();
        let mut command = command(&["executor", "--threads=2"]);
        command.args(flags);
        command.arg("--work-dir").arg(folder.path()).envs(self.variables.clone());
        command
            .env("RUST_LOG", "dfu_cluster=info")
            .stderr(std::fs::File::create(folder.path().join("log")).unwrap());
        let mut process = Process::start(&mut command);
        let address = process.address();
        self.executors.push(Executor { process, folder, address });
    }

    pub fn context(&self, config: SessionConfig) -> SessionContext {
        let ctx = SessionContext::new_with_config(config.with_information_schema(true));
        connect_with_secret(&ctx, &self.address, &Secret::read(secret_path()).unwrap()).unwrap();
        ctx
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = command(&["sql", "--format=csv", "--scheduler", &self.address]);
        command
            .args(arguments)
            .envs(self.variables.clone())
            .current_dir(&self.folder)
            .stderr(Stdio::piped());
        command
    }

    /// What statements print, or their error.
    pub fn sql(&self, sql: &str) -> Result<String, String> {
        outcome(&mut self.client(&["-c", sql]))
    }
}

pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.stderr(Stdio::piped()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, message: &str) {
    let error = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(error.contains(message), "{error}");
}

pub fn partitions(count: usize) -> SessionConfig {
    SessionConfig::new().with_target_partitions(count)
}

/// Each row as text, with cells parted by commas.
pub async fn rows(ctx: &SessionContext, sql: &str) -> Result<Vec<String>> {
    let batches = async { ctx.sql(sql).await?.collect().await };
    let options = FormatOptions::default().with_null("NULL");
    let mut lines = Vec::new();
    for batch in tokio::time::timeout(GIVE_UP, batches).await.expect(sql)? {
        let columns = batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap());
        let columns: Vec<_> = columns.collect();
        let line =
            |row| columns.iter().map(|c| c.value(row).to_string()).collect::<Vec<_>>().join(",");
        lines.extend((0..batch.num_rows()).map(line));
    }
    Ok(lines)
}
