// The warnings, the microphones' meters and the echo canceller's state.

import { cloneTemplate, formatNumber, getElement, joinDetails, renderList, setText } from "./dom.js";

const METER_RANGE_DB = 80;

export function renderProblems(problems) {
  renderList(
    getElement("problems"),
    problems.map((problem, index) => ({ ...problem, index })),
    ({ index }) => index,
    () => cloneTemplate("problem-template"),
    (row, problem) => {
      row.classList.toggle("error", Boolean(problem.is_error));
      setText(row.querySelector("b"), problem.is_error ? "Error" : "Warning");
      setText(row.querySelector("span"), problem.text);
      setText(row.querySelector("small"), problem.node);
    },
  );
}

function updateMeter(meter, { channel, level_db: levelDb, gain_db: gainDb, fault }) {
  meter.classList.toggle("faulty", Boolean(fault));
  meter.style.setProperty("--level", Math.min(Math.max(1 + (levelDb ?? -Infinity) / METER_RANGE_DB, 0), 1));
  meter.title = joinDetails(`Channel ${channel}`, fault || `gain error ${formatNumber(gainDb, " dB", 1)}`);
  setText(meter.querySelector(".level"), formatNumber(levelDb) || "–");
  setText(meter.querySelector("b"), channel);
}

export function renderMicrophones(microphones) {
  const createMeter = () => cloneTemplate("microphone-template");
  renderList(getElement("microphones"), microphones, ({ channel }) => channel, createMeter, updateMeter);
  const faults = microphones.filter(({ fault }) => fault).map(({ channel, fault }) => `${channel} ${fault}`);
  const health = getElement("microphone-health");
  health.classList.toggle("faulty", faults.length > 0);
  setText(health, microphones.length ? faults.join(", ") || `all ${microphones.length} working · dBFS` : "");
}

/** Return a title and a sentence. */
function describeEcho(echo) {
  if (!echo) return ["No data", ""];
  if (!echo.has_playback) return ["No playback", "The loudspeaker’s signal is not connected."];
  if (echo.delay_ms === null) return ["Searching", "The playback has not been found in the microphones yet."];
  return echo.robot_speaking ? ["Cancelling", "The robot is speaking."] : ["Ready", "The robot is silent."];
}

export function renderEcho(echo) {
  const [title, detail] = describeEcho(echo);
  setText(getElement("echo-state"), title);
  setText(getElement("echo-detail"), detail);
  getElement("echo-state").classList.toggle("locked", typeof echo?.delay_ms === "number");
  setText(getElement("echo-removed"), formatNumber(echo?.removed_db, " dB") || "–");
  setText(getElement("echo-delay"), formatNumber(echo?.delay_ms, " ms") || "–");
}
