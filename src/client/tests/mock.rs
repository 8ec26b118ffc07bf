//! Peers on loopback that answer as a test tells them to.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::util::Task;
use crate::wire::{Head, Header, HeaderForm, frame};

#[derive(Clone, Debug)]
pub struct Seen {
    /// Counted from 0.
    pub connection: usize,
    pub code: i32,
    pub opaque: i32,
    pub oneway: bool,
    pub fields: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Seen {
    pub fn field(&self, name: &str) -> &str {
        &self.fields[name]
    }
}

#[derive(Default)]
pub struct Reply {
    /// `None` for no answer.
    code: Option<i32>,
    remark: &'static str,
    fields: Vec<(&'static str, String)>,
    body: String,
    /// Written first, as it is.
    raw: Vec<u8>,
    close: bool,
}

impl Reply {
    pub fn code(code: i32) -> Self {
        Self { code: Some(code), ..Self::default() }
    }

    pub fn silence() -> Self {
        Self::default()
    }

    pub fn close() -> Self {
        Self { close: true, ..Self::default() }
    }

    pub fn remark(self, remark: &'static str) -> Self {
        Self { remark, ..self }
    }

    pub fn field(mut self, name: &'static str, value: impl Display) -> Self {
        self.fields.push((name, value.to_string()));
        self
    }

    pub fn body(self, body: impl Display) -> Self {
        Self { body: body.to_string(), ..self }
    }

    pub fn after(self, raw: impl Into<Vec<u8>>) -> Self {
        Self { raw: raw.into(), ..self }
    }

    pub fn encode(self, opaque: i32) -> Vec<u8> {
        let mut out = self.raw;
        if let Some(code) = self.code {
            let fields: Vec<_> = self.fields.iter().map(|(name, value)| (*name, &**value)).collect();
            let head =
                Head { remark: Some(&self.remark), fields: Some(&fields), ..Head::response(code, opaque) };
            head.write_frame(HeaderForm::Json, &mut out, |out| out.extend(self.body.bytes()));
        }
        out
    }
}

pub struct Mock {
    pub address: String,
    state: Arc<Mutex<State>>,
    _accepting: Task,
}

struct State {
    answer: Box<dyn Fn(&Seen) -> Reply + Send>,
    seen: Vec<Seen>,
    closed: usize,
}

impl Mock {
    pub async fn start(answer: impl Fn(&Seen) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State { answer: Box::new(answer), seen: Vec::new(), closed: 0 }));
        let shared = state.clone();
        let accepting = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (number, state) = (connections.len(), shared.clone());
                connections.spawn(async move {
                    serve(stream, number, &state).await.ok();
                    state.lock().closed += 1;
                });
            }
        });
        Self { address, state, _accepting: accepting }
    }

    /// Stores every message.
    pub async fn broker() -> Self {
        Self::start(|seen| Self::stored(0, seen)).await
    }

    pub fn stored(code: i32, seen: &Seen) -> Reply {
        let queue = seen.fields.get("e").cloned().unwrap_or_default();
        Reply::code(code).field("msgId", "7F00").field("queueId", queue).field("queueOffset", 41)
    }

    pub fn answer(&self, answer: impl Fn(&Seen) -> Reply + Send + 'static) {
        self.state.lock().answer = Box::new(answer);
    }

    pub fn seen(&self, code: i32) -> Vec<Seen> {
        self.state.lock().seen.iter().filter(|seen| seen.code == code).cloned().collect()
    }

    pub fn closed_connections(&self) -> usize {
        self.state.lock().closed
    }

    /// Waits for `count` more requests of `code`.
    pub async fn more(&self, count: usize, code: i32) {
        let target = self.seen(code).len() + count;
        super::until("more requests come", || self.seen(code).len() >= target).await;
    }
}

async fn serve(mut stream: TcpStream, connection: usize, state: &Mutex<State>) -> std::io::Result<()> {
    let mut input = Vec::new();
    while stream.read_buf(&mut input).await? > 0 {
        while let Some(frame) = frame::split(&input, usize::MAX).unwrap() {
            let (seen, size) = (read(connection, &frame), frame.size());
            input.drain(..size);
            state.lock().seen.push(seen.clone());
            let reply = (state.lock().answer)(&seen);
            if reply.close {
                return Ok(());
            }
            stream.write_all(&reply.encode(seen.opaque)).await?;
        }
    }
    Ok(())
}

fn read(connection: usize, frame: &frame::Frame) -> Seen {
    let header = Header::decode(frame).unwrap();
    let fields = header.fields.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let (code, opaque, oneway) = (header.code, header.opaque, header.is_oneway());
    Seen { connection, code, opaque, oneway, fields, body: frame.body.to_vec() }
}

/// A port that is ours, so that nobody else answers on it, and that refuses connections.
pub struct Dead {
    pub address: String,
    _socket: TcpSocket,
}

impl Dead {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        Self { address: socket.local_addr().unwrap().to_string(), _socket: socket }
    }
}
