//! A meta-batch split across two server processes on loopback.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::remote::RemoteHost;
use burn::tensor::server::{RemoteServer, WebSocketTransport};
use reburn::diff::tree;
use reburn::meta::{AlgorithmConfig, Error, Method, Objective, Tasks};
use reburn_test_support::{assert_close, flex, values};

const SERVE: &str = "REBURN_TEST_SERVE";
const TEST: &str = "remote::two_servers_give_one_gradient_and_losing_one_is_an_error";

/// This test binary again, serving flex until it is dropped.
struct Server {
    process: Child,
    device: Option<Device>,
}

impl Server {
    fn start() -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", TEST, "--nocapture"]).env(SERVE, "1");
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut server = Self { process, device: None };

        let mut lines =
            BufReader::new(server.process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("serving ")?.1.to_owned()));
        // The server goes on logging, and must not fill the pipe.
        std::thread::spawn(move || lines.count());
        let host = RemoteHost::websocket(&format!("ws://{}", address.expect("the server started")));
        server.device = Some(Device::remote_options(&host).init().unwrap());
        server
    }

    fn serve() {
        // Ends with the test that started it, even if that is killed.
        std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        println!("serving {}", listener.local_addr().unwrap());
        RemoteServer::new([flex()]).serve(WebSocketTransport::from_listener(listener)).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn two_servers_give_one_gradient_and_losing_one_is_an_error() {
    if std::env::var_os(SERVE).is_some() {
        return Server::serve();
    }
    let points = |offset: f64| {
        let x = (Tensor::arange(0..30, &flex()).float().reshape([5, 3, 2]) + offset).sin();
        (x.clone(), x.sum_dim(2).cos())
    };
    let tasks = Tasks::new(points(0.0), points(0.5));
    let objective = Objective::regression(|model: &Linear, x: Tensor<2>| model.forward(x).tanh());
    let local = AlgorithmConfig::new(Method::MetaSgd, 0.1).with_steps(2).init(objective).unwrap();
    let meta = local.init(LinearConfig::new(2, 1).init(&flex())).unwrap();

    let servers = [Server::start(), Server::start()];
    let devices = servers.iter().flat_map(|server| server.device.clone());
    let split = local.clone().with_devices(devices).with_timeout(Duration::from_secs(120));
    let [expected, actual] = [&local, &split]
        .map(|learner| values(&tree::flatten(&learner.gradient(&meta, &tasks).unwrap())));
    assert_close(&actual, &expected, 1e-5);

    let [_first, second] = servers;
    drop(second);
    let error = split.gradient(&meta, &tasks).unwrap_err();
    assert!(matches!(error, Error::Device { index: 1, .. }), "{error}");
    assert!(
        !error.to_string().contains("no answer"),
        "the loss went unnoticed until the time limit"
    );
}
