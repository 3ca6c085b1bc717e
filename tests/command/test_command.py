"""The command's exits, limits and safety."""

import os
import pathlib
import pty
import resource
import subprocess
import sys

import numpy as np
from safetensors.numpy import load_file, save_file

from harness import ALLSYNC, ROOT, InAFolder, limit

SAMPLES = ROOT / "data" / "checkpoints"


class Command(InAFolder):
    def test_help_version_and_exits(self):
        self.assertRegex(self.allsync("--version"), r"^allsync \d+\.\d+\.\d+\n$")
        for words in ["", "average", "convert", "inspect", "diff", "plan"]:
            self.assertIn(f"  allsync {words}", self.allsync(*words.split(), "--help"))
        for words in ["", "avrage", "average a", "convert a", "convert a b --type int8", "plan", "inspect gone"]:
            self.refused(words)
        self.assertRegex(self.allsync("inspect", SAMPLES / "sharded_0"), r"format = pt(.|\n)*brain.weight +bfloat16 +\[3x3\]")
        self.allsync("diff", SAMPLES / "sharded_0", SAMPLES / "mixed_0.safetensors")
        self.assertIn("20 of 20 differ", self.allsync("diff", SAMPLES / "sharded_0", SAMPLES / "mixed_1.safetensors", status=1))

    def test_the_template_is_a_layout(self):
        pathlib.Path("layout.yaml").write_text(self.allsync("plan", "--template"), encoding="utf-8")
        self.assertRegex(self.allsync("plan", "layout.yaml", "--ranks", 8), r"segmentation +4-5 +0.5 +0 \(8 ranks\) +dense \(6 ranks\)")
        self.refused("plan layout.yaml --ranks 6", "layout.yaml:14", "4 or 8")
        self.refused("plan layout.yaml --scopes backbone,necks", "layout.yaml:13", 'did you mean "necks"')

    def test_names_stay_text_and_a_terminal_gets_a_bar(self):
        save_file({"a\x1b[2J": np.ones(2, "f4")}, "a.safetensors", {"k": "\x07"})
        self.assertRegex(self.allsync("inspect", "a.safetensors"), r"^[ -~\n]*\\x07[ -~\n]*a\\x1b\[2J[ -~\n]*$")
        self.assertNotIn("%", self.allsync("convert", "a.safetensors", "b.h5"))
        screen, terminal = pty.openpty()
        subprocess.run([ALLSYNC, "convert", "a.safetensors", "b.h5"], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        self.assertIn(b"%", os.read(screen, 1000))

    def test_a_full_disk_harms_nothing(self):
        save_file({name: np.random.default_rng(0).random(100000, "f4") for name in "ab"}, "m.safetensors")
        self.allsync("convert", "m.safetensors", "m.h5")
        self.allsync("convert", "m.safetensors", "shards", "--shard-size", "1")
        contents = lambda: {path: path.read_bytes() for path in pathlib.Path().rglob("*") if path.is_file()}
        before = contents()
        for words in ["m.safetensors", "shards", "m.h5", "m.h5 --compression 1"]:
            for room in [100, 300000]:
                self.refused(f"convert --in-place {words}", "File too large", preexec_fn=limit(resource.RLIMIT_FSIZE, room))
        self.assertTrue(contents() == before)
        os.mkfifo("pipe")
        self.refused("convert m.h5 pipe", "not a regular file")
        self.refused("inspect pipe", "not a regular file")

    def test_many_inputs_take_the_memory_and_the_files_of_few(self):
        # The peak that a child reports is at least its parent's at the fork, so a small program stands between.
        meter = "import os, sys; _, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0); " \
                "print(used.ru_maxrss); sys.exit(status != 0)"

        def peak_kib(inputs):
            return int(self.run_program(sys.executable, "-ISc", meter, ALLSYNC, "average", "-o", "mean.safetensors", *inputs,
                                        preexec_fn=limit(resource.RLIMIT_NOFILE, 32)).split()[-1])

        values = np.arange(600000, dtype="f4")
        save_file({"w": values}, "m.safetensors")
        self.allsync("convert", "m.safetensors", "m.h5")
        for name in ["m.safetensors", "m.h5"]:
            self.assertLess(peak_kib([name] * 50), peak_kib([name] * 2) + 4096)
            np.testing.assert_array_equal(load_file("mean.safetensors")["w"], values)
