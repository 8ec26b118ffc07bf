//! The port of a made-up broker, at which the server asks it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use socket2::SockRef;

use super::{Broker, Reply, Request, eventually};

/// Dropping it closes the port and its connections, as a kill does.
pub struct BrokerPort(Arc<State>);

struct State {
    listener: TcpListener,
    callers: Mutex<Vec<TcpStream>>,
    is_frozen: AtomicBool,
    answers: AtomicUsize,
}

impl BrokerPort {
    /// It answers every request with `code`. A real broker says 3 to one that it does not know.
    pub fn open(host: &str, code: i32) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let state = Arc::new(State {
            listener,
            callers: Mutex::default(),
            is_frozen: false.into(),
            answers: 0.into(),
        });
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in shared.listener.incoming().map_while(Result::ok) {
                shared.callers.lock().unwrap().push(stream.try_clone().unwrap());
                let shared = Arc::clone(&shared);
                thread::spawn(move || answer(stream, code, &shared));
            }
        });
        Self(state)
    }

    pub fn master(&self, name: &str, topics: &[&str]) -> Broker {
        Broker { address: self.0.listener.local_addr().unwrap().to_string(), ..Broker::master(name, topics) }
    }

    /// While it is frozen, the kernel still accepts connections and requests.
    pub fn set_frozen(&self, is_frozen: bool) {
        self.0.is_frozen.store(is_frozen, SeqCst);
    }

    pub fn answers(&self) -> usize {
        self.0.answers.load(SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.0.callers.lock().unwrap().len()
    }

    pub fn await_answers(&self, more: usize) {
        let wanted = self.answers() + more;
        eventually("the broker is asked", || self.answers() >= wanted);
    }
}

fn answer(mut stream: TcpStream, code: i32, state: &State) -> std::io::Result<()> {
    loop {
        let mut frame = vec![0; 4];
        stream.read_exact(&mut frame)?;
        frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
        stream.read_exact(&mut frame[4..])?;
        if !state.is_frozen.load(SeqCst) {
            let opaque = Reply::parse(&frame).opaque() as i32;
            stream.write_all(&Request::new(code).with("flag", 1).with("opaque", opaque).frame())?;
            state.answers.fetch_add(1, SeqCst);
        }
    }
}

impl Drop for BrokerPort {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.0.listener).shutdown(Shutdown::Both);
        self.0.callers.lock().unwrap().iter().for_each(|caller| drop(caller.shutdown(Shutdown::Both)));
    }
}
