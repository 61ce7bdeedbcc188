// The stream of updates. A hidden tab lets go of it, since a browser allows six to a server.

import { request } from "./api.js";

const RETRY_MS = 1500;
let current = null;

// EventSource cannot send a header, so this reads the events itself.
async function read(path, signal, onUpdate) {
  const response = await request(path, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    unread += chunk.value;
    if (!chunk.value.includes("\n")) continue;
    const frames = unread.split("\n\n");
    unread = frames.pop();
    for (const frame of frames) {
      if (!signal.aborted) onUpdate(JSON.parse(frame.slice("data: ".length)));
    }
  }
}

export async function follow(sessionId, onUpdate) {
  current?.abort();
  const { signal } = (current = new AbortController());
  const path = `/api/events?${new URLSearchParams(sessionId ? { session: sessionId } : {})}`;
  while (!signal.aborted && !document.hidden) {
    let problem = "The server does not answer. Turns go on without it.";
    await read(path, signal, (update) => {
      problem = update.problem ?? problem;
      onUpdate(update);
    }).catch(() => {});
    if (signal.aborted) return;
    onUpdate({ problem });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    if (!signal.aborted) onUpdate({ listChanged: true, problem });
  }
}
