//! Printing and exiting, without `println!`'s panic when the reader has gone.

use std::io;
use std::process::ExitCode;

use anyhow::Result;

/// What a shell reports for a program that SIGPIPE ended. Success would be untrue: the work after
/// the failed write was never done.
const PIPE_CLOSED: u8 = 128 + 13;

/// `println!` with an `io::Result`, to pass up to [`exit_code`].
#[macro_export]
macro_rules! say {
    ($($line:tt)+) => {
        ::std::io::Write::write_fmt(&mut ::std::io::stdout(), format_args!("{}\n", format_args!($($line)+)))
    };
}

/// `eprintln!` for a remark that nobody has to read.
#[macro_export]
macro_rules! note {
    ($($line:tt)+) => {{
        let _ = ::std::io::Write::write_fmt(&mut ::std::io::stderr(), format_args!("{}\n", format_args!($($line)+)));
    }};
}

/// Reports how a program ended. If its output was closed, as by `head`, it ends quietly.
pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A broken connection has a context around it, and is worth a message.
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    if outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::from(PIPE_CLOSED);
    }
    note!("error: {error:#}");
    ExitCode::FAILURE
}
