import json
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_outside_the_checkout_does_the_whole_job(serve, new_database, tmp_path):
    venv.create(tmp_path)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        tmp_path / "bin/python",
        "install",
        "--no-deps",
        ROOT,
    ]
    subprocess.run(install, check=True, capture_output=True)
    # The libraries come from this environment. Its own .pth files, which point here, are not read.
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    server = serve(new_database("sqlite"), "--demo", program=tmp_path / "bin/creditline")
    curl = re.search("^curl .*", server.printed, re.MULTILINE)[0]
    answer = json.loads(subprocess.check_output(f"{curl} -s --noproxy '*'", shell=True))
    assert (answer["decision"], answer["warnings"][0]["code"]) == ("approve", "demo_model")
    for path in ("/sign-in", "/static/console.css", "/static/report.css", "/v1/models/1/card"):
        assert server.get(path)
    assert server.retrain()["model_version"] == 2
