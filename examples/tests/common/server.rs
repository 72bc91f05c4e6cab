//! A file server on the loopback interface, and what every program that downloads must do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::program::Example;

/// A file's name, and its contents.
pub type File = (&'static str, Vec<u8>);

/// Serves files by name, from any folder.
pub struct Server {
    pub address: String,
    /// The path of each file that was asked for.
    pub requests: mpsc::Receiver<String>,
}

impl Server {
    pub fn new(files: &[File]) -> Self {
        Self::start("http", files, |stream| stream)
    }

    fn start<S: Read + Write>(
        scheme: &str,
        files: &[File],
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("{scheme}://{}", listener.local_addr().unwrap());
        let ((asked, requests), files) = (mpsc::channel(), files.to_vec());
        thread::spawn(move || {
            for stream in listener.incoming() {
                // A client that refuses the server, or was killed, hangs up.
                _ = answer(wrap(stream.unwrap()), &files, &asked);
            }
        });
        Self { address, requests }
    }
}

/// The contents of a file that is announced as longer, and never ends. Sockets buffer less than
/// this, so once it is sent the client has taken most of it in.
const STALLED: usize = 32 << 20;

fn answer(
    mut stream: impl Read + Write,
    files: &[File],
    asked: &mpsc::Sender<String>,
) -> io::Result<()> {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let request = head.first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let path = request.split(' ').nth(1).unwrap();
    let found = files.iter().find(|(name, _)| path.ends_with(name));
    let (status, body) = found.map_or((404, &[][..]), |(_, body)| (200, body));
    let length = body.len() + usize::from(body.len() == STALLED);
    write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n")?;
    if request.starts_with("GET") {
        stream.write_all(body)?;
        _ = asked.send(path.into());
        if body.len() == STALLED {
            io::copy(&mut stream, &mut io::sink())?;
        }
    }
    stream.flush()
}

/// Every file and folder in the program's working, home and cache folders.
pub fn contents(example: &Example) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(example.path("")).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

/// Kills the program in the middle of the last of `files`. `command` downloads from an address.
pub fn assert_a_kill_leaves_nothing(
    example: &Example,
    files: &[File],
    command: impl Fn(&str) -> Command,
) {
    /// Far longer than a program takes to start.
    const PATIENCE: Duration = Duration::from_secs(120);
    let ((last, _), others) = files.split_last().unwrap();
    let server = Server::new(&[others, &[(last, vec![0; STALLED])]].concat());
    let before = contents(example);
    let mut child = command(&server.address).env("TMPDIR", example.path("")).spawn().unwrap();
    let mut sent = std::iter::from_fn(|| server.requests.recv_timeout(PATIENCE).ok());
    let is_under_way = sent.any(|path| path.ends_with(last));
    let is_alive = child.try_wait().unwrap().is_none();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_under_way && is_alive, "the program did not wait for {last}");
    assert_eq!(contents(example), before);
}

/// The program downloads over TLS if the system trusts the server's certificate, and not otherwise.
/// Only on Linux does a variable say what the system trusts.
#[cfg(target_os = "linux")]
pub fn assert_trusts_what_the_system_does(
    example: &Example,
    files: &[File],
    command: impl Fn(&str) -> Command,
) {
    use std::sync::Arc;

    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::{ServerConfig, ServerConnection, StreamOwned};

    for name in ["server", "stranger"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
             -keyout {name}.key -out {name}.pem"
        );
        let mut openssl = Command::new("openssl");
        let made = openssl.args(arguments.split(' ')).current_dir(example.path("")).output();
        assert!(made.expect("this test needs the program openssl").status.success());
    }
    let certificate = CertificateDer::from_pem_file(example.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(example.path("server.key")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(vec![certificate], key);
    let config = Arc::new(config.unwrap());
    let server = Server::start("https", files, move |stream| {
        StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream)
    });

    let trusting = |certificate| {
        let mut command = command(&server.address);
        command.env("SSL_CERT_FILE", example.path(certificate)).env_remove("SSL_CERT_DIR");
        command
    };
    crate::program::assert_refusal(&mut trusting("stranger.pem"), "cannot download");
    assert_eq!(server.requests.try_iter().count(), 0);
    let output = trusting("server.pem").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(server.requests.try_iter().count(), files.len());
}
