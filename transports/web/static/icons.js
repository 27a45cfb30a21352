// Line icons on a grid of 16. Each task state has its own shape, so colour is never the only sign.

import { h } from "./dom.js";

const RING = "M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 1 0 0-11";

const PATHS = {
  home: "M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  tasks: "M2 4.5l1.2 1.2L5.5 3.3M8 4.5h6M2 11l1.2 1.2L5.5 9.8M8 11h6",
  graph: "M1.5 6.5h4v3h-4zM10.5 2.5h4v3h-4zM10.5 10.5h4v3h-4zM5.5 8H8M10.5 4H8v8h2.5",
  agents:
    "M6 3a2.3 2.3 0 1 0 0 4.6A2.3 2.3 0 1 0 6 3M1.8 13c.3-4.2 8.1-4.2 8.4 0M10.5 3.2c2.4.5 2.4 3.7 0 4.2M12 10c1.3.5 2 1.5 2.2 3",
  timeline: "M2 4h7M5.5 8H14M3.5 12h6",
  paths: "M2 3.5h4L7.5 5H14v7.5H2z",
  entries: "M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4",
  threads: "M2.5 3h11v8H7.5l-3 2.5V11h-2z",
  journal: "M3.5 2h9v12h-9zM6 2v12M8.5 5.5h1.7",
  report: "M3 2h10v12H3zM5.5 5h5M5.5 11.5v-2M8 11.5V8M10.5 11.5v-1",
  spend: "M2.5 2.5v11h11M5.5 11V8M8.5 11V4.5M11.5 11V6.5",
  schedules: "M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v3M10.5 2v3",
  gate: "M3 2.5v11M13 2.5v11M3 5h10M3 11h10M3 11l10-6",
  mail: "M2 3.5h12v9H2zM2 4.5l6 4.5 6-4.5",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  top: "M3.5 3h9M8 13V6M5 8.8L8 5.8l3 3",
  end: "M3.5 13h9M8 3v7M5 7.2l3 3 3-3",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  back: "M10 3.5L5.5 8l4.5 4.5",
  on: "M6 3.5L10.5 8 6 12.5",
  dispute: "M8 2.5l6 10.5H2zM8 6.8v2.7M8 11.3v.01",
  shield: "M8 2l5 1.8V8c0 3-2.3 5-5 6-2.7-1-5-3-5-6V3.8zM5.8 8l1.6 1.6 2.8-3",
  ready: RING,
  claimed: `${RING}M8 5v6a3 3 0 0 0 0-6M9.2 6v4`,
  review: `${RING}M8 6.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3`,
  landing: `${RING}M8 5.2v5.3M5.9 8.5L8 10.6l2.1-2.1`,
  failed: `${RING}M8 5.2v3.2M8 10.7v.01`,
  blocked: `${RING}M5.5 8h5`,
  paused: `${RING}M6.7 6v4M9.3 6v4`,
  done: `${RING}M5.6 8.2l1.7 1.7 3.1-3.5`,
  cancelled: `${RING}M6 6l4 4M10 6l-4 4`,
};

export const icon = (name, tone) =>
  h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": "true", "data-tone": tone },
    h("path", { d: PATHS[name] }),
  );

export const stateIcon = (state) => icon(state, state);
