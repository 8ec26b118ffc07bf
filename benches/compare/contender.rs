//! The servers that are measured, and how each is started on the cores that they share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use core_affinity::CoreId;
use serde::{Deserialize, Serialize};
use waypost::test_support::{Failure, Fleet, Workload};

use crate::floor;
use crate::process::Process;

/// What upstream's `runserver.sh` gives a JVM of version 9 or later, less its GC log.
const JVM_FLAGS: &str = "-server -Xms4g -Xmx4g -XX:MetaspaceSize=128m -XX:MaxMetaspaceSize=320m -XX:+UseG1GC \
    -XX:G1HeapRegionSize=16m -XX:G1ReservePercent=25 -XX:InitiatingHeapOccupancyPercent=30 \
    -XX:SoftRefLRUPolicyMSPerMB=0 -XX:-OmitStackTraceInFastThrow -XX:-UseLargePages";

/// Java's pools that a look-up passes, with their stock sizes. They do not grow with the cores by themselves.
const JAVA_POOLS: [(&str, usize); 3] =
    [("serverSelectorThreads", 3), ("serverWorkerThreads", 8), ("clientRequestThreadPoolNums", 8)];

const WAYPOST: &str = env!("CARGO_BIN_EXE_waypost");

/// Waypost is measured as operators run it.
const WITH_HTTP: &str = "httpListenAddress=127.0.0.1:0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    Floor,
    Waypost,
    Older,
    Baseline,
    Java,
    RocketmqRust,
}

impl Contender {
    pub const ALL: [Self; 6] =
        [Self::Floor, Self::Waypost, Self::Older, Self::Baseline, Self::Java, Self::RocketmqRust];

    pub fn name(self) -> &'static str {
        ["floor", "Waypost", "older release", "RwLock baseline", "Java", "rocketmq-rust"][self as usize]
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
    pub fn register(contender: Contender, process: Process, workload: Workload) -> Result<Self, Failure> {
        let fleet = Fleet::new(workload, process.address);
        (0..workload.groups).try_for_each(|group| fleet.join(group))?;
        Ok(Self { contender, process, fleet })
    }
}

/// Who runs besides Waypost and its yardsticks, and with what.
#[derive(Clone, clap::Args)]
pub struct Entrants {
    /// The class path of the official NameServer
    #[arg(long)]
    java_classpath: Option<String>,
    /// The binary of rocketmq-namesrv
    #[arg(long, value_name = "BINARY", value_parser = absolute)]
    rocketmq_rust: Option<PathBuf>,
    /// The binary of an older release of Waypost, for the targets that refer to one
    #[arg(long, value_name = "BINARY", value_parser = absolute)]
    older: Option<PathBuf>,
    /// A further setting for Waypost, but not for the baseline or the older release
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

/// A server starts in a folder of its own.
fn absolute(path: &str) -> std::io::Result<PathBuf> {
    fs::canonicalize(path)
}

/// Servers take cores from the first on, and generators from the last back.
pub struct Lineup {
    entrants: Entrants,
    cores: Vec<CoreId>,
}

impl Lineup {
    pub fn new(entrants: Entrants) -> Result<Self, Failure> {
        let cores = core_affinity::get_core_ids().filter(|cores| cores.len() > 1);
        Ok(Self { entrants, cores: cores.ok_or("the comparison needs two cores")? })
    }

    pub fn cores(&self) -> usize {
        self.cores.len()
    }

    /// Pins this thread, and all that it starts, to the core of that generator.
    pub fn pin_generator(&self, number: usize) {
        core_affinity::set_for_current(self.cores[self.cores.len() - 1 - number]);
    }

    /// Those of `wanted` that are at hand.
    pub fn among(&self, wanted: &[Contender]) -> Vec<Contender> {
        let is_at_hand = |contender: &Contender| match contender {
            Contender::Older => self.entrants.older.is_some(),
            Contender::Java => self.entrants.java_classpath.is_some(),
            Contender::RocketmqRust => self.entrants.rocketmq_rust.is_some(),
            _ => true,
        };
        wanted.iter().copied().filter(is_at_hand).collect()
    }

    /// The name servers of today that are at hand.
    pub fn servers(&self) -> Vec<Contender> {
        self.among(&[Contender::Waypost, Contender::Baseline, Contender::Java, Contender::RocketmqRust])
    }

    pub fn stage(&self, contender: Contender, workload: Workload) -> Result<Stage, Failure> {
        Stage::register(contender, self.start(contender)?, workload)
    }

    /// `build` is a binary of Waypost and its flags.
    pub fn stage_build(&self, build: &str, workload: Workload) -> Result<Stage, Failure> {
        let process = Process::start(|port, _| {
            let mut command = self.on_server_cores(1);
            command.args(build.split(' ')).args(["-DbindAddress=127.0.0.1", &format!("-DlistenPort={port}")]);
            Ok(command)
        })?;
        Stage::register(Contender::Waypost, process, workload)
    }

    /// A floor that always answers with `route`.
    pub fn stage_floor(&self, workload: Workload, route: &[u8]) -> Result<Stage, Failure> {
        let process = Process::start(|port, home| {
            fs::write(home.join(floor::ROUTE_FILE), route)?;
            self.command(Contender::Floor, 1, &[], port, home)
        })?;
        Ok(Stage { contender: Contender::Floor, fleet: Fleet::new(workload, process.address), process })
    }

    pub fn start(&self, contender: Contender) -> Result<Process, Failure> {
        self.start_with(contender, 1, &[])
    }

    /// With a worker on each of `cores`. `settings` are `KEY=VALUE`, and rocketmq-rust gets none.
    pub fn start_with(
        &self,
        contender: Contender,
        cores: usize,
        settings: &[&str],
    ) -> Result<Process, Failure> {
        Process::start(|port, home| self.command(contender, cores, settings, port, home))
    }

    fn on_server_cores(&self, count: usize) -> Command {
        let ids: Vec<_> = self.cores[..count].iter().map(|core| core.id.to_string()).collect();
        let mut command = Command::new("taskset");
        command.args(["-c", &ids.join(",")]);
        command
    }

    fn waypost_flags(&self) -> Vec<String> {
        let settings = [WITH_HTTP].into_iter().chain(self.entrants.settings.iter().map(String::as_str));
        settings.map(|setting| format!("-D{setting}")).collect()
    }

    fn command(
        &self,
        contender: Contender,
        cores: usize,
        settings: &[&str],
        port: u16,
        home: &Path,
    ) -> Result<Command, Failure> {
        let Entrants { java_classpath, rocketmq_rust, older, .. } = &self.entrants;
        let (config, flags) =
            (home.join("namesrv.properties"), settings.iter().map(|one| format!("-D{one}")));
        let mut properties = format!("bindAddress=127.0.0.1\nlistenPort={port}\n");
        let mut command = self.on_server_cores(cores);
        command.env("ROCKETMQ_HOME", home);
        match contender {
            Contender::Floor => command.arg(env::current_exe()?).arg(format!("--floor={port}")),
            Contender::Waypost => {
                command.args([WAYPOST, "-c"]).arg(&config).args(self.waypost_flags()).args(flags)
            }
            Contender::Older => {
                command.args(older).arg("-c").arg(&config).arg(format!("-D{WITH_HTTP}")).args(flags)
            }
            Contender::Baseline => {
                command.args([WAYPOST, "-c"]).arg(&config).arg("-DrouteEngine=rwlock").args(flags)
            }
            Contender::Java => {
                properties.extend(JAVA_POOLS.map(|(key, stock)| format!("{key}={}\n", cores.max(stock))));
                command.arg("java").args(JVM_FLAGS.split(' ')).arg(format!("-Duser.home={}", home.display()));
                command.args(flags).arg("-cp").args(java_classpath);
                command.args(["org.apache.rocketmq.namesrv.NamesrvStartup", "-c"]).arg(&config)
            }
            Contender::RocketmqRust => {
                command.args(rocketmq_rust).args(["--bindAddress=127.0.0.1", &format!("--listenPort={port}")])
            }
        };
        fs::write(config, properties)?;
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
            ("Hardware", format!("{processor}, {} cores, {memory} of memory", self.cores())),
            ("Kernel", first_lines("uname", &["-sr"])?),
            (
                "Waypost",
                format!(
                    "{}, release build, with `{}`",
                    first_lines("rustc", &["--version"])?,
                    self.waypost_flags().join(" ")
                ),
            ),
        ];
        if let Some(binary) = &self.entrants.older {
            let name = binary.file_name().unwrap_or_default().display();
            let version = first_lines(&binary.to_string_lossy(), &["--version"])?;
            facts.push((Contender::Older.name(), format!("{version}, from the binary `{name}`")));
        }
        if let Some(classpath) = &self.entrants.java_classpath {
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
        if let Some(binary) = &self.entrants.rocketmq_rust {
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
