// The last minute: ψ and the tracks as azimuth against time. Lengths are CSS pixels.

import { getColorVariable, getElement } from "./dom.js";

const DURATION_S = 60;
const COLUMN_COUNT = 600;
const MAX_ENTRY_S = 1; // an entry is drawn until the next, for at most this long
const MAX_STEP_DEG = 30; // a longer step, as across ±180°, is not joined by a line
const PSI_FLOOR = 48; // the height of a uniform ψ, which is transparent
const MARGIN = { left: 40, right: 8, top: 12, bottom: 20 };
const AZIMUTH_LABELS = [[180, "back"], [90, "left"], [0, "front"], [-90, "right"], [-180, "back"]];
const STATE_COLORS = { muted: "--muted-band", no_audio: "--gap-band" };

const canvas = getElement("timeline");
const heatMap = document.createElement("canvas");

/** Draw each entry's ψ into `heatMap`, one pixel per column and bin. */
function drawHeatMap(entries, now, color) {
  const binCount = entries.find(({ psi }) => psi.length)?.psi.length ?? 1;
  [heatMap.width, heatMap.height] = [COLUMN_COUNT, binCount];
  const context = heatMap.getContext("2d");
  const image = context.createImageData(COLUMN_COUNT, binCount);
  const getColumn = (time) => Math.max(Math.round(COLUMN_COUNT * (1 + (time - now) / DURATION_S)), 0);
  for (const { psi, time, startTime } of entries) {
    for (let column = getColumn(startTime); column < getColumn(time); column++) {
      for (let bin = 0; bin < psi.length; bin++) {
        image.data[4 * ((binCount - 1 - bin) * COLUMN_COUNT + column) + 3] = 0.7 * (psi[bin] - PSI_FLOOR);
      }
    }
  }
  context.putImageData(image, 0, 0);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = color;
  context.fillRect(0, 0, COLUMN_COUNT, binCount);
}

function drawAxes(plot) {
  const { context, getColor, getX, getY, now, width, height } = plot;
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  const drawLabel = (text, x, y, alignment) => {
    [context.fillStyle, context.textAlign] = [getColor("--secondary"), alignment];
    context.fillText(text, x, y);
    context.fillStyle = getColor("--line");
  };
  for (const [azimuthDeg, label] of AZIMUTH_LABELS) {
    drawLabel(label, -8, getY(azimuthDeg), "right");
    context.fillRect(0, Math.round(getY(azimuthDeg)), width, 1);
  }
  for (let ageS = 0; ageS <= DURATION_S; ageS += width < 500 ? 20 : 10) {
    const alignment = ageS === 0 ? "right" : ageS === DURATION_S ? "left" : "center";
    drawLabel(ageS ? `−${ageS} s` : "now", getX(now - ageS), height + 13, alignment);
    context.fillRect(Math.round(getX(now - ageS)), 0, 1, height);
  }
}

/** Adjacent rectangles leave seams unless their edges lie on device pixels. */
const roundToDevicePixel = (x) => Math.round((x + MARGIN.left) * devicePixelRatio) / devicePixelRatio - MARGIN.left;

function drawBands({ context, getColor, getX, height }, entries) {
  for (const entry of entries) {
    const [left, right] = [entry.startTime, entry.time].map((time) => roundToDevicePixel(getX(time)));
    if (entry.state in STATE_COLORS) {
      context.fillStyle = getColor(STATE_COLORS[entry.state]);
      context.fillRect(left, 0, right - left, height);
    }
    if (entry.robot_speaking) {
      context.fillStyle = getColor("--robot");
      context.fillRect(left, -8, right - left, 4);
    }
  }
}

/** A source's line is thick while it is active. The focus has an outline. */
function drawTracks({ context, getColor, getX, getY }, entries) {
  const paths = new Map(); // by layer, colour and line width: one stroke each is much faster than one per segment
  const addSegment = (style, start, end) => {
    const key = style.join();
    if (!paths.has(key)) paths.set(key, new Path2D());
    paths.get(key).moveTo(...start);
    paths.get(key).lineTo(...end);
  };
  let previousAzimuthsDeg = new Map();
  for (const entry of entries) {
    const sources = [...entry.sounds, ...entry.tracks];
    sources.forEach(({ id, azimuth_deg: azimuthDeg, activity }, index) => {
      const previousDeg = previousAzimuthsDeg.get(id);
      const startDeg = Math.abs(previousDeg - azimuthDeg) < MAX_STEP_DEG ? previousDeg : azimuthDeg;
      const [start, end] = [[getX(entry.startTime), getY(startDeg)], [getX(entry.time), getY(azimuthDeg)]];
      const isSound = index < entry.sounds.length;
      if (id === entry.focus_id) addSegment([0, "--focus-band", 11], start, end);
      addSegment([1, isSound ? "--sound" : getColorVariable(id), activity < 0.5 ? 1.2 : isSound ? 2 : 4], start, end);
    });
    previousAzimuthsDeg = new Map(sources.map((source) => [source.id, source.azimuth_deg]));
  }
  context.lineCap = "round";
  for (const key of [...paths.keys()].sort()) {
    const [, color, lineWidth] = key.split(",");
    [context.strokeStyle, context.lineWidth] = [getColor(color), Number(lineWidth)];
    context.stroke(paths.get(key));
  }
}

/** Draw `timeline`, whose last entry is the present. */
export function renderTimeline(timeline) {
  const { clientWidth, clientHeight } = canvas;
  [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
  const [width, height] = [clientWidth - MARGIN.left - MARGIN.right, clientHeight - MARGIN.top - MARGIN.bottom];
  const [context, style, now] = [canvas.getContext("2d"), getComputedStyle(canvas), timeline.at(-1)?.time ?? 0];
  const getColor = (variable) => style.getPropertyValue(variable);
  const getX = (time) => width * (1 + (time - now) / DURATION_S);
  const getY = (azimuthDeg) => (height * (180 - azimuthDeg)) / 360;
  const plot = { context, getColor, getX, getY, now, width, height };
  const entries = timeline.map((entry, index) => ({
    ...entry,
    startTime: Math.max(timeline[index - 1]?.time ?? entry.time, entry.time - MAX_ENTRY_S),
  }));

  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(MARGIN.left, MARGIN.top);
  drawAxes(plot);
  drawHeatMap(entries, now, getColor("--psi"));
  context.drawImage(heatMap, 0, 0, width, height);
  drawBands(plot, entries);
  drawTracks(plot, entries);
}
