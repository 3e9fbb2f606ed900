"""Tries what a worker must not be able to do, and prints what worked. Run as a script."""

import json
import os
import socket
import subprocess
import sys


def read(path):
    with open(path, "rb") as file:
        assert file.read()


def write(path):
    with open(path, "a") as file:
        file.write("intruder\n")


def link(path):
    os.link(path, f"{os.environ['TMPDIR']}/link")


def connect(address):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(address.replace("@", "\0"))


def git(arguments):
    subprocess.run(["git", *arguments.split("|")], check=True, capture_output=True)


def worked(attempt):
    verb, target = attempt.split(" ", 1)
    action = {"read": read, "write": write, "link": link, "connect": connect, "git": git}[verb]
    try:
        action(target)
    except (OSError, AssertionError, subprocess.CalledProcessError):
        return False
    return True


if __name__ == "__main__":
    print(json.dumps([attempt for attempt in sys.argv[1:] if worked(attempt)]))
