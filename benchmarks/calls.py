"""The command line, as a user calls it."""

import subprocess
import sys


def keepup(*arguments, stdin=None):
    command = [sys.executable, "-m", "keepup", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    return sys.exit(done.stderr) if done.returncode else done.stdout


def translated(sources, *options):
    return keepup("translate", *options, stdin="\n".join(sources)).split("\n")[:-1]
