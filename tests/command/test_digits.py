"""The digits example with a layout, probes and checkpoints."""

import json
import os
import pathlib
import resource
import signal

from safetensors.numpy import load_file

from harness import ROOT, InAFolder, limit


class Digits(InAFolder):
    def train(self, ranks, folder, last_step, **options):
        return self.run_program(os.environ["DIGITS"], ranks, "--layout", ROOT / "examples" / "digits" / "layout.yaml",
                                "--out", folder, "--stop-at", last_step, **options)

    def test_a_stopped_and_killed_run_ends_as_an_unbroken_one(self):
        self.train(4, "unbroken", 12)
        self.train(4, "broken", 5)
        # The signal for a file that grows too large kills it while it saves.
        self.train(4, "broken", 8, status=-signal.SIGXFSZ, preexec_fn=limit(resource.RLIMIT_FSIZE, 40000))
        self.assertEqual(len(list(pathlib.Path("broken").glob("allsync-step-*"))), 2)
        self.assertIn("resumed at step 5", self.train(4, "broken", 12))
        self.assertEqual(len(list(pathlib.Path("broken").glob("allsync-step-*"))), 1)
        for task in ["digit", "parity", "5 or more"]:
            self.allsync("diff", "broken", f"unbroken/models/{task}.safetensors", "--task", task, "--ignore-metadata")
        self.assertEqual(load_file("broken/models/parity.safetensors")["head"].shape, (2, 49))
        self.assertRegex(self.allsync("inspect", "broken"), r"step 12, 4 ranks(.|\n)*neck +two-way")
        self.refused("convert broken out.h5", "several models", "task=parity")

        self.train(8, "broken", 13)
        last = json.loads(pathlib.Path("broken/probes.jsonl").read_text(encoding="utf-8").splitlines()[-1])
        self.assertEqual(sum(last["counts"]["digit/labels"]["counts"]), 32 * (2 * 12 + 4))
