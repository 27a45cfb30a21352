// The only list of the page's views, and of what opens beside them.

import entry from "./details/entry.js";
import event from "./details/event.js";
import gate from "./details/gate.js";
import path from "./details/path.js";
import schedule from "./details/schedule.js";
import task from "./details/task.js";
import thread from "./details/thread.js";
import agents from "./views/agents.js";
import entries from "./views/entries.js";
import graph from "./views/graph.js";
import home from "./views/home.js";
import journal from "./views/journal.js";
import landing from "./views/landing.js";
import paths from "./views/paths.js";
import report from "./views/report.js";
import review from "./views/review.js";
import schedules from "./views/schedules.js";
import spend from "./views/spend.js";
import tasks from "./views/tasks.js";
import threads from "./views/threads.js";
import timeline from "./views/timeline.js";

export const DETAILS = { task, entry, event, thread, path, gate, schedule };
export const VIEWS = { home, tasks, graph, agents, timeline, paths, entries, threads, journal, report, spend, schedules, review, landing };

export const viewOf = (name) => (Object.hasOwn(VIEWS, name) ? VIEWS[name] : home);
