//! A page's commands, run in one shell as they are written, with only the ports changed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::brokers::free_port;
use crate::pages::Page;
use crate::program::{eventually, folder};

const END: &str = "the block has ended with status ";

/// The reader's terminal. What it has started in the background is killed with it.
struct Terminal {
    shell: Child,
    output: BufReader<ChildStdout>,
}

impl Terminal {
    fn open(folder: &Path, server_port: u16) -> Self {
        let installed = Path::new(env!("CARGO_BIN_EXE_eventloom")).parent().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail"]).current_dir(folder).process_group(0);
        shell.env("PATH", format!("{}:{}", installed.display(), std::env::var("PATH").unwrap()));
        // The client commands find the usual port by themselves, but not this one.
        shell.env("EVENTLOOM_URL", format!("http://127.0.0.1:{server_port}")).env("no_proxy", "*");
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(shell.stdout.take().unwrap()), shell }
    }

    /// What the commands print, if the last of them succeeds.
    fn paste(&mut self, commands: &str) -> Option<String> {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{commands}\necho \"{END}$?\"").unwrap();
        let mut printed = String::new();
        while !printed.contains(END) {
            assert!(self.output.read_line(&mut printed).unwrap() > 0, "the shell has ended at {commands}");
        }
        let (printed, status) = printed.split_once(END).unwrap();
        (status.trim() == "0").then(|| printed.trim_end().to_owned())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", self.shell.id())]).status();
        _ = self.shell.wait();
    }
}

/// `…` stands for any text.
fn fits(printed: &str, shown: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return printed == shown };
    printed.strip_prefix(start).is_some_and(|printed| {
        (0..=printed.len()).filter_map(|at| printed.get(at..)).any(|end| fits(end, rest))
    })
}

/// Runs each `sh` block in a new folder, compares what it prints with the `text` block after it, and counts those.
pub fn follow(mut page: Page) -> usize {
    let server_port = free_port();
    let ports = [("1884", free_port()), ("7878", server_port), ("9000", free_port())];
    let free = |word: &str| ports.iter().find(|(usual, _)| *usual == word).map(|(_, port)| port.to_string());
    let words = page.text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let words = words.map(|word| str::from_utf8(word).unwrap());
    page.text = words.map(|word| free(word).unwrap_or_else(|| word.to_owned())).collect();

    let home = folder(&[]);
    let mut terminal = Terminal::open(home.path(), server_port);
    let (mut blocks, mut checked) = (page.blocks().peekable(), 0);
    while let Some((language, commands)) = blocks.next() {
        assert_eq!(language, "sh", "{commands}");
        let Some((_, shown)) = blocks.next_if(|(language, _)| *language == "text") else {
            assert!(terminal.paste(commands).is_some(), "these failed:\n{commands}");
            continue;
        };
        // The page tells its reader to wait, and to look again.
        let mut last = None;
        eventually(&format!("{commands}\nto print\n{shown}"), || {
            let printed = terminal.paste(commands);
            if printed != last {
                eprintln!("{commands}\nprinted {printed:?}");
            }
            last = printed;
            last.as_ref().filter(|printed| fits(printed, shown)).map(drop)
        });
        checked += 1;
    }
    assert_eq!(terminal.paste("jobs -r").unwrap(), "", "the last step leaves something running");
    checked
}
