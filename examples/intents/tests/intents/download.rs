//! The default model, from a stand-in for the Hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use reburn_intents::DEFAULT_MODEL;

use crate::program::assert_refusal;
use crate::tiny::{self, intents};

/// Serves so many of the tiny model's files. Gives its address, and the path of each file that it sends.
fn hub(count: usize) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let ((asked, requests), files) = (mpsc::channel(), tiny::files());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let path = head[0].split(' ').nth(1).unwrap();
            let found = files[..count].iter().find(|(name, _)| path.ends_with(name));
            let (status, name, body) =
                found.map_or((404, "", &[][..]), |(name, body)| (200, *name, &body[..]));
            let (length, is_get) = (body.len(), head[0].starts_with("GET"));
            if is_get {
                _ = asked.send(path.to_owned());
            }
            _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nConnection: close\r\nETag: {name}\r\nX-Repo-Commit: 1\r\n\
                 Content-Length: {length}\r\n\r\n"
            )
            .and_then(|()| stream.write_all(if is_get { body } else { &[] }));
        }
    });
    (address, requests)
}

#[test]
fn the_default_model_is_downloaded_once() {
    let intents = intents();
    let command = |address: &str| {
        let mut command = intents.command("--data data.csv --steps 0");
        command.env("HF_ENDPOINT", address).env("HF_HOME", intents.path("hub"));
        command
    };
    assert_refusal(&mut command(&hub(2).0), "cannot download model.safetensors");

    let (address, requests) = hub(3);
    assert!(command(&address).output().unwrap().status.success());
    let paths = Vec::from_iter(requests.try_iter());
    assert_eq!(paths, [format!("/{DEFAULT_MODEL}/resolve/main/model.safetensors")]);
    assert!(command(&address).output().unwrap().status.success());
    assert_eq!(requests.try_iter().count(), 0);
}
