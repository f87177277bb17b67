"""What tests and the booter see of a cloud, in terms that are the same for every cloud."""

from dataclasses import dataclass, field

# Documentation and benchmark ranges, so that no test address can be somebody's real one.
PUBLIC_RANGE = "198.51.100.0/24"  # stand-ins take public addresses from here
OPERATOR_RANGE = "203.0.113.0/24"  # allowedCidrs of every test profile
GUEST_HOST = "198.18.0.254"  # where booted machines find metadata and storage, on port 80
GUEST_URL = f"http://{GUEST_HOST}"


@dataclass(frozen=True)
class Disk:
    """A data disk. Its content lasts as long as `StandIn.disks()` lists its id."""

    id: str  # never reused, even for a disk of the same name
    device: str  # the path under which the machine sees it
    size_gb: int = 2  # as the machine sees it now, which may lag behind a request to grow


@dataclass(frozen=True)
class Vm:
    id: str  # never reused, even for a machine of the same name
    name: str  # as the provider's `machine_facts` prints it
    hostname: str
    address: str
    subnet: str  # the primary range that holds the address
    boot_script: str  # exactly as sent, with base64 and gzip undone
    identity: str  # service account or role
    running: bool = True
    public_address: str | None = None
    pod_block: str | None = None  # a range that the cloud routes to this machine
    checks_source: bool = True  # False with canIpForward, or with SourceDestCheck off
    disk: Disk | None = None
    metadata: dict = field(default_factory=dict, compare=False)  # all else a process on it can read

    @property
    def mac(self):
        return "02:00:" + ":".join(f"{int(part):02x}" for part in self.address.split("."))


@dataclass(frozen=True)
class Rule:
    """Lets connections in; replies always pass. Tags and groups are resolved to addresses."""

    protocol: str  # tcp, udp, icmp, all, or a number
    ports: tuple[str, ...]  # "443" or "2379-2380"; empty for every port
    sources: tuple[str, ...]  # addresses or ranges
    targets: tuple[str, ...]  # ids of machines; their pod blocks are covered too


@dataclass
class Quota:
    limit: float
    used_by_others: float = 0
