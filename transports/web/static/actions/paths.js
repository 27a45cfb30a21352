// What a person can do with a path claim.

import { counted } from "../format.js";
import { may } from "../model.js";
import { action } from "./core.js";

export const pathButton = ({ path, agent }) =>
  may("operate") &&
  action("Force release", {
    id: `release ${agent} ${path}`,
    title: `Force release: ${path}`,
    about: `${agent} loses its claims that overlap this path, and is told so. The next in the queue gets them.`,
    operation: "take_back_paths",
    given: () => ({ paths: [path] }),
    expects: { holder: agent },
    told: (reply) => `Released ${counted(reply.released, "claim")}.`,
    isGrave: true,
  });
