//! Tells burn's panics from a closure's own. Only a panic hook sees where one comes from.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

/// The crates of burn that run while a closure is traced, without their common prefix.
const BURN_CRATES: [&str; 14] = [
    "autodiff", "backend", "capture", "core", "dispatch", "einsum", "ir", "linalg", "nn", "router",
    "signal", "std", "tensor", "vision",
];

/// Whether a [`Watcher`] exists.
static WATCHED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This thread's last panic, if burn's own code raised it.
    static LAST: Cell<Option<Origin>> = const { Cell::new(None) };
}

/// Where in burn a panic was raised.
pub(super) struct Origin {
    /// As in "burn-nn/modules/linear.rs".
    pub file: String,
    message: String,
    calls: Backtrace,
}

impl Origin {
    /// That of the panic with this message that was just caught, if it is burn's.
    pub fn of(message: &str) -> Option<Self> {
        LAST.take().filter(|origin| origin.message == message)
    }

    /// The tensor operation that was called, unless the program has no symbols. burn takes many
    /// operations apart before it records them, and its messages then name only the failing part.
    pub fn operation(&self) -> Option<String> {
        let calls = self.calls.to_string();
        let symbols = calls.lines().filter_map(|line| line.split_once(": "));
        let symbols = symbols.map(|(_, symbol)| symbol.trim_start_matches('<'));
        let outermost = symbols
            .skip_while(|symbol| !symbol.starts_with("burn_"))
            .take_while(|symbol| !symbol.starts_with("reburn_diff"))
            .filter(|symbol| symbol.starts_with("burn_tensor"))
            .last()?;
        // Generic arguments may follow the function's name.
        let function = outermost.split("::<").filter(|part| !part.ends_with('>')).last()?;
        Some(function.rsplit("::").next()?.to_owned())
    }
}

/// From now on, notes where each panic comes from. The hook that was set before still runs.
pub(crate) fn watch() {
    // No other trace begins until the hook is in place.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A thread that is unwinding may not change the hook.
    if !std::thread::panicking() && !WATCHED.swap(true, Ordering::AcqRel) {
        let (watcher, earlier) = (Watcher, panic::take_hook());
        panic::set_hook(Box::new(move |info| {
            watcher.note(info);
            earlier(info);
        }));
    }
}

/// Lives in the panic hook, and goes with it if the program sets another.
struct Watcher;

impl Watcher {
    fn note(&self, info: &PanicHookInfo) {
        let file = info.location().and_then(|at| file_in_burn(at.file()));
        let origin = file.zip(info.payload_as_str()).map(|(file, message)| Origin {
            file,
            message: message.to_owned(),
            calls: Backtrace::force_capture(),
        });
        // A thread that is ending has nobody left to tell.
        let _ = LAST.try_with(|last| last.set(origin));
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCHED.store(false, Ordering::Release);
    }
}

fn file_in_burn(path: &str) -> Option<String> {
    let path = path.replace('\\', "/");
    let (package, inside) = path.rsplit_once("/src/")?;
    let name = package.rsplit('/').next()?.strip_prefix("burn-")?;
    let name = name.split_once("-0.").map_or(name, |(name, _version)| name);
    BURN_CRATES.contains(&name).then(|| format!("burn-{name}/{inside}"))
}
