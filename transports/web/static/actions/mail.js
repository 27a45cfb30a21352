// What a person can do with mail and threads.

import { call } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { draftOf, dropDraft, form, openDialog } from "../forms.js";
import { may, redraw } from "../model.js";
import { body, button } from "../parts.js";
import { action, isNow, list } from "./core.js";

const MESSAGE = { name: "body", label: "Message", kind: "textarea", required: true };
const NAMED = 12;

// By thread: the forms of the replies that were begun in it.
const replies = new Map();

const named = (names) =>
  names.slice(0, NAMED).join(", ") + (names.length > NAMED ? ` and ${names.length - NAMED} more` : "");

const sent = (reply) => (reply.answered ? `Sent. It answers the question on ${reply.answered}.` : "Sent.");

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
        pick: "agent",
        many: true,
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
  action("Mark handled", {
    id: `handle ${ids}`,
    operation: "ack_mail",
    expects: { ids },
    told: () => "Marked as handled.",
  });

// To the author, unless the person asks for more.
function replySpec({ message, copied, others }) {
  const quoted = h(
    ".quoted",
    { tabindex: 0, role: "group", "aria-label": `What ${message.from} wrote` },
    message.subject && h("h3", message.subject),
    body(message.body ?? ""),
  );
  const toAll = { name: "all", label: `Also send it to ${named(others)}`, kind: "checkbox" };
  return {
    title: `Reply to ${message.from}`,
    about: [quoted, copied.length > 0 && h("p", `It also goes to ${named(copied)}, as all in this thread does.`)],
    fields: others.length ? [MESSAGE, toAll] : [MESSAGE],
    verb: "Send",
    operation: "say",
    given: (own) => ({ body: own.body, to: own.all ? [] : [message.from] }),
    told: sent,
  };
}

async function replying({ id, thread }) {
  const spec = replySpec(await call("reply_form", { id }));
  replies.set(thread, new Set(replies.get(thread)).add(`reply ${id}`));
  return spec;
}

export const replyButton = (message) =>
  may("work") &&
  message.may_reply &&
  action("Reply", { id: `reply ${message.id}`, expects: { reply_to: message.id }, prepare: () => replying(message) });

export const mailButtons = (message) => [replyButton(message), handled([message.id])];

// A draft outlives its thread, and can still be sent as a new one.
function leftOver(id, { subject, reaches }) {
  const text = draftOf(id).body;
  if (!text?.trim()) return null;
  const discard = () => {
    dropDraft(id);
    redraw();
  };
  const to = { name: "to", label: "To", required: true, initial: reaches.join(", "), pick: "agent", many: true };
  const spec = {
    id,
    fields: [to, { ...MESSAGE, label: "Your draft, which was not sent", rows: 3 }],
    verb: "Send in a new thread",
    operation: "say",
    given: (own) => ({ to: list(own.to), subject, body: own.body }),
    expects: {},
    told: sent,
  };
  return form(spec, button("Discard", discard, { key: "discard" }));
}

export function composer(shown) {
  const { thread, reaches, objection, messages } = shown;
  if (!may("work")) return null;
  const id = `post ${thread}`;
  if (objection || !reaches.length) {
    const drafts = [id, ...(replies.get(thread) ?? [])].map((one) => leftOver(one, shown));
    return h(".composer", h("p.soft", { role: "status" }, objection ?? "There is nobody to answer."), drafts);
  }
  // Only what is on the page: a message that the person has not seen keeps waiting.
  const ack = messages.filter((one) => one.waits).map((one) => one.id);
  const marks = ack.length ? ` It marks ${counted(ack.length, "message")} as handled.` : "";
  return h(
    ".composer",
    h("p.soft", { role: "status" }, `Your message goes to ${named(reaches)}.${marks}`),
    form({
      id,
      fields: [{ ...MESSAGE, label: "Write in this thread", rows: 3 }],
      verb: "Send",
      operation: "say",
      expects: { thread },
      along: { ack },
      told: sent,
    }),
  );
}

// Both tell its agents, so a thread with nobody to tell has neither.
export function threadButtons({ thread, state, reaches }) {
  if (!may("operate") || state === "closed" || reaches?.length === 0) return [];
  const spec = (verb, operation, about) => ({
    id: `${operation} ${thread}`,
    title: `${verb} ${thread}`,
    about: reaches ? `${about} This is sent to ${named(reaches)}.` : about,
    fields: [{ name: "body", label: "What its agents are told", hint: "Optional" }],
    operation,
    expects: { thread, if_state: state },
    told: isNow(thread),
  });
  return [
    state !== "active" &&
      action("Resume", spec("Resume", "resume_thread", "Its agents get all their turns again.")),
    action("End", { ...spec("End", "close_thread", "Nobody can write in it again."), isGrave: true }),
  ];
}
