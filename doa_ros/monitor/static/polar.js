// The array from above. Its front (+x) is up, and azimuths increase counter-clockwise. Lengths are SVG user units.

import { createSvgElement, getElement, renderList, setText } from "./dom.js";
import { updateSourceElement } from "./sources.js";

const HUB_RADIUS = 21;
const PSI_RADIUS = 80;
const RIM_RADIUS = 92;
const ARRAY_RADIUS = 14;
const BEAM_HALF_WIDTH_DEG = { min: 2.5, max: 25 };
const LABELS = { 0: "front", 90: "left", 180: "back", 270: "right" };

function toPoint(azimuthDeg, radius) {
  const azimuth = (azimuthDeg * Math.PI) / 180;
  return [-radius * Math.sin(azimuth), -radius * Math.cos(azimuth)].map((value) => value.toFixed(2));
}

export function drawPolarGrid() {
  const grid = getElement("polar-grid");
  for (const r of [45, 68.5]) grid.append(createSvgElement("circle", { r }));
  for (let azimuthDeg = 0; azimuthDeg < 360; azimuthDeg += 5) {
    const isMajor = azimuthDeg % 30 === 0;
    const start = toPoint(azimuthDeg, isMajor ? HUB_RADIUS : RIM_RADIUS - 2);
    grid.append(createSvgElement("path", { d: `M${start}L${toPoint(azimuthDeg, RIM_RADIUS)}` }));
    if (!isMajor) continue;
    const [x, y] = toPoint(azimuthDeg, RIM_RADIUS + 15);
    const label = createSvgElement("text", { x, y, class: azimuthDeg in LABELS ? "cardinal" : "" });
    label.textContent = LABELS[azimuthDeg] ?? (azimuthDeg < 180 ? `${azimuthDeg}°` : `−${360 - azimuthDeg}°`);
    grid.append(label);
  }
}

function createMarker() {
  const marker = createSvgElement("g", { role: "button", tabindex: 0 });
  const body = createSvgElement("g", { class: "body" });
  body.append(
    createSvgElement("circle", { class: "halo", r: 12 }),
    createSvgElement("circle", { class: "ring", r: 9.6 }),
    createSvgElement("rect", { x: -7, y: -7, width: 14, height: 14 }),
    createSvgElement("text"),
  );
  marker.append(body);
  return marker;
}

/** Rotate `element` to `azimuthDeg` by the shorter arc, so that its transition does not circle at ±180°. */
function setRotation(element, azimuthDeg) {
  const previousDeg = Number(element.dataset.rotationDeg ?? -azimuthDeg);
  const rotationDeg = -azimuthDeg + 360 * Math.round((previousDeg + azimuthDeg) / 360);
  element.dataset.rotationDeg = rotationDeg;
  element.style.setProperty("--rotation", `${rotationDeg}deg`);
}

function updateMarker(marker, source) {
  updateSourceElement(marker, source);
  setRotation(marker, source.azimuth_deg);
  marker.setAttribute("aria-label", source.name);
  marker.querySelector("rect").setAttribute("rx", source.isSound ? 3 : 7);
  setText(marker.querySelector("text"), source.id);
}

/** Draw a sector of two standard deviations to each side. */
function updateBeam(beam, source) {
  updateSourceElement(beam, source);
  setRotation(beam, source.azimuth_deg);
  const halfWidthDeg = Math.min(Math.max(2 * source.sigma_deg, BEAM_HALF_WIDTH_DEG.min), BEAM_HALF_WIDTH_DEG.max);
  const [left, right] = [halfWidthDeg, -halfWidthDeg].map((angleDeg) => toPoint(angleDeg, RIM_RADIUS));
  beam.setAttribute("d", `M0,0L${left}A${RIM_RADIUS},${RIM_RADIUS} 0 0 1 ${right}Z`);
}

function renderMicrophones(microphones) {
  const getMean = (axis) => microphones.reduce((sum, { position }) => sum + position[axis], 0) / microphones.length;
  const [centerX, centerY] = [getMean(0), getMean(1)];
  const radius = Math.max(...microphones.map(({ position: [x, y] }) => Math.hypot(x - centerX, y - centerY)));
  const scale = ARRAY_RADIUS / (radius || 1);
  renderList(
    getElement("array-microphones"),
    microphones,
    ({ channel }) => channel,
    () => createSvgElement("circle", { r: microphones.length > 8 ? 1.5 : 2.1 }),
    (dot, { position: [x, y], fault }) => {
      dot.setAttribute("cx", (centerY - y) * scale);
      dot.setAttribute("cy", (centerX - x) * scale);
      dot.classList.toggle("faulty", Boolean(fault));
    },
  );
}

/** `psi` holds heights from 0 to 255, for azimuths from −180° upwards. */
export function renderPolarPlot(psi, sources, microphones) {
  const getRadius = (height) => HUB_RADIUS + ((PSI_RADIUS - HUB_RADIUS) * height) / 255;
  const points = Array.from(psi, (height, index) => toPoint((360 * index) / psi.length - 180, getRadius(height)));
  getElement("psi").setAttribute("d", points.length ? `M${points.join("L")}Z` : "");
  renderList(getElement("beams"), sources, ({ id }) => id, () => createSvgElement("path"), updateBeam);
  renderList(getElement("markers"), sources, ({ id }) => id, createMarker, updateMarker);
  renderMicrophones(microphones);
}
