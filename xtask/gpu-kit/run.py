"""Check reburn's answers on this machine's GPU, and time it beside PyTorch, torch.compile and JAX.

    python3 run.py [--seconds S] [--out FILE] [--peer NAME]... [WORKLOAD ...]

It needs a graphics driver, and the peers in this same Python. It needs no Rust and no network.
reburn runs on wgpu, and each of its results is compared with the CPU's before it is timed.

The run keeps to its time budget, and rewrites the JSON file after each result. A row has a `status`:
"ok", "failed", "not installed" or "out of time". The exit status is 1 if one of reburn's failed,
or if none is "ok".
"""

import argparse
import contextlib
import ctypes.util
import importlib.metadata
import importlib.util
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]
KIT = Path(__file__).resolve().parent
# The version of the JSON file's form.
FORMAT = 1
# Each peer's package.
PEERS = {"reburn": None, "torch": "torch", "torch-compile": "torch", "jax": "jax"}
SCRIPTS = {"derivatives": "bench.py", "scale": "scale.py"}
# The part of the budget that is kept for stopping the last program, and for the summary.
RESERVE = 0.03
# The least time for which each workload is called. A GPU's calls are short.
SECONDS = "0.3"
SOFTWARE = "The adapter is SOFTWARE: reburn runs on the CPU, so none of its times is a GPU's."


@dataclass(frozen=True)
class Stage:
    """One peer's turn at a suite."""

    peer: str
    suite: str
    # Its claim on the time that is left when it starts, against those of the later stages.
    share: int
    only: tuple[str, ...] = ()


# torch.compile takes about a minute for a meta-gradient, so the two that matter most get a stage.
STAGES = (
    Stage("reburn", "derivatives", 8),
    Stage("torch", "derivatives", 4),
    Stage("jax", "derivatives", 9),
    Stage("reburn", "scale", 20),
    Stage("torch", "scale", 7),
    Stage("torch-compile", "derivatives", 28, only=("maml-sine", "maml-conv")),
    Stage("jax", "scale", 14),
    Stage("torch-compile", "derivatives", 5),
    Stage("torch-compile", "scale", 5),
)


class Program:
    """A running program that prints lines of JSON."""

    def __init__(self, command: list[str]) -> None:
        self.complaints = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        # In a group of its own, so that torch.compile's workers can be stopped with it.
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self.complaints, start_new_session=True
        )
        self.lines: queue.Queue[Row | None] = queue.Queue()
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.process.stdout or ():
            # A driver may print lines of its own.
            with contextlib.suppress(ValueError):
                if isinstance(row := json.loads(line), dict):
                    self.lines.put(row)
        self.process.wait()
        self.lines.put(None)

    def next_row(self, deadline: float) -> Row | None:
        """Its next line, or None if it has ended well. Otherwise this raises `Unfinished`."""
        try:
            row = self.lines.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            raise Unfinished("out of time") from None
        if row is None and self.process.returncode != 0:
            self.complaints.seek(0)
            last_lines = self.complaints.read().decode(errors="replace").strip().splitlines()[-12:]
            raise Unfinished("failed", "\n".join([*last_lines, f"(exit status {self.process.returncode})"]))
        return row

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        # The next program should find the card free.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=1)
        self.complaints.close()


class Unfinished(Exception):
    """Why a workload has no time."""

    def __init__(self, status: str, error: str | None = None) -> None:
        super().__init__(error or status)
        self.fields = {"status": status} | ({"error": error} if error else {})


@contextlib.contextmanager
def started(command: list[str]) -> Iterator[Program]:
    program = Program(command)
    try:
        yield program
    finally:
        program.stop()


def ask_bench(deadline: float, *flags: str) -> list[Row]:
    with started([str(KIT / "bench"), *flags]) as program:
        return list(iter(lambda: program.next_row(deadline), None))


def command(stage: Stage, workloads: list[str], flags: argparse.Namespace) -> list[str]:
    if stage.peer == "reburn":
        return [str(KIT / "bench"), "--backend", "wgpu", "--json", "--seconds", SECONDS, "--calls", "3", *workloads]
    script = [sys.executable, str(KIT / "peers" / SCRIPTS[stage.suite]), "--announce", "--seconds", SECONDS]
    return [*script, "--peer", stage.peer, "--device", flags.device, *["--tf32"] * flags.tf32, *workloads]


def run_stage(stage: Stage, workloads: list[str], end: float, flags: argparse.Namespace) -> Iterator[Row]:
    """A row for each of these workloads that the peer has, by the time `end`.

    A peer is slow to start, so one process takes its workloads in turn, and another takes over if
    that fails. While others wait, no workload gets more than half of the time that is left.
    """
    pending = list(workloads)
    while pending:
        batch = pending[:1] if stage.peer == "reburn" else list(pending)
        # Until a peer announces a workload, a failure is that of them all.
        at_work = [{"workload": workload, "peer": stage.peer} for workload in batch]
        reached: set[str] = set()
        try:
            if (package := PEERS[stage.peer]) and not importlib.util.find_spec(package):
                raise Unfinished("not installed")
            if time.monotonic() >= end:
                raise Unfinished("out of time")
            with started(command(stage, batch, flags)) as program:
                while True:
                    others = set(pending) - reached - {it["workload"] for it in at_work}
                    row = program.next_row((time.monotonic() + end) / 2 if others else end)
                    if row is None:
                        break
                    reached.add(row["workload"])
                    if "median_s" in row:
                        yield row | {"status": "ok"}
                        at_work = [it for it in at_work if it["workload"] not in reached]
                    else:
                        at_work = [row]
            reached.update(batch)
        except Unfinished as reason:
            # With nothing at work, the fault came between workloads, and would come again.
            at_work = at_work or [{"workload": it, "peer": stage.peer} for it in batch if it not in reached]
            yield from (it | reason.fields for it in at_work)
            reached.update(it["workload"] for it in at_work)
        pending = [workload for workload in pending if workload not in reached]


def run_stages(stages: list[tuple[Stage, list[str]]], end: float, flags: argparse.Namespace) -> Iterator[Row]:
    """Their rows. The time that is then left goes to the workloads that ran out, which get a second row."""
    for _ in range(2):
        unfinished = []
        for index, (stage, workloads) in enumerate(stages):
            now, claims = time.monotonic(), sum(later.share for later, _ in stages[index:])
            late = []
            for row in run_stage(stage, workloads, now + (end - now) * stage.share / claims, flags):
                yield row
                if (row["peer"], row["status"]) == (stage.peer, "out of time"):
                    late.append(row["workload"])
            if late:
                unfinished.append((stage, late))
        stages = unfinished


def schedule(catalogue: list[Row], flags: argparse.Namespace) -> list[tuple[Stage, list[str]]]:
    """The stages that have work, and their workloads."""
    stages: list[tuple[Stage, list[str]]] = []
    taken: set[tuple[str, str]] = set()
    for stage in STAGES:
        names = [entry["workload"] for entry in catalogue if entry["suite"] == stage.suite]
        for wanted in stage.only, flags.workloads:
            names = [name for name in names if not wanted or name in wanted]
        names = [name for name in names if (stage.peer, name) not in taken]
        taken.update((stage.peer, name) for name in names)
        if names and stage.peer in (flags.peer or PEERS):
            stages.append((stage, names))
    return stages


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def save(path: Path, results: Row) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def cell(row: Row | None) -> str:
    if row is None:
        return "-"
    return f"{1e3 * row['median_s']:.3f} ms" if row["status"] == "ok" else row["status"]


def summary(rows: list[Row]) -> str:
    found = {(row["workload"], row["peer"]): row for row in rows}
    peers = dict.fromkeys(row["peer"] for row in rows)
    lines = [["workload", *peers]]
    for workload in dict.fromkeys(row["workload"] for row in rows):
        lines.append([workload, *(cell(found.get((workload, peer))) for peer in peers)])
    return "\n".join(f"{first:<22}" + "".join(f"{it:>15}" for it in rest) for first, *rest in lines)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=590, help="the budget of the whole run (590)")
    parser.add_argument("--out", type=Path, default=Path("results.json"), help="the JSON file (results.json)")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="where the peers compute (cuda)")
    parser.add_argument("--tf32", action="store_true", help="let the peers use TF32, which reburn doesn't")
    parser.add_argument("--peer", choices=PEERS, action="append", help="time only this one; may be repeated")
    parser.add_argument("workloads", nargs="*", help="time only these")
    flags = parser.parse_args()
    if not 0 < flags.seconds < threading.TIMEOUT_MAX:
        parser.error(f"--seconds {flags.seconds}: give a time above zero")
    if flags.tf32 and flags.device == "cpu":
        parser.error("--tf32 needs --device cuda")
    if flags.out.is_dir() or not os.access(flags.out.parent, os.W_OK):
        parser.error(f"--out {flags.out}: give a file in a folder that can be written to")
    return flags


def main() -> None:
    start, flags = time.monotonic(), parse_flags()
    end = start + flags.seconds * (1 - RESERVE)
    # A plain kill would leave the running program behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("error: stopped"))
    # Machines that only compute often have a Vulkan driver, but not the loader.
    if not ctypes.util.find_library("vulkan"):
        paths = [os.environ.get("LD_LIBRARY_PATH"), str(KIT / "lib")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    try:
        catalogue = [entry for entry in ask_bench(end, "--list", "--json") if entry["suite"] in SCRIPTS]
        (adapter,) = ask_bench(end, "--adapter")
    except (Unfinished, OSError) as reason:
        sys.exit(
            f"error: {KIT / 'bench'} did not reach an adapter: {reason}\n"
            "If the loader doesn't find a Vulkan driver that is installed, name its manifest in VK_DRIVER_FILES."
        )
    names = [entry["workload"] for entry in catalogue]
    if unknown := [name for name in flags.workloads if name not in names]:
        sys.exit(f"error: there is no workload {', '.join(unknown)}; there are {', '.join(names)}")
    heading = "\n".join([f"Adapter: {adapter['name']}, through {adapter['api']}", *[SOFTWARE] * adapter["software"]])
    print(heading, flush=True)

    rows: list[Row] = []
    results = {
        "format": FORMAT,
        "commit": (KIT / "COMMIT").read_text().strip(),
        "adapter": adapter,
        "peers": {"device": flags.device, "tf32": flags.tf32, "torch": version("torch"), "jax": version("jax")},
        "budget_s": flags.seconds,
        "finished": False,
        "rows": rows,
    }
    save(flags.out, results)
    for row in run_stages(schedule(catalogue, flags), end, flags):
        same = (index for index, old in enumerate(rows) if (old["workload"], old["peer"]) == (row["workload"], row["peer"]))
        place = next(same, len(rows))
        rows[place : place + 1] = [row]
        save(flags.out, results)
        print(f"{time.monotonic() - start:4.0f} s  {row['workload']:<22}{row['peer']:<15}{cell(row)}", flush=True)
    save(flags.out, results | {"finished": True, "took_s": time.monotonic() - start})

    print(f"\n{summary(rows)}\n\n{heading}\nThe peers ran on {flags.device}. The results are in {flags.out}.")
    ours = [row for row in rows if row["peer"] == "reburn"]
    if failed := [row["workload"] for row in ours if row["status"] == "failed"]:
        sys.exit(f"error: reburn failed on {', '.join(failed)}; see `error` in {flags.out}")
    if not any(row["status"] == "ok" for row in ours or rows):
        sys.exit("error: nothing was checked and timed")


if __name__ == "__main__":
    main()
