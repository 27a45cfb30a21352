// What a person can do. Each is one ordinary operation, and a button only for those who have the right.

import { h } from "./dom.js";
import { counted } from "./format.js";
import { act, form, openDialog } from "./forms.js";
import { has, may, model } from "./model.js";
import { button } from "./parts.js";

const PRIORITIES = ["urgent", "high", "normal", "low", "lowest"].map((name, level) => [
  String(level),
  `P${level} ${name}`,
]);

const list = (text) =>
  text
    .split(",")
    .map((one) => one.trim())
    .filter(Boolean);
const isNow = (id) => (reply) => `${id} is ${reply.state}.`;
const asking = (label, spec) => button(label, () => openDialog({ fields: [], ...spec }), { key: label });
const MESSAGE = { name: "body", label: "Message", kind: "textarea", required: true };

export function addTask() {
  openDialog({
    id: "add",
    title: "New task",
    fields: [
      { name: "title", label: "Title", required: true },
      {
        name: "body",
        label: "Details",
        kind: "textarea",
        hint: "All that a worker with no other context needs",
      },
      { name: "topic", label: "Topic", hint: "general", half: true },
      { name: "priority", label: "Priority", options: PRIORITIES, initial: "2", half: true },
      { name: "after", label: "After", hint: "t1, t2", half: true },
      { name: "assignee", label: "Assignee", hint: "anyone", half: true },
      { name: "paths", label: "Paths", hint: "src/api/, README.md", half: true },
      { name: "labels", label: "Labels", half: true },
      { name: "review", label: "Done only after another agent's review", kind: "checkbox" },
    ],
    verb: "Add task",
    operation: "add_tasks",
    given: (own) => ({
      tasks: [{ ...own, after: list(own.after), paths: list(own.paths), labels: list(own.labels) }],
    }),
    told: (reply) => `Added ${reply.ids[0]}.`,
  });
}

export function write(to = "") {
  openDialog({
    id: `write ${to}`,
    title: "Send mail",
    fields: [
      {
        name: "to",
        label: "To",
        hint: "Names with commas between, or * for everyone",
        required: true,
        initial: to,
      },
      { name: "subject", label: "Subject" },
      MESSAGE,
      { name: "need_ack", label: "Ask for an acknowledgement", kind: "checkbox" },
    ],
    verb: "Send",
    operation: "say",
    given: (own) => ({ ...own, to: list(own.to) }),
    told: () => "Sent.",
  });
}

export const handled = (ids) =>
  may("work") &&
  button("Mark handled", () => act("ack_mail", { ids }, () => "Marked as handled."), { key: "handled" });

export const mailButtons = (message) => [
  may("work") &&
    message.from !== "board" &&
    asking("Reply", {
      id: `reply ${message.id}`,
      title: `Reply to ${message.from}`,
      about: message.body,
      fields: [MESSAGE],
      verb: "Send",
      operation: "say",
      given: (own) => ({ ...own, reply_to: message.id }),
      told: () => "Sent.",
    }),
  handled([message.id]),
];

export const postForm = (thread) =>
  may("work") &&
  form({
    id: `post ${thread}`,
    fields: [{ ...MESSAGE, label: "Write in this thread", rows: 3 }],
    verb: "Send",
    operation: "say",
    given: (own) => ({ ...own, thread }),
    told: () => "Sent.",
  });

export function threadButtons({ thread, state }) {
  if (!may("operate") || state === "closed") return [];
  const spec = (verb, operation, about) => ({
    id: `${operation} ${thread}`,
    title: `${verb} ${thread}`,
    about,
    fields: [{ name: "body", label: "What its agents are told", hint: "Optional" }],
    verb,
    operation,
    given: (own) => ({ ...own, thread }),
    told: isNow(thread),
  });
  return [
    state !== "active" &&
      asking("Resume", spec("Resume", "resume_thread", "Its agents get all their turns again.")),
    asking("End", { ...spec("End", "close_thread", "Nobody can write in it again."), isGrave: true }),
  ];
}

// Planners steer any task, and other workers their own.
const steers = (task) => may("plan") || (may("work") && task.author === model.present.you.name);

export function prioritySelect(task) {
  if (!steers(task) || ["done", "cancelled"].includes(task.state)) return PRIORITIES[task.priority][1];
  const onchange = ({ target: { value } }) => {
    task.priority = Number(value);
    act("edit_task", { id: task.id, priority: value }, () => `${task.id} is now P${value}.`);
  };
  const options = PRIORITIES.map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": "Priority", value: task.priority, onchange }, options);
}

export function taskButtons(task) {
  const { id, state, fence } = task;
  const isParked = task.why?.startsWith("parked");
  const isStuck = ["failed", "cancelled", "done"].includes(state) || isParked;
  const confirmed = (verb, operation, given, about) =>
    asking(verb, {
      id: `${verb} ${id}`,
      title: `${verb}: ${id}`,
      about,
      verb,
      operation,
      given: () => given,
      told: isNow(id),
      isGrave: true,
    });
  const reopen = () => act("edit_task", { id, state: "open" }, isNow(id));
  return [
    state === "review" && verdicts(id, "Approve", "Send back", { fence }),
    state === "landing" &&
      steers(task) &&
      confirmed(
        "Reopen",
        "edit_task",
        { id, state: "open" },
        "Its commit leaves the merge queue, and the task is offered again.",
      ),
    may("plan") &&
      isParked &&
      asking("Answer", {
        id: `answer ${id}`,
        title: `Answer: ${id}`,
        about: task.why,
        fields: [{ name: "note", label: "What later holders are told", kind: "textarea", required: true }],
        verb: "Answer",
        operation: "edit_task",
        given: (own) => ({ ...own, id }),
        told: isNow(id),
      }),
    steers(task) && isStuck && button("Reopen", reopen, { key: "reopen" }),
    may("plan") &&
      state === "claimed" &&
      confirmed(
        "Force release",
        "take_back_task",
        { id, holder: task.holder },
        `${task.holder} loses the claim, and the task goes back in the queue.`,
      ),
    steers(task) &&
      !["done", "cancelled", "review"].includes(state) &&
      confirmed(
        "Cancel task",
        "edit_task",
        { id, state: "cancelled" },
        "Tasks that come after it stay blocked. It can be reopened.",
      ),
  ];
}

function verdicts(target, yes, no, pinned = {}) {
  const name = target.replace("bb://board/", "");
  const spec = (verb, verdict) => ({
    id: `${verdict} ${target}`,
    title: `${verb}: ${name}`,
    fields: [{ name: "reason", label: "Reason", kind: "textarea", rows: 3, required: verdict === "contest" }],
    verb,
    operation: "review",
    given: (own) => ({ ...own, ...pinned, target, verdict }),
    told: (reply) => reply.note ?? `${name} is ${reply.status}.`,
    isGrave: verdict === "contest",
  });
  return may("work") ? [asking(yes, spec(yes, "endorse")), asking(no, spec(no, "contest"))] : [];
}

// With the version, so that a verdict cannot land on one that was written meanwhile.
export const entryButtons = ({ uri, version }) =>
  verdicts(
    `bb://board/${uri}@${version}`,
    ...(has("settle") ? ["Verify", "Refute"] : ["Endorse", "Contest"]),
  );

export const pathButton = ({ path, agent }) =>
  may("operate") &&
  asking("Force release", {
    id: `release ${agent} ${path}`,
    title: `Force release: ${path}`,
    about: `${agent} loses its claims that overlap this path, and is told so. The next in the queue gets them.`,
    verb: "Force release",
    operation: "take_back_paths",
    given: () => ({ paths: [path], holder: agent }),
    told: (reply) => `Released ${counted(reply.released, "claim")}.`,
    isGrave: true,
  });
