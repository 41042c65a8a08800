// The list of talkers and sounds.

import { cloneTemplate, formatNumber, getColorVariable, getElement, joinDetails, renderList, setText } from "./dom.js";

/** Return the talkers and then the sounds of a timeline entry, each by id, so that rows do not swap. */
export function getSources(entry, pinnedId) {
  const annotateSources = (sources, isSound) =>
    [...sources]
      .sort((first, second) => first.id - second.id)
      .map((source) => ({
        ...source,
        isSound,
        name: `${isSound ? "Sound" : "Talker"} ${source.id}`,
        isFocus: source.id === entry.focus_id,
        isPinned: source.id === pinnedId,
      }));
  // The two topics can be one update apart, so a sound that has just become a talker can be in both.
  const sounds = entry.sounds.filter((sound) => !entry.tracks.some(({ id }) => id === sound.id));
  return [...annotateSources(entry.tracks, false), ...annotateSources(sounds, true)];
}

/** Set what the style sheet needs on any element that represents `source`, and the id that a click on it sends. */
export function updateSourceElement(element, source) {
  element.style.setProperty("--color", `var(${source.isSound ? "--sound" : getColorVariable(source.id)})`);
  element.style.setProperty("--activity", source.activity);
  element.style.setProperty("--digit-count", String(source.id).length);
  element.classList.toggle("sound", source.isSound);
  element.classList.toggle("focus", source.isFocus);
  element.classList.toggle("pinned", source.isPinned);
  if (element.matches("button, [role=button]")) {
    element.dataset.pinId = source.isPinned ? 0 : source.id;
    element.setAttribute("aria-pressed", source.isPinned);
  }
}

function updateRow(row, source) {
  updateSourceElement(row, source);
  setText(row.querySelector(".badge"), source.id);
  setText(row.querySelector("b"), source.name);
  setText(row.querySelector(".tag"), source.isPinned ? "pinned" : source.isFocus ? "focus" : "");
  setText(row.querySelector(".azimuth"), formatNumber(source.azimuth_deg, "°"));
  const details = joinDetails(
    formatNumber(source.level_db, " dBFS"),
    source.snr_db !== null && `SNR ${formatNumber(source.snr_db, " dB")}`,
    source.has_person && "person seen",
    source.elevation_deg !== null && `elevation ${formatNumber(source.elevation_deg, "°")}`,
  );
  setText(row.querySelector("small"), details);
}

export function renderSources(sources, pinnedId, focusReason) {
  renderList(getElement("sources"), sources, ({ id }) => id, () => cloneTemplate("source-template"), updateRow);
  const releaseButton = getElement("release");
  releaseButton.hidden = !pinnedId;
  releaseButton.dataset.pinId = 0;
  setText(releaseButton, `Release ${pinnedId}`);
  const focus = sources.find(({ isFocus }) => isFocus);
  const reason = focus ? `${focus.name} ${focusReason}. ` : "";
  setText(getElement("focus-reason"), reason + (sources.length && !pinnedId ? "Select one to pin it." : ""));
}
