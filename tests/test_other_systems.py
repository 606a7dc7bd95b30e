import subprocess
import sys

import pytest

import offline
from rigloop_protocol.common.catalogue import names_in


@pytest.mark.system
def test_without_posix_offline_commands_work_and_the_rest_say_what_they_need(tmp_path):
    command = [sys.executable, "-X", "warn_default_encoding", offline.__file__, "--no-posix"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout == "All of it works.\n", done.stderr


def test_every_command_is_known_to_work_on_windows_or_to_refuse():
    tried = {line.split()[0] for line in offline.OFFLINE + offline.WITH_POLARS + offline.LIVE}
    assert set(names_in("rigloop.commands")) - tried == {"paper"}  # which takes too long
