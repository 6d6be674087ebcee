"""How the pages are opened in a browser."""

import json
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support import unavailable

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1300, "height": 800}
UNHURRIED = "void Object.defineProperty(Event.prototype, 'timeStamp', {value: Infinity})"
"""A script after which the judging page takes no press for the second half of a double tap."""
FIREFOX_OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        unavailable("there is no chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield launched
        launched.close()


def firefox_command(profile, preferences):
    """Starts a headless Firefox whose profile is the folder `profile`."""
    if not (firefox := shutil.which("firefox") or shutil.which("firefox-esr")):
        unavailable("there is no firefox on PATH")
    chosen = FIREFOX_OFFLINE | preferences
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in chosen.items())
    (profile / "user.js").write_text("\n".join(lines))
    return [firefox, "--headless", "--no-remote", "--profile", profile]
