use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::pty::{Winsize, openpty};

use crate::support::Folder;

/// Turns a hang into a failure.
const GIVE_UP: Duration = Duration::from_secs(60);
/// The editor turns bracketed paste on when it begins to read an entry, and off at its end.
const EDITING: &str = "\x1b[?2004h";
const EDITED: &str = "\x1b[?2004l";

pub struct Terminal {
    keyboard: File,
    screen: Receiver<u8>,
    pub child: Child,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
    }
}

impl Terminal {
    pub fn open(folder: &Folder, columns: u16, arguments: &[&str]) -> Self {
        let size = Winsize { ws_row: 40, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let child = (folder.command(arguments))
            .env("TERM", "xterm")
            .env("XDG_STATE_HOME", folder.path("state"))
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let (keyboard, (sender, screen)) = (File::from(pty.master), channel());
        let bytes = BufReader::new(keyboard.try_clone().unwrap()).bytes();
        std::thread::spawn(move || bytes.map_while(Result::ok).try_for_each(|b| sender.send(b)));
        Self { keyboard, screen, child }
    }

    pub fn resize(&self, columns: usize) {
        let mut stty = Command::new("stty");
        stty.args(["cols", &columns.to_string()]).stdin(self.keyboard.try_clone().unwrap());
        assert!(stty.status().unwrap().success());
    }

    /// Returns what was shown before `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            match self.screen.recv_timeout(GIVE_UP) {
                Ok(byte) if shown.len() < 200_000 => shown.push(byte),
                _ => panic!("no {text:?} in {:?}", String::from_utf8_lossy(&shown)),
            }
        }
        String::from_utf8_lossy(&shown[..shown.len() - text.len()]).into_owned()
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Types at the next prompt.
    #[track_caller]
    pub fn enter(&mut self, keys: &str, answer: &str) {
        self.wait_for(EDITING);
        self.press(keys);
        self.wait_for(answer);
    }

    /// The lines that a query prints, without its row count.
    #[track_caller]
    pub fn result(&mut self, sql: &str) -> Vec<String> {
        self.enter(&format!("\x1b[200~{sql};\x1b[201~\r"), EDITED);
        self.wait_for("\n");
        let mut lines: Vec<_> = self.wait_for(" s)\r\n").lines().map(String::from).collect();
        lines.pop();
        // A slow query has drawn and erased its progress line.
        lines.iter().map(|line| line.rsplit("\x1b[2K").next().unwrap().to_owned()).collect()
    }
}
