import errno
import json
import os
import threading
from pathlib import Path

import msgspec
import pytest
from support.results import cell, results
from support.waiting import wait_for

from orchestrator.errors import InputError, MachineError
from orchestrator.results import store
from orchestrator.results.exit_code import exit_code, explain_exit
from orchestrator.results.store import Recorder, load, locate, save

FORMAT_1 = Path(__file__).parents[1] / "released" / "data" / "results-format-1.json"


def assert_holds(written, opened):
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(value, opened[key])
    elif isinstance(written, list):
        for pair in zip(written, opened, strict=True):
            assert_holds(*pair)
    else:
        assert written == opened


def test_a_format_1_file_opens_whole():
    assert_holds(json.loads(FORMAT_1.read_text()), msgspec.to_builtins(load(FORMAT_1)))


def test_a_minimal_file_opens_from_its_folder_and_later_fields_do_no_harm(tmp_path):
    cells = [{"id": "a", "status": "passed", "attempts": [{"exit_code": 0}], "tests": [], "later": 1}]
    (tmp_path / "results.json").write_text(json.dumps({"format": 1, "complete": True, "cells": cells}))
    assert exit_code(load(tmp_path)) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (FORMAT_1.read_bytes()[:900], "cut short"),
        (b'{"format": 1, "cells": [{"id": "\xff"}]}', "not JSON"),
        (b'{"format": 1, "x": ' + b"[" * 200_000, "not JSON"),
        (b'{"format": 2, "cells": {}}', "upgrade hwmatrix"),
        (b'{"format": 0, "cells": []}', "no format 0"),
        (b"[]", "not a results file"),
        (b'{"format": 1}', "cells"),
        (b'{"format": 1, "cells": [{"id": "a", "status": "green"}]}', r"cells\[0\].status"),
        (b'{"format": 1, "cells": [{"id": "a"}, {"id": "a"}]}', "'a' 2 times"),
        (b'{"format": 1, "cells": [], "plan": {"shard": [3, 2]}}', "no shard 3/2"),
        (b'{"format": 1, "cells": [], "plan": {"shard": [1, 99999999999]}}', "no shard"),
        (b'{"format": 1, "cells": [], "started": 1e300}', "impossible time"),
        (b'{"format": 1, "cells": [], "origins": [{"key": "../../../etc"}]}', r"origins\[0\].key"),
        (b'{"format": 1, "cells": [{"id": "a", "origin": "0123456789ab"}]}', "not among 'origins'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_an_input_error_that_names_it(tmp_path, content, message):
    (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"r\.json: .*{message}"):
        load(tmp_path / "r.json")


def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "results.json")
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ("hwmatrix repro a -- -k 'x or y'", "hwmatrix repro a -- -k 'x or y'"),
        ("hwmatrix repro a; touch $(x)", "hwmatrix repro 'a;' touch '$(x)'"),
        ("touch x", "hwmatrix repro a"),
        ("hwmatrix repro 'a", "hwmatrix repro a"),
    ],
)
def test_a_file_cannot_supply_a_command_to_paste(tmp_path, recorded, shown):
    save(results(cell(repro=recorded)), tmp_path)
    assert load(tmp_path).cells[0].repro == shown


def test_only_plain_files_inside_the_folder_are_located(tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    (folder / "a.log").touch()
    (tmp_path / "run-secret").touch()
    (folder / "link").symlink_to(tmp_path / "run-secret")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    assert locate(folder, "a.log") == folder / "a.log"
    for name in ("../run-secret", str(tmp_path / "run-secret"), "link", "up/run-secret", "pipe", ".", "\0", "x" * 5000):
        assert locate(folder, name) is None


def test_text_that_is_not_utf_8_is_still_saved(tmp_path):
    save(results(cell(reason=os.fsdecode(b"caf\xe9"))), tmp_path)
    assert load(tmp_path).cells[0].reason == "caf?"


def test_the_file_is_there_from_the_start_and_follows_a_lone_change(tmp_path):
    run = results(cell(status="cancelled"))
    recorder = Recorder(run, tmp_path, pause=0.01)
    assert load(tmp_path).cells[0].status == "cancelled"
    run.cells[0] = cell()
    recorder.changed()
    wait_for(lambda: load(tmp_path).cells[0].status == "passed")
    recorder.close()


def test_changes_within_the_pause_cost_no_write_and_none_is_lost(tmp_path):
    run = results(*(cell(str(number), "cancelled") for number in range(50)))
    recorder = Recorder(run, tmp_path, pause=3600)

    def finish(number):
        run.cells[number] = cell(str(number))
        recorder.changed()

    threads = [threading.Thread(target=finish, args=[number]) for number in range(50)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {each.status for each in load(tmp_path).cells} == {"cancelled"}
    recorder.close()
    assert {each.status for each in load(tmp_path).cells} == {"passed"}


def test_a_full_disk_keeps_the_last_good_file(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run = results(cell(status="cancelled"))
    recorder = Recorder(run, tmp_path, pause=0.01)
    monkeypatch.setattr(store.os, "replace", no_room)
    run.cells[0] = cell()
    recorder.changed()
    wait_for(lambda: recorder.error)
    with pytest.raises(MachineError, match=r"results\.json: cannot be written: No space"):
        recorder.close()
    assert load(tmp_path).cells[0].status == "cancelled"
    assert os.listdir(tmp_path) == ["results.json"]


@pytest.mark.parametrize(
    ("cells", "fields", "code", "explanation"),
    [
        ("passed skipped unavailable", {}, 0, None),
        ("flaky", {}, 0, None),
        ("xfailed", {}, 0, None),
        ("quarantined", {}, 0, None),
        ("passed failed error cancelled", {}, 1, None),
        ("not-built:config error", {}, 1, None),
        ("passed not-built:network", {}, 3, None),
        ("passed error", {}, 3, None),
        ("passed required", {}, 3, "1 of 2 cells required"),
        ("passed cancelled", {}, 3, "1 of 2 cells cancelled"),
        ("passed", {"complete": False}, 3, "incomplete"),
        ("passed", {"shard": (1, 3)}, 0, None),
        ("skipped unavailable", {}, 5, "every cell was skipped or unavailable"),
        ("", {}, 5, "no cell"),
        ("failed cancelled", {"interrupted": True}, 130, "interrupted"),
    ],
)
def test_exit_codes(cells, fields, code, explanation):
    def make(word):
        status, _, cause = word.partition(":")
        return (
            cell(word, "unavailable", required=True) if word == "required" else cell(word, status, cause=cause or None)
        )

    run = results(*map(make, cells.split()), **fields)
    assert exit_code(run) == code
    assert explanation in explain_exit(run) if explanation else explain_exit(run) is None
