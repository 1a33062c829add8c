"""A scripted agent process: `agent_process.py FORMAT SCRIPT [the host's options]`.

The agent runs SCRIPT at startup, and then runs each prompt as a script. A script is a list of
commands with their arguments, such as `say Hello; ask rm; exit 3`. A command is a method of
`ScriptRunner`, or else of the fake agent. The options and all input are logged to `received.jsonl`.
"""

import json
import os
import signal
import sys
import time

from fake_agents import FAKE_AGENTS


class TurnInterrupted(Exception):
    pass


def log_entry(entry):
    with open("received.jsonl", "a") as log:
        log.write(json.dumps(entry) + "\n")


def send_message(**message):
    print(json.dumps(message), flush=True)


class ScriptRunner:
    """Connects the fake `agent` to the standard streams."""

    ignores_interruptions = False
    exits_on_eof = True

    def __init__(self, agent):
        self.agent = agent

    def serve(self):
        agent = self.agent
        while True:
            while not agent.queued_prompts:
                self.receive_message()
            script = agent.queued_prompts.pop(0)
            agent.start_turn()
            self.run_script(script)
            if agent.is_turn_running:
                agent.end_turn()

    def run_script(self, script):
        for command in filter(None, script.split(";")):
            name, *arguments = command.split()
            try:
                getattr(self if hasattr(self, name) else self.agent, name)(*arguments)
            except TurnInterrupted:
                return

    def receive_message(self):
        line = sys.stdin.readline()
        if line:
            message = json.loads(line)
            log_entry(message)
            self.agent.receive_message(message)
            return
        log_entry("end of input")
        if not self.exits_on_eof:
            self.sleep()
        self.exit(0)

    def receive_until(self, condition):
        """Handle input until `condition` is true. Raise `TurnInterrupted` on an interruption."""
        while not condition():
            self.receive_message()
            if self.agent.is_interrupted and not self.ignores_interruptions:
                raise TurnInterrupted

    # Commands

    def wait(self):
        """Wait for an interruption."""
        self.receive_until(lambda: False)

    def wait_for_steering(self):
        """Wait for steering input, and run it as a script."""
        self.receive_until(lambda: self.agent.steering_texts)
        self.run_script(self.agent.steering_texts.pop())

    def ask(self, *commands):
        """Request approval for all `commands`, then say how many were allowed."""
        approvals = self.agent.approvals
        approvals.clear()
        for command in commands:
            self.agent.request(command)
        self.receive_until(lambda: len(approvals) == len(commands))
        self.agent.say(f"{sum(approvals)} allowed")

    def say_variable(self, name):
        self.agent.say(os.environ.get(name, "unset"))

    def say_padded(self, padding_length):
        self.agent.say("Long.", padding="x" * int(padding_length))

    def say_numbers(self, count):
        """Say each number below `count`, in a message of over 1000 bytes."""
        for number in range(int(count)):
            self.agent.say(f"{number} ", padding="x" * 1000)

    def exit(self, status):
        os._exit(int(status))

    def sleep(self):
        # Short sleeps, because a signal that arrives as a sleep starts is handled only after it.
        for _ in range(2400):
            time.sleep(0.05)

    def wait_for_file(self, path):
        while not os.path.exists(path):
            time.sleep(0.005)

    def wait_for_eof(self):
        sys.stdin.read()

    def touch(self, path):
        os.close(os.open(path, os.O_CREAT))

    def close(self, descriptor):
        os.close(int(descriptor))

    def write(self, descriptor, text, repeat_count="1"):
        """Write `text` to `descriptor`, with variables expanded, `~` as newline, `_` as space."""
        text = os.path.expandvars(text).replace("~", "\n").replace("_", " ")
        with open(int(descriptor), "w", closefd=False) as stream:
            stream.write(text * int(repeat_count))

    def ignore_signals(self):
        """Ignore interruptions, the end of input and SIGTERM."""
        self.ignores_interruptions = True
        self.ignore_eof()
        signal.signal(signal.SIGTERM, lambda *_: self.touch("got_sigterm"))

    def ignore_eof(self):
        self.exits_on_eof = False

    def spawn(self, *flags):
        """Start a long-running command, and write its process id to the file `pid`.

        The `flags` give it its own `session` or `group`, or make it an `orphan`. Its title and its
        environment show no relation to the agent, like those of a daemon that sets its title.
        """
        read_end, write_end = os.pipe()
        if os.fork():
            os.close(write_end)
            os.read(read_end, 1)  # The pipe closes when the child calls exec.
            return
        if "session" in flags:
            os.setsid()
        if "group" in flags:
            os.setpgid(0, 0)
        if "orphan" in flags and os.fork():
            os._exit(0)
        with open("pid", "w") as file:
            file.write(str(os.getpid()))
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.execve("/bin/sleep", ["sleep", "120"], {})


if __name__ == "__main__":
    _, agent_name, startup_script, *host_options = sys.argv
    log_entry({"pid": os.getpid(), "supervisor_pid": os.getppid(), "options": host_options})
    runner = ScriptRunner(FAKE_AGENTS[agent_name](send_message, f"s{os.getpid()}", host_options))
    runner.run_script(startup_script)
    runner.serve()
