//! `omniglot --download`, against a server on the loopback interface.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use crate::program::Example;
use crate::running::{archive, omniglot};
use crate::server;

const BACKGROUND: &str = "images_background.zip";
const EVALUATION: &str = "images_evaluation.zip";

/// Answers one request with each reply, then stops listening. Gives the flags that download from
/// it, and the first line of each request.
fn serve(replies: Vec<Vec<u8>>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (asked, requests) = mpsc::channel();
    thread::spawn(move || {
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            asked.send(head[0].clone()).unwrap();
            stream.write_all(&reply).unwrap();
        }
    });
    (format!("--download --base-url http://{address}/files/ --ways 2 --steps 0"), requests)
}

fn reply(status: &str, length: usize, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn whole(body: &[u8]) -> Vec<u8> {
    reply("200 OK", body.len(), body)
}

#[test]
fn a_failed_download_leaves_nothing_and_the_next_fetches_only_what_is_missing() {
    let (background, evaluation) = (archive("background", 0..4), archive("evaluation", 4..7));
    let half = &evaluation[..evaluation.len() / 2];
    let mut corrupt = evaluation.clone();
    corrupt[80] ^= 0xff;
    let failures = [
        reply("200 OK", evaluation.len(), half),
        [b"HTTP/1.0 200 OK\r\n\r\n", half].concat(),
        whole(&corrupt),
        whole(b"<html>Please log in</html>"),
        reply("404 Not Found", 0, b""),
    ];
    let (flags, requests) =
        serve([&[whole(&background)], &failures[..], &[whole(&evaluation)]].concat());
    let (omniglot, flags) = (omniglot(), format!("{flags} --data fetched"));
    for _ in &failures {
        omniglot.assert_refuses(&flags, "cannot download");
        let files = fs::read_dir(omniglot.path("fetched")).unwrap();
        assert_eq!(files.map(|file| file.unwrap().file_name()).collect::<Vec<_>>(), [BACKGROUND]);
    }

    assert_eq!(omniglot.json(&flags)["characters"]["train"], 3);
    assert_eq!(fs::read(omniglot.path("fetched").join(EVALUATION)).unwrap(), evaluation);
    let mut expected = vec![format!("GET /files/{BACKGROUND} HTTP/1.1")];
    expected.resize(failures.len() + 2, format!("GET /files/{EVALUATION} HTTP/1.1"));
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), expected);
}

// Windows has no variable that moves the cache folder.
#[cfg(unix)]
#[test]
fn the_cache_folder_is_used_once_it_has_both_archives() {
    let (background, evaluation) = (archive("background", 0..6), archive("evaluation", 6..8));
    let (flags, _requests) = serve(vec![whole(&background), whole(b""), whole(&evaluation)]);
    let (omniglot, offline) = (omniglot(), "--ways 2 --steps 0");
    omniglot.assert_refuses(offline, "pass --download");
    omniglot.assert_refuses(&flags, "cannot download");
    omniglot.assert_refuses(offline, "pass --download");
    omniglot.json(&flags);
    assert_eq!(omniglot.json(offline)["characters"]["train"], 4);
}

fn download(omniglot: &Example, address: &str) -> Command {
    omniglot.command(&format!("--download --base-url {address} --data fetched --ways 2 --steps 0"))
}

#[test]
fn a_killed_download_leaves_nothing() {
    let (omniglot, files) = (omniglot(), [(BACKGROUND, Vec::new())]);
    server::assert_a_kill_leaves_nothing(&omniglot, &files, |at| download(&omniglot, at));
}

#[cfg(target_os = "linux")]
#[test]
fn the_systems_certificates_are_trusted() {
    let omniglot = omniglot();
    let files =
        [(BACKGROUND, archive("background", 0..4)), (EVALUATION, archive("evaluation", 4..7))];
    server::assert_trusts_what_the_system_does(&omniglot, &files, |at| download(&omniglot, at));
}

#[test]
fn a_damaged_archive_is_replaced() {
    let (background, evaluation) = (archive("background", 0..4), archive("evaluation", 4..7));
    let ((flags, _requests), omniglot) = (serve(vec![whole(&background)]), omniglot());
    fs::write(omniglot.path(BACKGROUND), &background[..background.len() / 2]).unwrap();
    fs::write(omniglot.path(EVALUATION), evaluation).unwrap();
    omniglot.json(&format!("{flags} --data ."));
    assert_eq!(fs::read(omniglot.path(BACKGROUND)).unwrap(), background);
}
