// What a person can do with a path claim.

import { counted } from "../format.js";
import { may, model } from "../model.js";
import { action } from "./core.js";

export const pathButton = ({ path, agent }) =>
  may("operate") &&
  action("Force release", {
    id: `release ${agent} ${path}`,
    title: `Force release: ${path}`,
    about:
      `${agent} loses its claims that overlap this path, and is told so. It keeps its task, if it has one, ` +
      "and may still be editing. Whoever waits for these paths gets them in turn.",
    operation: "take_back_paths",
    given: () => ({ paths: [path] }),
    expects: { holder: agent, unchanged_since: model.shown.cursor },
    told: (reply) => `Released ${counted(reply.released, "claim")}.`,
    isGrave: true,
  });
