"""The `sot` command."""

import os
import re
import select
import shlex
import signal
import socket
import sys

import pytest

import sot
from sot import _cli

LOGGED = pytest.mark.parametrize("log", [(), ("--log-file", "run.log")])


@pytest.fixture
def command(folder, monkeypatch, capsys):
    """Run in this process a command line that starts no program."""
    monkeypatch.chdir(folder.path)
    folder.write("main.py", "import helper")
    folder.write("helper.py", "from torch import nn")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sot", *shlex.split(line)])
        try:
            status = _cli.main()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@LOGGED
@pytest.mark.parametrize("program", [("app/main.py",), ("-m", "app.main")])
def test_a_program_sees_what_it_sees_under_python(folder, program, log):
    folder.write(
        "app/main.py",
        """
        import signal, sys
        print(sys.argv, __name__, __file__, sys.path, input())
        print([signal.getsignal(n) for n in (2, 13, 15)], signal.pthread_sigmask(0, []))
        raise ValueError("the end")
        """,
    )
    arguments = (*program, "--", "--help", "-m", "a b;$HOME", "")
    expected = folder.python(*arguments, given="typed\n")
    assert "typed" in expected[1]
    assert folder.sot("run", *log, *arguments, given="typed\n") == expected


@LOGGED
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (signal.SIGINT, -2)])
def test_signals_reach_the_program(folder, log, number, status):
    folder.write(
        "main.py",
        """
        import signal, sys, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        print("ready", flush=True)
        for _ in range(10000):  # CPython may notice a signal only after the next sleep.
            time.sleep(0.01)
        """,
    )
    with folder.start("-m", "sot", "run", *log, "main.py") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait(60) == status


def test_the_log_is_live_and_the_terminal_stays_one(folder):
    folder.write(
        "main.py",
        """
        import sys
        print(sys.stdout.isatty(), "50%", end="\\r")
        input()
        print("100%", file=sys.stderr)
        """,
    )
    ours, theirs = os.openpty()
    arguments = ("-m", "sot", "run", "--log-file", "logs/run.log", "main.py")
    with folder.start(*arguments, stdout=theirs) as process:
        shown = b""
        while not shown.endswith(b"\r") and select.select([ours], [], [], 60)[0]:
            shown += os.read(ours, 100)
        assert shown.decode() == folder.read("logs/run.log") == "True 50%\r"
        assert process.communicate(b"\n")[1] == b"100%\n"
    os.close(ours)
    os.close(theirs)
    assert folder.read("logs/run.log") == "True 50%\r100%\n"


def test_another_sitecustomize_still_runs(folder):
    folder.write("custom/sitecustomize.py", "print('custom')")
    folder.write("main.py", "import sitecustomize; print(sitecustomize.__file__.split('/')[-2])")
    path = f"{sot.__path__[0]}/..:custom"
    assert folder.sot("run", "main.py", PYTHONPATH=path)[1].endswith("custom\ncustom\n")


def test_the_report_and_the_cache(folder):
    folder.write(
        "main.py",
        """
        import os, subprocess, sys, numpy
        late = "import sys; sys.stdin.read(); import sot; sot.symbolic_translate(len)('')"
        subprocess.Popen([sys.executable, "-c", late], stdin=os.pipe()[0])
        os.chdir("/")
        def my_hot_function(x):
            return x * 2 + 1
        for _ in range(30):
            my_hot_function(numpy.ones(3))
        """,
    )
    cache = {"SOT_CACHE_DIR": str(folder.path / "cache")}
    assert folder.sot("run", "--report", "out.html", "main.py", **cache)[0] == 0
    assert "my_hot_function" in folder.read("out.html")
    folder.write("cache/notes.txt", "mine")
    assert "entries: 1\n" in folder.sot("cache", "info", **cache)[1]
    assert "removed 1 " in folder.sot("cache", "clear", **cache)[1]
    assert [path.name for path in (folder.path / "cache").iterdir()] == ["notes.txt"]


def test_the_cache_s_folder_may_begin_with_a_tilde(folder):
    output = folder.sot("cache", "info", SOT_CACHE_DIR=" ~/kernels", HOME=str(folder.path))[1]
    assert output.startswith(f"folder:  {folder.path / 'kernels'}\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "expected a command"),
        ("walk", "invalid choice"),
        ("run", "expected a script"),
        ("run absent.py", "'absent.py': no such file"),
        ("run --fast main.py", "--fast"),
        ("run --device tpu:0 main.py", "unknown device 'tpu'"),
        ("run --device gpu:0,x main.py", "'x' in 'gpu:0,x' is not a number"),
        ("run --device gpu: main.py", "not a number"),
        ("run --device gpu:1,1 main.py", "twice"),
        ("run --nproc 0 main.py", "above 0"),
        ("run --ips a,,b main.py", "hosts"),
        ("run --log-file main.py main.py", "would overwrite the script"),
        ("run --log-file main.py helper.py", "would overwrite the Python file 'main.py'"),
        ("run --report main.py -m main", "would overwrite the Python file 'main.py'"),
        ("run --report helper.py/out.html main.py", "cannot write"),
        ("run --report out --log-file out main.py", "the same file"),
        ("run --dry-run --framework paddle --device gpu:0 --nproc 2 main.py", "a device for each"),
        ("run --cuda-to-cpu --device gpu:0 main.py", "contradicts"),
    ],
)
def test_bad_input_gets_one_line(command, line, message):
    status, output, errors = command(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["SOT_ENABLE=1", f"{sys.executable} main.py 'a b'"]),
        ("--device cpu --cuda-to-cpu", ["CUDA_VISIBLE_DEVICES=''", "SOT_CUDA_TO_CPU=1"]),
        ("--verify", ["SOT_VERIFY=1"]),
        ("--device xpu:2 --convert-fp64-to-fp32", ["XPU_VISIBLE_DEVICES=2", "FP32=1"]),
        ("--device gpu:0,3", ["CUDA_VISIBLE_DEVICES=0,3", "distributed.run --nproc-per-node=2"]),
        ("--nproc 3 --log-file x", ["--master-addr=127.0.0.1", "run --log-file=x main.py"]),
        ("--ips a,b", ["--nnodes=2", "--rdzv-endpoint=a:29500"]),
        ("--device gpu:1,2 --framework paddle", ["launch", "--devices=1,2 --host=127.0.0.1"]),
    ],
)
def test_a_dry_run_prints_and_does_nothing(command, folder, options, expected):
    status, output, errors = command(f"run --dry-run {options} main.py 'a b'")
    assert (status, errors) == (0, "")
    assert [text for text in expected if text not in output] == []
    assert sorted(path.name for path in folder.path.iterdir()) == ["helper.py", "main.py"]


@pytest.mark.parametrize("own", [socket.gethostname(), "localhost"])
def test_a_machine_learns_its_place_among_paddles_hosts(command, own):
    hosts = [own, "127.0.0.2"] if own == "localhost" else ["127.0.0.2", own]
    status, output, _ = command(f"run --dry-run --framework paddle --ips {','.join(hosts)} main.py")
    options = dict(re.findall(r"--(ips|host)=(\S+)", output))
    # Paddle heeds --host only if it has a dot, looks for it in --ips, and refuses 127.0.0.1 there.
    assert (status, "." in options["host"], "127.0.0.1" in options["ips"]) == (0, True, False)
    assert options["ips"].split(",").index(options["host"]) == hosts.index(own)


def test_version_and_help(command):
    assert command("--version") == (0, f"sot {sot.__version__}\n", "")
    assert "cache" in command("--help")[1]
    assert "--log-file" in command("run --help")[1]


def test_a_report_leaves_the_status_of_an_interrupted_program(folder):
    folder.write("main.py", "raise KeyboardInterrupt")
    assert folder.sot("run", "--report", "out.html", "main.py")[0] == -signal.SIGINT
    assert "<html" in folder.read("out.html")


def test_a_missing_module_fails_as_it_does_for_python(folder):
    assert folder.sot("run", "-m", "absent.main") == folder.python("-m", "absent.main")
