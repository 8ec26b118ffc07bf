//! The server's own offers in a file, so that its last run is a peer at its next start. It is only a cache.
//!
//! ```text
//! MAGIC, then blocks      length u32, CRC-32 u32, and that many bytes
//! the first block         the offers, as JSON
//! the others              pages of topics, and an empty one at the end
//! ```

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Buf;
use futures_util::{StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::warn;

use super::{Failure, topics};
use crate::config::{EngineKind, Settings};
use crate::routes::{Answer, GroupOffer, MemberOffer, PeerWord};
use crate::server::name_server::NameServer;
use crate::server::pool;
use crate::wire::body::MASTER_ID;
use crate::wire::packed_routes::PackedRoutes;
use crate::wire::page;

const MAGIC: &[u8] = b"waypost routes 1\n";
/// For all brokers together.
const ANSWER_TIME: Duration = Duration::from_secs(1);
const QUESTIONS_AT_ONCE: usize = 256;
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// A large table is saved less often, so that saving takes at most one part in this many of the time.
const SAVING_ONE_IN: u32 = 100;
/// How long a stop waits for a disk that may hang.
const STOP_TIME: Duration = Duration::from_secs(10);

type Content = (Vec<GroupOffer>, Vec<PackedRoutes>);

#[derive(Clone)]
pub struct RouteFile {
    path: PathBuf,
}

/// Saves the routes once more when it is dropped.
pub struct LastSave {
    server: Arc<NameServer>,
    stopping: Arc<Notify>,
    /// Disconnects once that is done.
    saved: crossbeam_channel::Receiver<()>,
}

impl RouteFile {
    /// Servers may share the KV file, so the name has the server's address. On a random port no broker returns.
    pub fn of(settings: &Settings) -> Option<Self> {
        let Settings { kv_config_path, bind_address, listen_port, .. } = settings;
        let path = kv_config_path.with_extension(format!("{bind_address}-{listen_port}.routes"));
        (*listen_port != 0 && settings.route_engine == EngineKind::Snapshot).then_some(Self { path })
    }

    /// Shows the brokers that answer. Gives the file's name if there are any.
    pub(super) async fn load(&self, server: &Arc<NameServer>) -> Option<String> {
        server.config.current().silence_limit()?;
        let (path, name) = (self.path.clone(), self.path.display().to_string());
        let read = pool::blocking(move || read(&path)).await;
        let (mut groups, pages) =
            read.inspect_err(|cause| warn!("ignoring the routes in {name}: {cause}")).ok()??;
        let alive = answering(&groups, server).await;
        let mut stand_ins = Vec::new();
        for group in &mut groups {
            // A slave that stands in for its master takes no writes, so the master's topics would be wrong for it.
            let master = group.members.first().filter(|member| member.id == MASTER_ID);
            if group.enable_acting_master && master.is_some_and(|master| !alive.contains(&master.address)) {
                stand_ins.push(group.name.clone());
            }
            group.members.retain(|member| alive.contains(&member.address));
            for member in &mut group.members {
                (member.is_registered, member.is_heard, member.is_hidden) = (false, false, false);
            }
        }
        let groups = groups.into_iter().map(|group| (group.name.clone(), Arc::new(group)));
        let (word, source) = (
            PeerWord { run: 0, groups: Arc::new(groups.collect()), at: server.lifecycle.uptime() },
            name.clone(),
        );
        server
            .write(move |registry, server| {
                registry.hear(&source, word, server.lifecycle.uptime(), &server.config.current())
            })
            .await;
        if let Err(cause) = topics::borrow_all(&name, pages.into(), server).await {
            warn!("took the topics in {name} only in part: {cause}");
        }
        server
            .write(move |registry, _| stand_ins.iter().for_each(|name| registry.note_lost_master(name)))
            .await;
        (!alive.is_empty()).then_some(name)
    }

    /// Saves the routes now and then, if they have changed.
    pub fn keep(self, server: &Arc<NameServer>) -> LastSave {
        let ((done, saved), stopping) = (crossbeam_channel::bounded(0), Arc::new(Notify::new()));
        let last_save = LastSave { server: Arc::clone(server), stopping: Arc::clone(&stopping), saved };
        let shared = Arc::clone(server);
        server.spawn(async move {
            let (_done, mut pause, mut has_failed) = (done, SAVE_INTERVAL, false);
            let mut digests = (!self.path.exists()).then(Vec::new);
            loop {
                let is_last = timeout(pause, stopping.notified()).await.is_ok();
                let began = Instant::now();
                let outcome = self.save(&mut digests, &shared).await;
                if let Some(cause) = outcome.as_ref().err().filter(|_| !has_failed) {
                    warn!("cannot write {}, so the next start may lack routes: {cause}", self.path.display());
                }
                (pause, has_failed) = (SAVE_INTERVAL.max(began.elapsed() * SAVING_ONE_IN), outcome.is_err());
                if is_last {
                    return;
                }
            }
        });
        last_save
    }

    /// `saved` has the digests of the groups that are in the file, if they are known.
    async fn save(&self, saved: &mut Option<Vec<u64>>, server: &Arc<NameServer>) -> io::Result<()> {
        let offers = server
            .write(|registry, server| registry.offers(server.lifecycle.uptime(), &server.config.current()));
        let mut groups = offers.await;
        groups.retain(|group| group.members.iter().any(|member| member.sender.is_some()));
        let digests = Some(groups.iter().map(|group| group.digest).collect());
        if *saved != digests {
            let (path, server) = (self.path.clone(), Arc::clone(server));
            pool::blocking(move || write(&path, &groups, &server)).await?;
            *saved = digests;
        }
        Ok(())
    }
}

impl Drop for LastSave {
    fn drop(&mut self) {
        self.stopping.notify_one();
        crossbeam_channel::select! {
            recv(self.saved) -> _ => {}
            recv(self.server.lifecycle.stop_signal) -> _ => {}
            default(STOP_TIME) => {}
        }
    }
}

/// The addresses of the members that had answered before, and do so now.
async fn answering(groups: &[GroupOffer], server: &NameServer) -> BTreeSet<String> {
    let ask = async |MemberOffer { address, sender, .. }| {
        let answer = server.prober.line_to(&address, sender?).await?.ask(ANSWER_TIME).await;
        matches!(answer, Answer::Given | Answer::Complaint).then_some(address)
    };
    let members = Vec::from_iter(groups.iter().flat_map(|group| group.members.clone()));
    let answers = stream::iter(members).map(ask).buffer_unordered(QUESTIONS_AT_ONCE);
    answers.take_until(tokio::time::sleep(ANSWER_TIME)).filter_map(std::future::ready).collect().await
}

/// It is not synced, since the checksums show what a power cut has left.
fn write(path: &Path, groups: &[GroupOffer], server: &NameServer) -> io::Result<()> {
    let unfinished = path.with_added_extension("new");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = BufWriter::new(File::create(&unfinished)?);
    file.write_all(MAGIC)?;
    let mut put = |block: &[u8]| {
        let head = [block.len() as u32, crc32fast::hash(block)].map(u32::to_be_bytes);
        file.write_all(head.as_flattened()).and_then(|()| file.write_all(block))
    };
    put(&serde_json::to_vec(groups)?)?;
    let is_saved = |name: &str| groups.binary_search_by_key(&name, |group| &group.name).is_ok();
    let mut next = Some(0);
    while let Some(from) = next {
        let page;
        (page, next) = server.routes.view().pack(from, page::BYTES, is_saved);
        put(&page.encode())?;
    }
    put(&[])?;
    file.flush()?;
    fs::rename(unfinished, path)
}

/// `None` if there is no file.
fn read(path: &Path) -> Result<Option<Content>, Failure> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => parse(&bytes?).map(Some),
    }
}

pub fn parse(bytes: &[u8]) -> Result<Content, Failure> {
    let mut rest = bytes.strip_prefix(MAGIC).ok_or("it is damaged, or of another version")?;
    let mut take = || {
        let (length, crc32) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
        rest.split_off(..length as usize).filter(|block| crc32fast::hash(block) == crc32)
    };
    let (groups, mut pages) = (serde_json::from_slice(take().ok_or("it is damaged")?)?, Vec::new());
    loop {
        match take().ok_or("it is damaged")? {
            [] => return Ok((groups, pages)),
            page => pages.push(PackedRoutes::decode(page)?),
        }
    }
}
