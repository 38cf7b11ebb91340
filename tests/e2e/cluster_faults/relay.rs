//! A TCP relay on loopback that can be cut and mended.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// Both ends see their connections end at once, and new ones too.
    Reset,
    /// Neither end is told. What they send is held up and arrives after the mending, as TCP would have it.
    BlackHole,
}

#[derive(Default)]
struct Line {
    cut: Option<Cut>,
    sockets: Vec<TcpStream>,
}

#[derive(Clone)]
pub struct Relay {
    pub port: u16,
    line: Arc<(Mutex<Line>, Condvar)>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let shared = relay.clone();
        std::thread::spawn(move || {
            listener.incoming().map_while(Result::ok).for_each(|near| shared.join(near, target))
        });
        relay
    }

    pub fn cut(&self, cut: Cut) {
        let mut line = self.line.0.lock().unwrap();
        line.cut = Some(cut);
        if cut == Cut::Reset {
            line.sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        }
    }

    pub fn mend(&self) {
        self.line.0.lock().unwrap().cut = None;
        self.line.1.notify_all();
    }

    fn join(&self, near: TcpStream, target: u16) {
        let mut line = self.line.0.lock().unwrap();
        if line.cut == Some(Cut::Reset) {
            return;
        }
        let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { return };
        for (from, to) in [(&near, &far), (&far, &near)] {
            to.set_nodelay(true).unwrap();
            line.sockets.push(from.try_clone().unwrap());
            let (relay, from, to) = (self.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
            std::thread::spawn(move || relay.carry(from, to));
        }
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let (mut buffer, (line, mended)) = ([0; 1 << 14], &*self.line);
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            drop(mended.wait_while(line.lock().unwrap(), |line| line.cut == Some(Cut::BlackHole)));
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                _ = to.shutdown(Shutdown::Write);
                return;
            }
        }
    }
}
