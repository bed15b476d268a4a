"""The two kinds of network that a test's hosts can be on: network namespaces, or loopback."""

import ctypes
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

from processes import missing

_CLONE_NEWNET = 0x40000000


def is_allowed(*command):
    """True if the program is installed, and the command succeeds."""
    is_installed = shutil.which(command[0])
    return bool(is_installed) and not subprocess.run(command, capture_output=True).returncode


@contextmanager
def best_network():
    """Yields namespaces if the machine allows them, unless HOSTS_ON_LOOPBACK is set."""
    if os.environ.get("HOSTS_ON_LOOPBACK") or not is_allowed("unshare", "--net", "true"):
        yield Loopback()
        return
    if not shutil.which("ip"):
        missing("iproute2")
    links = "ip link add bridge0 type bridge && ip link add end0 type veth peer name end1"
    with ExitStack() as stack:
        yield Namespaces(stack) if is_allowed("unshare", "--net", "sh", "-c", links) else Loopback()


class Loopback:
    """Gives each host an address in 127.0.0.0/8."""

    can_cut = False

    def __init__(self):
        self._hosts = 0

    def add_host(self):
        """Returns the host's address, and the command that runs a program on its network."""
        self._hosts += 1
        return f"127.0.20.{self._hosts}", []

    def address_for_ray(self, _address):
        """With any other address, Ray would listen on all of the machine's interfaces."""
        return "127.0.0.1"


class Namespaces:
    """Gives each host a network namespace. A bridge joins them to each other and to nothing else.

    The bridge has its own namespace, which the calling thread is in until `stack` closes. The
    namespaces have no names, so Linux removes each with its last process.
    """

    can_cut = True

    def __init__(self, stack):
        self._stack, self._links = stack, {}
        self._bridge = self._new_namespace()
        _configure(
            self._bridge,
            "link add bridge0 type bridge",
            "address add 192.0.2.254/24 dev bridge0",
            "link set bridge0 up",
        )
        stack.callback(_enter, stack.enter_context(open("/proc/thread-self/ns/net")))  # noqa: SIM115
        with open(f"/proc/{self._bridge}/ns/net") as namespace:
            _enter(namespace)

    def add_host(self):
        """Returns the host's address, and the command that runs a program on its network."""
        number, host = len(self._links) + 1, self._new_namespace()
        address, link = f"192.0.2.{number}", f"host{number}"
        self._links[address] = link
        _configure(
            self._bridge,
            f"link add {link} type veth peer name eth0 netns {host}",
            f"link set {link} master bridge0 up",
        )
        _configure(host, f"address add {address}/24 dev eth0", "link set eth0 up")
        return address, _inside(host)

    def address_for_ray(self, address):
        return address

    @contextmanager
    def cut(self, address):
        """Drops all packets to and from a host. Its own link stays up, so it is not told."""
        _configure(self._bridge, f"link set {self._links[address]} nomaster")
        try:
            yield
        finally:
            _configure(self._bridge, f"link set {self._links[address]} master bridge0")

    def _new_namespace(self):
        """Returns the id of a process in a new namespace. It exits when its input closes."""
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        holder = self._stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert holder.stdout.readline() == b"ready\n"
        return holder.pid


def _inside(pid):
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


def _configure(pid, *commands):
    lines = "".join(f"{command}\n" for command in commands)
    subprocess.run([*_inside(pid), "ip", "-batch", "-"], input=lines, text=True, check=True)


def _enter(namespace):
    """Moves this thread into a network namespace. Python has `os.setns` only from 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")
