// The latest utterances, and their player. Audio is fetched only when it is played.

import { fetchUtterance } from "./api.js";
import { cloneTemplate, formatNumber, getColorVariable, getElement, joinDetails, renderList, setText } from "./dom.js";

const audio = getElement("player");
let playingKey = null;

function stopPlayback() {
  playingKey = null;
  URL.revokeObjectURL(audio.src);
  audio.removeAttribute("src");
  audio.load();
  renderProgress();
}

async function togglePlayback(key, onError) {
  const wasPlaying = key === playingKey;
  stopPlayback();
  if (wasPlaying) return;
  playingKey = key;
  renderProgress();
  try {
    const file = await fetchUtterance(key);
    if (key !== playingKey) return;
    audio.src = URL.createObjectURL(file);
    await audio.play();
  } catch (error) {
    if (key !== playingKey) return;
    stopPlayback();
    onError(`The utterance cannot be played: ${error.message}`);
  }
}

function renderProgress() {
  for (const row of getElement("utterances").children) {
    const isPlaying = row.dataset.key === playingKey;
    row.classList.toggle("playing", isPlaying);
    row.style.setProperty("--progress", isPlaying ? audio.currentTime / audio.duration || 0 : 0);
    row.querySelector("button").setAttribute("aria-label", isPlaying ? "Stop" : "Play");
  }
}

function createRow(utterance, onError) {
  const row = cloneTemplate("utterance-template");
  row.style.setProperty("--color", `var(${getColorVariable(utterance.id)})`);
  row.querySelector("button").addEventListener("click", () => togglePlayback(utterance.key, onError));
  utterance.waveform.forEach((height, index) => {
    const bar = row.querySelector(".waveform").appendChild(document.createElement("i"));
    bar.style.height = `${height}%`;
    bar.style.setProperty("--position", index / utterance.waveform.length);
  });
  return row;
}

function formatAge(ageS) {
  if (ageS < 2) return "now";
  return ageS < 60 ? `${Math.floor(ageS)} s ago` : `${Math.floor(ageS / 60)} min ago`;
}

/** Show `utterances` at the time `now` (s). If the one that is playing has been erased, stop it. */
export function renderUtterances(utterances, now, onError) {
  if (playingKey && !utterances.some(({ key }) => key === playingKey)) stopPlayback();
  renderList(
    getElement("utterances"),
    utterances,
    ({ key }) => key,
    (utterance) => createRow(utterance, onError),
    (row, utterance) => {
      setText(row.querySelector("b"), utterance.speaker || (utterance.id ? `Talker ${utterance.id}` : "Talker"));
      const details = joinDetails(
        `${utterance.duration_s.toFixed(1)} s`,
        formatNumber(utterance.azimuth_deg, "°"),
        formatNumber(utterance.level_db, " dBFS"),
      );
      setText(row.querySelector(".detail"), details);
      setText(row.querySelector(".age"), formatAge(now - utterance.time));
    },
  );
  renderProgress();
}

audio.addEventListener("ended", stopPlayback);
