//! The log on standard error and in a file, and the end of the process when a thread panics.
//!
//! Each has a thread that does the writing. When that falls behind, say on a full pipe, lines are counted and dropped, so no
//! other thread ever waits for the log.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use crossbeam_channel::{Receiver, Sender, bounded};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::log_file::LogFile;
use super::table::count;

/// Together these bound the queue at 2 MiB. It holds no text while the writer keeps up.
const MAX_LINES: usize = 1024;
const MAX_LINE_BYTES: usize = 2048;
/// How long a blocked log may delay the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// What Rust exits with when the main thread panics.
const PANICKED: i32 = 101;
/// A panic on one of these stops only the Controller, and look-ups go on.
const CONTROLLER_THREADS: [&str; 2] = ["controller", "controller-io"];

enum Message {
    Line(String),
    /// Answered when all lines before it are written.
    Flush(Sender<()>),
}

#[derive(Clone)]
pub(super) struct Log {
    console: Output,
    file: Option<Output>,
}

#[derive(Clone)]
struct Output {
    queue: Sender<Message>,
    dropped: Arc<AtomicU64>,
}

impl Log {
    /// Takes over `tracing`, filtered by `RUST_LOG` or else by `level`, and panics.
    pub(super) fn install(level: LevelFilter, file: Option<PathBuf>) -> Self {
        let file = file.map(|path| Output::new(LogFile::new(path)));
        let log = Self { console: Output::new(io::stderr()), file };
        let mut filter = EnvFilter::builder().with_default_directive(level.into()).from_env_lossy();
        if !filter.to_string().contains("openraft") {
            // It logs several lines a second while a peer is down. The Controller says what matters.
            filter = filter.add_directive("openraft=off".parse().expect("it is a directive"));
        }
        let writer = Arc::new(log.clone());
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_ansi(false)
            .with_target(false)
            .with_writer(writer)
            .init();
        log.clone().exit_on_panic();
        log
    }

    fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.file.iter().chain([&self.console])
    }

    /// Queues `text` as exactly one line, whatever it holds and whatever `RUST_LOG` says.
    pub(super) fn line(&self, text: &str) {
        self.console.line(text);
        self.line_in_file(text);
    }

    pub(super) fn line_in_file(&self, text: &str) {
        let now = chrono::Utc::now().format("%FT%T%.6fZ");
        self.file.iter().for_each(|file| file.line(&format!("{now} {text}")));
    }

    pub(super) fn wait_until_written(&self) {
        self.outputs().for_each(Output::wait_until_written);
    }

    /// A server that has lost a thread would go on answering with routes that nobody keeps fresh.
    fn exit_on_panic(self) {
        panic::set_hook(Box::new(move |panic| {
            let thread = thread::current();
            let name = thread.name().unwrap_or("without a name");
            self.line(&format!("waypost: thread {name} {panic}"));
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                backtrace.to_string().lines().for_each(|frame| self.line(frame));
            }
            if !CONTROLLER_THREADS.contains(&name) {
                self.wait_until_written();
                process::exit(PANICKED);
            }
        }));
    }
}

impl Output {
    fn new(output: impl Write + Send + 'static) -> Self {
        let ((queue, messages), dropped) = (bounded(MAX_LINES), Arc::<AtomicU64>::default());
        let (writer, count) = (thread::Builder::new().name("log".to_owned()), Arc::clone(&dropped));
        writer.spawn(move || write_out(&messages, &count, output)).expect("cannot start the log thread");
        Self { queue, dropped }
    }

    fn line(&self, text: &str) {
        if self.queue.try_send(Message::Line(one_line(text))).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    fn wait_until_written(&self) {
        let (done, written) = bounded(1);
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        if self.queue.send_deadline(Message::Flush(done), deadline).is_ok() {
            let _ = written.recv_deadline(deadline);
        }
    }
}

/// `tracing` hands over each event in one write.
impl Write for &Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.outputs().for_each(|output| output.line(String::from_utf8_lossy(event).trim_end()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_out(messages: &Receiver<Message>, dropped: &AtomicU64, mut output: impl Write) {
    for message in messages {
        // There is nowhere to report a log that cannot be written.
        if let Message::Line(line) = &message {
            let _ = output.write_all(line.as_bytes());
        }
        if let lost @ 1.. = dropped.swap(0, Relaxed) {
            let notice = format!("waypost: the log fell behind and lost {}\n", count(lost, "line"));
            let _ = output.write_all(notice.as_bytes());
        }
        if let Message::Flush(done) = message {
            let _ = done.send(());
        }
    }
}

fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars() {
        if line.len() >= MAX_LINE_BYTES {
            line.push('…');
            break;
        } else if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    line.shrink_to_fit();
    line
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;

    #[test]
    fn no_text_makes_two_lines_or_a_huge_one() {
        assert_eq!(
            one_line("a\r\nWARN 世\u{1b}[2J\u{85}\u{2028}"),
            "a\\r\\nWARN 世\\u{1b}[2J\\u{85}\\u{2028}\n"
        );
        assert!(one_line(&"\0".repeat(100_000)).len() < MAX_LINE_BYTES + 16);
    }

    #[test]
    fn a_blocked_log_drops_lines_and_says_how_many() {
        const SENT: usize = 20_000;
        let (reader, writer) = io::pipe().unwrap();
        let log = Output::new(writer);
        (0..SENT).for_each(|_| log.line(&"x".repeat(200)));
        drop(log);
        let output = io::read_to_string(reader).unwrap();
        let (notices, lines): (Vec<_>, Vec<_>) = output.lines().partition(|line| line.starts_with("waypost"));
        let lost =
            notices.iter().flat_map(|notice| notice.split(' ').find_map(|word| word.parse::<usize>().ok()));
        assert!(lines.len() < SENT);
        assert_eq!(lines.len() + lost.sum::<usize>(), SENT);
    }

    /// The test runs itself again, as the process that dies.
    #[test]
    fn a_panic_ends_the_process_unless_it_is_the_controllers() {
        if env::var_os("WAYPOST_TEST_PANIC").is_some() {
            Log::install(LevelFilter::INFO, None);
            for name in ["controller", "controller-io", "writer"] {
                let _ =
                    thread::Builder::new().name(name.to_owned()).spawn(|| panic!("broken")).unwrap().join();
            }
            return;
        }
        let mut command = Command::new(env::current_exe().unwrap());
        let output = command.arg("a_panic_ends_the_process").env("WAYPOST_TEST_PANIC", "1").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(PANICKED));
        for name in ["controller", "controller-io", "writer"] {
            assert!(
                log.contains(&format!("waypost: thread {name} panicked at")) && log.contains("broken"),
                "{log}"
            );
        }
    }
}
