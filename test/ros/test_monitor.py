"""The monitor node with a real localizer, and its page in Chromium."""

import math
import re
import shutil
import sys
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from driver import CLIP, FLOAT32, RATE
from needs import require_dependency, require_module
from std_msgs.msg import Bool, String

from doa_ros import AudioBlock
from doa_ros.cli.main import main
from doa_ros.demo.clip import wait_for_page_url
from doa_ros.messages.audio import CODECS
from doa_ros.messages.utterances import IDENTIFIED_UTTERANCES_TOPIC, add_speaker
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.monitor_status import MIN_LEVEL_DB, compute_levels_db

MARKUP = "<img src=x onerror=alert(1)>"
DEAD_CHANNEL = 4
TIMEOUT_S = 60
STEP_SAMPLES = 6 * 512
GET_CENTERS = """(elements) => elements.map((element) => {
    element.scrollIntoView({block: "center"});
    const box = element.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
})"""
# The azimuth of the focus in the list, and that of its marker on the screen, counter-clockwise from the top.
GET_FOCUS_ANGLES_DEG = """() => {
    const [text, marker] = [".source.focus .azimuth", "#markers .focus .ring"].map((s) => document.querySelector(s));
    if (!text) return null;
    const [point, hub] = [marker, document.querySelector(".hub")].map((element) => element.getBoundingClientRect());
    const left = hub.left + hub.right - point.left - point.right;
    const up = hub.top + hub.bottom - point.top - point.bottom;
    return [parseInt(text.textContent), (Math.atan2(left, up) * 180) / Math.PI];
}"""


@pytest.fixture
def page():
    """A page in Chromium. The test fails on an uncaught exception or a violation of the content security policy."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    require_dependency(executable, "chromium")
    require_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        page, errors = browser.new_page(viewport={"width": 390, "height": 760}, reduced_motion="reduce"), []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Security Policy" in message.text and errors.append(message.text))
        yield page
        assert not errors


def test_levels_ignore_dc_and_are_finite():
    sine = math.sqrt(2) * 0.1 * np.sin(np.arange(512) * math.tau / 16)
    samples = np.float32([sine, sine + 0.5, 0 * sine, sine + math.inf]).T
    assert compute_levels_db(samples) == pytest.approx([-20, -20, MIN_LEVEL_DB, MIN_LEVEL_DB], abs=0.01)


def test_the_command_rejects_an_invalid_port(capsys):
    assert main(["monitor", "--port", "70000"]) == 1
    assert "monitor.port is 70000" in capsys.readouterr().err


def test_the_page_in_chromium(ros, localizer, page, tmp_path):
    """One scenario, because starting the browser and the nodes takes most of the time."""

    def wait_for_value(get_value, action):
        """Repeat `action` until `get_value` returns a true value, and return that."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := get_value()):
            assert time.monotonic() < deadline, page.inner_text("body")
            action()
            ros.spin_for(0.05)
        return value

    def wait_for_element(selector, action=lambda: None):
        wait_for_value(page.locator(selector).count, action)

    def click_during_speech(selector):
        """Click without Playwright's wait for a stationary element, since markers move and may disappear."""
        process_speech()
        for center in page.locator(f"{selector}:visible").evaluate_all(GET_CENTERS):
            page.mouse.click(*center)

    def process_speech():
        nonlocal sample_index
        driver.process_audio(speech.take(range(sample_index, sample_index + STEP_SAMPLES), 0, mode="wrap"))
        sample_index += STEP_SAMPLES

    def process_pause():
        driver.process_audio(speech[:STEP_SAMPLES])

    def start_monitor(*options):
        return ros.start_process([sys.executable, "-m", "doa_ros", "monitor", "--namespace", "robot", *options])

    def count_subscribers():
        return sum(ros.node.count_subscribers(f"/robot/doa/{name}") for name in ("psi", "status", "utterances"))

    speech, sample_index = CLIP[: 3 * RATE] * (np.arange(6) != DEAD_CHANNEL).astype(np.float32), 0  # a talker at 30°
    mute = ros.node.create_publisher(Bool, "/robot/doa/mute", 10)
    diagnostics = ros.node.create_publisher(DiagnosticArray, "/diagnostics", 10)
    identified = ros.node.create_publisher(get_message_class(FLOAT32), f"/robot/{IDENTIFIED_UTTERANCES_TOPIC}", 10)
    monitor = start_monitor("--port", "0")
    url = wait_for_page_url(ros, monitor)
    driver = localizer({"output.audio_type": FLOAT32}, "/robot").wait_for_discovery()
    assert not count_subscribers()

    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(url)
    wait_for_element("body[data-state=no_audio]")
    ros.spin_until(lambda: count_subscribers() == 3)
    utterances = ros.collect_messages(get_message_class(FLOAT32), "/robot/doa/utterances")

    # The talker is drawn to the front left, and a click pins them.
    angles_deg = wait_for_value(lambda: page.evaluate(GET_FOCUS_ANGLES_DEG), process_speech)
    assert angles_deg == pytest.approx([30, 30], abs=10)
    wait_for_element(".source.pinned", lambda: click_during_speech("#markers .focus:not(.pinned) .body"))
    wait_for_element(".source:not(.pinned)", lambda: click_during_speech("#release"))
    wait_for_element(f"#microphone-health:text-is('{DEAD_CHANNEL} dead')", process_speech)
    wait_for_element(f"#problems :text('dead channel(s) {DEAD_CHANNEL}')", process_speech)
    assert page.evaluate("document.documentElement.scrollWidth") == 390  # it fits a phone

    # Text from topics stays text, and an invalid message becomes a warning.
    wait_for_element(".utterance", process_pause)
    ros.spin_until(lambda: utterances)
    add_speaker(utterances[0], 2, "<b>Ada</b>", "", 0.9)
    wait_for_element(".utterance b:text-is('<b>Ada</b>')", lambda: identified.publish(utterances[0]))
    report = DiagnosticArray(status=[DiagnosticStatus(name="/robot/capture", level=b"\2", message=MARKUP)])
    wait_for_element(f"#problems .error :text-is('{MARKUP}')", lambda: diagnostics.publish(report))
    assert not page.locator("#problems img").count()
    stereo = CODECS[FLOAT32].encode(AudioBlock(speech[:512, :2], RATE, 1), "voice_1", make_message)
    wait_for_element("#problems :text('not an utterance')", lambda: identified.publish(stereo))
    status = ros.node.create_publisher(String, "/robot/doa/status", 10)
    wait_for_element("#problems :text('is not the status')", lambda: status.publish(String(data="{")))

    # Mute stops the player, and erases the speech on the server too.
    page.evaluate("document.querySelector('audio').loop = true")
    page.locator(".play").last.dispatch_event("click")  # rows move as utterances arrive
    ros.spin_until(lambda: page.evaluate("document.querySelector('audio').duration > 0.1"))
    (audio_url,) = [requested for requested in requested_urls if "/utterances/" in requested]
    mute.publish(Bool(data=True))
    wait_for_element("body[data-state=muted]", process_speech)
    assert not page.locator(".utterance, .source, audio[src]").count()
    assert page.request.get(audio_url, headers={"X-Monitor-Token": "none"}).status == 404

    assert ros.change_state(driver.name, "deactivate")
    wait_for_element("body[data-state=inactive]")
    assert not page.locator(".microphone").count()

    assert monitor.stop() == 0
    wait_for_element("body[data-state=disconnected]")
    (tmp_path / "parameters.yaml").write_text("monitor.idle_timeout_s: 2")
    start_monitor("--port", str(urlsplit(url).port), "--params", tmp_path / "parameters.yaml")
    wait_for_element("body[data-state=inactive]")
    assert all(re.match(f"(blob:)?{url}", requested) for requested in requested_urls)

    # The monitor unsubscribes without a browser, and subscribes again for the next.
    page.goto("about:blank")
    ros.spin_until(lambda: not ros.node.count_subscribers("/robot/doa/psi"))
    page.goto(url)
    wait_for_element("body[data-state=inactive]")
