//! The servers that are measured, and how each is started on the one core that they share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use waypost::test_support::{Failure, Fleet, Workload};

use crate::floor;
use crate::process::Process;

/// What upstream's `runserver.sh` gives a JVM of version 9 or later, less its GC log.
const JVM_FLAGS: &str = "-server -Xms4g -Xmx4g -XX:MetaspaceSize=128m -XX:MaxMetaspaceSize=320m -XX:+UseG1GC \
    -XX:G1HeapRegionSize=16m -XX:G1ReservePercent=25 -XX:InitiatingHeapOccupancyPercent=30 \
    -XX:SoftRefLRUPolicyMSPerMB=0 -XX:-OmitStackTraceInFastThrow -XX:-UseLargePages";

const WAYPOST: &str = env!("CARGO_BIN_EXE_waypost");

/// Waypost is measured as operators run it.
const WITH_HTTP: &str = "httpListenAddress=127.0.0.1:0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    Floor,
    Waypost,
    Baseline,
    Java,
    RocketmqRust,
}

impl Contender {
    pub const ALL: [Self; 5] = [Self::Floor, Self::Waypost, Self::Baseline, Self::Java, Self::RocketmqRust];

    pub fn name(self) -> &'static str {
        ["floor", "Waypost", "RwLock baseline", "Java", "rocketmq-rust"][self as usize]
    }

    pub fn is_peer(self) -> bool {
        matches!(self, Self::Java | Self::RocketmqRust)
    }
}

/// A running server with its fleet registered.
pub struct Stage {
    pub contender: Contender,
    pub process: Process,
    pub fleet: Fleet,
}

impl Stage {
    fn register(contender: Contender, process: Process, workload: Workload) -> Result<Self, Failure> {
        let fleet = Fleet::new(workload, process.address);
        (0..workload.groups).try_for_each(|group| fleet.join(group))?;
        Ok(Self { contender, process, fleet })
    }
}

pub struct Lineup {
    java_classpath: Option<String>,
    rocketmq_rust: Option<PathBuf>,
    waypost_flags: Vec<String>,
    server_core: usize,
    cores: usize,
}

impl Lineup {
    /// Pins this thread, and all that it starts, to the generator's core.
    pub fn new(
        java_classpath: Option<String>,
        rocketmq_rust: Option<PathBuf>,
        settings: &[String],
    ) -> Result<Self, Failure> {
        let cores = core_affinity::get_core_ids().unwrap_or_default();
        let [server, .., generator] = cores[..] else { return Err("the comparison needs two cores".into()) };
        core_affinity::set_for_current(generator);
        let settings = [WITH_HTTP].into_iter().chain(settings.iter().map(String::as_str));
        let waypost_flags = settings.map(|setting| format!("-D{setting}")).collect();
        Ok(Self { java_classpath, rocketmq_rust, waypost_flags, server_core: server.id, cores: cores.len() })
    }

    /// The name servers at hand, which the floor is not.
    pub fn servers(&self) -> Vec<Contender> {
        let java = self.java_classpath.as_ref().map(|_| Contender::Java);
        let rust = self.rocketmq_rust.as_ref().map(|_| Contender::RocketmqRust);
        [Contender::Waypost, Contender::Baseline].into_iter().chain(java).chain(rust).collect()
    }

    pub fn stage(&self, contender: Contender, workload: Workload) -> Result<Stage, Failure> {
        Stage::register(contender, self.start(contender)?, workload)
    }

    /// `build` is a binary of Waypost and its flags.
    pub fn stage_build(&self, build: &str, workload: Workload) -> Result<Stage, Failure> {
        let process = Process::start(|port, _| {
            let mut command = self.on_server_core();
            command.args(build.split(' ')).args(["-DbindAddress=127.0.0.1", &format!("-DlistenPort={port}")]);
            Ok(command)
        })?;
        Stage::register(Contender::Waypost, process, workload)
    }

    /// A floor that always answers with `route`.
    pub fn stage_floor(&self, workload: Workload, route: &[u8]) -> Result<Stage, Failure> {
        let process = Process::start(|port, home| {
            fs::write(home.join(floor::ROUTE_FILE), route)?;
            self.command(Contender::Floor, port, home)
        })?;
        Ok(Stage { contender: Contender::Floor, fleet: Fleet::new(workload, process.address), process })
    }

    pub fn start(&self, contender: Contender) -> Result<Process, Failure> {
        self.start_with(contender, None)
    }

    pub fn start_with(&self, contender: Contender, flag: Option<&str>) -> Result<Process, Failure> {
        Process::start(|port, home| {
            let mut command = self.command(contender, port, home)?;
            command.args(flag);
            Ok(command)
        })
    }

    fn on_server_core(&self) -> Command {
        let mut command = Command::new("taskset");
        command.args(["-c", &self.server_core.to_string()]);
        command
    }

    fn command(&self, contender: Contender, port: u16, home: &Path) -> Result<Command, Failure> {
        let config = home.join("namesrv.properties");
        fs::write(&config, format!("bindAddress=127.0.0.1\nlistenPort={port}\n"))?;
        let mut command = self.on_server_core();
        command.env("ROCKETMQ_HOME", home);
        match contender {
            Contender::Floor => command.arg(env::current_exe()?).arg(format!("--floor={port}")),
            Contender::Waypost => command.args([WAYPOST, "-c"]).arg(config).args(&self.waypost_flags),
            Contender::Baseline => command.args([WAYPOST, "-c"]).arg(config).arg("-DrouteEngine=rwlock"),
            Contender::Java => {
                command.arg("java").args(JVM_FLAGS.split(' ')).arg(format!("-Duser.home={}", home.display()));
                command.arg("-cp").args(&self.java_classpath);
                command.args(["org.apache.rocketmq.namesrv.NamesrvStartup", "-c"]).arg(config)
            }
            Contender::RocketmqRust => command
                .args(&self.rocketmq_rust)
                .args(["--bindAddress=127.0.0.1", &format!("--listenPort={port}")]),
        };
        Ok(command)
    }

    pub fn describe(&self) -> Result<Vec<(String, String)>, Failure> {
        let proc = |file: &str, label: &str| -> Result<String, Failure> {
            let text = fs::read_to_string(file)?;
            let value =
                text.lines().find_map(|line| Some(line.strip_prefix(label)?.split_once(':')?.1.trim()));
            Ok(value.unwrap_or("unknown").to_owned())
        };
        let (processor, memory) = (proc("/proc/cpuinfo", "model name")?, proc("/proc/meminfo", "MemTotal")?);
        let mut facts = vec![
            ("Date", first_lines("date", &["-u", "+%F"])?),
            ("Commit", first_lines("git", &["describe", "--always", "--dirty"])?),
            ("Hardware", format!("{processor}, {} cores, {memory} of memory", self.cores)),
            ("Kernel", first_lines("uname", &["-sr"])?),
            (
                "Waypost",
                format!(
                    "{}, release build, with `{}`",
                    first_lines("rustc", &["--version"])?,
                    self.waypost_flags.join(" ")
                ),
            ),
        ];
        if let Some(classpath) = &self.java_classpath {
            let jars =
                fs::read_dir(Path::new(classpath).parent().ok_or("the class path is no folder of jars")?)?;
            let mut names = jars.flatten().map(|jar| jar.file_name().to_string_lossy().into_owned());
            let jar = names
                .find(|name| name.starts_with("rocketmq-namesrv"))
                .ok_or("the NameServer's jar is missing")?;
            facts.push((
                "Java",
                format!("{jar} on {}, with `{JVM_FLAGS}`", first_lines("java", &["--version"])?),
            ));
        }
        if let Some(binary) = &self.rocketmq_rust {
            facts.push((
                "rocketmq-rust",
                format!("{}, default settings", first_lines(&binary.to_string_lossy(), &["--version"])?),
            ));
        }
        Ok(facts.into_iter().map(|(label, fact)| (label.to_owned(), fact)).collect())
    }
}

fn first_lines(program: &str, arguments: &[&str]) -> Result<String, Failure> {
    let output = Command::new(program).args(arguments).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().take(2).collect::<Vec<_>>().join(", "))
}
