//! A broker as a Controller meets it: heartbeats, and a port that answers.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use crate::common::{Client, PATIENCE, Reply, Request};

/// Dropping it is its death.
pub struct Replica {
    /// Comes first, since a process that dies closes its port with its connections.
    pub port: Port,
    /// One for each node.
    pub heartbeats: Vec<Client>,
}

/// Refuses every question, as under access control, and keeps the notices.
pub struct Port {
    pub address: SocketAddr,
    notices: Receiver<Reply>,
    is_closed: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Port {
    pub fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, is_closed) = (listener.local_addr().unwrap(), Arc::<AtomicBool>::default());
        let ((sender, notices), stop) = (mpsc::channel(), Arc::clone(&is_closed));
        let acceptor = thread::spawn(move || {
            let mut streams = Vec::new();
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(Relaxed)) {
                streams.push(stream.try_clone().unwrap());
                let (mut client, sender) = (Client { stream }, sender.clone());
                thread::spawn(move || {
                    while client.stream.peek(&mut [0]).is_ok_and(|count| count > 0) {
                        let request = client.receive();
                        let refusal =
                            Request::new(16).with("flag", 1).with("opaque", request.opaque() as i32);
                        let _ = std::io::Write::write_all(&mut client.stream, &refusal.frame());
                        if request.code() == 1008 {
                            let _ = sender.send(request);
                        }
                    }
                });
            }
            streams.iter().for_each(|stream| drop(stream.shutdown(std::net::Shutdown::Both)));
        });
        Self { address, notices, is_closed, acceptor: Some(acceptor) }
    }

    pub fn next_notice(&self) -> Reply {
        self.notices.recv_timeout(PATIENCE).unwrap()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
        let _wake = TcpStream::connect(self.address);
        self.acceptor.take().unwrap().join().unwrap();
    }
}
