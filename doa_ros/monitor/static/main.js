// Polls the server, and renders each response. A hidden tab makes no requests.

import { fetchState, sendPin } from "./api.js";
import { getElement, joinDetails, setText } from "./dom.js";
import { renderEcho, renderMicrophones, renderProblems } from "./health.js";
import { drawPolarGrid, renderPolarPlot } from "./polar.js";
import { getSources, renderSources } from "./sources.js";
import { renderTimeline } from "./timeline.js";
import { renderUtterances } from "./utterances.js";

const RETRY_DELAY_MS = 1000;
const ERROR_DURATION_MS = 5000;
// By state: a title, and an explanation in which NODE stands for the localizer's name.
const STATE_TEXTS = {
  listening: ["Listening", ""],
  searching: ["Connecting", "Looking for the localizer."],
  no_audio: ["Waiting for audio", "The localizer is running, but no audio is reaching it."],
  muted: ["Muted", "Nothing is tracked, and the utterances have been erased. Publish false on NODE/mute to resume."],
  inactive: ["Switched off", "The localizer is inactive: it hears and keeps nothing. Activate NODE to resume."],
  absent: ["No localizer", "NODE is not running, or has another namespace or ROS_DOMAIN_ID. Waiting for it."],
  disconnected: ["Disconnected", "The monitor does not respond. This page reconnects by itself."],
  forbidden: ["Access denied", "The token has changed. Open the address that the monitor printed."],
};
const EMPTY_ENTRY = { time: 0, tracks: [], sounds: [], psi: [], focus_id: 0 };
const EMPTY_SUMMARY = { node: "", diagnostics: {}, microphones: [], problems: [], utterances: [], pinned_id: 0 };

let timeline = [];
let lastError = { text: "", expiresAt: 0 };

function showError(text) {
  lastError = { text, expiresAt: performance.now() + ERROR_DURATION_MS };
}

function renderHeader(state, { node, diagnostics }) {
  const [title, explanation] = STATE_TEXTS[state];
  document.body.dataset.state = state;
  document.title = `${title} · doa_ros`;
  setText(getElement("node"), node);
  setText(getElement("state"), title);
  setText(getElement("notice").querySelector("strong"), title);
  setText(getElement("notice").querySelector("p"), explanation.replace("NODE", node));
  const { source, channels, sample_rate_hz: sampleRateHz, latency_ms: latencyMs, load } = diagnostics;
  const details = joinDetails(
    source,
    Number(channels) && `${channels} channels at ${sampleRateHz / 1000} kHz`,
    latencyMs && `latency ${Math.round(latencyMs)} ms`,
    load && `load ${Math.round(100 * load)}%`,
  );
  setText(getElement("stream"), ["listening", "muted"].includes(state) ? details : "");
}

function renderPage(state, summary) {
  const entry = timeline.at(-1) ?? EMPTY_ENTRY;
  const sources = getSources(entry, summary.pinned_id);
  const pageProblems = performance.now() < lastError.expiresAt ? [{ node: "", text: lastError.text }] : [];
  renderHeader(state, summary);
  renderProblems([...summary.problems, ...pageProblems]);
  renderPolarPlot(entry.psi, sources, summary.microphones);
  renderSources(sources, summary.pinned_id, summary.focus_reason);
  renderMicrophones(summary.microphones);
  renderEcho(summary.echo);
  renderUtterances(summary.utterances, entry.time, showError);
  renderTimeline(timeline);
}

/** Append the response's entries, and drop those that the server has erased. */
function updateTimeline({ timeline: entries, start_time: startTime }) {
  const decodePsi = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  timeline = [
    ...timeline.filter(({ time }) => time >= startTime && time < (entries[0]?.time ?? Infinity)),
    ...entries.map((entry) => ({ ...entry, psi: decodePsi(entry.psi) })),
  ];
}

async function pollState() {
  try {
    const response = await fetchState(timeline.at(-1)?.time ?? 0);
    updateTimeline(response);
    renderPage(timeline.at(-1).state, response);
  } catch (error) {
    timeline = [];
    renderPage(error.status === 403 ? "forbidden" : "disconnected", EMPTY_SUMMARY);
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
  requestAnimationFrame(pollState);
}

function handlePinEvent(event) {
  const target = event.target.closest("[data-pin-id]");
  // A button turns these keys into a click by itself; an SVG marker does not.
  const isKeyActivation = target instanceof SVGElement && [" ", "Enter"].includes(event.key);
  if (!target || (event.type === "keydown" && !isKeyActivation)) return;
  event.preventDefault();
  sendPin(Number(target.dataset.pinId)).catch((error) => showError(`The pin was not sent: ${error.message}`));
}

document.addEventListener("click", handlePinEvent);
document.addEventListener("keydown", handlePinEvent);
drawPolarGrid();
renderPage("searching", EMPTY_SUMMARY);
pollState();
