"""A VM's link to the router: a tap device, and a DHCP server with the one lease that it needs."""

import contextlib
import fcntl
import ipaddress
import os
import socket
import struct
import threading

from ..model import GUEST_HOST

_TUNSETIFF = 0x400454CA
_TAP_FLAGS = 0x0002 | 0x1000 | 0x4000  # IFF_TAP, IFF_NO_PI, IFF_VNET_HDR
_COOKIE = bytes([99, 130, 83, 99])
_PAD, _MASK, _ROUTER, _DNS, _MTU, _LEASE = 0, 1, 3, 6, 26, 51
_TYPE, _SERVER, _ROUTES, _END = 53, 54, 121, 255
_ANSWERS = {1: 2, 3: 5}  # an offer to a discovery, and an acknowledgement to a request


class Tap:
    def __init__(self, link, vm, mtu, sees_subnet):
        """Makes the device in the current namespace; it lasts until `close`."""
        self.descriptor = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self.descriptor, _TUNSETIFF, struct.pack("16sH22x", link.encode(), _TAP_FLAGS))
        self._address = socket.inet_aton(vm.address)
        self._options = _lease(ipaddress.ip_network(vm.subnet), mtu, sees_subnet)
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, link.encode())
        self._socket.bind(("", 67))
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):  # it has no peer, but this wakes the thread
            self._socket.shutdown(socket.SHUT_RDWR)
        os.close(self.descriptor)

    def _serve(self):
        with self._socket, contextlib.suppress(OSError):
            while request := self._socket.recv(2048):
                if kind := _ANSWERS.get(_type_of(request)):
                    header = b"\x02" + request[1:16] + self._address + request[20:44] + bytes(192)
                    options = bytes([_TYPE, 1, kind]) + self._options
                    self._socket.sendto(header + _COOKIE + options, ("255.255.255.255", 68))


def _lease(subnet, mtu, sees_subnet):
    gateway = subnet[1].packed
    options = {
        _SERVER: gateway,
        _LEASE: struct.pack("!I", 86400),
        _MASK: subnet.netmask.packed if sees_subnet else b"\xff" * 4,
        _ROUTER: gateway,
        _DNS: socket.inet_aton(GUEST_HOST),
        _MTU: struct.pack("!H", mtu),
    }
    if not sees_subnet:
        options[_ROUTES] = b"\x20" + gateway + bytes(4) + b"\x00" + gateway
    encoded = [bytes([code, len(value)]) + value for code, value in options.items()]
    return b"".join(encoded) + bytes([_END])


def _type_of(request):
    options = request[240:]
    while len(options) > 2 and options[0] != _TYPE:
        options = options[1:] if options[0] == _PAD else options[2 + options[1] :]
    return options[2] if len(options) > 2 else None
