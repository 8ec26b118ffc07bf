//! A server in a process of its own, watched through `/proc`.

#![allow(dead_code, reason = "each benchmark uses a part of this")]

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use waypost::test_support::{BlockingConnection, Failure};

const START_PATIENCE: Duration = Duration::from_secs(60);

/// `/proc` counts CPU time in these, on every architecture that matters.
const TICKS_PER_SECOND: f64 = 100.0;

/// Dropping it kills the process.
pub struct Process {
    pub address: SocketAddr,
    /// From the start of the process until its first reply to a look-up.
    pub start_time: Duration,
    child: Child,
    home: TempDir,
    /// The nanoseconds that each thread had run when it was last seen.
    threads: Mutex<HashMap<OsString, u64>>,
}

impl Process {
    /// `command` is given a free port on loopback and an empty folder, which is also the process's home.
    pub fn start(command: impl FnOnce(u16, &Path) -> Result<Command, Failure>) -> Result<Self, Failure> {
        let (home, address) = (TempDir::new()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?);
        let mut command = command(address.port(), home.path())?;
        let log = File::create(home.path().join("log"))?;
        command
            .env("HOME", home.path())
            .current_dir(home.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);

        let start = Instant::now();
        let child =
            command.spawn().map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
        let mut process =
            Self { address, start_time: Duration::ZERO, child, home, threads: Mutex::default() };
        while BlockingConnection::open(address).and_then(|mut connection| connection.route("any")).is_err() {
            if start.elapsed() > START_PATIENCE || process.child.try_wait()?.is_some() {
                return Err(format!("a server did not start:\n{}", process.log()?).into());
            }
            thread::sleep(Duration::from_micros(200));
        }
        process.start_time = start.elapsed();
        Ok(process)
    }

    pub fn log(&self) -> Result<String, Failure> {
        Ok(fs::read_to_string(self.home.path().join("log"))?)
    }

    /// Keeps it from running, as when its machine is frozen.
    pub fn pause(&self, duration: Duration) -> Result<(), Failure> {
        let id = Pid::from_child(&self.child);
        kill_process(id, Signal::STOP)?;
        thread::sleep(duration);
        Ok(kill_process(id, Signal::CONT)?)
    }

    /// User and system time of all its threads.
    pub fn cpu_seconds(&self) -> Result<f64, Failure> {
        let stat = self.read("stat")?;
        let after_name = stat.rsplit(") ").next().unwrap_or_default();
        let ticks: Result<f64, _> = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>).sum();
        Ok(ticks? / TICKS_PER_SECOND)
    }

    /// To the nanosecond, for short turns. It misses what a thread does between the last call and its end.
    pub fn exact_cpu_seconds(&self) -> Result<f64, Failure> {
        let mut threads = self.threads.lock();
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))?.flatten() {
            if let Ok(times) = fs::read_to_string(thread.path().join("schedstat")) {
                threads.insert(thread.file_name(), times.split(' ').next().unwrap_or_default().parse()?);
            }
        }
        if threads.is_empty() {
            return Err("this kernel has no /proc/PID/task/TID/schedstat".into());
        }
        Ok(threads.values().sum::<u64>() as f64 / 1e9)
    }

    /// In megabytes of a million bytes.
    pub fn resident_megabytes(&self) -> Result<f64, Failure> {
        self.status_megabytes("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> Result<f64, Failure> {
        self.status_megabytes("VmHWM:")
    }

    pub fn descriptors(&self) -> Result<usize, Failure> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    fn status_megabytes(&self, label: &str) -> Result<f64, Failure> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(label)).ok_or("the server has exited")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    fn read(&self, file: &str) -> Result<String, Failure> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
