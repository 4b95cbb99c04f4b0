//! A TCP relay between two of a test's own processes, which records what passes and can hold it up.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

#[derive(Default)]
pub struct Traffic {
    /// All that the callers sent.
    sent: Vec<u8>,
    /// The `PUT` requests that were passed on.
    pub writes: usize,
    /// From this many on, no more are passed on.
    pub most_writes: Option<usize>,
    /// Open connections that wait for an answer to a write that was not passed on.
    pub held: usize,
}

impl Traffic {
    pub fn mentions(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.sent).contains(text)
    }
}

#[derive(Clone)]
pub struct Relay {
    pub url: String,
    shared: Arc<(Mutex<Traffic>, Condvar)>,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let (this, server) = (relay.clone(), url.trim_start_matches("http://").to_owned());
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let (this, Ok(server)) = (this.clone(), TcpStream::connect(&server)) else { continue };
                [&caller, &server].iter().for_each(|stream| _ = stream.set_nodelay(true));
                let (mut answers, mut back) = (server.try_clone().unwrap(), caller.try_clone().unwrap());
                std::thread::spawn(move || {
                    _ = std::io::copy(&mut answers, &mut back);
                    _ = back.shutdown(Shutdown::Both);
                });
                std::thread::spawn(move || this.pass_on(caller, server));
            }
        });
        relay
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.shared.0.lock().unwrap()
    }

    /// The limit only keeps a broken test from hanging.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&Traffic) -> bool) {
        let waited =
            self.shared.1.wait_timeout_while(self.traffic(), Duration::from_secs(120), |now| !condition(now));
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out);
    }

    fn pass_on(&self, mut caller: TcpStream, mut server: TcpStream) {
        let (mut buffer, mut holding) = (vec![0; 1 << 16], false);
        while let Ok(count @ 1..) = caller.read(&mut buffer) {
            let mut traffic = self.traffic();
            traffic.sent.extend(&buffer[..count]);
            if !holding && buffer[..count].starts_with(b"PUT /") {
                holding = traffic.most_writes.is_some_and(|most| traffic.writes >= most);
                *(if holding { &mut traffic.held } else { &mut traffic.writes }) += 1;
                self.shared.1.notify_all();
            }
            drop(traffic);
            if !holding && server.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        _ = server.shutdown(Shutdown::Both);
        self.traffic().held -= usize::from(holding);
        self.shared.1.notify_all();
    }
}
