// Requests to the monitor's server.

const TIMEOUT_MS = 5000;
const token = new URLSearchParams(location.search).get("token") ?? "none";

/** Return the response. Throw an Error, with the HTTP `status` if there is one, unless it is a success. */
async function sendRequest(path, options = {}) {
  const headers = { "X-Monitor-Token": token };
  const response = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

/** Return the summary, with the timeline's entries after the time `after` (s). */
export const fetchState = async (after) => (await sendRequest(`state?after=${after}`)).json();

export const fetchUtterance = async (key) => (await sendRequest(`utterances/${key}`, { signal: null })).blob();

/** Pin the focus on `trackId`; 0 releases it. */
export const sendPin = (trackId) => sendRequest("pin", { method: "POST", body: JSON.stringify({ id: trackId }) });
