"""Runs the programs under test, which ALLSYNC and DIGITS name, in an empty folder."""

import os
import pathlib
import resource
import subprocess
import tempfile
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[2]
ALLSYNC = os.environ["ALLSYNC"]


def limit(kind, amount):
    return lambda: resource.setrlimit(kind, (amount, amount))


class InAFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def run_program(self, *words, status=0, **options):
        """Returns what it printed."""
        done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False, **options)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def allsync(self, *words, **options):
        return self.run_program(ALLSYNC, *words, **options)

    def refused(self, words, *phrases, **options):
        message = self.allsync(*words.split(), status=2, **options)
        for phrase in phrases:
            self.assertIn(phrase, message)
