import contextlib
import fcntl
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kitlock.util.foreground import ForegroundResult, family, relay, run_in_foreground

#: Stands for kitlock. Its arguments are a statement to run first, and the command.
CALLER = """
import os, pathlib, signal, sys
from kitlock.util.foreground import family, forwarding, run_in_foreground
for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)
family._SECONDS_TO_TERMINATE = 0.1
forwarding._SECONDS_TO_END = 60
options = {"log_file": pathlib.Path("log")}
exec(sys.argv[1])
result = run_in_foreground(sys.argv[2:], environ=os.environ, cwd=pathlib.Path.cwd(), **options)
pathlib.Path("result").write_text(f"{result.status} {result.interrupted_by and result.interrupted_by.name}")
"""
#: Counts its interrupts until SIGUSR1, which kitlock forwards after any earlier signal.
COUNTER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("ready", flush=True)
count = 0
while signal.sigwait([signal.SIGINT, signal.SIGUSR1]) == signal.SIGINT:
    count += 1
    print("interrupted", flush=True)
raise SystemExit(10 + count)
"""


def caller(command, setup=""):
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    return [sys.executable, "-W", "error", "-c", CALLER, setup, *argv]


def python(code):
    return [sys.executable, "-S", "-c", code]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def run(tmp_path):
    def run(*argv, **environ):
        environ = {"PATH": os.defpath, **environ}
        return run_in_foreground(argv, environ=environ, cwd=tmp_path, log_file=tmp_path / "log")

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a program in a session of its own, so that no test's signal reaches pytest."""
    with contextlib.ExitStack() as stack:

        def start(argv, **options):
            options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
            process = stack.enter_context(subprocess.Popen(argv, cwd=tmp_path, start_new_session=True, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def result(tmp_path):
    def result(process):
        assert process.wait(30) == 0
        return (tmp_path / "result").read_text()

    return result


class Terminal:
    """A real pty, with a user at it."""

    def __init__(self, start):
        self._start = start
        self._unread = b""
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.resize(30, 100)

    def start(self, argv, **options):
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave, **options}
        return self._start(argv, preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0), **streams)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern.encode(), self._unread)):
            assert select.select([self.master], [], [], 30)[0], self._unread
            self._unread += os.read(self.master, 4096)
        self._unread = self._unread[match.end() :]
        return match

    def has_its_modes(self):
        return termios.tcgetattr(self.slave) == self.modes


@pytest.fixture
def terminal(start):
    terminal = Terminal(start)
    yield terminal
    os.close(terminal.master)
    os.close(terminal.slave)


def test_each_stream_gets_its_own_bytes_and_the_log_gets_both(run, tmp_path, capfdbinary):
    assert run("sh", "-c", r"printf 'a\377\r'; printf b >&2; exit 3") == ForegroundResult(3, None)
    assert capfdbinary.readouterr() == (b"a\xff\r", b"b")
    assert sorted((tmp_path / "log").read_bytes()) == sorted(b"a\xff\rb")


def test_a_crash_has_the_shells_status_and_is_no_interrupt(run):
    assert run("sh", "-c", "kill -KILL $$") == ForegroundResult(137, None)


def test_the_environment_gains_only_the_mark(run, tmp_path):
    run("env", LANG="de_DE.UTF-8", KITLOCK_RUN_ID="outer")
    variables = dict(line.split("=") for line in (tmp_path / "log").read_text().splitlines())
    assert re.fullmatch(r"outer \w+", variables.pop(family.MARKER))
    assert variables == {"PATH": os.defpath, "LANG": "de_DE.UTF-8"}


def test_programs_are_found_as_a_shell_finds_them(run, tmp_path):
    (tmp_path / "bin").mkdir()
    script = tmp_path / "bin/true"
    script.write_text('echo "$1"')
    with pytest.raises(PermissionError):
        run("bin/true")
    script.chmod(0o755)
    run("true", "a '$b'", PATH=f"bin:{os.defpath}")
    assert (tmp_path / "log").read_text() == "a '$b'\n"
    with pytest.raises(FileNotFoundError):
        run("sh", PATH="bin")


def test_the_log_keeps_the_start(run, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(relay, "_MAX_LOG_BYTES", 4)
    run("echo", "123456")
    assert ((tmp_path / "log").read_text(), capfd.readouterr().out) == ("1234", "123456\n")


def test_another_thread_can_run_a_command(run):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(run, "sh", "-c", "exit 4").result().status == 4


def test_a_daemon_is_left_running_and_may_still_write(run, tmp_path):
    assert run("sh", "-c", "(until [ -e go ]; do sleep 0.02; done; echo late; touch survived) &").status == 0
    (tmp_path / "go").touch()
    wait_until((tmp_path / "survived").exists)


@pytest.mark.parametrize(
    ("setup", "stream"), [("os.dup2(1, 2)", 0), ("options['stdout_to_stderr'] = True", 1)], ids=["2>&1", "json"]
)
def test_streams_that_go_to_one_place_keep_their_order(start, setup, stream):
    process = start(caller("for n in 1 2 3; do echo o$n; echo e$n >&2; done", setup), stderr=subprocess.PIPE)
    assert process.communicate()[stream].split() == b"o1 e1 o2 e2 o3 e3".split()


def test_closed_streams_still_give_a_log(start, result, tmp_path):
    assert result(start(caller("echo out; echo err >&2", "os.closerange(0, 3)"))) == "0 None"
    assert (tmp_path / "log").read_text() == "out\nerr\n"


def test_a_reader_that_leaves_gives_sigpipe(start, result):
    process = start(caller(["yes"]))
    process.stdout.close()
    assert result(process) == "141 None"


def test_descriptors_and_ignored_signals_are_inherited(start):
    setup = "os.dup2(1, 7); signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    process = start(caller("kill -HUP $$ $PPID; cat >&7", setup), stdin=subprocess.PIPE)
    assert process.communicate(b"token")[0] == b"token"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_leaves_no_process(start, result, number):
    detached = "import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(100)"
    unmarked = "trap '' INT TERM HUP; echo $$; exec sleep 100"
    script = f"({shlex.join(python(detached))} &); env -i /bin/sh -c {shlex.quote(unmarked)} & echo $$; wait"
    process = start(caller(script))
    pids = [process.stdout.readline() for _ in range(3)]
    process.send_signal(number)
    assert result(process) == f"{128 + number} {number.name}"
    assert all(map(has_ended, pids))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_comes_once_and_a_trap_decides_the_status(start, result, send):
    process = start(caller(python(COUNTER)))
    process.stdout.readline()
    send(process.pid, signal.SIGINT)
    process.stdout.readline()
    process.send_signal(signal.SIGUSR1)
    assert result(process) == "11 SIGINT"


@pytest.mark.parametrize("setup", ["forwarding._SECONDS_TO_END = 0.1", "forwarding._SECONDS_BETWEEN_SIGNALS = 0"])
def test_a_command_that_ignores_the_signal_is_killed_in_time_or_by_a_second(start, result, setup):
    process = start(caller("trap 'echo no' TERM; echo; while :; do sleep 0.02; done 2>/dev/null", setup))
    process.stdout.readline()
    process.terminate()
    if "BETWEEN" in setup:
        assert process.stdout.readline() == b"no\n"
        process.terminate()
    assert result(process) == "137 SIGTERM"


def test_a_stalled_reader_does_not_hold_up_a_signal(start, result):
    process = start(caller(["yes"], "sys.modules['kitlock.util.foreground']._SECONDS_TO_FLUSH = 0"))
    process.stdout.readline()
    process.terminate()
    assert result(process) == "143 SIGTERM"


def test_the_command_is_terminated_if_kitlock_is_killed(start):
    process = start(caller("echo $$; exec sleep 100"))
    pid = process.stdout.readline()
    process.kill()
    wait_until(lambda: has_ended(pid))


def test_the_command_has_a_whole_terminal(terminal, result, tmp_path):
    script = "stty size; read word </dev/tty; trap 'stty size; exit 5' WINCH; echo got-$word >/dev/tty; "
    process = terminal.start(caller(script + "while :; do sleep 0.02; done"))
    terminal.expect("30 100\r\n")
    terminal.type("kez\x7fy\r")
    terminal.expect("got-key")
    terminal.resize(40, 120)
    terminal.expect("40 120")
    assert result(process) == "5 None"
    assert "got-key" in (tmp_path / "log").read_text()
    assert terminal.has_its_modes()


@pytest.mark.parametrize("streams", [{}, {"stdin": subprocess.DEVNULL}], ids=["proxied", "relayed"])
def test_each_ctrl_c_comes_once_and_kills_no_command_that_handles_it(terminal, result, streams):
    process = terminal.start(caller(python(COUNTER), "forwarding._SECONDS_BETWEEN_SIGNALS = 0"), **streams)
    terminal.expect("ready")
    kitlock = psutil.Process(process.pid)
    for _ in range(2):
        helpers = set(kitlock.children())
        terminal.type("\x03")
        terminal.expect("interrupted")
        if streams:  # kitlock has dealt with a signal to its group once it has a new witness.
            wait_until(lambda helpers=helpers: set(kitlock.children()) - helpers)
    process.send_signal(signal.SIGUSR1)
    assert result(process) == "12 SIGINT"


def test_ctrl_c_leaves_no_background_child(terminal, result):
    process = terminal.start(caller("sleep 100 & echo child $!.; wait"))
    child = terminal.expect(r"child (\d+)\.")[1]
    terminal.type("\x03")
    assert result(process) == "130 SIGINT"
    assert has_ended(child)
    assert terminal.has_its_modes()


def test_a_daemon_outlives_the_commands_terminal(terminal, result, tmp_path):
    script = tmp_path / "serve"
    script.write_text("(until [ -e go ]; do sleep 0.02; done; echo late && touch survived) &")
    script.chmod(0o755)
    assert result(terminal.start(caller(["./serve"]))) == "0 None"
    (tmp_path / "go").touch()
    wait_until((tmp_path / "survived").exists)


def test_a_missing_program_leaves_the_terminal_as_it_was(terminal):
    process = terminal.start(caller(["no-such-program"]))
    terminal.expect("FileNotFoundError")
    assert process.wait(30) == 1
    assert terminal.has_its_modes()


def test_ctrl_z_and_fg(terminal, result):
    job = shlex.join(caller("echo ready; read word; echo got-$word"))
    process = terminal.start(["/bin/sh", "-mc", f"{job}; echo stopped; read _; fg >/dev/null"])
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("stopped\r\n")
    assert terminal.has_its_modes()
    terminal.type("\n")
    wait_until(lambda: not terminal.has_its_modes())
    terminal.type("key\r")
    terminal.expect("got-key")
    assert result(process) == "0 None"


def test_a_terminal_stays_one_beside_a_pipe(terminal, tmp_path):
    process = terminal.start(caller("[ -t 2 ] && [ ! -t 1 ] && stty size <&2 >&2"), stdout=subprocess.PIPE)
    terminal.expect("^30 100\r\n")
    process.wait(30)
    assert (tmp_path / "log").read_bytes() == b"30 100\n"


def test_a_shell_has_job_control_and_gives_the_terminal_back_even_if_killed(terminal, result):
    setup = "options['log_file'] = None; import atexit; atexit.register(lambda: print(os.tcgetpgrp(0) == os.getpid()))"
    process = terminal.start(caller(["/bin/sh", "-i"], setup))
    terminal.type("sh -c 'echo $((1+1))go; exec sleep 100'\n")
    terminal.expect("2go")
    terminal.type("\x03")
    terminal.expect(r"\^C")
    terminal.type("kill -KILL $$\n")
    terminal.expect("True")
    assert result(process) == "137 None"
