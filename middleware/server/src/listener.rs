//! Accepts connections, with or without TLS, and times out clients that stall.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use eventloom_model::BadInput;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::Config;
use crate::config::{Tls, pem};

/// How long to linger before closing. Closing while the client is still sending would reset the connection, and it
/// would lose our error reply.
const LINGER: Duration = Duration::from_secs(2);
/// The pause when the system has no file descriptor to spare.
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    connections: usize,
    client_timeout: Duration,
    stop_timeout: Duration,
}

impl Listener {
    pub async fn bind(config: &Config) -> Result<Self, BadInput> {
        let listen = config.server.listen;
        if !listen.ip().is_loopback() && config.tokens.is_empty() {
            return Err(BadInput::new(
                format!("listening on {listen} would open the server to others, and no token is set up"),
                "add a [tokens.NAME] section to the configuration, or listen on 127.0.0.1",
            ));
        }
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let socket = TcpListener::bind(listen).await.map_err(|error| {
            BadInput::new(format!("cannot listen on {listen}: {error}"), "choose another port with --listen")
        })?;
        Ok(Self {
            socket,
            tls,
            connections: config.limits.connections.get() as usize,
            client_timeout: config.limits.client_timeout,
            stop_timeout: config.server.stop_timeout,
        })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.socket.local_addr()?))
    }

    /// The URL by which clients reach the listener.
    pub fn public_url(&self) -> String {
        let url = self.url().unwrap_or_default();
        ["0.0.0.0", "[::]"]
            .iter()
            .fold(url, |url, any| url.replace(&format!("//{any}:"), &format!("//{}:", host_name())))
    }

    pub fn port(&self) -> u16 {
        self.socket.local_addr().map_or(0, |address| address.port())
    }

    /// Serves until `stop`. Then it sets `stopping`, and gives in-flight calls a grace period to finish.
    pub async fn serve(self, routes: Router, stop: impl Future<Output = ()>, stopping: watch::Sender<bool>) {
        let (mut open, mut stop) = (JoinSet::new(), pin!(stop));
        loop {
            metrics::gauge!("eventloom_http_connections").set(open.len() as f64);
            tokio::select! {
                () = &mut stop => break,
                Some(_) = open.join_next() => {}
                accepted = self.socket.accept(), if open.len() < self.connections => match accepted {
                    Ok((socket, _)) => {
                        let (routes, stopped) = (routes.clone(), stopping.subscribe());
                        open.spawn(greet(socket, self.tls.clone(), routes, self.client_timeout, stopped));
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(PAUSE).await;
                    }
                },
            }
        }
        drop(self.socket);
        tracing::info!("stopping");
        stopping.send_replace(true);
        if timeout(self.stop_timeout, async { while open.join_next().await.is_some() {} }).await.is_err() {
            tracing::warn!(calls = open.len(), "closing the calls that did not finish in time");
        }
    }
}

fn acceptor(tls: &Tls) -> Result<TlsAcceptor, BadInput> {
    let (chain, key) = (pem::certificates(&tls.certificate)?, pem::private_key(&tls.key)?);
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            let cause = format!("cannot be used with {}: {error}", tls.certificate.display());
            BadInput::new(cause, "give the key of the first certificate in that file")
                .in_file(tls.key.display())
        })?;
    Ok(Arc::new(config).into())
}

/// The handshake is on the connection's own task, so a slow one delays nobody else.
async fn greet(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    routes: Router,
    patience: Duration,
    mut stopped: watch::Receiver<bool>,
) {
    _ = socket.set_nodelay(true);
    let socket = Impatient { socket, patience, stalled: None };
    let Some(tls) = tls else { return converse(socket, routes, patience, stopped).await };
    let handshake = tokio::select! {
        handshake = timeout(patience, tls.accept(socket)) => handshake,
        _ = stopped.changed() => return,
    };
    match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(stream) => converse(stream, routes, patience, stopped).await,
        Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    patience: Duration,
    mut stopped: watch::Receiver<bool>,
) {
    let outcome = {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(patience);
        let service = TowerToHyperService::new(routes);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            outcome = &mut connection => outcome,
            _ = stopped.changed() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    };
    match outcome {
        Ok(()) => _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await,
        Err(error) => tracing::debug!(%error, "a connection was dropped"),
    }
}

/// A socket whose writes time out if the client stops reading.
struct Impatient {
    socket: TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, patience, stalled } = &mut *self;
        if let Poll::Ready(written) = Pin::new(socket).poll_write_vectored(cx, slices) {
            *stalled = None;
            return Poll::Ready(written);
        }
        ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

pub(crate) fn host_name() -> String {
    let files = ["/proc/sys/kernel/hostname", "/etc/hostname"].into_iter().map(std::fs::read_to_string);
    let names = files.flatten().chain(["HOSTNAME", "COMPUTERNAME"].into_iter().flat_map(std::env::var));
    names
        .filter_map(|name| crate::config::node_name(name.trim()).ok())
        .next()
        .unwrap_or_else(|| "node".into())
}
