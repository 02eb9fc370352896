"""quantd as a container would run it, but as a plain process, on loopback and within a temporary folder."""

import os
import re

from service import Service
from support import ROOT

IMAGE_VARIABLES = dict(re.findall(r"(QUANTD_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))


class Container(Service):
    """`mounts` maps each mount point to its files, by name. All else that quantd is told must come from the
    arguments, the variables and the image."""

    def __init__(self, folder, arguments, variables, mounts):
        self.root = folder
        self.mount_points = list(mounts)
        for mount_point, files in mounts.items():
            inside = folder / mount_point.lstrip("/")
            inside.mkdir(parents=True)
            for name, text in files.items():
                (inside / name).write_text(text)
        super().__init__(folder, *arguments, env=IMAGE_VARIABLES | variables)

    def start(self, *arguments, env):
        ours = {name: value for name, value in os.environ.items() if not name.startswith(("QUANTD_", "AWS_", "PG"))}
        variables = {name: self.relocate(value) for name, value in env.items()}
        self.launch([self.relocate(argument) for argument in arguments], ours | variables | {"no_proxy": "*"})

    def relocate(self, setting):
        flag, value = re.fullmatch(r"(--[\w-]+=)?(.*)", setting).groups("")
        if value == "0.0.0.0:8080":
            return f"{flag}127.0.0.1:0"
        if value.startswith("/"):
            assert any(f"{value}/".startswith(f"{point}/") for point in self.mount_points), f"{value} is on no volume"
            return f"{flag}{self.root}{value}"
        assert not re.fullmatch(r"\S+:\d+", value) or "127.0.0.1" in value, f"{value} is not the test's own address"
        return setting
