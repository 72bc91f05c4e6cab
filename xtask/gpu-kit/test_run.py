"""Tests of `run.py`, in a kit whose programs are mocks. `cargo xtask ci` runs them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

# It stands for `bench` and for a peer's script. A workload's name says what becomes of it.
MOCK = """
import json, os, sys, time
def show(**row): print(json.dumps(row), flush=True)
words, names = sys.argv[1:], ["first", "crashes", "hangs", "last", "ours-only"]
peer = words[words.index("--peer") + 1] if "--peer" in words else "reburn"
print("a driver's own line")
if "--adapter" in words: show(name="llvmpipe", api="vulkan", software=True)
if "--list" in words: [show(workload=name, suite="derivatives") for name in names]
if peer == "torch-compile": sys.exit("no compiler")
for name in names if peer == "reburn" else names[:-1]:
    if name not in words: continue
    if "--announce" in words: show(workload=name, peer=peer)
    if name == "crashes": sys.exit("a wrong answer")
    if name == "hangs" and not os.path.exists("hung"): os.mkdir("hung"), time.sleep(600)
    show(workload=name, peer=peer, first_s=1, median_s=0.5)
"""


def run_kit(*flags: str) -> tuple[subprocess.CompletedProcess[str], Any]:
    """Runs it where PyTorch is installed and JAX is not."""
    with tempfile.TemporaryDirectory() as folder:
        kit = Path(folder)
        shutil.copy(Path(__file__).with_name("run.py"), kit)
        (kit / "peers").mkdir()
        files = {"peers/bench.py": MOCK, "bench": f"#!{sys.executable}{MOCK}", "torch.py": "", "COMMIT": "abc\n"}
        for name, text in files.items():
            (kit / name).write_text(text)
        os.chmod(kit / "bench", 0o755)
        command = [sys.executable, "-E", "-S", "run.py", *flags]
        ended = subprocess.run(command, cwd=kit, capture_output=True, text=True, timeout=120, check=False)
        results = kit / "results.json"
        return ended, json.loads(results.read_text()) if results.exists() else None


def statuses(results: Any, peer: str) -> list[tuple[str, str]]:
    return [(row["workload"], row["status"]) for row in results["rows"] if row["peer"] == peer]


class Kit(unittest.TestCase):
    def test_a_failure_is_recorded_and_the_run_goes_on(self) -> None:
        ended, results = run_kit("first", "crashes", "last", "ours-only")
        both = [("first", "ok"), ("crashes", "failed"), ("last", "ok")]
        self.assertEqual(statuses(results, "reburn"), [*both, ("ours-only", "ok")])
        self.assertEqual(statuses(results, "torch"), both)
        self.assertEqual([status for _, status in statuses(results, "jax")], ["not installed"] * 4)
        self.assertEqual([status for _, status in statuses(results, "torch-compile")], ["failed"] * 4)
        self.assertIn("a wrong answer", results["rows"][1]["error"])
        self.assertIn("reburn failed on crashes", ended.stderr)
        self.assertEqual(ended.returncode, 1)

    def test_a_software_adapter_is_named(self) -> None:
        ended, results = run_kit("first")
        self.assertEqual(results["adapter"], {"name": "llvmpipe", "api": "vulkan", "software": True})
        self.assertIn("SOFTWARE", ended.stdout)
        self.assertEqual((ended.returncode, results["finished"]), (0, True))

    def test_a_workload_that_hangs_makes_way_and_gets_the_time_that_is_left(self) -> None:
        ended, results = run_kit("--seconds", "8", "--peer", "torch", "hangs", "last")
        self.assertRegex(ended.stdout, "hangs +torch +out of time\n.* last +torch +500")
        self.assertEqual(statuses(results, "torch"), [("hangs", "ok"), ("last", "ok")])

    def test_bad_input_is_refused_before_anything_is_written(self) -> None:
        for *flags, complaint in [
            ("no-such", "no workload no-such"),
            ("--seconds", "nan", "a time above zero"),
            ("--out", "absent/results.json", "can be written to"),
        ]:
            ended, results = run_kit(*flags)
            self.assertIn(complaint, ended.stderr)
            self.assertIsNone(results)
