use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::Folder;

/// Turns a hang into a failure.
const GIVE_UP: Duration = Duration::from_secs(60);

pub fn interrupt(child: &Child) {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
}

struct Terminal {
    keyboard: File,
    screen: Receiver<u8>,
    child: Child,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
    }
}

impl Terminal {
    fn new(keyboard: File, child: Child) -> Self {
        let (sender, screen) = channel();
        let bytes = BufReader::new(keyboard.try_clone().unwrap()).bytes();
        std::thread::spawn(move || bytes.map_while(Result::ok).try_for_each(|b| sender.send(b)));
        Self { keyboard, screen, child }
    }

    fn wait_for(&mut self, text: &str) {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            match self.screen.recv_timeout(GIVE_UP) {
                Ok(byte) if shown.len() < 20_000 => shown.push(byte),
                _ => panic!("no {text:?} in {:?}", String::from_utf8_lossy(&shown)),
            }
        }
    }

    fn enter(&mut self, keys: &str, answer: &str) {
        self.wait_for("dfu> ");
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.wait_for(answer);
    }
}

#[test]
fn the_shell_completes_cancels_and_remembers() {
    let folder = Folder::new().with("AWS_SECRET_ACCESS_KEY", "hush-in-a-variable");
    folder.file("towns.csv", "population\n4200\n");
    let size = Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = openpty(&size, None).unwrap();
    let end = || pty.slave.try_clone().unwrap();
    let child = (folder.command(&["--table", "t=towns.csv"]))
        .env("TERM", "xterm")
        .env("XDG_STATE_HOME", folder.path("state"))
        .stdin(end())
        .stdout(end())
        .stderr(end())
        .spawn()
        .unwrap();
    drop(pty.slave);
    let mut terminal = Terminal::new(pty.master.into(), child);

    terminal.enter("SELECT nope FROM t;\r", "error: ");
    terminal.enter("SELECT max(value % 7) FROM range(1000000000000000);\r", "rows read");
    interrupt(&terminal.child);
    terminal.wait_for("cancelled");
    terminal.enter("SELECT * FROM range(1000000000000000);\r", "the first 100 rows");
    terminal.enter("SELE\t popul\t FROM 'tow\t';\r", "| 4200 ");
    terminal.enter("SELECT 'hush-in-a-variable' AS n;\r", "| n ");
    terminal.enter("SELECT * FROM 's3://id:hush-in-a-url@bucket/key';\r", "error: ");
    terminal
        .enter("COPY t TO 'x.csv' OPTIONS ('aws.secret_access_key'\r'hush-typed');\r", "error: ");
    terminal.enter("SET AWS_SECRET_ACCESS_KEY=hush_unquoted;\r", "error: ");
    terminal
        .enter("SELECT 1 AS plain FROM (SELECT 'x' AS secret) WHERE secret = 'x';\r", "| plain ");
    terminal.enter("\\q\r", "\n");
    assert!(terminal.child.wait().unwrap().success());
    let history = std::fs::read_to_string(folder.path("state/dfu/history")).unwrap();
    assert!(history.contains("SELECT population FROM 'towns.csv';\n"), "{history}");
    assert!(history.contains("WHERE secret = 'x';\n"), "{history}");
    assert!(!history.contains("hush"), "{history}");
}
