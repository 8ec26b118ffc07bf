//! The real binary, in a home directory of its own.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::common::{Client, eventually};

pub const WAYPOST: &str = env!("CARGO_BIN_EXE_waypost");
pub const BOOT_LINE: &str = "The Name Server boot success. serializeType=";
/// Keeps a server on loopback, and away from this machine's own TLS settings.
pub const CONTAINED: [&str; 4] =
    ["-DbindAddress=127.0.0.1", "-DlistenPort=0", "-DworkerThreads=2", "-Dtls.config.file=/dev/null"];

/// The home and the working directory of a process. It also holds the output of the latest one.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, program: &str) -> Command {
        let output = |name| File::create(self.path(name)).unwrap();
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.0.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command.current_dir(&self.0).stdin(Stdio::null()).stdout(output("stdout")).stderr(output("stderr"));
        command
    }

    pub fn waypost(&self) -> Command {
        let mut command = self.command(WAYPOST);
        command.args(CONTAINED);
        command
    }

    /// `waypost` after a line of shell, such as `ulimit`.
    pub fn waypost_after(&self, shell: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", &format!("{shell} && exec \"$@\""), "sh", WAYPOST]).args(CONTAINED);
        command
    }

    /// Waits for the boot line.
    pub fn serve(&self, command: &mut Command) -> Serving {
        let mut process = Process(command.spawn().unwrap());
        eventually("the server has booted", || {
            assert!(process.0.try_wait().unwrap().is_none(), "it did not start: {}", self.read("stderr"));
            self.read("stdout")
                .split_inclusive('\n')
                .any(|line| line.starts_with(BOOT_LINE) && line.ends_with('\n'))
        });
        let address = self.read("stdout").trim_end().rsplit(' ').next().unwrap().parse().unwrap();
        Serving { process, address }
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), || self.read("stderr").contains(text));
    }
}

/// The exit status of a command that should end by itself.
pub fn run(command: &mut Command) -> i32 {
    Process(command.spawn().unwrap()).exit_status()
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, name: &str) {
        assert_eq!(run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.0.id())])), 0);
    }

    pub fn exit_status(&mut self) -> i32 {
        eventually("the process has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code().expect("it should exit, not die of a signal")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Serving {
    pub process: Process,
    pub address: SocketAddr,
}

impl Serving {
    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    /// Ends it as an operator would. After this its log is complete.
    pub fn stop(mut self) {
        self.process.signal("TERM");
        assert_eq!(self.process.exit_status(), 0);
    }
}
