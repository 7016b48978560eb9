"""Two users come to a machine that has no lock directory: `python first_use.py FOLDER FIRST_UID SECOND_UID`.

The second does all its work before one of the first's changes to the disk, each change in turn. The number of changes
is printed.
"""

import itertools
import os
import sys

from orchestrator.leases.pool import hold_run, lock_dir_id
from orchestrator.machine_settings import with_variables
from orchestrator.util.build_locks import Uses

CHANGES = {"os.mkdir", "os.chmod", "os.rename", "os.link", "os.symlink"}


def become(uid):
    os.seteuid(0)
    os.seteuid(uid)


def take_locks():
    uses = Uses()
    uses.add("image")
    uses.release()
    with hold_run("run"):
        return lock_dir_id()


class SecondUser:
    def __init__(self, uid, changes_to_let_pass):
        self.uid, self.left, self.saw = uid, changes_to_let_pass, None

    def notice(self, event, _arguments):
        if event in CHANGES:
            self.left -= 1
            if self.left == -1:
                self.cut_in()

    def cut_in(self):
        interrupted = os.geteuid()
        become(self.uid)
        try:
            self.saw = take_locks()
        except Exception as error:
            sys.exit(f"the second user: {error}")  # The first would take an OSError for its own.
        become(interrupted)


if __name__ == "__main__":
    folder, first, second = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    for changes in itertools.count():
        other = SecondUser(second, changes)
        with with_variables(HWMATRIX_LOCK_DIR=f"{folder}/{changes}/deep/locks"):
            become(first)
            sys.addaudithook(other.notice)
            saw = take_locks()
        if other.saw is None:
            break
        assert saw == other.saw
    print(changes)
