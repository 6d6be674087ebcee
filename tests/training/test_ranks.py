import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mveb_sdk.runner.ranks import _loopback_interface


@pytest.mark.slow
def test_two_ranks_under_ddp_and_fsdp_score_as_one_and_train_as_before(toy_folder, tmp_path, subtests):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": _loopback_interface(), "PYTHONPATH": path}
    command = [sys.executable, "-m", "support.training_ranks", toy_folder, tmp_path]

    ranks = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(timeout=200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    reports = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for way in ("ddp", "fsdp2", "fsdp1"):
        leader, follower = (report[way] for report in reports)
        with subtests.test(way):
            assert (leader["same_losses"], follower["same_losses"]) == (True, True)
            assert sorted([leader["clips"], follower["clips"]]) == [4, 5]
            assert leader["score"] == follower["by_callback"] == pytest.approx(leader["unsharded"], abs=1e-12)
            assert "cannot be multiplied" in leader["failure"] == follower["failure"]
            assert leader["alone"] is None if way == "ddp" else "every rank must call" in leader["alone"]
